//! Proves that a real card can be fenced and is remembered, and that only CUDA counts as having started CUDA.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use gpu_probe::family::NVIDIA;
use gpu_probe::os::runtime::has_started_in;
use harness::host::columns;
use procfs::process::Process;

use crate::runner::Runner;

const USES_NVML: &str = "
nvml, version = ctypes.CDLL('libnvidia-ml.so.1'), ctypes.c_int()
assert nvml.nvmlInit_v2() == 0 and nvml.nvmlSystemGetCudaDriverVersion(ctypes.byref(version)) == 0";
const LOADS_CUDA: &str = "ctypes.CDLL('libcuda.so.1')";
const STARTS_CUDA: &str = "assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0";

/// Gives the number of faults.
fn tell(what: &str, is_right: bool) -> usize {
    println!("{:6} {what}", if is_right { "right" } else { "WRONG" });
    usize::from(!is_right)
}

pub fn check(probe: &Runner) -> usize {
    let report = probe.json(&["report", "--checks"]);
    let uuid = columns(&report["devices"], "uuid").remove(0);
    let is_allowed = || probe.json(&["report"])["devices"][0]["allowed"] == true;
    let is_counted = columns(&report["checks"], "check_id outcome").contains(&"devices_missing|passed".into());
    let is_in_container = gpu_probe::os::container::is_container(Path::new("/"));

    let mut faults = tell("the record counts the cards, unless in a container", is_counted != is_in_container);
    probe.text(&["fence", &uuid, "--reason", "hardware-check"]);
    faults += tell("a fenced card is not allowed", !is_allowed());
    probe.text(&["unfence", &uuid]);
    faults + tell("it is allowed once the fence is lifted", is_allowed())
}

pub fn check_runtime() -> usize {
    tell("using NVML does not start CUDA", has_started_after(USES_NVML) == Some(false))
        + tell("loading libcuda does not start CUDA", has_started_after(LOADS_CUDA) == Some(false))
        + tell("cuInit starts CUDA", has_started_after(STARTS_CUDA) == Some(true))
}

/// Nothing, if the Python code fails.
fn has_started_after(code: &str) -> Option<bool> {
    let script = format!("import ctypes, sys\n{code}\nprint(flush=True)\nsys.stdin.read()");
    let mut python =
        Command::new("python3").args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
    let has_run = BufReader::new(python.stdout.take()?).lines().next().is_some();
    let answer =
        Process::new(python.id() as i32).and_then(|process| has_started_in(&process, NVIDIA, Path::new("/dev")));
    python.wait().ok()?;
    answer.ok().filter(|_| has_run)
}
