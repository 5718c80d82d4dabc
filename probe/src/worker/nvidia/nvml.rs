//! NVIDIA through NVML, loaded at run time.

mod device;
mod fabric;
mod fields;
mod gpu;
mod health;
pub mod library;
mod links;
mod memory;
mod metrics;
pub mod monitor;
mod processes;

use std::time::Instant;

use gpu::Gpu;
use library::Library;
use links::Topology;
use nvml_wrapper::error::NvmlError;

use super::common::{self, NAMELESS};
use crate::family::NVIDIA;
use crate::model::problem::Failure;
use crate::model::record::DeviceRecord;
use crate::model::sanitize::clean;
use crate::model::scan::Driver;
use crate::worker::parallel::{MustWait, read_fenced, read_unfenced};
use crate::worker::protocol::{Event, Plan, Sink};

pub fn read(plan: &Plan, sink: &Sink, library: &Library) -> Result<(), Failure> {
    // A demand for a driver version fails where there is none.
    let version = library.nvml.sys_driver_version().ok().and_then(|version| clean(&version));
    let driver = Driver { version, cuda_version: None, read_from: library.path.display().to_string() };
    sink.send(Event::Driver(driver.clone()));
    let (topology, began) = (Topology::default(), Instant::now());
    let read_one = |position, must_wait: MustWait| {
        let mut record = NVIDIA.new_record(Some(position));
        let gpu = match library.nvml.device_by_index(position) {
            Ok(handle) => Gpu::new(handle),
            Err(error) => return sink.settle(position, &without_handle(record, &error)),
        };
        device::read_address(&gpu, &mut record);
        sink.introduce(position, &record);
        if must_wait(&record) {
            return;
        }
        read_gpu(plan, sink, position, &gpu, began, &mut record);
        if plan.request.has_status()
            && record.answers()
            && library.count > 1
            && let Some(bus_id) = record.device.pci_bus_id
        {
            topology.join(gpu.handle, bus_id, |link| sink.send(Event::Link(link)));
        }
    };
    let fenced = read_unfenced(plan, sink, library.count as usize, &read_one)?;
    if plan.request.has_cuda_version()
        && let Ok(number) = library.nvml.sys_cuda_driver_version()
    {
        let cuda_version = Some(format!("{}.{}", number / 1000, number % 1000 / 10));
        sink.send(Event::Driver(Driver { cuda_version, ..driver }));
    }
    read_fenced(sink, fenced, &read_one);
    Ok(())
}

fn without_handle(mut record: DeviceRecord, error: &NvmlError) -> DeviceRecord {
    let cause = gpu::describe(error);
    match error {
        NvmlError::NoPermission | NvmlError::OperatingSystem => {
            record.mark_unavailable(&cause, None);
            record.is_unnumbered = true;
        }
        NvmlError::InsufficientPower => record.mark_lost(&cause, Some(common::CHECK_POWER_CABLES)),
        _ => record.mark_lost(&cause, gpu::hint_for_loss(error)),
    }
    record
}

/// Sends the record after each step, so that a step which hangs or crashes costs only its own fields.
fn read_gpu(plan: &Plan, sink: &Sink, position: u32, gpu: &Gpu, began: Instant, record: &mut DeviceRecord) {
    device::read_model(gpu, record);
    let instances = device::read_mig_instances(gpu, record);
    common::set_models(record);
    common::read_node_access(plan, record);
    sink.introduce(position, record);

    device::read_sensors(gpu, &instances, record);
    gpu.apply_errors(record);
    if record.answers() && record.device.name.is_none() && record.device.uuid.is_none() {
        record.mark_lost(NAMELESS, None);
    }
    if record.answers() {
        sink.settle_without_health(position, record);
        health::read_faults(gpu, &mut record.signals);
        if record.signals.is_fabric_starting() {
            common::await_fabric(plan, began, || {
                fabric::read(gpu, &mut record.signals);
                !record.signals.is_fabric_starting()
            });
        }
        gpu.apply_errors(record);
    }
    if !plan.request.has_status() || !record.answers() {
        return sink.settle(position, record);
    }
    sink.settle_without_health(position, record);

    health::read_the_rest(gpu, record);
    gpu.apply_errors(record);
    sink.settle(position, record);
    if record.answers() {
        let processes = processes::read(gpu, &instances, record, &plan.settings.host_root);
        gpu.apply_errors(record);
        sink.settle(position, record);
        if plan.request.has_processes() {
            sink.send(Event::Processes { position, processes });
        }
        if plan.request.has_metrics() {
            record.signals.numbers = metrics::read(gpu, &record.signals);
            record.signals.part_number =
                gpu.text(&gpu.handle, &gpu.symbols().nvmlDeviceGetBoardPartNumber).for_display();
            sink.settle(position, record);
        }
    }
}
