//! The row `under_load`: each fault beside its healthy twin.

use harness::host::{Host, code, gpus};
use serde_json::{Value, json};

use super::{burn_in, row};

/// Each case is what changes under load, the outcome, and words of the detail.
fn assert_cases(cases: &[(Value, &str, &str)], before: &[(&str, Value)]) {
    for some in cases.chunks(4) {
        let host = Host::new(&gpus(some.len()));
        for (index, (change, ..)) in some.iter().enumerate() {
            host.set(&format!("gpus/{index}/under_load"), change.clone());
            before.iter().for_each(|(key, value)| _ = host.set(&format!("gpus/{index}/{key}"), value.clone()));
        }
        let rows = host.report(&["--burn-in", "3s"])["tests"].take();
        for (index, (_, outcome, words)) in some.iter().enumerate() {
            assert_has!(row(&rows, index, "under_load"), format!("\"outcome\":\"{outcome}\""), words);
        }
    }
}

#[apply(case)]
fn new_errors_are_named() {
    let cases = [
        (json!({ "ecc_errors": 8 }), "failed", "1 new uncorrectable ECC errors"),
        (json!({ "corrected_errors": 30_000_000 }), "failed", "30000000 new correctable"),
        (json!({ "corrected_errors": 11 }), "passed", "11 new correctable"),
        (json!({ "remapped_rows": [1, 0] }), "failed", "1 new remapped rows"),
        (json!({ "pcie_replays": 1000 }), "failed", "1000 new PCIe replays"),
        (json!({ "nvlink_errors": 1000 }), "passed", "2000 new NVLink errors"),
        (json!({ "nvlink_errors": 5000 }), "failed", "10000 new NVLink errors"),
        (json!({ "nvlink_replays": 600 }), "failed", "1200 new NVLink replays"),
        (json!({ "nvlink_replays": 1 }), "passed", "2 new NVLink replays"),
        (json!({ "xids": [48] }), "failed", "Xid 48"),
        (json!({ "xids": [92, 121] }), "passed", "Xid 121"),
        (json!({ "faults": { "ecc": code(999) } }), "failed", "can no longer be read"),
    ];
    assert_cases(&cases, &[("ecc_errors", json!(7)), ("nvlinks", json!(["switch", "missing", "switch"]))]);
}

#[apply(case)]
fn heat_fails_only_at_a_limit() {
    let geforce = |degrees: i32| json!({ "slowdown_reasons": 0x20, "temperature": degrees, "temperature_margin": 84 - degrees, "target_temperature": 84 });
    let cases = [
        (json!({ "slowdown_reasons": 0x20, "memory_temperature": 100 }), "failed", "heat slowed it"),
        (json!({ "thermal_slowdown": true }), "failed", "heat slowed it"),
        (json!({ "slowdown_reasons": 0x24, "temperature": 80 }), "passed", "peaked at 80 C"),
        (json!({ "temperature": 90 }), "failed", "its load was stopped"),
        (json!({ "temperature_margin": -3, "temperature": 90 }), "failed", "its load was stopped"),
        (json!({ "temperature_margin": -5, "temperature": 45 }), "passed", "peaked at 45 C"),
        (geforce(85), "passed", "peaked at 85 C"),
        (geforce(88), "failed", "heat slowed it"),
    ];
    assert_cases(&cases, &[]);
}

#[apply(case)]
fn slowdown_fails_unless_it_is_a_moment() {
    let odd = [json!({ "slowdown_reasons": 0x8 }), json!({ "power_brake": true }), json!({ "temperature": 95 })];
    assert_cases(&odd.clone().map(|change| (change, "failed", "slow")), &[]);
    assert_cases(&odd.map(|change| (change, "passed", "no fault")), &[("blip_ms", json!(300))]);
}

#[apply(case)]
fn low_clock_fails_only_with_no_reason() {
    let cases = [
        (json!({ "megahertz": 345 }), "failed", "below half of its default clock of 1189 MHz"),
        (json!({ "megahertz": 345, "faults": { "power_limit": code(3) } }), "failed", "below half"),
        (json!({ "megahertz": 345, "slowdown_reasons": 0x4 }), "passed", "held 345 MHz"),
        (json!({ "megahertz": 345, "watts": 245 }), "passed", "held 345 MHz"),
        (json!({ "megahertz": 345, "temperature": 80 }), "passed", "held 345 MHz"),
        (json!({ "megahertz": 900 }), "passed", "held 900 MHz"),
    ];
    assert_cases(&cases, &[]);
}

#[apply(case)]
fn lifetime_errors_count_where_there_are_no_others() {
    let host = Host::new(&gpus(1));
    host.set("gpus/0/has_only_lifetime_errors", true).set("gpus/0/under_load/ecc_errors", 5);
    assert_has!(row(&burn_in(&host, &[]), 0, "under_load"), "failed", "5 new uncorrectable");
}
