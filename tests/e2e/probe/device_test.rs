//! `gpu-probe test` on sound devices, and which devices it leaves alone.

mod callers;
mod faults;
mod speeds;
mod vendor;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Command;
use std::ptr::{null, null_mut};

use harness::host::{Host, code, columns, finish, gpus, instance, mig_uuid, uuid};
use harness::workspace::{as_server_user, built};
use serde_json::{Value, json};

const PASSED: &str = "passed passed passed passed";
const SKIPPED: &str = "skipped skipped skipped skipped";
const NO_CONTEXT: &str = "failed skipped skipped skipped";

/// The rows of one run.
struct Results(Value);

impl Results {
    fn of(command: &mut Command) -> Results {
        let run = finish(command);
        let mut report: Value = run.stdout.parse().unwrap_or_else(|_| panic!("no report: {}", run.stderr));
        let results = Results(report["tests"].take());
        for row in results.0.as_array().unwrap().iter().filter(|row| row["outcome"] != "passed") {
            assert!(row["detail"].is_string(), "{row}");
            assert!(row["outcome"] == "skipped" || (row["hint"].is_string() && run.code == 1), "{row}");
        }
        results
    }

    /// For each device, the outcomes of `context`, `kernel`, `memory` and `bandwidth`.
    #[track_caller]
    fn assert(&self, expected: &[&str]) -> &Results {
        let outcomes: Vec<String> = columns(&self.0, "outcome").chunks(4).map(|own| own.join(" ")).collect();
        assert_eq!(outcomes, expected, "{:#?}", columns(&self.0, "test outcome detail"));
        self
    }

    fn row(&self, device: usize, test: &str) -> &Value {
        self.0.as_array().unwrap().iter().filter(|row| row["test"] == test).nth(device).unwrap()
    }

    fn value(&self, device: usize, test: &str) -> f64 {
        self.row(device, test)["value"].as_f64().unwrap()
    }
}

fn quick(host: &Host) -> Results {
    Results::of(&mut host.command(&["report", "--test=quick"]))
}

fn full(host: &Host) -> Results {
    Results::of(&mut host.command(&["report", "--test=full"]))
}

/// A full test by a probe that may have only so much memory of its own.
fn full_within(host: &Host, mib: u64) -> Results {
    let mut probe = as_server_user("prlimit");
    probe.arg(format!("--data={}", mib << 20)).arg(built("gpu-probe"));
    Results::of(probe.arg("--config").arg(host.conf_file()).args(["report", "--test=full"]))
}

#[apply(case)]
fn sound_devices_pass_each_in_a_process_of_its_own() {
    let host = Host::new(&gpus(2));
    for backend in ["nvml", "nvidia-smi"] {
        host.configure(&format!("gpu_config.backend = '{backend}'"));
        host.forget_calls();
        let results = quick(&host);
        results.assert(&[PASSED; 2]);
        let tests = ["context|ms", "kernel|results", "memory|MiB", "bandwidth|GB/s"];
        let expected: Vec<_> = (0..2).flat_map(|index| tests.map(|test| format!("{}|{test}", uuid(index)))).collect();
        assert_eq!(columns(&results.0, "uuid test unit"), expected);
        assert_eq!([results.value(1, "kernel"), results.value(1, "bandwidth")], [65536.0, 12.0]);
        assert_has!(results.row(1, "bandwidth"), "12.0 GB/s to the device and 13.0 GB/s from it");

        let workers = host.calls("cuInit");
        assert!(workers.len() == 2 && workers[0] != workers[1] && host.calls("cuCtxDestroy").len() == 2);
        assert!(!host.calls("init").iter().any(|reader| workers.contains(reader)));
    }
}

#[apply(case)]
fn the_ptx_computes_what_the_cpu_expects() {
    let host = Host::new(&gpus(2));
    host.set("gpus/0/cuda", json!({ "runs_ptx": true, "memory_mib": 34 }));
    host.set("gpus/1/cuda", json!({ "runs_ptx": true, "memory_mib": 34, "flipped_bit": 1_000_000 }));
    let results = quick(&host);
    results.assert(&[PASSED, "passed passed failed failed"]);
    assert_has!(results.row(1, "memory"), "\"1 of ");
}

#[apply(case)]
fn quick_takes_a_sample_and_full_nearly_all() {
    let host = Host::new(&gpus(1));
    assert_eq!(quick(&host).value(0, "memory"), 3.0);
    assert_eq!(full(&host).value(0, "memory"), 61.0);
    // Filling this one would starve the database.
    assert_eq!(full(host.set("gpus/0/cuda/integrated", true)).value(0, "memory"), 3.0);
}

#[apply(case)]
fn host_memory_does_not_grow_with_the_device() {
    harness::workspace::skip_if_emulated("the emulator's own memory counts against the limit");
    let host = Host::new(&gpus(1));
    host.set("gpus/0/cuda/memory_mib", 512);
    assert_eq!(full_within(&host, 160).assert(&[PASSED]).value(0, "memory"), 495.0);
    // The limit holds, or the line above would prove nothing.
    assert_eq!(full_within(&host, 40).row(0, "bandwidth")["outcome"], "failed");

    // With no kernels, every word passes through the host.
    host.set("gpus/0/cuda/memory_mib", 192).set("gpus/0/capability", json!([3, 0]));
    assert_eq!(full_within(&host, 80).assert(&["passed skipped passed passed"]).value(0, "memory"), 186.0);

    // This machine cannot fill 80 GB, so the kernels do nothing. All else is done as for a real card.
    host.set("gpus/0/memory_mib", 81920).set("gpus/0/capability", json!([9, 0]));
    host.set("gpus/0/cuda", json!({ "memory_mib": 81920, "ignored": ["fill", "count_right_words"] }));
    let results = full_within(&host, 160);
    assert_has!(results.assert(&["passed passed failed passed"]).row(0, "memory"), "10401");
}

#[apply(case)]
fn mig_instances_are_tested_in_place_of_their_gpu() {
    let host = Host::new(&gpus(1));
    host.set("gpus/0/mig", json!([instance("1c.2g.10gb", 0), instance("1c.2g.10gb", 1), instance("1g.5gb", 2)]));
    host.set("gpus/0/mig/0/gpu_instance", 5).set("gpus/0/mig/1/gpu_instance", 5);
    let results = full(host.set("gpus/0/mig/2/cuda/wrong_result", true));
    results.assert(&[SKIPPED, PASSED, PASSED, "passed failed passed passed"]);
    assert_has!(results.row(0, "context"), "its MIG instances are tested in its place");
    assert_has!(results.row(3, "kernel"), mig_uuid(2));
    // The first two share their memory.
    assert_eq!([1, 2, 3].map(|device| results.value(device, "memory")), [31.0, 31.0, 61.0]);

    // So a job on one keeps the test from both. An old driver names an instance by its GPU's UUID.
    host.set("gpus/0/mig/0/processes", json!([[4_000_001, 1]])).set("gpus/0/mig/2/cuda", json!({}));
    host.remove_symbols_from("libcuda.so.1", &["cuDeviceGetUuid_v2"]);
    quick(&host).assert(&[SKIPPED, SKIPPED, SKIPPED, PASSED]);
}

#[apply(case)]
fn jetson_is_selected_by_its_number() {
    let host = Host::new(&gpus(0));
    host.play(&gpus(1));
    host.set("gpus/0/uuid", &uuid(0)[4..]).set("gpus/0/faults/pci", code(3)).set("gpus/0/cuda/integrated", true);
    quick(&host).assert(&[PASSED]);
}

#[apply(case)]
fn a_busy_device_is_never_touched() {
    for (key, value, mode, cause) in [
        ("processes", json!([[4_000_001, 1]]), 0, "busy: another process is using it"),
        ("processes", json!([[4_000_001, 1]]), 3, "busy: another process holds it exclusively"),
        ("used_mib", json!(9000), 0, "busy: 9000 of its 16384 MiB are in use"),
    ] {
        let host = Host::new(&gpus(2));
        host.set(&format!("gpus/0/{key}"), value).set("gpus/0/compute_mode", mode).set("gpus/1/compute_mode", mode);
        let results = quick(&host);
        assert_eq!(columns(&results.assert(&[SKIPPED, PASSED]).0, "detail")[..4], [cause; 4]);
        assert_eq!(host.calls("cuInit").len(), 1);
    }
}

#[apply(case)]
fn a_device_that_only_cuda_shows_busy_is_left_at_once() {
    const AFTER_CONTEXT: &str = "passed skipped skipped skipped";
    for (key, value, mode, outcomes) in [
        ("faults/cuCtxCreate", code(46), 3, SKIPPED),
        ("faults/cuCtxCreate", code(101), 3, SKIPPED),
        ("faults/cuCtxCreate", code(2), 0, SKIPPED),
        ("faults/cuMemAlloc", code(2), 0, AFTER_CONTEXT),
        ("cuda/sizes", json!([0, 16_u64 << 30]), 0, AFTER_CONTEXT),
        ("cuda/sizes", json!([8_u64 << 30, 16_u64 << 30]), 0, AFTER_CONTEXT),
    ] {
        let host = Host::new(&gpus(1));
        host.set(&format!("gpus/0/{key}"), value).set("gpus/0/compute_mode", mode).set("trace", true);
        assert_has!(full(&host).assert(&[outcomes]).row(0, "bandwidth"), "\"busy: ");
        assert_eq!([host.calls("cuLaunchKernel"), host.calls("cuMemcpyHtoDAsync")].concat(), [0; 0]);
    }
}

#[apply(case)]
fn unwanted_devices_say_why_they_are_skipped() {
    let host = Host::new(&gpus(4));
    host.add_pci("0000:c1:00.0", [0x1d0f, 0x7264, 0x0880], Some("neuron-driver"));
    host.configure("gpu_config.allowed_devices = '0,1,3'\ngpu_config.excluded_devices = '1'");
    let mut probe = host.command(&["report", "--test=quick"]);
    let results = Results::of(probe.env("CUDA_VISIBLE_DEVICES", "0,1,2"));
    results.assert(&[PASSED, SKIPPED, SKIPPED, SKIPPED, SKIPPED]);
    for (device, cause) in [(1, "it is fenced"), (2, "allowed_devices"), (3, "hidden by CUDA_VISIBLE_DEVICES")] {
        assert_has!(results.row(device, "memory"), cause);
    }
    assert_eq!(host.calls("cuInit").len(), 1);

    host.configure("");
    assert_has!(quick(&host).row(4, "context"), "skipped", "there is no test for neuron devices");
    host.configure("gpu_config.artificial_devices = 1");
    assert_has!(quick(&host).assert(&[SKIPPED]).row(0, "context"), "it is artificial");
}

#[apply(case)]
fn what_cannot_be_read_fails() {
    let host = Host::new(&gpus(3));
    let results = quick(host.set("gpus/0/faults/handle", code(15)).set("gpus/1/compute_mode", 2));
    results.assert(&[NO_CONTEXT, NO_CONTEXT, PASSED]);
    assert_has!(results.row(0, "context"), "it is lost", "0000:1a:00.0");
    assert_has!(results.row(1, "context"), "\"it is unavailable: its compute mode is Prohibited\"", "-c DEFAULT");
    assert_has!(results.row(1, "kernel"), "the context test failed");

    let host = Host::new(&gpus(0));
    quick(&host).assert(&[]);
    let results = quick(host.set("faults/init", code(18)));
    assert_has!(results.assert(&["failed"]).row(0, "context"), "the host could not be read", "does not match");
}

#[apply(case)]
fn table_and_exit_status() {
    let host = Host::new(&gpus(2));
    let run = host.probe(&["test", "--level", "FULL"]);
    assert_eq!((run.code, run.stderr.as_str()), (0, ""));
    assert_has!(run.stdout, "DEVICE", uuid(1), "61 MiB", "8 passed, 0 failed, 0 skipped");

    let run = host.set("gpus/1/faults/cuInit", code(999)).probe(&["test"]);
    assert_eq!(run.code, 1);
    assert_has!(run.stdout, "3 MiB", format!("hint for {}: Load nvidia_uvm", uuid(1)), "4 passed, 1 failed, 3 skipped");

    host.forget_calls();
    for (arguments, said) in [(["--level", "deep"], "quick, full"), (["--timeout", "soon"], "not a duration")] {
        let run = host.probe(&[&["test"], &arguments[..]].concat());
        assert_eq!((run.code, run.stdout.as_str()), (2, ""));
        assert_has!(run.stderr, said);
    }
    assert_eq!([host.calls("init"), host.calls("cuInit")].concat(), [0; 0]);

    let run = Host::new(&gpus(0)).probe(&["test"]);
    assert_eq!((run.code, run.stdout.as_str()), (0, "No accelerator was found.\n"));
}

#[apply(case)]
fn a_terminal_shows_progress() {
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: openpty gives two new descriptors, which nothing else owns.
    let (screen, terminal) = unsafe {
        assert_eq!(nix::libc::openpty(&mut screen, &mut terminal, null_mut(), null(), null()), 0);
        (File::from_raw_fd(screen), OwnedFd::from_raw_fd(terminal))
    };
    let host = Host::new(&gpus(2));
    assert_has!(finish(host.command(&["test"]).stderr(terminal.try_clone().unwrap())).stdout, "8 passed");
    // Other tests' children may have inherited the terminal, so a mark shows the end in place of its closing.
    nix::unistd::write(&terminal, b"|").unwrap();
    let mut shown = Vec::new();
    BufReader::new(screen).read_until(b'|', &mut shown).unwrap();
    assert_has!(String::from_utf8_lossy(&shown), "0 of 8 tests", "7 of 8 tests have ended", "\r\x1b[K|");
}
