//! A wrong clock erases nothing, and what has expired goes.

use harness::db::Db;
use harness::five_hosts::FiveHosts;
use harness::host::{code, gpus, uuid};
use serde_json::json;

use super::{History, INCIDENTS, START, sample_at};

const TWO_YEARS: i64 = 2 * 365 * 24 * 60;

#[apply(case)]
fn one_wrong_sample_is_dated_between_its_neighbours() {
    for wrong in [TWO_YEARS, -TWO_YEARS] {
        let mut history = History::of(2);
        history.host.set("gpus/0/processes", json!([[4_000_001, 1]]));
        history.sample(0);
        history.sample(10);
        history.host.set("gpus/0/corrected_errors", 150).set("gpus/1/ecc_errors", 1);
        history.sample(wrong);
        assert_eq!(history.rows("sum(observed_seconds)", "device_usage"), ["1200"]);
        history.sample(20);
        assert_eq!(history.rows("@taken", "samples WHERE name = 'up' GROUP BY 1"), ["0", "10", "15", "20"]);
        assert_eq!(history.rows("@hour observed_seconds", "device_usage"), ["0|900"; 2]);
        assert_eq!(history.rows("@hour device_seconds", "role_usage"), ["0|900"]);
        assert_eq!(history.rows(INCIDENTS, "incidents"), ["15|20|null|ecc_uncorrectable|0321"]);
        assert_eq!(history.rows("@first_seen @last_seen", "cards"), ["0|20"; 2]);
        // That was two days ago.
        let trend = "trends WHERE name = 'ecc_correctable_errors_total' AND last_week > 0";
        assert_eq!(history.rows("last_hour last_day last_week", trend), ["0|0|150"]);
    }
}

#[apply(case)]
fn clock_that_is_wrong_for_hours_erases_nothing() {
    let mut history = History::of(1);
    history.sample(0);
    history.sample(10);
    for hour in 0..20 {
        history.host.set("gpus/0/corrected_errors", 1000 * hour);
        history.sample(TWO_YEARS + 60 * hour);
    }
    history.sample(20);
    assert_eq!(history.rows("@hour observed_seconds", "device_usage WHERE hour < now()"), ["0|600"]);
    assert_eq!(history.rows("@taken", "samples WHERE name = 'up' AND taken < now()"), ["0", "10", "20"]);
    assert_eq!(history.rows("@last_seen", "cards"), ["20"]);
    assert_eq!(history.rows("sum(last_week)", "trends"), ["0"]);
}

/// Of each table that grows.
fn stored_rows(db: &mut Db) -> Vec<String> {
    let tables = ["_samples", "_card_hours", "_user_hours", "_users", "_cards", "_counters", "_rises", "_incidents"];
    tables.map(|table| db.one(&format!("SELECT '{table}', count(*) FROM gpu_history.{table}"))).into()
}

#[apply(case)]
fn every_table_is_level_once_the_retention_has_passed() {
    let mut history = History::of(1);
    history.db.rows("SELECT gpu_history.set_retention('7 days', '10 days')");
    let (mut ann, process) = history.job("ann", 1);
    let mut counts = Vec::new();
    for day in 0..30 {
        // Each day has a new card, user, rise and incident. The incident is never cleared.
        ann.rows(&format!("SET application_name = 'job {day}'"));
        history.host.play(&gpus(1));
        history.host.set("gpus/0/uuid", uuid(day)).set("gpus/0/processes", json!([process]));
        history.sample(1440 * day as i64);
        history.host.set("gpus/0/ecc_errors", 1);
        history.sample(1440 * day as i64 + 1);
        counts.push(stored_rows(&mut history.db));
    }
    assert_eq!(counts[29], counts[15]);
    assert!(counts[15].iter().zip(&counts[3]).all(|(level, early)| level != early), "{counts:?}");
}

#[apply(case)]
fn expiry_and_a_wrong_clock_wait_for_no_reader(cluster: &FiveHosts) {
    let (mut db, mut reader) = (cluster.db(), cluster.db());
    db.rows("CREATE EXTENSION gpu_history");
    db.rows("SELECT gpu_history.set_retention('6 hours', '12 hours')");
    cluster.hosts[0].set("gpus/0/processes", json!([[4_000_001, 1]])).set("gpus/1/faults/handle", code(15));
    let sample_in = |db: &mut Db, hour: u32| sample_at(db, &format!("{START} + interval '{hour} hours'"));
    let shown = "SELECT (SELECT count(DISTINCT taken) FROM gpu_history.samples), count(DISTINCT hour) FROM gpu_history.device_usage";
    let stored = "SELECT count(DISTINCT taken) FROM gpu_history._samples";
    for hour in [0, 4, 8, 20_000, 16, 20] {
        sample_in(&mut db, hour);
        cluster.hosts[0].set("gpus/0/pcie_replays", hour + 1);
    }
    assert_eq!([db.one(shown), db.one(stored)], ["3|4", "3"]);
    reader.rows("BEGIN ISOLATION LEVEL REPEATABLE READ");
    let seen = reader.one(shown);
    sample_in(&mut db, 40);
    sample_in(&mut db, 41);
    assert_eq!([db.one(shown), db.one(stored)], ["2|2", "2"]);
    assert_eq!(reader.one(shown), seen);
    reader.rows("COMMIT");
}
