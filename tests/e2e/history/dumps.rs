//! The history outlasts dumps and publications.

use std::io::Read;
use std::process::Stdio;

use harness::five_hosts::FiveHosts;
use harness::server::SUPERUSER;
use harness::workspace::{eventually, new_folder, run};
use nix::sys::signal::Signal;
use serde_json::json;

use super::{History, START, TAKE, VIEWS, dump, everything, restore, sample_at};

#[apply(case)]
fn records_every_host_and_outlasts_a_dump(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("CREATE EXTENSION gpu_history");
    db.rows("SELECT gpu_history.set_retention('3 days', '30 days')");
    cluster.hosts[3].set("gpus/0/ecc_errors", 1).set("gpus/1/processes", json!([[4_000_001, 1]]));
    for minute in [0, 50, 65] {
        sample_at(&mut db, &format!("{START} + interval '{minute} minutes'"));
    }
    sample_at(&mut db, "now() - interval '20 minutes'");
    cluster.hosts[3].set("gpus/0/ecc_errors", 0).set("gpus/2/pcie_replays", 1000);
    let mut fresh = cluster.db();
    fresh.rows(TAKE);
    let answers = [
        "SELECT count(DISTINCT uuid), sum(observed_seconds), sum(held_seconds) FROM gpu_history.device_usage",
        "SELECT sum(device_seconds) FROM gpu_history.role_usage",
        "SELECT hostname, check_id, cleared_at > last_seen FROM gpu_history.incidents WHERE severity = 'error'",
        "SELECT name, last_hour FROM gpu_history.trends WHERE is_rising",
        "SELECT count(*) FROM gpu_history.cards JOIN gpu_config.devices USING (uuid, serial)",
        "SELECT count(*), max(value) FROM gpu_history.samples WHERE name = 'temperature_celsius'",
    ]
    .map(|sql| fresh.one(sql));
    let expected = ["14|12600|900", "900", "phoenix3|ecc_uncorrectable|t", "pcie_replays_total|1000", "14", "70|41"];

    let (server, before) = (cluster.coordinator(), everything(&mut db));
    for view in VIEWS {
        db.rows(&format!("CREATE TABLE saved_{view} AS SELECT * FROM gpu_history.{view}"));
    }
    let mut restored = restore(server, &dump(server, &["-T", "public.*"]), "restored");
    let after = everything(&mut restored);
    let retention = restored.one("SELECT extract(day FROM summaries) FROM gpu_history._retention");
    restored.rows(TAKE);
    drop(restored);
    eventually("the database is free", || db.try_rows("DROP DATABASE restored").is_ok());
    db.rows("DROP EXTENSION gpu_history");
    assert_eq!((answers, retention.as_str()), (expected.map(String::from), "30"));
    assert_eq!(after, before);
}

#[apply(case)]
fn slow_dump_has_the_history_of_its_start() {
    let mut history = History::of(2);
    history.db.rows("SELECT gpu_history.set_retention('1 hour', '2 hours')");
    history
        .db
        .rows("CREATE SCHEMA app; CREATE TABLE app.big AS SELECT repeat('x', 100) FROM generate_series(1, 100000)");
    history.host.set("gpus/1/ecc_errors", 1).set("gpus/0/processes", json!([[4_000_001, 1]]));
    history.sample(0);
    history.sample(10);
    let before = everything(&mut history.db);

    // Nothing reads its output yet, so it stays in the first table.
    let mut slow = history.server.tool("pg_dump").stdout(Stdio::piped()).spawn().unwrap();
    let copying = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'COPY app.big%'";
    eventually("the dump has begun", || history.db.one(copying) == "1");
    history.host.set("gpus/1/ecc_errors", 0);
    for hour in 1..=10 {
        history.sample(60 * hour);
    }
    assert_eq!(history.db.one("SELECT count(*) FROM gpu_history._incidents"), "0");
    let (mut text, file) = (Vec::new(), new_folder().join("slow.sql"));
    slow.stdout.take().unwrap().read_to_end(&mut text).unwrap();
    assert!(slow.wait().unwrap().success());
    std::fs::write(&file, text).unwrap();
    assert_eq!(everything(&mut restore(&history.server, &file, "restored")), before);
}

#[apply(case)]
fn names_of_another_encoding_break_no_restore() {
    let mut history = History::of(2);
    history.db.rows("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let mut latin = history.server.db_as(SUPERUSER, "latin");
    latin.rows(r#"CREATE USER "josé" SUPERUSER"#);
    latin.rows(r#"CREATE DATABASE "café" TEMPLATE template0"#);
    // Only a shell can pass on such bytes.
    let job = r#"exec psql -XAt -U "$(printf 'jos\351')" -d "$(printf 'caf\351')" -c 'CREATE EXTENSION gpu_config' \
                 -c 'SELECT gpu_config.claim_devices()' -c 'SELECT pg_sleep(90)'"#;
    let mut psql = history.server.tool("/bin/sh");
    psql.env("PATH", &history.server.bin).args(["-c", job]).stdout(Stdio::null()).stderr(Stdio::null());
    let mut psql = psql.spawn().unwrap();
    eventually("it has its claim", || history.db.rows("SELECT 1 FROM gpu_config.claims WHERE granted").len() == 1);
    let pid: u32 = history.db.one("SELECT pid FROM gpu_config.claims").parse().unwrap();
    history.host.show_process(pid);
    let (_zoe, of_zoe) = history.job("zoë_日本_😀", 1);
    history.host.set("gpus/1/processes", json!([[pid, 1], of_zoe]));
    history.sample(0);

    let names = "jos\u{fffd}|caf\u{fffd}";
    assert_eq!(history.db.rows("SELECT usename, datname FROM gpu_config.claims"), [names]);
    assert_eq!(history.db.rows("SELECT usename, datname FROM gpu_config.holders ORDER BY 1")[0], names);
    assert_eq!(history.rows("usename datname", "role_usage"), [names, names, "zoë_日本_😀|postgres"]);
    let mut restored = restore(&history.server, &dump(&history.server, &[]), "restored");
    assert_eq!(everything(&mut restored), everything(&mut history.db));
    psql.kill().unwrap();
    psql.wait().unwrap();
}

#[apply(case)]
fn any_bytes_become_what_rust_makes_of_them() {
    let mut history = History::of(0);
    history.db.rows("CREATE FUNCTION as_text(bytea) RETURNS text LANGUAGE internal AS 'byteasend'");
    let edges =
        [0x41, 0x5c, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc2, 0xdf, 0xe0, 0xe9, 0xed, 0xf0, 0xf4, 0xf5];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let bytes: Vec<u8> = (0..random.usize(0..7)).map(|_| edges[random.usize(..edges.len())]).collect();
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let replaced =
            |chunk: std::str::Utf8Chunk| chunk.valid().to_string() + &"\u{fffd}".repeat(chunk.invalid().len());
        let expected: String = bytes.utf8_chunks().map(replaced).collect();
        assert_eq!(
            history.db.one(&format!("SELECT gpu_config._valid_text(as_text(decode('{hex}', 'hex')))")),
            expected,
            "{hex}"
        );
    }
}

#[apply(case)]
fn owner_of_the_database_can_dump_it(cluster: &FiveHosts) {
    let (server, mut db) = (cluster.coordinator(), cluster.coordinator().db());
    db.rows("SET citus.enable_ddl_propagation = off; CREATE USER \"The Owner\"");
    db.rows("CREATE DATABASE owned OWNER \"The Owner\" TEMPLATE template0");
    let mut owned = server.db_as(SUPERUSER, "owned");
    owned.rows("CREATE EXTENSION gpu_config; CREATE EXTENSION gpu_history; SELECT gpu_history.set_retention('1 day', '9 days')");
    let text = std::fs::read_to_string(dump(server, &["-U", "The Owner", "owned"])).unwrap();
    server.db_as("The Owner", "owned").fails("DELETE FROM gpu_history._retention", "42501");

    // The role may go later, and must then leave no trace in a dump.
    owned.rows(&format!("ALTER DATABASE owned OWNER TO {SUPERUSER}"));
    owned.rows("DROP OWNED BY \"The Owner\"");
    db.rows("DROP USER \"The Owner\"");
    let later_dump = dump(server, &["owned"]);
    if cluster.is_greenplum() {
        // Greenplum 7 goes on naming the role, by its number, and its catalog cannot be mended on the segments.
        let is_revoke = |line: &&str| line.starts_with("REVOKE SELECT ON TABLE gpu_history._");
        let whole = std::fs::read_to_string(&later_dump).unwrap();
        std::fs::write(&later_dump, whole.split_inclusive('\n').filter(|line| !is_revoke(line)).collect::<String>())
            .unwrap();
    }
    drop((owned, restore(server, &later_dump, "restored_without_owner")));
    for database in ["owned", "restored_without_owner"] {
        eventually("the database is free", || db.try_rows(&format!("DROP DATABASE {database}")).is_ok());
    }
    assert_has!(text, "9 days");
}

#[apply(case)]
fn subscriber_gets_all_of_a_published_history() {
    let mut history = History::of(2);
    history.server.stop(Signal::SIGINT);
    history.server.configure("wal_level = logical");
    history.server.start();
    history.db = history.server.db();
    history.db.rows("CREATE PUBLICATION everything FOR ALL TABLES");
    let mut subscriber = History::of(0);
    let source = format!("host={} user={SUPERUSER} dbname=postgres", history.server.folder().display());
    subscriber.db.rows(&format!("CREATE SUBSCRIPTION copy CONNECTION '{source}' PUBLICATION everything"));

    for retention in ["'1 day', '2 days'", "'1 hour', '2 hours'"] {
        history.db.rows(&format!("SELECT gpu_history.set_retention({retention})"));
    }
    history.host.set("gpus/0/processes", json!([[4_000_001, 1]]));
    for (errors, minute) in [0, 10, 500_000, 20, 300, 310, 600, 610].into_iter().enumerate() {
        history.host.set("gpus/1/ecc_errors", errors % 2);
        history.sample(minute);
    }
    let published = everything(&mut history.db);
    assert!(published.iter().all(|rows| !rows.is_empty()));
    eventually("the subscriber has it all", || everything(&mut subscriber.db) == published);
}

#[apply(case)]
fn dump_restores_into_tables_that_have_gained_a_column() {
    let mut history = History::of(2);
    history.host.set("gpus/0/processes", json!([[4_000_001, 1]]));
    history.sample(0);
    history.host.set("gpus/1/ecc_errors", 1);
    history.sample(10);
    history.db.rows("SELECT gpu_history.set_retention('3 days', '30 days')");
    let data = dump(&history.server, &["--data-only"]);

    history.db.rows("CREATE DATABASE later");
    let mut later = history.server.db_as(SUPERUSER, "later");
    later.rows("CREATE EXTENSION gpu_history CASCADE");
    let tables = later
        .rows("SELECT oid::regclass FROM pg_class WHERE relnamespace = 'gpu_history'::regnamespace AND relkind = 'r'");
    for table in &tables {
        later.rows(&format!("ALTER TABLE {table} ADD COLUMN more text"));
    }
    run(history.server.tool("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-d", "later", "-f"]).arg(data));
    assert_eq!(everything(&mut later), everything(&mut history.db));
    for table in &tables {
        assert_ne!(later.one(&format!("SELECT count(*) FROM {table}")), "0", "{table}");
    }
}
