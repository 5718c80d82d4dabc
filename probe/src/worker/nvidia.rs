//! NVIDIA: the choice between NVML and nvidia-smi.

mod common;
pub mod nvml;
pub mod smi;
mod tegra;
mod uvm;

use super::protocol::{Plan, Sink};
use crate::model::problem::{Failure, HostStatus};
use crate::source::NvidiaInterface;

pub(super) fn read(plan: &Plan, sink: &Sink) {
    if sink.attempt.interface == NvidiaInterface::NvidiaSmi {
        return sink.done(smi::read(plan, sink));
    }
    match nvml::library::open(plan) {
        Ok(Some(library)) => {
            sink.done(nvml::read(plan, sink, &library));
            // Shutting NVML down can block, so it comes after the last word.
            nvml::library::shut_down(library.nvml);
        }
        Ok(None) => sink.done(tegra::read(plan, sink).unwrap_or(Ok(()))),
        Err(failure) => sink.done(fall_back_to_nvidia_smi(plan, sink, failure)),
    }
}

fn fall_back_to_nvidia_smi(plan: &Plan, sink: &Sink, of_nvml: Failure) -> Result<(), Failure> {
    // nvidia-smi loads the same library, so it cannot get past a mismatch.
    let is_final = matches!(of_nvml.status, HostStatus::DriverMismatch | HostStatus::BadSetting);
    if is_final || sink.attempt.interface == NvidiaInterface::Nvml {
        return Err(of_nvml);
    }
    let Err(of_tool) = smi::read(plan, sink) else { return Ok(()) };
    if of_tool.status == HostStatus::DriverNotLoaded
        && let Some(outcome) = tegra::read(plan, sink)
    {
        return outcome;
    }
    let detail = format!("{}; {}", of_nvml.detail, of_tool.detail);
    let worse = if of_tool.status > of_nvml.status { of_tool } else { of_nvml };
    Err(Failure::new(worse.status, detail, &worse.hint))
}
