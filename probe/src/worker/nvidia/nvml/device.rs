//! The inventory of one GPU and its MIG instances.

use nvml_wrapper::Device as Handle;
use nvml_wrapper::enum_wrappers::device::TemperatureSensor;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::{NVML_DEVICE_MIG_ENABLE, nvmlMemory_t};

use super::gpu::Gpu;
use crate::model::inventory::Inventory;
use crate::model::limits::MAX_PARTITIONS;
use crate::model::record::DeviceRecord;
use crate::model::seen::Seen;
use crate::model::signals::Mode;
use crate::worker::nvidia::common;

pub fn read_address(gpu: &Gpu, record: &mut DeviceRecord) {
    let DeviceRecord { device, signals, .. } = record;
    device.pci_bus_id =
        signals.note("its address", gpu.see(gpu.handle.pci_info())).and_then(|pci| pci.bus_id.parse().ok());
    device.uuid = signals.note("its UUID", gpu.text(&gpu.handle, &gpu.symbols().nvmlDeviceGetUUID));
}

pub fn read_model(gpu: &Gpu, record: &mut DeviceRecord) {
    let DeviceRecord { device, signals, .. } = record;
    device.name = signals.note("its name", gpu.text(&gpu.handle, &gpu.symbols().nvmlDeviceGetName));
    device.minor_number = signals.note("its minor number", gpu.see(gpu.handle.minor_number()));
    let capability = gpu.see(gpu.handle.cuda_compute_capability()).for_display();
    device.compute_capability = capability.map(|version| format!("{}.{}", version.major, version.minor));
}

/// Returns their handles, in the order of the record's partitions.
pub fn read_mig_instances<'a>(gpu: &Gpu<'a>, record: &mut DeviceRecord) -> Vec<Handle<'a>> {
    record.signals.mig_mode = gpu.see(gpu.handle.mig_mode()).map(|mode| Mode {
        is_on: mode.current == NVML_DEVICE_MIG_ENABLE,
        will_be_on: mode.pending == NVML_DEVICE_MIG_ENABLE,
    });
    record.is_partitioned = matches!(record.signals.mig_mode, Seen::Value(Mode { is_on: true, .. }));
    if !record.is_partitioned {
        return Vec::new();
    }
    // The count is of positions, and any of them may be empty.
    let positions = gpu.see(gpu.handle.mig_device_count());
    record.signals.mig_instances = positions.clone().map(|_| ());
    let mut instances = Vec::new();
    for position in 0..positions.for_display().unwrap_or(0).min(MAX_PARTITIONS) {
        let instance = match gpu.handle.mig_device_by_index(position) {
            Ok(instance) => instance,
            Err(NvmlError::NotFound) => continue,
            Err(error) => {
                if let Seen::Unreadable(cause) = gpu.see_if_known::<()>(Err(error)) {
                    record.signals.mig_instances = Seen::Unreadable(cause);
                }
                continue;
            }
        };
        let mut note = |seen| record.signals.note("a MIG instance", seen);
        let uuid = note(gpu.text(&instance, &gpu.symbols().nvmlDeviceGetUUID));
        let profile = note(mig_profile(gpu, &instance));
        let mut partition = common::mig_instance(record, position, profile.as_deref(), uuid);
        if let Some(id) = record.signals.note("a MIG instance", gpu.see(gpu_instance_id(gpu, &instance))) {
            partition.device.gpu_instance = Some(id);
        }
        record.partitions.push(partition);
        instances.push(instance);
    }
    instances
}

/// nvml-wrapper lacks this call.
fn gpu_instance_id(gpu: &Gpu, instance: &Handle) -> Result<u32, NvmlError> {
    let get = nvml_sym(gpu.symbols().nvmlDeviceGetGpuInstanceId.as_ref())?;
    let mut id = 0;
    // SAFETY: the handle is live, and the call fills one number.
    nvml_try(unsafe { get(instance.handle(), &mut id) })?;
    Ok(id)
}

/// `1g.5gb`: the end of the instance's name, or else worked out from its size.
fn mig_profile(gpu: &Gpu, instance: &Handle) -> Seen<String> {
    if let Seen::Value(name) = gpu.text(instance, &gpu.symbols().nvmlDeviceGetName)
        && let Some((_, profile)) = name.rsplit_once("MIG ")
    {
        return Seen::Value(profile.into());
    }
    gpu.see(instance.attributes()).map(|size| {
        let whole = format!("{}g.{}gb", size.gpu_instance_slice_count, size.memory_size_mb.div_ceil(1024));
        if size.compute_instance_slice_count < size.gpu_instance_slice_count {
            format!("{}c.{whole}", size.compute_instance_slice_count)
        } else {
            whole
        }
    })
}

pub fn read_sensors(gpu: &Gpu, instances: &[Handle], record: &mut DeviceRecord) {
    let handle = &gpu.handle;
    let DeviceRecord { device, signals, partitions, .. } = record;
    let memory = read_memory(gpu, handle, device);
    signals.is_integrated = matches!(memory, Err(NvmlError::NotSupported));
    signals.sensor("memory", gpu.see(memory));
    device.serial = gpu.text(handle, &gpu.symbols().nvmlDeviceGetSerial).for_display();
    let utilization = gpu.see(handle.utilization_rates());
    device.utilization_percent = signals.sensor("utilization", utilization).map(|rates| rates.gpu.into());
    let temperature = gpu.see(handle.temperature(TemperatureSensor::Gpu));
    device.temperature_celsius = signals.sensor("temperature", temperature).map(f64::from);
    let power = gpu.see(handle.power_usage()).map(|milliwatts| f64::from(milliwatts) / 1000.0);
    signals.lacks_power = power.clone().map(|_| false);
    device.power_watts = power.for_display();
    for (instance, partition) in instances.iter().zip(partitions) {
        signals.sensor("memory of a MIG instance", gpu.see(read_memory(gpu, instance, &mut partition.device)));
    }
}

fn read_memory(gpu: &Gpu, handle: &Handle, device: &mut Inventory) -> Result<(), NvmlError> {
    let (total, used) = match handle.memory_info() {
        Ok(memory) => (memory.total, memory.used),
        Err(_) => memory_before_r510(gpu, handle).map(|memory| (memory.total, memory.used))?,
    };
    device.memory_total_bytes = Some(total);
    device.memory_used_bytes = Some(used);
    Ok(())
}

/// nvml-wrapper calls only the second version.
fn memory_before_r510(gpu: &Gpu, handle: &Handle) -> Result<nvmlMemory_t, NvmlError> {
    let get = nvml_sym(gpu.symbols().nvmlDeviceGetMemoryInfo.as_ref())?;
    let mut memory = nvmlMemory_t { total: 0, free: 0, used: 0 };
    // SAFETY: the handle is live and `memory` has the layout that NVML fills.
    nvml_try(unsafe { get(handle.handle(), &mut memory) })?;
    Ok(memory)
}
