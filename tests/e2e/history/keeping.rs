//! How samples are taken: by whom, how often, and what stops one.

use gpu_probe::model::metric::Metric;
use harness::five_hosts::FiveHosts;
use harness::workspace::{eventually, skip};
use nix::sys::signal::Signal;
use serde_json::json;
use strum::VariantArray;

use super::{History, TAKE, everything};
use crate::manual;

const SAMPLES: &str = "SELECT count(DISTINCT taken) FROM gpu_history.samples";

#[apply(case)]
fn sample_starts_each_driver_once(cluster: &FiveHosts) {
    cluster.db().rows("CREATE EXTENSION gpu_history");
    cluster.db().rows(TAKE);
    assert_eq!(Vec::from_iter(cluster.hosts.iter().map(|host| host.calls("init").len())), [1; 5]);
}

#[apply(case)]
fn call_behind_another_returns_with_a_notice(cluster: &FiveHosts) {
    let mut first = cluster.db();
    first.rows("CREATE EXTENSION gpu_history");
    first.rows(&format!("BEGIN; {TAKE}"));
    let second = cluster.coordinator().tool("psql").args(["-Xc", TAKE]).output().unwrap();
    first.rows("COMMIT");
    assert!(second.status.success());
    assert_has!(String::from_utf8_lossy(&second.stderr), "NOTICE:  no sample was taken, as another one is under way");
    assert_eq!((first.one(SAMPLES).as_str(), cluster.hosts[0].calls("init").len()), ("1", 1));
}

#[apply(case)]
fn calls_at_once_do_not_count_twice() {
    let mut history = History::of(1);
    history.db.rows(TAKE);
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| history.server.db().rows(TAKE));
        }
    });
    let span = "SELECT round(extract(epoch FROM max(taken) - min(taken))::numeric, 4) FROM gpu_history.samples";
    assert_ne!(history.db.one(SAMPLES), "1");
    assert_eq!(history.db.rows(span), history.rows("round(sum(observed_seconds),4)", "device_usage"));
}

#[apply(case)]
fn caller_with_an_old_snapshot_is_refused(cluster: &FiveHosts) {
    let (mut db, mut late) = (cluster.db(), cluster.db());
    db.rows("CREATE EXTENSION gpu_history");
    // Its snapshot lacks the first sample of all, and then a later one.
    for (level, sqlstate) in [("REPEATABLE READ", "23505"), ("REPEATABLE READ", "40001"), ("SERIALIZABLE", "40001")] {
        late.rows(&format!("BEGIN ISOLATION LEVEL {level}; SELECT count(*) FROM gpu_history.cards"));
        db.rows(TAKE);
        late.fails(TAKE, sqlstate);
        late.rows("ROLLBACK");
    }
    late.rows(&format!("BEGIN ISOLATION LEVEL SERIALIZABLE; {TAKE}; {TAKE}; COMMIT"));
    assert_eq!(db.one(SAMPLES), "5");
}

#[apply(case)]
fn cancel_or_crash_in_a_sample_leaves_the_history_as_it_was() {
    let mut history = History::of(2);
    history.db.rows(TAKE);
    let before = everything(&mut history.db);
    history.host.set("gpus/0/ecc_errors", 1).set("gpus/1/processes", json!([[4_000_001, 1]]));
    // The incidents are written last.
    let mut blocker = history.server.db();
    blocker.rows("BEGIN; LOCK gpu_history._incidents IN SHARE MODE");
    history.db.rows("SET lock_timeout = '10ms'");
    history.db.fails(TAKE, "55P03");
    blocker.rows(&format!("{TAKE}; CHECKPOINT"));
    history.server.stop(Signal::SIGQUIT);
    history.server.start();
    history.db = history.server.db();
    assert_eq!(everything(&mut history.db), before);
    history.db.rows(TAKE);
    assert_eq!(history.db.one(SAMPLES), "2");
}

#[apply(case)]
fn every_metric_has_a_column() {
    let mut names: Vec<String> = Metric::VARIANTS.iter().map(Metric::to_string).collect();
    names.sort();
    let columns = "SELECT attname FROM pg_attribute WHERE attrelid = 'gpu_history._samples'::regclass AND atttypid = 'float8'::regtype ORDER BY 1";
    assert_eq!(History::of(0).db.rows(columns), names);
}

#[apply(case)]
fn manuals_cron_lines_sample_and_vacuum(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("CREATE EXTENSION gpu_history");
    for line in manual::recipe_on("history.md", "# Keep", "crontab").concat().lines() {
        let done = manual::run_line(cluster.coordinator(), line.splitn(6, ' ').last().unwrap());
        assert_eq!((done.code, done.stderr.as_str()), (0, ""), "{line}");
    }
    assert_eq!(db.one("SELECT reltuples FROM pg_class WHERE oid = 'gpu_history._samples'::regclass"), "14");
}

#[apply(case)]
fn tables_have_keys_whatever_the_default_storage_on_greenplum() {
    let cluster = FiveHosts::on_greenplum();
    let mut db = cluster.db();
    db.turn_hostile();
    db.rows(if *harness::greenplum_cluster::IS_VERSION_6 {
        "SET gp_default_storage_options = 'appendonly=true,orientation=column'"
    } else {
        "SET default_table_access_method = ao_column"
    });
    db.rows("CREATE EXTENSION gpu_history");
    db.rows(&format!("{TAKE}; {TAKE}"));
    assert_eq!(db.one(SAMPLES), "2");
    assert_eq!(db.one("SELECT count(*) FROM pg_appendonly"), "0");
    // The caller's default holds again.
    db.rows("CREATE TABLE mine (id int)");
    assert_eq!(db.one("SELECT count(*) FROM pg_appendonly"), "1");
}

#[apply(case)]
fn sampled_by_pg_cron() {
    let History { mut server, host: _host, .. } = History::of(2);
    if server.db().rows("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_cron'").is_empty() {
        skip("this server has no pg_cron");
    }
    server.stop(Signal::SIGINT);
    server.configure("shared_preload_libraries = 'pg_cron'\ncron.use_background_workers = on");
    server.start();
    let mut db = server.db();
    let setup = manual::recipe_on("history.md", "# Keep", "sql").concat();
    db.rows(&format!("DROP EXTENSION gpu_history; CREATE EXTENSION pg_cron; {setup}"));
    eventually("the job has run", || db.one("SELECT count(*) FROM gpu_history.cards") == "2");
}
