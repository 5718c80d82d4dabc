//! When a card counts as busy, and when a process has started CUDA.

use std::fs::{self, File};
use std::process::Command;

use gpu_probe::family::NVIDIA;
use gpu_probe::os::runtime::has_started_in;
use harness::host::{Host, columns, gpus};
use harness::workspace::{built, eventually, new_folder};
use serde_json::json;

use super::through_both;

#[apply(case)]
fn memory_and_utilization_give_an_unlisted_job_away() {
    let desktop = || json!([[900, 1900]]);
    let cases = [
        (814, 78, json!([]), true),
        (2000, 0, json!([]), true),
        (1, 100, json!([]), false),
        (500, 8, json!([]), false),
        (2000, 60, desktop(), false),
        (9000, 60, desktop(), true),
    ];
    let host = Host::new(&gpus(cases.len()));
    for (index, (used, utilization, drawing, _)) in cases.iter().enumerate() {
        host.set(&format!("gpus/{index}/used_mib"), *used).set(&format!("gpus/{index}/utilization"), *utilization);
        host.set(&format!("gpus/{index}/drawing"), drawing.clone());
    }
    through_both(&host, || assert_eq!(host.devices("in_use"), cases.each_ref().map(|case| case.3.to_string())));
    let rows = columns(&host.report(&["--test=quick"])["tests"], "outcome");
    assert_eq!(
        rows.iter().step_by(4).map(|outcome| outcome == "skipped").collect::<Vec<_>>(),
        cases.map(|case| case.3)
    );
}

#[apply(case)]
fn only_the_clients_of_mps_are_use() {
    let host = Host::new(&gpus(3));
    host.write("proc/4100/comm", "nvidia-cuda-mps\n");
    for (index, pid) in [4100, 4100, 4101].into_iter().enumerate() {
        host.set(&format!("gpus/{index}/processes"), json!([[pid, 30]]));
    }
    host.set("gpus/1/mps_clients", json!([[4211, 10]]));
    through_both(&host, || {
        assert_eq!(host.devices("in_use"), ["false", "true", "true"]);
        assert_eq!(columns(&host.report(&["--processes"])["processes"], "pid"), ["4100", "4100", "4211", "4101"]);
    });
}

#[apply(case)]
fn cuda_has_started_only_with_its_library_and_its_node() {
    let dev = new_folder().join("dev");
    let libcuda = dev.with_file_name("libcuda.so.1");
    fs::create_dir(&dev).unwrap();
    fs::copy(built("libstand_in.so"), &libcuda).unwrap();
    let has_started = |has_library: bool, node: &str| {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "echo; exec sleep 60"])
            .env("LD_PRELOAD", if has_library { libcuda.as_path() } else { "".as_ref() });
        let mut child = shell.stdout(File::create(dev.join(node)).unwrap()).spawn().unwrap();
        let process = procfs::process::Process::new(child.id() as i32).unwrap();
        eventually("it sleeps", || process.stat().is_ok_and(|stat| stat.comm == "sleep" && stat.state == 'S'));
        let answer = has_started_in(&process, NVIDIA, &dev).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        answer
    };
    assert!(has_started(true, "dxg"), "WSL has no node that would tell");
    assert!(!has_started(true, "nvidiactl"));
    assert!(!has_started(false, "nvidia-uvm"));
    assert!(has_started(true, "nvidia-uvm"));
}
