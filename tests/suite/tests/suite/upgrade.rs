//! What was stored with one release must open whole in the next, and be as a fresh install would be.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use suite::db::PUBLIC_OBJECTS;
use suite::greenplum::{self, Greenplum};
use suite::host::{Host, gpus};
use suite::postgresql::{SUPERUSER, Server, pg_config};
use suite::workspace::{Stage, new_folder, repository, run, skip, target};

cases!(
    from_a_commit_on_postgresql,
    from_a_commit_on_greenplum,
    check_passes_an_update_script,
    check_fails_a_removed_column
);

const VERSION: &str = env!("CARGO_PKG_VERSION");

const DEFINITIONS: &str = "
    SELECT concat_ws(' ', pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::name),
        (SELECT concat(pg_get_functiondef(oid), proacl) FROM pg_proc WHERE oid = objid),
        (SELECT concat(CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) END, relacl) FROM pg_class WHERE oid = objid),
        (SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum) FROM pg_attribute
         WHERE attrelid IN (objid, (SELECT typrelid FROM pg_type WHERE oid = objid)) AND attnum > 0 AND NOT attisdropped))
    FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'gpu_config')";

fn missing(what: &str, wanted: &[String], present: &[String]) -> Vec<String> {
    wanted.iter().filter(|line| !present.contains(line)).map(|line| format!("{what}: {line}")).collect()
}

/// The server has the earlier release installed. Returns all that the later one breaks.
fn breaks(server: &Server, install_later: impl FnOnce()) -> Vec<String> {
    let mut db = server.db();
    db.rows(
        "CREATE EXTENSION gpu_config; SELECT gpu_configuration('mapping'), gpu_config.place_segments('placed');
         CREATE TABLE baseline AS SELECT * FROM gpu_config.devices; CREATE VIEW mine AS SELECT * FROM gpu_config.devices",
    );
    let stored = "SELECT * FROM mapping ORDER BY 2; SELECT * FROM placed ORDER BY 1; SELECT * FROM mine ORDER BY uuid";
    let (rows, interface) = (db.rows(stored), db.rows(PUBLIC_OBJECTS));
    install_later();

    let mut db = server.db();
    db.rows("CREATE DATABASE fresh TEMPLATE template0");
    let mut fresh = server.db_as(SUPERUSER, "fresh");
    fresh.rows("CREATE EXTENSION gpu_config");
    let mut found = missing("removed", &interface, &fresh.rows(PUBLIC_OBJECTS));
    if let Err(error) = db.try_rows("ALTER EXTENSION gpu_config UPDATE") {
        found.push(format!("the update fails: {}", error.as_db_error().unwrap()));
        return found;
    }
    let (updated, fresh) = (db.rows(DEFINITIONS), fresh.rows(DEFINITIONS));
    found.extend(missing("only in a fresh install", &fresh, &updated));
    found.extend(missing("only in an updated one", &updated, &fresh));
    found.extend(missing("lost", &rows, &db.try_rows(stored).unwrap_or_default()));
    found.extend(db.rows("SELECT 'differs from the baseline', * FROM gpu_config.changes('baseline')"));
    found
}

fn started(stage: &Stage) -> Server {
    let mut server = Server::prepare(&stage.bin, &Host::new(&gpus(2)));
    server.start();
    server
}

/// Installs the commit that UPGRADE_FROM names, and gives the lines that its snapshot has and today's lacks.
fn install_commit(pg_config: impl FnOnce() -> PathBuf, build_folder: &str) -> (Stage, Vec<String>) {
    let commit = std::env::var("UPGRADE_FROM").unwrap_or_else(|_| skip("only under make upgrade-check FROM=commit"));
    let (stage, source) = (Stage::of(&pg_config()), new_folder());
    run(Command::new("git").arg("clone").arg(repository()).arg(&source));
    let commit = run(Command::new("git").current_dir(repository()).args(["rev-parse", "--verify", &commit]));
    run(Command::new("git").current_dir(&source).args(["checkout", commit.trim()]));
    run(stage.make().current_dir(&source).env("CARGO_TARGET_DIR", target().join(build_folder)).arg("install"));
    let snapshot = |tree: &Path| {
        fs::read_to_string(tree.join("tests/interface.txt")).unwrap().lines().map(String::from).collect::<Vec<_>>()
    };
    (stage, missing("removed from the snapshot", &snapshot(&source), &snapshot(&repository())))
}

fn from_a_commit_on_postgresql() {
    let (stage, removed) = install_commit(pg_config, "upgrade-postgresql");
    let found = breaks(&started(&stage), || drop(run(stage.make().arg("install-files"))));
    assert_eq!([removed, found].concat(), [""; 0]);
}

fn from_a_commit_on_greenplum() {
    let (stage, _) = install_commit(greenplum::pg_config, "upgrade-greenplum");
    let cluster = Greenplum::start(&stage.bin, &[("sdw1", &Host::new(&gpus(2)))], &[]);
    assert_eq!(breaks(&cluster.coordinator, || drop(run(stage.make().arg("install-files")))), [""; 0]);
}

/// From this tree to a made-up next release, whose install script is today's after `edit`.
fn breaks_of_next_release(edit: impl FnOnce(String) -> String, update_script: &str) -> String {
    let stage = Stage::of(&pg_config());
    run(stage.make().arg("install-files"));
    let share = run(Command::new(&stage.pg_config).arg("--sharedir"));
    let file =
        |name: &str| PathBuf::from(format!("{}{}/extension/gpu_config{name}", stage.root.display(), share.trim()));
    let install_next = || {
        fs::write(file(".control"), fs::read_to_string(file(".control")).unwrap().replace(VERSION, "next")).unwrap();
        fs::write(file("--next.sql"), edit(fs::read_to_string(file(&format!("--{VERSION}.sql"))).unwrap())).unwrap();
        fs::write(file(&format!("--{VERSION}--next.sql")), update_script).unwrap();
    };
    breaks(&started(&stage), install_next).join("\n")
}

fn check_passes_an_update_script() {
    let addition = "CREATE VIEW gpu_config.more AS SELECT 1 AS one;";
    assert_eq!(breaks_of_next_release(|sql| sql + addition, addition), "");
    assert_has!(breaks_of_next_release(|sql| sql + addition, ""), "only in a fresh install: view gpu_config.more");
}

fn check_fails_a_removed_column() {
    let found = breaks_of_next_release(|sql| sql.replace(" serial text,", ""), "DROP VIEW gpu_config.devices;");
    assert_has!(found, "removed: column devices.serial text", "the update fails", "view mine depends on");
}
