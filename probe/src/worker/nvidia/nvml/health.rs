//! A GPU's health signals.

use std::time::Duration;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{
    ComputeMode as NvmlComputeMode, GpuVirtualizationMode, TemperatureThreshold,
};
use nvml_wrapper::error::{NvmlError, nvml_try};
use nvml_wrapper_sys::bindings::{self as sys, field_id, nvmlMarginTemperature_v1_t};

use super::gpu::{Gpu, struct_version, zeroed};
use super::{fabric, fields, memory};
use crate::model::record::DeviceRecord;
use crate::model::seen::Seen;
use crate::model::signals::{ComputeMode, Mode, RecoveryAction, Signals};

/// The hardware also slows a GPU down for a moment while it changes its clocks.
const CLOCK_CHANGE: Duration = Duration::from_millis(50);

/// All that can change the GPU's status. A listing reads this much.
pub fn read_faults(gpu: &Gpu, signals: &mut Signals) {
    signals.recovery_action = recovery_action(gpu);
    signals.compute_mode = gpu.see(gpu.handle.compute_mode()).map(|mode| match mode {
        NvmlComputeMode::Default => ComputeMode::Default,
        NvmlComputeMode::ExclusiveThread => ComputeMode::ExclusiveThread,
        NvmlComputeMode::Prohibited => ComputeMode::Prohibited,
        NvmlComputeMode::ExclusiveProcess => ComputeMode::ExclusiveProcess,
    });
    memory::read(gpu, signals);
    read_slowdowns(gpu, signals);
    read_temperature_limits(gpu, signals);
    read_power_limits(gpu, signals);
    fabric::read(gpu, signals);
    signals.is_licensed = is_licensed(gpu);
    signals.is_confidential_ready = is_confidential_ready(gpu);
    signals.is_inforom_corrupt = gpu.see(gpu.handle.validate_info_rom()).map(|()| false);
    let virtualization = signals.note("its virtualization mode", gpu.see(gpu.handle.virtualization_mode()));
    signals.is_vgpu = virtualization == Some(GpuVirtualizationMode::Vgpu);
    signals.is_in_guest = signals.is_vgpu || virtualization == Some(GpuVirtualizationMode::PassThrough);
}

/// What is only worth a look, or is slow to read.
pub fn read_the_rest(gpu: &Gpu, record: &mut DeviceRecord) {
    let handle = &gpu.handle;
    let signals = &mut record.signals;
    signals.persistence_mode = signals.note("its persistence mode", gpu.see(handle.is_in_persistent_mode()));
    signals.ecc_mode = gpu
        .see(handle.is_ecc_enabled())
        .map(|mode| Mode { is_on: mode.currently_enabled, will_be_on: mode.pending_enabled });
    signals.vbios_version = signals.note("its VBIOS", gpu.text(handle, &gpu.symbols().nvmlDeviceGetVbiosVersion));

    signals.pcie_width = gpu.see(handle.current_pcie_link_width());
    signals.pcie_max_width = gpu.see(handle.max_pcie_link_width());
    signals.pcie_generation = signals.note("its PCIe generation", gpu.see(handle.current_pcie_link_gen()));
    signals.pcie_max_generation = signals.note("its highest PCIe generation", gpu.see(handle.max_pcie_link_gen()));
    let chip_to_chip = signals.note("its C2C mode", gpu.fill(&gpu.symbols().nvmlDeviceGetC2cModeInfoV, zeroed()));
    signals.is_integrated |= chip_to_chip.is_some_and(|mode| mode.isC2cEnabled != 0);
}

pub fn read_power_limits(gpu: &Gpu, signals: &mut Signals) {
    let watts = |milliwatts: u32| f64::from(milliwatts) / 1000.0;
    signals.power_limit_watts = gpu.see(gpu.handle.enforced_power_limit()).map(watts);
    signals.default_power_limit_watts = gpu.see(gpu.handle.power_management_limit_default()).map(watts);
    // It only explains a lowered limit.
    if signals.power_limit_watts != signals.default_power_limit_watts {
        signals.requested_power_limit_watts = gpu.see(gpu.handle.power_management_limit()).map(watts);
    }
}

fn recovery_action(gpu: &Gpu) -> Seen<RecoveryAction> {
    let [action] = fields::read(gpu, [field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION]);
    let action = action.map(|action| match action {
        0 => RecoveryAction::None,
        1 => RecoveryAction::Reset,
        2 => RecoveryAction::Reboot,
        3 => RecoveryAction::DrainPeerTraffic,
        4 => RecoveryAction::DrainAndReset,
        5 => RecoveryAction::RecoverImexDomain,
        _ => RecoveryAction::Other,
    });
    // Drivers before R570 have two flags in its place.
    action.or_if_absent(|| {
        let [reset, drain] =
            fields::read(gpu, [field_id::NVML_FI_DEV_RESET_STATUS, field_id::NVML_FI_DEV_DRAIN_AND_RESET_STATUS]);
        RecoveryAction::from_flags(reset.map(|flag| flag != 0), drain.map(|flag| flag != 0))
    })
}

pub fn read_slowdowns(gpu: &Gpu, signals: &mut Signals) {
    let read = || gpu.see(gpu.handle.current_throttle_reasons());
    let mut reasons = read();
    if matches!(reasons, Seen::Value(reasons) if reasons.contains(ThrottleReasons::HW_SLOWDOWN)) {
        std::thread::sleep(CLOCK_CHANGE);
        reasons = read();
    }
    let has = |wanted: ThrottleReasons| reasons.clone().map(|reasons| reasons.intersects(wanted));
    signals.thermal_slowdown = has(ThrottleReasons::HW_THERMAL_SLOWDOWN);
    signals.software_thermal_slowdown = has(ThrottleReasons::SW_THERMAL_SLOWDOWN);
    signals.power_brake = has(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN);
    signals.hardware_slowdown = has(ThrottleReasons::HW_SLOWDOWN);
}

pub fn read_temperature_limits(gpu: &Gpu, signals: &mut Signals) {
    let threshold = |kind| gpu.see_if_known(gpu.handle.temperature_threshold(kind)).map(f64::from);
    signals.max_temperature = threshold(TemperatureThreshold::GpuMax);
    signals.slowdown_temperature = threshold(TemperatureThreshold::Slowdown);
    signals.max_memory_temperature = threshold(TemperatureThreshold::MemoryMax);

    let blank = nvmlMarginTemperature_v1_t { version: struct_version::<nvmlMarginTemperature_v1_t>(1), ..zeroed() };
    let margin = gpu.fill(&gpu.symbols().nvmlDeviceGetMarginTemperature, blank);
    signals.temperature_margin = margin.map(|margin| margin.marginTemperature.into());

    // It only explains a margin that is used up.
    if matches!(signals.temperature_margin, Seen::Value(..=0.0)) {
        signals.target_temperature = threshold(TemperatureThreshold::AcousticCurr);
    }

    let ids = [
        field_id::NVML_FI_DEV_MEMORY_TEMP,
        field_id::NVML_FI_DEV_TEMPERATURE_GPU_MAX_TLIMIT,
        field_id::NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT,
    ];
    let [memory, at_max, at_slowdown] = fields::read(gpu, ids).map(|field| field.map(|degrees| degrees as f64));
    // A card with no such sensor gives 0.
    signals.memory_temperature = if memory == Seen::Value(0.0) { Seen::Absent } else { memory };
    signals.margin_at_max_temperature = at_max;
    signals.margin_at_slowdown = at_slowdown;
}

/// Absent unless the GPU has a feature turned on that needs a licence.
fn is_licensed(gpu: &Gpu) -> Seen<bool> {
    gpu.fill(&gpu.symbols().nvmlDeviceGetGridLicensableFeatures_v4, zeroed()).and_then(|all| {
        let features = all.gridLicensableFeatures.iter().take(all.licensableFeaturesCount as usize);
        let enabled: Vec<_> = features.filter(|feature| feature.featureEnabled != 0).collect();
        if all.isGridLicenseSupported == 0 || enabled.is_empty() {
            return Seen::Absent;
        }
        Seen::Value(enabled.iter().any(|feature| feature.featureState != 0))
    })
}

/// The state is the host's, and holds for each of its GPUs.
fn is_confidential_ready(gpu: &Gpu) -> Seen<bool> {
    fn ask<T: Copy, E>(symbol: &Result<unsafe extern "C" fn(*mut T) -> u32, E>) -> Result<T, NvmlError> {
        let get = symbol.as_ref().map_err(|_| NvmlError::FunctionNotFound)?;
        let mut answer = zeroed();
        // SAFETY: the symbol's type says what it fills.
        nvml_try(unsafe { get(&mut answer) }).map(|()| answer)
    }
    gpu.see(ask(&gpu.symbols().nvmlSystemGetConfComputeState)).and_then(|state| {
        if state.ccFeature != sys::NVML_CC_SYSTEM_FEATURE_ENABLED {
            return Seen::Absent;
        }
        gpu.see(ask(&gpu.symbols().nvmlSystemGetConfComputeGpusReadyState)).map(|is_ready| is_ready != 0)
    })
}
