//! Hosts whose GPUs all read as healthy, but do not compute.

use harness::five_hosts::FiveHosts;
use harness::host::{code, uuid_on_host};
use harness::release;
use serde_json::json;

use super::broken::{accept, assert_healthy};

const OUTCOMES: &str = "SELECT hostname, outcome, count(*) FROM results GROUP BY 1, 2 ORDER BY 1, 2";

#[apply(case)]
fn each_device_of_each_host_has_its_rows(cluster: &FiveHosts) {
    cluster.hosts[0].configure("gpu_config.excluded_devices = '1'");
    cluster.replace_probe(3, "exit 1");
    let mut db = cluster.db();
    db.rows("SELECT gpu_config.test_devices('results')");
    assert_eq!(
        db.rows(OUTCOMES),
        ["phoenix0|passed|12", "phoenix0|skipped|4", "phoenix1|passed|8", "phoenix3|failed|1", "phoenix4|passed|16"]
    );
}

#[apply(case)]
fn host_with_an_old_probe_fails(cluster: &FiveHosts) {
    cluster.replace_probe(1, &format!("exec {} \"$@\"", release::probe(release::THIRD).display()));
    let mut db = cluster.db();
    db.rows("SELECT gpu_config.test_devices('results')");
    let said = db.one("SELECT outcome, detail, hint FROM results WHERE hostname = 'phoenix1'");
    assert_has!(said, "failed|", "the host could not be read", "Install the new files");
}

#[apply(case)]
fn acceptance_fails_with_the_cause_on_the_screen(cluster: &FiveHosts) {
    for (key, fault, cause) in [
        ("faults/cuInit", code(999), "nvidia_uvm"),
        ("gpus/1/cuda/wrong_result", json!(true), uuid_on_host(2, 1).as_str()),
        ("gpus/1/processes", json!([[4_000_001, 1]]), "busy:"),
    ] {
        cluster.reset();
        assert_healthy(cluster);
        cluster.hosts[2].set(key, fault);
        let (status, shown) = accept(cluster);
        assert_eq!(status, 1, "{shown}");
        assert_has!(shown, "NOT ACCEPTED", "phoenix2", cause);
    }
}
