//! Which devices the settings allow, and which they fence.

use super::judged_host::JudgedFamily;
use crate::model::judged::{JudgedDevice, Permission};
use crate::model::record::DeviceRecord;
use crate::settings::Settings;
use crate::settings::allowed::Allowed;
use crate::settings::device_key::NamedDevice;
use crate::settings::excluded::Fences;

pub(super) fn set(families: &mut [JudgedFamily], settings: &Settings) {
    let whole_devices = families.iter().flat_map(|family| &family.devices);
    let records: Vec<&DeviceRecord> = whole_devices.flat_map(|device| device.record.with_partitions()).collect();
    let entries = settings.allowed_devices.named_devices();
    let unmatched: Vec<&NamedDevice> = entries.iter().filter(|entry| !entry.is_among(&records)).collect();
    for device in families.iter_mut().flat_map(|family| &mut family.devices) {
        allow(device, &settings.allowed_devices);
        // An entry that matches nothing may be for a device that is broken, whose fault must then count.
        if unmatched.iter().any(|entry| entry.key.may_name(device.record)) {
            device.permission = Permission::Allowed;
        }
        fence(device, &settings.fences);
    }
}

/// Naming a device allows its partitions; naming a partition allows it and shows its parent.
pub fn allow(device: &mut JudgedDevice, allowed: &Allowed) {
    if allowed.names(device.record) {
        return;
    }
    for partition in device.partitions.iter_mut().filter(|partition| !allowed.names(partition.record)) {
        partition.permission = Permission::NotAllowed;
    }
    if !device.partitions.iter().any(JudgedDevice::is_allowed) {
        device.permission = Permission::NotAllowed;
    }
}

/// Fencing a device fences its partitions.
fn fence(device: &mut JudgedDevice, fences: &Fences) {
    let is_whole_fenced = fences.names(device.record);
    device.change_with_partitions(|part| {
        if is_whole_fenced || fences.names(part.record) {
            part.permission = Permission::Fenced;
        }
    });
}
