//! Through the real program, over stand-ins for the hardware.

mod allowed;
mod amd;
mod amd_errors;
pub mod burn_in;
mod bus;
mod captures;
mod check;
mod command_line;
mod conf_file;
mod containers;
mod device_test;
mod failed_readings;
mod families;
mod faults;
mod field_cases;
mod health;
mod in_use;
pub mod kernel_log;
mod limits;
mod links;
pub mod machines;
mod metrics;
mod mock_nvml;
mod nvidia;
mod nvidia_smi;
mod rebellions;
mod record;
mod selectors;
mod sharing;
pub mod usual_machines;
mod visibility;

use std::path::PathBuf;

use harness::host::{Host, code};
use harness::workspace::{repository, skip};
use serde_json::json;

/// Real tool output, which is kept beside the repository and read in place.
fn capture(name: &str) -> PathBuf {
    let folder = repository().join("../shared/captures");
    if !folder.is_dir() {
        skip("no ../shared/captures beside this checkout");
    }
    folder.join(name)
}

fn read_capture(name: &str) -> String {
    std::fs::read_to_string(capture(name)).unwrap()
}

/// Leaves the host with nvidia-smi alone.
fn without_nvml(host: &Host) {
    let link_stub = Host::new(&json!({ "faults": { "init": code(9) } }));
    host.configure(&format!("gpu_config.nvml_path = '{}'", link_stub.folder.display()));
}

/// Runs a check once through NVML and once through nvidia-smi.
fn through_both(host: &Host, check: impl Fn()) {
    check();
    without_nvml(host);
    check();
    host.configure("");
}
