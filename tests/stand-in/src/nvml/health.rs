//! The calls about a GPU's health and modes. Numbers are written out, as nvml.h has them.

use std::ffi::{c_char, c_int, c_uint};

use nvml_wrapper_sys::bindings::{
    nvmlConfComputeSystemState_t, nvmlEccSramErrorStatus_v1_t, nvmlFieldValue_t, nvmlGpuFabricInfo_t,
    nvmlGpuFabricInfo_v3_t, nvmlGridLicensableFeatures_t, nvmlMarginTemperature_v1_t, nvmlRepairStatus_v1_t,
};

use super::{INVALID_ARGUMENT, NOT_SUPPORTED, SCENARIO, copy_text};
use crate::scenario::{DEFAULT_POWER_LIMIT, Gpu, MARGIN_LIMITS, TEMPERATURE_LIMITS, play};

const VERSION_MISMATCH: c_uint = 25;

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetConfComputeState(state: &mut nvmlConfComputeSystemState_t) -> c_uint {
    state.ccFeature = SCENARIO.confidential_ready.is_some().into();
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetConfComputeGpusReadyState(is_ready: &mut c_uint) -> c_uint {
    *is_ready = SCENARIO.confidential_ready.unwrap_or(false).into();
    0
}

/// The name of its fault, and its value if the GPU has one.
fn field(gpu: &Gpu, id: c_uint, link: c_uint) -> (&'static str, Option<i32>) {
    let if_driver_is_new = |is_new: bool, value: i32| (SCENARIO.has_recovery_action() == is_new).then_some(value);
    match id {
        29 | 30 => ("retirement", Some(gpu.retired_pages[id as usize - 29] as i32)),
        74 => ("violations", Some(gpu.time_at_power_limit as i32)),
        161..=163 => {
            let count = [gpu.nvlink_replays, 0, gpu.nvlink_errors][id as usize - 161];
            ("nvlink_errors", gpu.nvlinks.get(link as usize).filter(|end| *end != "missing").map(|_| count))
        }
        82 => ("memory_temperature", Some(gpu.memory_temperature as i32)),
        165 => {
            let state = |end: &String| ["down", "", "asleep"].iter().position(|word| word == end).unwrap_or(1) as i32;
            ("nvlink", gpu.nvlinks.get(link as usize).map(state))
        }
        193..=196 => ("limits", gpu.temperature_margin.map(|_| MARGIN_LIMITS[id as usize - 193])),
        226 => ("recovery", if_driver_is_new(false, (gpu.recovery_action == 1).into())),
        227 => ("recovery", if_driver_is_new(false, (gpu.recovery_action == 4).into())),
        230 => ("recovery", if_driver_is_new(true, gpu.recovery_action as i32)),
        _ => ("", None),
    }
}

device_calls! {
    nvmlDeviceGetFieldValues "fields" (gpu, count: c_int, fields: *mut nvmlFieldValue_t) {
        // SAFETY: the caller answers for the count.
        for wanted in unsafe { std::slice::from_raw_parts_mut(fields, count as usize) } {
            let (call, value) = field(gpu, wanted.fieldId, wanted.scopeId);
            wanted.nvmlReturn = if value.is_some() { play(&gpu.faults, call) } else { NOT_SUPPORTED };
            let is_mislabelled = wanted.fieldId == 82 && SCENARIO.driver.starts_with("545.");
            wanted.valueType = if is_mislabelled { 0 } else { 5 };
            // The other half of the union is the caller's to ignore.
            wanted.value.ullVal = 0xdead_beef << 32;
            wanted.value.siVal = value.unwrap_or(0);
        }
    }
    nvmlDeviceGetTotalEccErrors "ecc" (gpu, kind: c_uint, counter: c_uint, count: &mut u64) {
        let recent = match kind {
            _ if gpu.ecc_off || (counter == 0 && gpu.has_only_lifetime_errors) => return NOT_SUPPORTED,
            0 => gpu.corrected_errors + gpu.corrected_sram_errors,
            1 => gpu.ecc_errors,
            _ => return INVALID_ARGUMENT,
        };
        *count = if counter == 0 { recent } else { recent + gpu.earlier_errors }
    }
    nvmlDeviceGetEccMode "ecc_mode" (gpu, current: &mut c_uint, pending: &mut c_uint) {
        *current = (!gpu.ecc_off).into();
        *pending = (gpu.ecc_off == gpu.ecc_change_pending).into()
    }
    nvmlDeviceGetSramEccErrorStatus "sram" (gpu, status: &mut nvmlEccSramErrorStatus_v1_t) {
        if status.version != 0x0100_0068 {
            return VERSION_MISMATCH;
        }
        status.volatileCor = gpu.corrected_sram_errors;
        status.aggregateCor = gpu.corrected_sram_errors + gpu.earlier_errors;
        status.bThresholdExceeded = gpu.sram_threshold_exceeded.into()
    }
    nvmlDeviceGetUnrepairableMemoryFlag_v1 "unrepairable" (gpu, flag: &mut c_uint) { *flag = gpu.unrepairable_memory.into() }
    nvmlDeviceGetRepairStatus "repair" (gpu, status: &mut nvmlRepairStatus_v1_t) {
        if status.version != 0x0100_000c {
            return VERSION_MISMATCH;
        }
        status.bChannelRepairPending = gpu.channel_repair_pending.into();
        status.bTpcRepairPending = gpu.tpc_repair_pending.into()
    }
    nvmlDeviceGetRetiredPagesPendingStatus "retirement" (gpu, pending: &mut c_uint) { *pending = gpu.retirement_pending.into() }
    nvmlDeviceGetRemappedRows "remapping" (gpu, corrected: &mut c_uint, uncorrected: &mut c_uint, pending: &mut c_uint, failed: &mut c_uint) {
        if gpu.instances().next().is_some() {
            return NOT_SUPPORTED;
        }
        [*corrected, *uncorrected] = gpu.remapped_rows;
        (*pending, *failed) = (gpu.remapping_pending.into(), gpu.remapping_failed.into())
    }
    nvmlDeviceValidateInforom "inforom" (gpu) {}
    nvmlDeviceGetVbiosVersion "vbios" (gpu, buffer: *mut c_char, length: c_uint) { copy_text(gpu.vbios.as_bytes(), buffer, length) }
    nvmlDeviceGetCurrentClocksThrottleReasons "slowdown" (gpu, reasons: &mut u64) { *reasons = gpu.slowdown_mask() }
    nvmlDeviceGetTemperatureThreshold "limits" (gpu, kind: c_uint, degrees: &mut c_uint) {
        match (TEMPERATURE_LIMITS.get(kind as usize), gpu.target_temperature) {
            (Some(&limit), _) if gpu.temperature_margin.is_none() => *degrees = limit,
            (_, Some(target)) if kind == 5 => *degrees = target,
            _ => return NOT_SUPPORTED,
        }
    }
    nvmlDeviceGetMarginTemperature "limits" (gpu, margin: &mut nvmlMarginTemperature_v1_t) {
        match gpu.temperature_margin {
            _ if margin.version != 0x0100_0008 => return VERSION_MISMATCH,
            Some(degrees) => margin.marginTemperature = degrees,
            None => return NOT_SUPPORTED,
        }
    }
    nvmlDeviceGetEnforcedPowerLimit "power_limit" (gpu, limit: &mut c_uint) { *limit = 1000 * gpu.enforced_power_limit() }
    nvmlDeviceGetPowerManagementLimit "power_limit" (gpu, limit: &mut c_uint) { *limit = 1000 * gpu.requested_power_limit() }
    nvmlDeviceGetPowerManagementDefaultLimit "power_limit" (gpu, limit: &mut c_uint) { *limit = 1000 * DEFAULT_POWER_LIMIT }
    nvmlDeviceGetCurrPcieLinkWidth "width" (gpu, width: &mut c_uint) { *width = gpu.width() }
    nvmlDeviceGetMaxPcieLinkWidth "width" (gpu, width: &mut c_uint) { *width = 16 }
    nvmlDeviceGetCurrPcieLinkGeneration "generation" (gpu, generation: &mut c_uint) { *generation = gpu.link_generation.unwrap_or(3) }
    nvmlDeviceGetMaxPcieLinkGeneration "generation" (gpu, generation: &mut c_uint) { *generation = gpu.max_link_generation.unwrap_or(3) }
    nvmlDeviceGetC2cModeInfoV "chip_to_chip" (gpu, is_on: &mut c_uint) { *is_on = gpu.chip_to_chip.into() }
    nvmlDeviceGetPersistenceMode "persistence" (gpu, mode: &mut c_uint) { *mode = (!gpu.persistence_off).into() }
    nvmlDeviceGetComputeMode "compute_mode" (gpu, mode: &mut c_uint) { *mode = gpu.compute_mode }
    nvmlDeviceGetVirtualizationMode "virtualization" (gpu, mode: &mut c_uint) { *mode = gpu.virtualization }
    nvmlDeviceGetGridLicensableFeatures_v4 "licence" (gpu, all: &mut nvmlGridLicensableFeatures_t) {
        all.isGridLicenseSupported = gpu.licensed.is_some().into();
        all.licensableFeaturesCount = 2 * u32::from(gpu.licensed.is_some());
        // The first feature is one that this vGPU does not use.
        all.gridLicensableFeatures[1].featureEnabled = 1;
        all.gridLicensableFeatures[1].featureState = gpu.licensed.unwrap_or(false).into()
    }
    nvmlDeviceGetGpuFabricInfo "fabric" (gpu, info: &mut nvmlGpuFabricInfo_t) {
        let fabric = gpu.fabric.unwrap_or_default();
        (info.state, info.status) = (fabric.state_now(), fabric.status)
    }
    nvmlDeviceGetGpuFabricInfoV "fabric" (gpu, info: &mut nvmlGpuFabricInfo_v3_t) {
        let fabric = gpu.fabric.unwrap_or_default();
        match info.version {
            0x0200_0024 => {}
            0x0300_0028 if SCENARIO.has_recovery_action() => info.healthSummary = fabric.summary,
            _ => return VERSION_MISMATCH,
        }
        (info.state, info.status, info.healthMask) = (fabric.state_now(), fabric.status, fabric.mask)
    }
}
