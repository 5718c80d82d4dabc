use std::path::PathBuf;
use std::process::Command;

use harness::server::{SUPERUSER, Server, pg_config};
use harness::workspace::{make, new_folder, repository, run, skip, stage_server};
use nix::sys::signal::Signal;

use super::server;

#[apply(case)]
fn uninstall_undoes_install() {
    let root = new_folder();
    let files = || run(Command::new("find").arg(&root).args(["!", "-type", "d", "-printf", "%f\n"]));
    let make_in_root = |target| run(make(&pg_config()).arg(target).arg(format!("DESTDIR={}", root.display())));
    make_in_root("install-files");
    assert_has!(
        files(),
        "gpu-probe\n",
        "gpu_config.so\n",
        "gpu-probe.1\n",
        "gpu-probe.bash\n",
        "gpu_config.control\n",
        concat!("gpu_config--", env!("CARGO_PKG_VERSION"), ".sql\n")
    );
    make_in_root("uninstall");
    assert_eq!(files(), "");
    let mistyped = harness::host::finish(make("/blabla/pg_config".as_ref()).args(["--dry-run", "uninstall"]));
    assert_eq!((mistyped.code, mistyped.stdout.as_str()), (2, ""));
}

#[apply(case)]
fn in_any_schema() {
    let (_host, server) = server(1);
    let mut db = server.db();
    db.rows("DROP EXTENSION gpu_config");
    let objects =
        "SELECT (SELECT count(*) FROM pg_proc), (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_namespace)";
    let before = db.one(objects);
    for schema in ["madlib", "gpu_config", "\"My Tools\""] {
        db.rows(&format!("CREATE SCHEMA {schema}; CREATE EXTENSION gpu_config SCHEMA {schema}; SELECT {schema}.gpu_configuration('t')"));
        assert_eq!(db.one("SELECT count(*) FROM t, gpu_config.devices"), "1");
        db.fails("ALTER EXTENSION gpu_config SET SCHEMA public", "0A000");
        assert_eq!(
            db.one(&format!("DROP TABLE t; DROP EXTENSION gpu_config; DROP SCHEMA {schema}; {objects}")),
            before
        );
    }
}

const STORE: &str = "SELECT gpu_configuration('mapping'), gpu_config.place_segments('placed'); CREATE USER ann;
    CREATE TABLE baseline AS TABLE gpu_config.devices; CREATE VIEW mine AS TABLE gpu_config.devices;
    GRANT SELECT ON mine TO ann; GRANT EXECUTE ON FUNCTION gpu_config.set_visible_devices TO ann;
    CREATE EXTENSION gpu_history; SELECT gpu_history.take_sample()";

fn assert_whole(server: &Server, database: &str) {
    let mut db = server.db_as(SUPERUSER, database);
    assert_eq!(db.one("SELECT count(*) FROM mapping, placed, mine"), "4");
    assert_eq!(db.rows("SELECT * FROM gpu_config.changes('baseline')"), [""; 0]);
    db.rows("SELECT gpu_history.take_sample()");
    assert_eq!(db.one("SELECT count(*) FROM gpu_history.samples WHERE name = 'up'"), "4");
    let mut ann = server.db_as("ann", database);
    assert_eq!(
        ann.rows("TABLE mine; TABLE gpu_config.hosts; SELECT gpu_config.set_visible_devices('amd', '{}')").len(),
        4
    );
    ann.fails("TABLE gpu_config.processes", "42501");
    ann.fails("SELECT gpu_config._run_process_probe()", "42501");
}

#[apply(case)]
fn dump_and_restore() {
    let (host, server) = server(2);
    server.db().rows(STORE);
    server.db().rows("CREATE DATABASE restored");
    host.forget_calls();
    let dump = server.folder().join("dump.sql");
    run(server.tool("pg_dump").arg("-f").arg(&dump));
    run(server.tool("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-d", "restored", "-f"]).arg(&dump));
    assert!(host.calls("init").is_empty());
    assert_whole(&server, "restored");
}

#[apply(case)]
fn pg_upgrade() {
    let Some(newer) = std::env::var_os("NEWER_PG_CONFIG").map(PathBuf::from) else {
        skip("NEWER_PG_CONFIG names no server to upgrade to");
    };
    let (host, mut old) = server(2);
    old.db().rows(STORE);
    crate::failover::bar_two_cards(&host, &mut old.db());
    old.stop(Signal::SIGINT);
    let mut new = Server::prepare(&stage_server(&newer, &["install-files"]), &host);
    let mut upgrade = new.tool("pg_upgrade");
    upgrade.env_remove("PGHOST").env_remove("PGPORT").current_dir(new.folder());
    run(upgrade.arg("-b").arg(&old.bin).arg("-d").arg(&old.data).arg("-D").arg(&new.data));
    new.start();
    crate::failover::assert_two_are_barred(&mut new.db(), "localhost");
    host.forget_cards();
    assert_whole(&new, "postgres");
}

/// Debian's archive has only the newest headers, so this is the usual state of a real server.
#[apply(case)]
fn module_built_on_newer_headers_loads() {
    let (_host, server) = server(1);
    let mut db = server.db();
    let headers = run(Command::new("scripts/server-info").current_dir(repository()).arg(pg_config()).arg("headers"));
    let defines = std::fs::read_to_string(format!("{}/pg_config.h", headers.trim())).unwrap();
    let built_for = defines.lines().find_map(|line| line.strip_prefix("#define PG_VERSION_NUM ")).unwrap();
    if built_for <= db.one("SHOW server_version_num").as_str() {
        skip("the headers are not newer than this server");
    }
    assert_eq!(db.listing("nvidia").len(), 1);
}
