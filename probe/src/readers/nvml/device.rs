//! One GPU and its MIG instances. A field that NVML cannot give is left unknown.

use std::cell::OnceCell;
use std::ffi::{c_char, c_uint};

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError, TemperatureSensor};
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device as Handle, Nvml};
use nvml_wrapper_sys::bindings::{NVML_DEVICE_MIG_ENABLE, nvmlDevice_t, nvmlMemory_t};

use super::read_text;
use crate::device::{Device, DeviceStatus, Found};
use crate::family::NVIDIA;
use crate::readers::{Plan, Sink, nvidia};
use crate::reading::MAX_PARTITIONS;
use crate::source::Depth;

type TextGetter = unsafe extern "C" fn(nvmlDevice_t, *mut c_char, c_uint) -> c_uint;

pub struct Handles<'a> {
    pub gpu: Handle<'a>,
    /// In the order of `Found::partitions`.
    pub instances: Vec<Handle<'a>>,
}

/// The handles come back only for a GPU that works.
pub fn read<'a>(plan: &Plan, sink: &Sink, nvml: &'a Nvml, index: u32) -> (Found, Option<Handles<'a>>) {
    let mut found = Found::new(NVIDIA, Some(index));
    let gpu = match nvml.device_by_index(index) {
        Ok(gpu) => gpu,
        Err(error) => {
            found.lose(&error.to_string());
            if matches!(error, NvmlError::NoPermission | NvmlError::OperatingSystem) {
                found.device.status = DeviceStatus::Unavailable;
            }
            return (found, None);
        }
    };
    let fields = Fields { nvml, loss: OnceCell::new(), complaint: OnceCell::new() };
    found.device.pci_bus_id = fields.get(gpu.pci_info()).and_then(|pci| pci.bus_id.parse().ok());
    found.device.uuid = fields.text(&gpu, nvml.lib().nvmlDeviceGetUUID.as_ref().ok());
    sink.introduce(index, &found);
    found.device.name = fields.text(&gpu, nvml.lib().nvmlDeviceGetName.as_ref().ok());
    found.device.minor_number = fields.get(gpu.minor_number());
    found.device.compute_capability =
        fields.get(gpu.cuda_compute_capability()).map(|it| format!("{}.{}", it.major, it.minor));
    let instances = fields.mig_instances(&gpu, &mut found);
    nvidia::complete(&mut found);
    if plan.depth >= Depth::Status {
        sink.introduce(index, &found);
        fields.sensors(&gpu, &mut found.device);
        fields.vitals(&gpu, &mut found);
        for (instance, partition) in instances.iter().zip(&mut found.partitions) {
            fields.memory(instance, &mut partition.device);
        }
    }
    found.vitals.complaint = fields.complaint.into_inner();
    let nameless = found.device.name.is_none() && found.device.uuid.is_none();
    match fields.loss.into_inner().or_else(|| nameless.then(|| "the driver gives neither its name nor its UUID".into()))
    {
        Some(cause) => {
            found.lose(&cause);
            (found, None)
        }
        None => (found, Some(Handles { gpu, instances })),
    }
}

/// Watches the errors of single fields for those that speak of the whole GPU.
struct Fields<'a> {
    nvml: &'a Nvml,
    loss: OnceCell<String>,
    complaint: OnceCell<String>,
}

impl<'a> Fields<'a> {
    fn get<T>(&self, result: Result<T, NvmlError>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let _ = match error {
            NvmlError::GpuLost | NvmlError::ResetRequired => self.loss.set(error.to_string()),
            NvmlError::CorruptedInfoROM => self.complaint.set(error.to_string()),
            _ => Ok(()),
        };
        None
    }

    fn text(&self, handle: &Handle, getter: Option<&TextGetter>) -> Option<String> {
        let getter = getter?;
        // SAFETY: the handle is live, and the call fills at most `length` bytes.
        self.get(read_text(|buffer, length| unsafe { getter(handle.handle(), buffer, length) }))?
    }

    fn mig_instances(&self, gpu: &Handle<'a>, found: &mut Found) -> Vec<Handle<'a>> {
        found.partitioned = self.get(gpu.mig_mode()).is_some_and(|mode| mode.current == NVML_DEVICE_MIG_ENABLE);
        // The count is of slots, and any of them may be empty.
        let slots = if found.partitioned { self.get(gpu.mig_device_count()).unwrap_or(0) } else { 0 };
        let mut instances = Vec::new();
        for slot in 0..slots.min(MAX_PARTITIONS) {
            let Some(instance) = self.get(gpu.mig_device_by_index(slot)) else { continue };
            let uuid = self.text(&instance, self.nvml.lib().nvmlDeviceGetUUID.as_ref().ok());
            found.partitions.push(nvidia::mig_instance(found, slot, self.mig_profile(&instance).as_deref(), uuid));
            instances.push(instance);
        }
        instances
    }

    /// `1g.5gb`: the end of the instance's name, or else worked out from its size.
    fn mig_profile(&self, instance: &Handle) -> Option<String> {
        let name = self.text(instance, self.nvml.lib().nvmlDeviceGetName.as_ref().ok());
        name.and_then(|name| Some(name.rsplit_once("MIG ")?.1.into())).or_else(|| {
            let size = self.get(instance.attributes())?;
            let (compute, slices) = (size.compute_instance_slice_count, size.gpu_instance_slice_count);
            let share = if compute < slices { format!("{compute}c.") } else { String::new() };
            Some(format!("{share}{slices}g.{}gb", size.memory_size_mb.div_ceil(1024)))
        })
    }

    fn memory(&self, handle: &Handle, device: &mut Device) {
        // nvml-wrapper calls only the second version, which came with R510.
        let first_version = |_| {
            let get = nvml_sym(self.nvml.lib().nvmlDeviceGetMemoryInfo.as_ref())?;
            let mut memory = nvmlMemory_t { total: 0, free: 0, used: 0 };
            // SAFETY: the handle is live and `memory` has the layout that NVML fills.
            nvml_try(unsafe { get(handle.handle(), &mut memory) }).map(|()| (memory.total, memory.used))
        };
        let memory = handle.memory_info().map(|memory| (memory.total, memory.used)).or_else(first_version);
        (device.memory_total_bytes, device.memory_used_bytes) = self.get(memory).unzip();
    }

    fn sensors(&self, gpu: &Handle, device: &mut Device) {
        self.memory(gpu, device);
        device.serial = self.text(gpu, self.nvml.lib().nvmlDeviceGetSerial.as_ref().ok());
        device.utilization_percent = self.get(gpu.utilization_rates()).map(|rates| rates.gpu.into());
        device.temperature_celsius = self.get(gpu.temperature(TemperatureSensor::Gpu)).map(f64::from);
        device.power_watts = self.get(gpu.power_usage()).map(|milliwatts| f64::from(milliwatts) / 1000.0);
    }

    fn vitals(&self, gpu: &Handle, found: &mut Found) {
        let vitals = &mut found.vitals;
        let ecc_errors = self.get(gpu.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile));
        vitals.uncorrectable_ecc_errors = ecc_errors.unwrap_or(0);
        vitals.retirement_pending = self.get(gpu.are_pages_pending_retired()).unwrap_or(false);
        (vitals.remapping_pending, vitals.remapping_failed) = self.get(self.row_remapping(gpu)).unwrap_or_default();
        let reasons = self.get(gpu.current_throttle_reasons()).unwrap_or(ThrottleReasons::empty());
        vitals.thermal_slowdown =
            reasons.intersects(ThrottleReasons::HW_THERMAL_SLOWDOWN | ThrottleReasons::SW_THERMAL_SLOWDOWN);
        vitals.power_brake = reasons.contains(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN);
        vitals.link_width = self.get(gpu.current_pcie_link_width());
        vitals.max_link_width = self.get(gpu.max_pcie_link_width());
        vitals.persistence_off = self.get(gpu.is_in_persistent_mode()) == Some(false);
    }

    /// Whether a remapping is pending, and whether one has failed.
    fn row_remapping(&self, gpu: &Handle) -> Result<(bool, bool), NvmlError> {
        let get = nvml_sym(self.nvml.lib().nvmlDeviceGetRemappedRows.as_ref())?;
        let (mut corrected, mut uncorrected, mut pending, mut failed) = (0, 0, 0, 0);
        // SAFETY: the handle is live and each pointer is to one unsigned integer.
        nvml_try(unsafe { get(gpu.handle(), &mut corrected, &mut uncorrected, &mut pending, &mut failed) })?;
        Ok((pending != 0, failed != 0))
    }
}
