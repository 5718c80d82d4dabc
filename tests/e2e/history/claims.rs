//! A claim is use, and is billed.

use harness::db::Db;
use harness::five_hosts::FiveHosts;
use harness::host::{code, instance};
use serde_json::{Value, json};

use super::{History, TAKE};
use crate::manual;

const BILL: &str = "usename application_name device_seconds idle_held_seconds";

/// A job whose session has claimed with these arguments.
fn claim(history: &mut History, role: &str, arguments: &str, mib: u64) -> (Db, Value) {
    let (mut session, process) = history.job(role, mib);
    history
        .db
        .rows(&format!("GRANT EXECUTE ON FUNCTION gpu_config.claim_devices, gpu_config.release_devices TO {role}"));
    session.rows(&format!("SELECT gpu_config.claim_devices({arguments})"));
    (session, process)
}

#[apply(case)]
fn claim_that_never_computes_is_held_and_idle() {
    let mut history = History::of(2);
    let (mut ann, _) = claim(&mut history, "ann", "2", 0);
    for minute in [0, 15, 30, 45] {
        history.sample(minute);
    }
    ann.rows("SELECT gpu_config.release_devices()");
    history.sample(60);
    history.sample(70);
    assert_eq!(history.rows(BILL, "role_usage"), ["ann|ann_job|3600|3600"; 2]);
    let hours = history.rows("@hour sum(held_seconds) sum(idle_held_seconds)", "device_usage GROUP BY 1");
    assert_eq!(hours, ["0|7200|7200", "60|0|0"]);
    assert_eq!(history.db.one(&manual::recipe_on("history.md", "Do we need", "sql")[0]), "2|1");
}

#[apply(case)]
fn user_pays_for_what_is_claimed_or_taken_whichever_is_more() {
    let mut history = History::of(1);
    let (_ann, of_ann) = claim(&mut history, "ann", "1, 6", 1024);
    let (_bob, of_bob) = claim(&mut history, "bob", "1, 1", 3072);
    let (_cy, _) = claim(&mut history, "cy", "1, 1", 0);
    history.host.set("gpus/0/processes", json!([of_ann, of_bob])).set("gpus/0/utilization", 90);
    history.sample(0);
    history.sample(10);
    assert_eq!(history.rows(BILL, "role_usage"), ["ann|ann_job|360|0", "bob|bob_job|180|0", "cy|cy_job|60|60"]);
    assert_eq!(history.rows("held_seconds idle_held_seconds", "device_usage"), ["600|0"]);
}

#[apply(case)]
fn claim_is_not_called_idle_beside_a_process_that_cannot_be_traced() {
    let mut history = History::of(1);
    let _ann = claim(&mut history, "ann", "1, 3", 0);
    history.host.set("gpus/0/processes", json!([[4_000_001, 1024]])).set("gpus/0/utilization", 90);
    history.sample(0);
    history.sample(10);
    assert_eq!(history.rows(BILL, "role_usage"), ["ann|ann_job|450|0", "null|null|150|0"]);
}

#[apply(case)]
fn claimed_partition_is_billed_on_its_card() {
    let mut history = History::of(1);
    history.host.set("gpus/0/mig", json!([instance("1g.5gb", 0), instance("1g.5gb", 1)]));
    history.host.set("gpus/0/faults/utilization", code(3));
    let _jobs = ["ann", "bob"].map(|role| claim(&mut history, role, "1", 0));
    history.sample(0);
    history.sample(10);
    assert_eq!(history.rows("left(uuid,6) usename device_seconds", "role_usage"), ["GPU-00|ann|300", "GPU-00|bob|300"]);
    assert_eq!(history.rows("held_seconds idle_held_seconds", "device_usage"), ["600|600"]);
}

#[apply(case)]
fn claim_on_any_citus_worker_is_billed() {
    let cluster = FiveHosts::on_citus();
    let mut db = cluster.db();
    db.rows("CREATE EXTENSION gpu_history");
    // Another worker speaks for this one's host.
    let mut worker = cluster.each_catalog().swap_remove(2);
    worker.rows("SET application_name = 'training'; SELECT gpu_config.claim_devices()");
    db.rows(TAKE);
    db.rows(TAKE);
    let bill =
        "SELECT DISTINCT hostname, usename, application_name FROM gpu_history.role_usage WHERE idle_held_seconds > 0";
    assert_eq!(db.rows(bill), ["phoenix0|dba|training"]);
}
