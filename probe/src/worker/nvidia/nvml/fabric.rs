//! The health of a GPU's NVLinks, and of the NVSwitch fabric that they join.

use nvml_wrapper::error::nvml_try;
use nvml_wrapper_sys::bindings::field_id::NVML_FI_DEV_NVLINK_GET_STATE;
use nvml_wrapper_sys::bindings::{self as sys, nvmlGpuFabricInfo_v2_t, nvmlGpuFabricInfo_v3_t};

use super::fields;
use super::gpu::{Gpu, struct_version, zeroed};
use super::links::{MAX_NVLINKS, ends_at_switch};
use crate::model::seen::Seen;
use crate::model::signals::{FabricState, NvLinks, Signals};
use crate::worker::nvidia::common::fabric_fault;

pub fn read(gpu: &Gpu, signals: &mut Signals) {
    signals.nvlinks = nvlinks(gpu);
    let info = fabric_info(gpu);
    signals.fabric = info.clone().and_then(state);
    signals.fabric_faults = info.and_then(faults);
}

fn nvlinks(gpu: &Gpu) -> Seen<NvLinks> {
    let mut active = Vec::new();
    let mut inactive = Vec::new();
    for link in 0..MAX_NVLINKS {
        match gpu.see_if_known(gpu.handle.link_wrapper_for(link).is_active()) {
            Seen::Value(true) => active.push(link),
            Seen::Value(false) => inactive.push(link),
            Seen::Absent => {}
            Seen::Denied => return Seen::Denied,
            Seen::Unreadable(cause) => return Seen::Unreadable(cause),
        }
    }
    if active.is_empty() && inactive.is_empty() {
        return Seen::Absent;
    }
    let go_to_switches = Seen::from(active.first()).and_then(|&link| ends_at_switch(&gpu.handle, link));
    if let Seen::Unreadable(cause) = go_to_switches {
        return Seen::Unreadable(cause);
    }
    let go_to_switches = go_to_switches == Seen::Value(true);
    let numbers = active.iter().chain(&inactive).map(|link| 1 << link).sum();
    let mut links = NvLinks { active: active.len() as u32, inactive: inactive.len() as u32, go_to_switches, numbers };
    if !inactive.is_empty() {
        // From R520 on, a field tells a link that is down from one that sleeps or that the GPU does not have.
        let states = fields::read_for_links(gpu, NVML_FI_DEV_NVLINK_GET_STATE, &[active, inactive].concat());
        if let Some(cause) = states.iter().find_map(Seen::failure) {
            return Seen::Unreadable(cause.into());
        }
        let states: Vec<i64> = states.into_iter().filter_map(Seen::for_display).collect();
        if !states.is_empty() {
            links.inactive =
                states.iter().filter(|&&state| state == i64::from(sys::NVML_NVLINK_STATE_INACTIVE)).count() as u32;
            links.active = states.len() as u32 - links.inactive;
        }
    }
    Seen::Value(links)
}

/// Through the newest form that the driver has. What an older form lacks stays 0, which means "not supported".
fn fabric_info(gpu: &Gpu) -> Seen<nvmlGpuFabricInfo_v3_t> {
    // The second version is the third without its last field.
    let versioned =
        |version| gpu.fill(&gpu.symbols().nvmlDeviceGetGpuFabricInfoV, nvmlGpuFabricInfo_v3_t { version, ..zeroed() });
    let first_version = || {
        let info = gpu.fill(&gpu.symbols().nvmlDeviceGetGpuFabricInfo, zeroed());
        info.map(|info| nvmlGpuFabricInfo_v3_t { state: info.state, status: info.status, ..zeroed() })
    };
    versioned(struct_version::<nvmlGpuFabricInfo_v3_t>(3))
        .or_if_absent(|| versioned(struct_version::<nvmlGpuFabricInfo_v2_t>(2)))
        .or_if_absent(first_version)
}

fn state(info: nvmlGpuFabricInfo_v3_t) -> Seen<FabricState> {
    Seen::Value(match u32::from(info.state) {
        sys::NVML_GPU_FABRIC_STATE_NOT_SUPPORTED => return Seen::Absent,
        sys::NVML_GPU_FABRIC_STATE_NOT_STARTED => FabricState::NotStarted,
        sys::NVML_GPU_FABRIC_STATE_IN_PROGRESS => FabricState::InProgress,
        // Only in this state does the status mean anything.
        sys::NVML_GPU_FABRIC_STATE_COMPLETED => match nvml_try(info.status) {
            Ok(()) => FabricState::Completed,
            Err(error) => FabricState::Failed(error.to_string()),
        },
        other => return Seen::Unreadable(format!("the fabric has the unknown state {other}")),
    })
}

/// The mask has four parts of two bits, in which 1 is true and 2 false, and then a code for the configuration.
fn faults(info: nvmlGpuFabricInfo_v3_t) -> Seen<Vec<String>> {
    const IS_TRUE: u32 = 1;
    const NO_INCORRECT_CONFIGURATION: u32 = 1;
    let is_completed = u32::from(info.state) == sys::NVML_GPU_FABRIC_STATE_COMPLETED;
    if !is_completed || (info.healthMask == 0 && info.healthSummary == 0) {
        return Seen::Absent;
    }
    let mut faults = Vec::new();
    for (shift, fault) in [
        (sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW, fabric_fault::DEGRADED_BANDWIDTH),
        (sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY, fabric_fault::ROUTE_RECOVERY),
        (sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY, fabric_fault::ROUTE_UNHEALTHY),
        (sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY, fabric_fault::ACCESS_TIMEOUT),
    ] {
        if info.healthMask >> shift & 0b11 == IS_TRUE {
            faults.push(fault);
        }
    }
    if info.healthMask >> sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION & 0xf
        > NO_INCORRECT_CONFIGURATION
    {
        faults.push(fabric_fault::INCORRECT_CONFIGURATION);
    }
    match u32::from(info.healthSummary) {
        sys::NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY => faults.push(fabric_fault::UNHEALTHY),
        sys::NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY => faults.push(fabric_fault::LIMITED_CAPACITY),
        _ => {}
    }
    Seen::Value(faults.into_iter().map(String::from).collect())
}
