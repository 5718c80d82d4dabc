//! What was stored with one release must open whole in the next, and be as a fresh install would be.

mod revoked;
mod together;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::db::{Db, PUBLIC_OBJECTS, READERS};
use harness::greenplum_cluster::{self, Greenplum};
use harness::host::{Host, gpus};
use harness::release;
use harness::server::{SUPERUSER, Server, pg_config};
use harness::workspace::{Stage, repository, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One line for each member of the extension, with all that defines it.
const DEFINITIONS: &str = "
    SELECT concat_ws(' ', pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::name),
        (SELECT concat(pg_get_functiondef(oid), ARRAY(SELECT unnest(proacl)::text ORDER BY 1)) FROM pg_proc WHERE oid = objid),
        (SELECT concat(CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) END, ARRAY(SELECT unnest(relacl)::text ORDER BY 1))
         FROM pg_class WHERE oid = objid),
        (SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum) FROM pg_attribute
         WHERE attrelid IN (objid, (SELECT typrelid FROM pg_type WHERE oid = objid)) AND attnum > 0 AND NOT attisdropped))
    FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'EXTENSION')";

const STORE: &str = "
    SELECT gpu_configuration('mapping'), gpu_config.place_segments('placed');
    CREATE TABLE baseline AS SELECT * FROM gpu_config.devices; CREATE VIEW mine AS SELECT * FROM gpu_config.devices;
    CREATE TABLE saved_hosts AS SELECT * FROM gpu_config.hosts; CREATE TABLE saved_links AS SELECT * FROM gpu_config.links;
    CREATE VIEW alerts AS SELECT * FROM gpu_config.problems; CREATE VIEW holders AS SELECT * FROM gpu_config.processes;
    CREATE VIEW verdict AS SELECT gpu_config.verify(NULL, 'P100'); CREATE VIEW lines AS SELECT * FROM gpu_config.summary();
    CREATE VIEW drift AS SELECT * FROM gpu_config.changes('baseline')";

const STORED: &str = "
    SELECT * FROM mapping ORDER BY 2; SELECT * FROM placed ORDER BY 1; SELECT * FROM mine ORDER BY uuid;
    SELECT * FROM alerts; SELECT * FROM holders; SELECT * FROM verdict; SELECT * FROM lines; SELECT * FROM drift;
    BEGIN; INSERT INTO baseline SELECT * FROM gpu_config.devices; INSERT INTO saved_hosts SELECT * FROM gpu_config.hosts;
    INSERT INTO saved_links SELECT * FROM gpu_config.links; SELECT count(*) FROM baseline; ROLLBACK";

fn is_greenplum(db: &mut Db) -> bool {
    db.one("SELECT to_regclass('gp_segment_configuration') IS NOT NULL") == "t"
}

pub fn definitions(db: &mut Db, extension: &str) -> Vec<String> {
    let mut lines = db.rows(&DEFINITIONS.replace("EXTENSION", extension));
    if is_greenplum(db) {
        let commands = db.rows("SELECT reloid::regclass, execlocation, fmtopts, command FROM pg_exttable");
        assert!(commands.len() > 20);
        lines.extend(commands);
    }
    lines
}

fn missing(what: &str, wanted: &[String], present: &[String]) -> Vec<String> {
    wanted.iter().filter(|line| !present.contains(line)).map(|line| format!("{what}: {line}")).collect()
}

fn new_database(server: &Server, name: &str) -> Db {
    server.db().rows(&format!("CREATE DATABASE {name} TEMPLATE template0"));
    let mut db = server.db_as(SUPERUSER, name);
    db.rows("CREATE EXTENSION gpu_config");
    db
}

/// The server has the earlier release installed. Returns all that the later one breaks.
fn breaks(server: &Server, install_later: impl FnOnce()) -> Vec<String> {
    let mut db = new_database(server, "stored");
    db.rows(STORE);
    let (rows, interface) = (db.rows(STORED), db.rows(PUBLIC_OBJECTS));
    install_later();

    // A new connection loads the new module.
    let mut db = server.db_as(SUPERUSER, "stored");
    let mut found = missing("lost before the update", &rows, &db.rows(STORED));
    for reader in READERS {
        let name = reader.trim_start_matches("gpu_config.").split('(').next().unwrap();
        let is_released = interface.iter().any(|line| line.contains(&format!(" {name}")));
        if is_released {
            db.rows(&format!("BEGIN; SELECT * FROM {reader}; ROLLBACK"));
        }
    }
    // The earlier SQL may warn of what the update mends.
    db.warnings();
    let mut fresh = new_database(server, "fresh");
    found.extend(missing("removed", &interface, &fresh.rows(PUBLIC_OBJECTS)));
    if let Err(error) = db.try_rows("ALTER EXTENSION gpu_config UPDATE") {
        found.push(format!("the update fails: {}", error.as_db_error().unwrap()));
        return found;
    }
    let (updated, fresh) = (definitions(&mut db, "gpu_config"), definitions(&mut fresh, "gpu_config"));
    found.extend(missing("only in a fresh install", &fresh, &updated));
    found.extend(missing("only in an updated one", &updated, &fresh));
    found.extend(missing("lost", &rows, &db.rows(STORED)));
    found.extend(db.warnings());
    found
}

pub fn stage_release(commit: &str, pg_config: &Path) -> Stage {
    let stage = Stage::of(pg_config);
    release::install(commit, &stage);
    stage
}

fn started(stage: &Stage) -> Server {
    let mut server = Server::prepare(&stage.bin, &Host::new(&gpus(2)).without_state_dir());
    server.start();
    server
}

fn restore(server: &Server, dump: &Path, database: &str) -> Db {
    server.db().rows(&format!("CREATE DATABASE {database} TEMPLATE template0"));
    run(server.tool("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-d", database, "-f"]).arg(dump));
    server.db_as(SUPERUSER, database)
}

/// A DBA's GRANT and REVOKE must outlast the update, and so must dumps made before and after it.
pub fn check_update(server: &Server, install_later: impl FnOnce()) {
    let mut db = new_database(server, "granted");
    db.rows(STORE);
    db.rows(
        "CREATE USER ann; CREATE USER bob; GRANT SELECT ON gpu_config.processes, gpu_config.links, mine TO ann;
         REVOKE SELECT ON gpu_config.links, gpu_config._probe_links FROM PUBLIC;
         REVOKE EXECUTE ON FUNCTION gpu_config.summary(text, text[]) FROM PUBLIC",
    );
    let is_greenplum = is_greenplum(&mut db);
    if !is_greenplum {
        db.rows("GRANT EXECUTE ON FUNCTION gpu_config._run_process_probe() TO ann");
    }
    let dump = |name: &str| {
        let file = server.folder().join(name);
        run(server.tool("pg_dump").args(["granted", "-f"]).arg(&file));
        file
    };
    let (rows, dump_before) = (db.rows(STORED), dump("before"));

    assert_eq!(breaks(server, install_later), [""; 0]);

    server.db_as(SUPERUSER, "granted").rows("ALTER EXTENSION gpu_config UPDATE");
    let assert_grants_hold = |database: &str| {
        let (mut ann, mut bob) = (server.db_as("ann", database), server.db_as("bob", database));
        assert_eq!(ann.rows("SELECT * FROM gpu_config.processes; SELECT * FROM gpu_config.links; TABLE mine").len(), 3);
        for closed in ["processes", "links", "summary()"] {
            bob.fails(&format!("SELECT * FROM gpu_config.{closed}"), "42501");
        }
    };
    assert_grants_hold("granted");
    server.db_as("bob", "granted").fails("SELECT * FROM gpu_config._probe_links", "42501");
    for (file, database) in [(dump_before, "before"), (dump("after"), "after")] {
        assert_eq!(restore(server, &file, database).rows(STORED), rows);
        // Greenplum 6's pg_dump skips grants on an extension's objects.
        if !is_greenplum {
            assert_grants_hold(database);
        }
    }
}

/// Runs a test on a server that has each release in turn, with a way to install this tree over it.
fn on_postgresql(test: fn(&Server, &dyn Fn())) {
    for commit in release::ALL {
        let stage = stage_release(commit, &pg_config());
        test(&started(&stage), &|| _ = run(stage.make().arg("install-files")));
    }
}

fn on_greenplum(test: fn(&Server, &dyn Fn())) {
    for commit in release::ALL {
        let stage = stage_release(commit, &greenplum_cluster::pg_config());
        let cluster = Greenplum::start(&stage.bin, &[("sdw1", &Host::new(&gpus(2)).without_state_dir())], &[]);
        test(&cluster.coordinator, &|| _ = run(stage.make().arg("install-files")));
    }
}

#[apply(case)]
fn from_each_release_on_postgresql() {
    on_postgresql(|server, install| check_update(server, install));
}

#[apply(case)]
fn from_each_release_on_greenplum() {
    on_greenplum(|server, install| check_update(server, install));
}

#[apply(case)]
fn interface_keeps_every_released_line() {
    let lines = |tree: PathBuf| -> Vec<String> {
        fs::read_to_string(tree.join("tests/interface.txt")).unwrap().lines().map(String::from).collect()
    };
    for commit in release::ALL {
        assert_eq!(missing("removed", &lines(release::tree(commit)), &lines(repository())), [""; 0]);
    }
}

/// From this tree to a made-up next release, whose scripts are today's after an edit each.
fn next_release(edit_install: fn(String) -> String, edit_update: fn(String) -> String) -> (Server, String) {
    let stage = Stage::of(&pg_config());
    run(stage.make().arg("install-files"));
    let share = run(Command::new(&stage.pg_config).arg("--sharedir"));
    let file =
        |name: &str| PathBuf::from(format!("{}{}/extension/gpu_config{name}", stage.root.display(), share.trim()));
    let read = |name: &str| fs::read_to_string(file(name)).unwrap();
    let install_next = || {
        fs::write(file(".control"), read(".control").replace(VERSION, "next")).unwrap();
        fs::write(file("--next.sql"), edit_install(read(&format!("--{VERSION}.sql")))).unwrap();
        let update = edit_update(read(&format!("--0.1.0--{VERSION}.sql")));
        fs::write(file(&format!("--{VERSION}--next.sql")), update).unwrap();
    };
    let server = started(&stage);
    new_database(&server, "recorded").rows("CREATE EXTENSION gpu_history; SELECT gpu_history.take_sample()");
    let found = breaks(&server, install_next).join("\n");
    (server, found)
}

fn add_a_function(sql: String) -> String {
    let place = "CREATE TYPE gpu_config._device AS";
    sql.replace(place, &format!("CREATE FUNCTION gpu_config.more() RETURNS int LANGUAGE sql AS 'SELECT 1';\n{place}"))
}

#[apply(case)]
fn scripts_replay_and_a_new_function_is_private() {
    let (server, found) = next_release(add_a_function, add_a_function);
    assert_eq!(found, "");
    server.db().rows("CREATE USER ann");
    for database in ["stored", "fresh"] {
        server.db_as("ann", database).fails("SELECT gpu_config.more()", "42501");
    }
}

#[apply(case)]
fn history_outlasts_an_update_of_gpu_config() {
    let (server, _) = next_release(add_a_function, add_a_function);
    let mut db = server.db_as(SUPERUSER, "recorded");
    db.rows("ALTER EXTENSION gpu_config UPDATE; SELECT gpu_history.take_sample()");
    assert_eq!(db.one("SELECT count(*) FROM gpu_history.samples WHERE name = 'up'"), "4");
}

#[apply(case)]
fn check_finds_drift_and_a_removed_column() {
    assert_has!(next_release(add_a_function, |sql| sql).1, "only in a fresh install: function gpu_config.more()");
    let remove_column = |sql: String| sql.replace(" serial text,", "");
    assert_has!(
        next_release(remove_column, remove_column).1,
        "removed: column devices.serial text",
        "the update fails"
    );
}
