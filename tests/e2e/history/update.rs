//! A history that 0.3.0 wrote, and its dump, open whole.

use std::path::Path;

use harness::citus_cluster::{self, Citus};
use harness::db::Db;
use harness::greenplum_cluster::{self, Greenplum};
use harness::host::{Host, code, gpus_of_host};
use harness::release;
use harness::server::{SUPERUSER, Server, pg_config};
use harness::workspace::{Stage, run};
use serde_json::json;

use super::{TAKE, dump, everything, restore, sample_at};
use crate::upgrade::{definitions, stage_release};

/// Without what only this release says.
fn as_before(db: &mut Db) -> Vec<Vec<String>> {
    let without_rise =
        |row: String| row.split_once(r#""{""risen_at"#).map_or(row.clone(), |(start, _)| format!("{start}{{}})"));
    everything(db).into_iter().map(|rows| rows.into_iter().map(without_rise).collect()).collect()
}

const UPDATE: &str = "ALTER EXTENSION gpu_config UPDATE; ALTER EXTENSION gpu_history UPDATE";

/// What `take_sample` of 0.3.0 does, at this time.
fn old_sample_at(db: &mut Db, time: &str) {
    db.rows(&format!(
        "DO $$ DECLARE n gpu_history._number[]; p gpu_history._process[]; r gpu_history._result[]; BEGIN
         SELECT * INTO n FROM gpu_history._numbers_now; SELECT * INTO p FROM gpu_history._processes_now;
         SELECT * INTO r FROM gpu_history._results_now; PERFORM gpu_history._record({time}, n, p, r); END $$"
    ));
}

/// Several turns of each ring, with users, rises, a moved and a lost card, and open and cleared incidents. Gives the time
/// of the last sample.
fn write_history(db: &mut Db, host: &Host) -> String {
    let start = db.one("SELECT gpu_history._hour(now()) - interval '30 hours'");
    let at = |minute: usize| format!("'{start}'::timestamptz + interval '{minute} minutes'");
    db.rows("SELECT gpu_history.set_retention('10 hours', '20 hours')");
    host.set("gpus/0/processes", json!([[4_000_001, 100], [std::process::id(), 300]])).show_process(std::process::id());
    for step in 0..24 {
        host.set("gpus/0/energy", step * 7_000_001)
            .set("gpus/0/utilization", step % 3 * 33)
            .set("gpus/0/pcie_replays", step);
        host.set("gpus/1/power_brake", step % 8 < 3);
        match step {
            12 => _ = host.set("gpus/0/bus_id", "0000:1b:00.0").set("gpus/1/bus_id", "0000:1a:00.0"),
            20 => _ = host.set("gpus/1/ecc_errors", 1).set("gpus/2/faults/handle", code(15)),
            _ => {}
        }
        old_sample_at(db, &at(step / 2 * 145 + step % 2 * 7));
    }
    at(11 * 145 + 7)
}

fn psql(server: &Server, database: &str, arguments: &[&str]) -> String {
    let done = server.tool("psql").args(["-X", "-d", database]).args(arguments).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stderr).into()
}

fn check_update(server: &Server, host: &Host, stage: &Stage) {
    server.db().rows("CREATE USER ann; CREATE USER owner");
    server.db().rows("CREATE DATABASE stored OWNER owner TEMPLATE template0");
    let mut db = server.db_as(SUPERUSER, "stored");
    db.rows("CREATE EXTENSION gpu_config; CREATE EXTENSION gpu_history");
    let last = write_history(&mut db, host);
    db.rows(
        "CREATE VIEW bill AS SELECT os_user, sum(device_seconds) FROM gpu_history.role_usage GROUP BY 1;
         REVOKE SELECT ON gpu_history.cards FROM PUBLIC; GRANT EXECUTE ON FUNCTION gpu_history.take_sample() TO ann",
    );
    let (before, bill) = (as_before(&mut db), db.rows("TABLE bill ORDER BY 1"));
    assert!(before.iter().all(|rows| rows.len() > 2), "{before:?}");
    let old_dump = dump(server, &["stored"]);
    run(stage.make().arg("install-files"));

    // The old SQL goes on working with the new files.
    let mut db = server.db_as(SUPERUSER, "stored");
    db.rows(&format!("BEGIN; {TAKE}; ROLLBACK"));
    assert_has!(db.fails("ALTER EXTENSION gpu_history UPDATE", "55000").hint().unwrap(), "gpu_config UPDATE first");
    let said = psql(server, "stored", &["-c", UPDATE]);
    assert_eq!((as_before(&mut db), db.rows("TABLE bill ORDER BY 1")), (before.clone(), bill.clone()));
    let mut ann = server.db_as("ann", "stored");
    ann.rows(&format!("TABLE gpu_history.trends; BEGIN; {TAKE}; ROLLBACK"));
    ann.fails("TABLE gpu_history.cards", "42501");

    server.db_as("owner", "stored").fails("TABLE gpu_history._users", "42501");
    let grant = said.lines().find_map(|line| line.strip_prefix("NOTICE:")?.split_once("run: ")).expect(&said).1;
    db.rows(&format!("{grant}; GRANT SELECT ON bill TO owner"));
    let mut later = restore(server, &dump(server, &["-U", "owner", "stored"]), "later");
    assert_eq!(as_before(&mut later), before);

    let mut restored = restore_by_the_changelog(server, &old_dump);
    assert_eq!((as_before(&mut restored), restored.rows("TABLE bill ORDER BY 1")), (before, bill));
    for db in [&mut db, &mut restored] {
        check_that_it_goes_on(db, host, &last);
    }
}

fn restore_by_the_changelog(server: &Server, old_dump: &Path) -> Db {
    server.db().rows("CREATE DATABASE restored TEMPLATE template0");
    let mut db = server.db_as(SUPERUSER, "restored");
    db.rows("CREATE EXTENSION gpu_config; CREATE EXTENSION gpu_history VERSION '0.3.0'");
    let said = psql(server, "restored", &["-f", old_dump.to_str().unwrap()]);
    let errors: Vec<&str> = said.lines().filter_map(|line| Some(line.split_once("ERROR:  ")?.1)).collect();
    assert_eq!(errors, ["schema \"gpu_history\" already exists"]);
    db.fails(TAKE, "55000");
    db.fails("TABLE gpu_history.cards", "55000");
    db.rows("ALTER EXTENSION gpu_history UPDATE");
    db
}

/// The next sample continues the hour, the counters and the incidents of the last old one.
fn check_that_it_goes_on(db: &mut Db, host: &Host, last: &str) {
    let sums = "SELECT (SELECT sum(observed_seconds) FROM gpu_history._card_hours),
                       (SELECT round(sum(energy_joules)) FROM gpu_history._card_hours),
                       (SELECT round(sum(device_seconds)) FROM gpu_history._user_hours),
                       (SELECT sum(last_week) FROM gpu_history.trends),
                       (SELECT count(*) FROM gpu_history.cards), count(*), count(cleared_at)
                FROM gpu_history._incidents WHERE check_id <> 'unknown_setting'";
    let figures = |db: &mut Db| Vec::from_iter(db.one(sums).split('|').map(|sum| sum.parse::<i64>().unwrap()));
    let before = figures(db);
    host.set("gpus/0/energy", 23 * 7_000_001 + 5000).set("gpus/0/pcie_replays", 30).set("gpus/1/ecc_errors", 1);
    host.set("gpus/2/faults", json!({}));
    sample_at(db, &format!("{last} + interval '1 minute'"));
    let gained: Vec<i64> = figures(db).iter().zip(before).map(|(now, then)| now - then).collect();
    assert_eq!(gained, [120, 5, 60, 7, 0, 0, 1]);
}

/// Without what the tests have granted.
fn check_against_a_fresh_install(server: &Server, stage: &Stage) {
    let create = |database: &str| {
        server.db().rows(&format!("CREATE DATABASE {database} TEMPLATE template0"));
        let mut db = server.db_as(SUPERUSER, database);
        db.rows("CREATE EXTENSION gpu_config; CREATE EXTENSION gpu_history");
        db
    };
    release::install(release::THIRD, stage);
    create("updated");
    run(stage.make().arg("install-files"));
    let mut updated = server.db_as(SUPERUSER, "updated");
    updated.rows(UPDATE);
    let [updated, fresh] = [updated, create("fresh")].map(|mut db| {
        let mut lines = definitions(&mut db, "gpu_history");
        lines.extend(db.rows("SELECT unnest(extconfig)::regclass FROM pg_extension WHERE extname = 'gpu_history'"));
        lines.sort();
        lines
    });
    assert_eq!(updated, fresh);
}

#[apply(case)]
fn from_the_last_release_on_postgresql() {
    let (stage, host) =
        (stage_release(release::THIRD, &pg_config()), Host::new(&gpus_of_host(0, 3)).without_state_dir());
    let mut server = Server::prepare(&stage.bin, &host);
    server.start();
    check_update(&server, &host, &stage);
    check_against_a_fresh_install(&server, &stage);
}

#[apply(case)]
fn from_the_last_release_on_greenplum() {
    let (stage, host) = (
        stage_release(release::THIRD, &greenplum_cluster::pg_config()),
        Host::new(&gpus_of_host(0, 3)).without_state_dir(),
    );
    let cluster = Greenplum::start(&stage.bin, &[("sdw1", &host); 3], &[]);
    check_update(&cluster.coordinator, &host, &stage);
    check_against_a_fresh_install(&cluster.coordinator, &stage);
}

#[apply(case)]
fn from_the_last_release_on_citus() {
    let (stage, host) = (citus_cluster::stage(), Host::new(&gpus_of_host(0, 3)).without_state_dir());
    release::install(release::THIRD, &stage);
    let cluster = Citus::start(&stage.bin, &[("w1", &host)]);
    let mut db = cluster.coordinator.db();
    db.rows("CREATE EXTENSION gpu_config");
    db.rows("CREATE EXTENSION gpu_history");
    let last = write_history(&mut db, &host);
    let before = as_before(&mut db);
    run(stage.make().arg("install-files"));
    // Each node's sessions have the old module loaded.
    drop(db);
    let mut db = cluster.coordinator.db();
    for statement in UPDATE.split(';') {
        db.rows(statement);
    }
    assert_eq!(as_before(&mut db), before);
    check_that_it_goes_on(&mut db, &host, &last);
}

/// Each is a fault of 0.3.0, and none may stop its update.
#[apply(case)]
fn damaged_and_published_history_is_updated() {
    let (stage, host) =
        (stage_release(release::THIRD, &pg_config()), Host::new(&gpus_of_host(0, 3)).without_state_dir());
    let mut server = Server::prepare(&stage.bin, &host);
    server.start();
    let mut db = server.db();
    db.rows("CREATE EXTENSION gpu_history CASCADE");
    write_history(&mut db, &host);
    let finished = db.one("SELECT sum(observed_seconds) FROM gpu_history._usage_rows");
    db.rows(
        r"CREATE FUNCTION as_text(bytea) RETURNS text LANGUAGE internal AS 'byteasend';
          INSERT INTO gpu_history._role_usage_7 (hour, device_seconds, hostname, usename)
          VALUES (now(), 1, 'localhost', as_text(decode('6a6f73e9', 'hex'))), (now(), 2, 'localhost', as_text(decode('6a6f73e8', 'hex')))",
    );
    for number in 0..8 {
        db.rows(&format!("TRUNCATE gpu_history._state_{number}"));
    }
    db.rows("CREATE PUBLICATION everything FOR ALL TABLES");
    run(stage.make().arg("install-files"));

    let mut db = server.db();
    db.rows(UPDATE);
    assert_eq!(db.one("SELECT sum(observed_seconds) FROM gpu_history.device_usage"), finished);
    assert_eq!(
        db.rows("SELECT usename, device_seconds FROM gpu_history.role_usage WHERE usename > ''"),
        ["jos\u{fffd}|3"]
    );
    db.rows(TAKE);
    assert_eq!(as_before(&mut restore(&server, &dump(&server, &[]), "restored")), as_before(&mut db));
}
