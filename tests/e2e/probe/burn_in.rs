//! `gpu-probe burn-in`: each fault beside its healthy twin.

mod under_load;

use std::process::Command;

use harness::host::{Host, code, columns, finish, gpus, instance, mig_uuid, uuid};
use harness::workspace::{eventually, is_alive, is_emulated};
use serde_json::{Value, json};

const TESTS: &str = "context kernel memory bandwidth compute_speed tensor_speed memory_speed";

/// GPUs with tensor cores, and a direct path between each two.
pub fn linked(mut scenario: Value) -> Value {
    let count = scenario["gpus"].as_array().unwrap().len();
    for gpu in scenario["gpus"].as_array_mut().unwrap() {
        (gpu["capability"], gpu["cuda"]) = (json!([8, 0]), json!({ "peers": vec![48; count] }));
    }
    scenario
}

fn burn_in(host: &Host, more: &[&str]) -> Value {
    host.report(&[&["--burn-in", "1s"], more].concat())["tests"].take()
}

/// Each as its GPU's index and its test.
fn failures(rows: &Value) -> Vec<String> {
    let failed = rows.as_array().unwrap().iter().filter(|row| row["outcome"] == "failed");
    failed.map(|row| format!("{} {}", &row["uuid"].as_str().unwrap()[5..6], row["test"].as_str().unwrap())).collect()
}

fn row<'a>(rows: &'a Value, index: usize, test: &str) -> &'a Value {
    rows.as_array().unwrap().iter().find(|row| row["uuid"] == uuid(index) && row["test"] == test).unwrap()
}

#[apply(case)]
fn sound_host_passes_with_its_figures() {
    let rows = burn_in(&Host::new(&linked(gpus(3))), &[]);
    assert_eq!(columns(&rows, "outcome"), ["passed"; 30]);
    assert_eq!(columns(&rows, "test")[..10].join(" "), format!("{TESTS} peer_copy peer_copy under_load"));
    assert_eq!(
        columns(&rows, "value unit expected")[3..10].join(" "),
        "12.0|GB/s|12.0 9.0|TFLOPS|9.0 100.0|TFLOPS|100.0 600.0|GB/s|600.0 48.0|GB/s|48.0 48.0|GB/s|48.0 41.0|C|null"
    );
    assert_eq!(columns(&rows, "serial model driver_version peer_uuid")[7], format!("0320|P100|535.104.05|{}", uuid(1)));
    assert_has!(row(&rows, 0, "under_load"), "peaked at 41 C", "held 1328 MHz");
}

#[apply(case)]
fn real_ptx_gives_the_cpus_answers() {
    let host = Host::new(&linked(gpus(1)));
    host.set("gpus/0/cuda", json!({ "runs_ptx": true, "memory_mib": 36, "no_attributes": true }));
    host.configure("gpu_config.timeout = '10min'");
    assert_eq!(columns(&burn_in(&host, &[]), "outcome"), ["passed"; 8]);
}

#[apply(case)]
fn slow_wrong_or_idle_kernel_fails_its_own_row_alone() {
    let host = Host::new(&linked(gpus(4)));
    for test in ["compute_speed", "tensor_speed", "memory_speed"] {
        host.play(&linked(gpus(4)));
        host.set(&format!("gpus/0/cuda/speed/{test}"), 0.75).set("gpus/1/cuda/wrong_under_load", test);
        let rows = burn_in(&host, &[]);
        assert_eq!(failures(&rows), [format!("0 {test}"), format!("1 {test}")]);
        assert_has!(row(&rows, 0, test), "median of 3 like it");
        assert_has!(row(&rows, 1, test), "did not agree with the CPU's");

        let idle = burn_in(host.set("gpus/2/cuda/ignored", json!([test])), &["--device", "2"]);
        assert_eq!(failures(&idle), [format!("2 {test}")]);
    }
}

/// Added an even number of times, that bit would leave the sum as it is.
#[apply(case)]
fn wrong_top_bit_is_found_whatever_the_length_of_a_turn() {
    let host = Host::new(&linked(gpus(1)));
    // At these speeds a turn stops growing at a few launches.
    for speed in [0.0005, 0.001, 0.002] {
        let outcome = |flips: bool| {
            let cuda = json!({ "speed": { "memory_speed": speed }, "no_attributes": true, "flips_a_top_bit": flips });
            host.set("gpus/0/cuda", cuda).forget_cards();
            row(&burn_in(&host, &[]), 0, "memory_speed").to_string()
        };
        assert_has!(outcome(false), "passed");
        assert_has!(outcome(true), "did not agree with the CPU's");
    }
}

#[apply(case)]
fn card_that_is_slow_in_one_measurement_only_passes() {
    let host = Host::new(&gpus(3));
    host.set("gpus/0/cuda", json!({ "speed": { "compute_speed": 0.3 }, "slow_for_ms": 2900 }));
    assert_eq!(failures(&host.report(&["--burn-in", "4s"])["tests"]), [""; 0]);
}

#[apply(case)]
fn pairs_with_one_link_are_not_compared_with_those_that_have_two() {
    let host = Host::new(&linked(gpus(4)));
    for index in 0..4 {
        let place = |peer: usize| format!("0000:{:x}:00.0", 0x1a + (index ^ peer));
        host.set(&format!("gpus/{index}/nvlinks"), json!([place(1), place(2), place(2), place(3), place(3)]));
        host.set(&format!("gpus/{index}/cuda/peers/{}", index ^ 1), 24);
    }
    let rows = burn_in(&host, &[]);
    assert_eq!((failures(&rows), &row(&rows, 0, "peer_copy")["expected"]), (vec![], &json!(24.0)));
}

#[apply(case)]
fn only_like_is_compared_and_a_lone_card_has_a_floor() {
    for (key, value) in [("name", json!("Tesla P4")), ("ecc_off", json!(true)), ("power_limit", json!(150))] {
        let host = Host::new(&gpus(4));
        host.set("gpus/0/cuda/speed/compute_speed", 0.5).set(&format!("gpus/0/{key}"), value);
        let rows = burn_in(&host, &[]);
        assert_eq!(failures(&rows), [""; 0], "{key}");
        assert_has!(row(&rows, 0, "compute_speed"), "only a floor of 2.4 TFLOPS", "\"expected\":null");
        assert_has!(row(&rows, 0, "tensor_speed"), "skipped", "capability 7.0");
    }
    let host = Host::new(&gpus(1));
    host.set("gpus/0/cuda/speed", json!({ "compute_speed": 0.1, "memory_speed": 0.1 }));
    assert_eq!(failures(&burn_in(&host, &[])), ["0 compute_speed", "0 memory_speed"]);
    host.forget_cards();
    let rows = burn_in(host.set("gpus/0/cuda/no_attributes", true), &[]);
    assert_has!(row(&rows, 0, "memory_speed"), "passed", "not judged");
}

#[apply(case)]
fn only_a_memory_that_is_really_shared_has_no_floor() {
    let host = Host::new(&gpus(2));
    for index in 0..2 {
        host.set(&format!("gpus/{index}/chip_to_chip"), true)
            .set(&format!("gpus/{index}/cuda/speed/memory_speed"), 0.05);
    }
    host.set("gpus/1/faults/memory", code(3)).set("gpus/1/cuda/integrated", true);
    assert_eq!(failures(&burn_in(&host, &[])), ["0 memory_speed"]);
}

#[apply(case)]
fn vgpu_is_not_held_to_its_peers_nor_a_guest_to_their_copies() {
    for (virtualization, failed) in [(0, &["0 bandwidth", "0 compute_speed"][..]), (1, &["0 compute_speed"]), (2, &[])]
    {
        let host = Host::new(&gpus(3));
        (0..3).for_each(|index| _ = host.set(&format!("gpus/{index}/virtualization"), virtualization));
        host.set("gpus/0/cuda", json!({ "speed": { "compute_speed": 0.4 }, "gb_per_second": [12, 6] }));
        assert_eq!(failures(&burn_in(&host, &[])), failed);
    }
}

#[apply(case)]
fn path_that_loses_only_some_copies_fails() {
    let host = Host::new(&linked(gpus(2)));
    assert_eq!(failures(&burn_in(host.set("gpus/1/cuda/loses_some_peer_copies", true), &[])), ["1 peer_copy"]);
}

#[apply(case)]
fn link_must_speed_up_unless_in_a_guest() {
    let host = Host::new(&gpus(2));
    host.set("gpus/0/link_generation", 1).set("gpus/1/link_generation", 1).set("gpus/1/virtualization", 1);
    let rows = burn_in(&host, &[]);
    assert_eq!(failures(&rows), ["0 under_load"]);
    assert_has!(row(&rows, 0, "under_load"), "stayed at generation 1 of 3");
}

#[apply(case)]
fn hot_card_is_loaded_no_further() {
    let host = Host::new(&gpus(1));
    let rows = host.set("gpus/0/under_load/temperature", 95).report(&["--burn-in", "24h"])["tests"].take();
    assert_eq!(failures(&rows), ["0 under_load"]);
    assert_has!(row(&rows, 0, "compute_speed"), "skipped", "stopped");
}

#[apply(case)]
fn fault_of_a_kernel_under_load_keeps_the_watch() {
    let host = Host::new(&linked(gpus(2)));
    host.set("gpus/0/faults/tensor_speed", code(719)).set("gpus/0/under_load/xids", json!([13]));
    let rows = burn_in(&host, &[]);
    assert_eq!(failures(&rows), ["0 tensor_speed"]);
    assert_has!(row(&rows, 0, "under_load"), "Xid 13");
    let rows = burn_in(host.set("gpus/0/faults/tensor_speed", "crash"), &[]);
    assert_eq!((failures(&rows), rows.as_array().unwrap().len()), (vec!["0 compute_speed".to_string()], 16));
}

#[apply(case)]
fn bad_path_costs_only_its_pair() {
    let host = Host::new(&linked(gpus(4)));
    host.set("gpus/0/cuda/ignored", json!(["copy_to_1"])).set("gpus/1/cuda/peers", json!([48, 0, 20, 0]));
    host.set("gpus/3/faults/copy_to_2", "hang")
        .configure(&format!("gpu_config.timeout = '{}'", if is_emulated() { "60s" } else { "8s" }));
    let rows = burn_in(&host, &[]);
    assert_eq!(failures(&rows), ["0 peer_copy", "1 peer_copy", "3 peer_copy"]);
    assert_has!(row(&rows, 0, "peer_copy"), "did not arrive", "IOMMU", "ACS");
    assert_has!(rows, "did not answer", "20.0 GB/s to its peer, where the median");
    assert_eq!(columns(&rows, "test").iter().filter(|test| *test == "peer_copy").count(), 11);
}

#[apply(case)]
fn named_card_is_tested_though_fenced_and_no_other_is_touched() {
    let host = Host::new(&linked(gpus(3)));
    host.set("gpus/2/mig", json!([instance("1g.5gb", 0), instance("1g.5gb", 1)]))
        .configure("gpu_config.excluded_devices = '1'");
    assert_has!(row(&burn_in(&host, &[]), 1, "compute_speed"), "fenced");
    host.forget_calls();
    let rows = burn_in(&host, &["--device", &format!(" {} ", uuid(1).to_uppercase())]);
    assert_eq!((columns(&rows, "outcome"), host.calls("cuInit").len()), (vec!["passed".to_string(); 8], 1));
    assert_eq!(columns(&burn_in(&host, &["--device", &mig_uuid(1)]), "uuid"), vec![mig_uuid(1); 8]);
    let busy = burn_in(host.set("gpus/1/processes", json!([[4_000_001, 1]])), &["--device", "1"]);
    assert_eq!(columns(&busy, "detail"), ["busy: another process is using it"; 8]);
}

#[apply(case)]
fn bad_usage_names_its_cause() {
    let host = Host::new(&gpus(1));
    for (arguments, cause) in [
        (["--duration", "999ms"], "from 1s to 24h"),
        (["--duration", "25h"], "from 1s to 24h"),
        (["--duration", "soon"], "soon"),
        (["--device", "card"], "not a UUID"),
        (["--device", "7"], "has no device \"7\""),
    ] {
        let run = host.probe(&[&["burn-in"], &arguments[..]].concat());
        assert_eq!(run.code, 2);
        assert_has!(run.stderr, cause);
    }
    assert!(host.calls("cuInit").is_empty());
    let run = host.probe(&["burn-in", "--duration", " 1 "]);
    assert_eq!((run.code, run.stdout.lines().last()), (0, Some("7 passed, 0 failed, 1 skipped")));
}

#[apply(case)]
fn cancel_ends_the_load_with_its_context_closed() {
    let host = Host::new(&gpus(2));
    let mut probe = host.set("trace", true).command(&["burn-in", "--duration", "1h"]).spawn().unwrap();
    eventually("the load runs", || !host.calls("memory_speed").is_empty());
    probe.kill().unwrap();
    probe.wait().unwrap();
    eventually("the workers have ended", || !host.calls("cuInit").into_iter().any(is_alive));
    // One that had to be killed, two seconds later, would not have got so far.
    assert_eq!(host.calls("cuCtxDestroy").len(), 2);
}

#[apply(case)]
fn terminal_shows_a_bar_and_the_time_left() {
    let host = Host::new(&gpus(1));
    let probe = host.command(&["burn-in", "--duration", "2s"]);
    let words: Vec<_> =
        [probe.get_program()].into_iter().chain(probe.get_args()).map(|word| word.to_str().unwrap()).collect();
    let shown = finish(Command::new("script").args(["-qec", &words.join(" "), "/dev/null"])).stdout;
    assert_has!(shown, "[                    ] 2s of load left", "[#", "] 1s of load left");
}
