//! Families that are little more than a row in the table: each PCI device with a driver is one device.

use std::path::Path;

use super::driver_files::{announce_driver, is_awake, read_energy, read_hwmon};
use super::parallel::each_device;
use super::protocol::{Plan, Sink};
use crate::model::problem::Failure;
use crate::model::record::DeviceRecord;
use crate::reading::PciDevice;

/// `read_vendor_files` adds what one vendor's driver says, given the host's root and the device's PCI folder.
pub fn read(
    plan: &Plan,
    sink: &Sink,
    read_vendor_files: impl Fn(&Path, &Path, &mut DeviceRecord) + Sync,
) -> Result<(), Failure> {
    let devices = plan.driven_devices();
    announce_driver(plan, sink, None);
    each_device(plan, sink, devices.len(), |position, must_wait| {
        let device = devices[position as usize];
        let mut record = device.record(Some(position));
        let first_number: u32 = devices[..position as usize].iter().map(|earlier| cores(earlier)).sum();
        record.runtime_numbers = (first_number..first_number + cores(device)).collect();
        sink.introduce(position, &record);
        read_vendor_files(&plan.settings.host_root, &device.folder, &mut record);
        sink.introduce(position, &record);
        if must_wait(&record) {
            return;
        }
        if is_awake(&device.folder, &mut record.signals) {
            read_hwmon(&device.folder, &mut record);
            if plan.request.has_metrics() {
                read_energy(&device.folder, &mut record.signals.numbers);
            }
        }
        sink.settle(position, &record);
    })
}

fn cores(device: &PciDevice) -> u32 {
    device.model().map_or(1, |model| model.cores)
}
