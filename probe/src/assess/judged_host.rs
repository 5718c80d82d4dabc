//! What judging is given, and what it gives.

use crate::checks::accepted::Accepted;
use crate::family::FAMILIES;
use crate::model::device::DeviceStatus;
use crate::model::judged::JudgedDevice;
use crate::model::problem::{CheckResult, Effect, Failure, HostStatus};
use crate::model::record::DeviceRecord;
use crate::reading::{FamilyReading, Reading};
use crate::request::Request;
use crate::settings::Settings;
use crate::visibility::Environment;

/// All that shapes an answer besides the reading.
pub struct Caller<'a> {
    pub request: &'a Request,
    pub settings: &'a Settings,
    pub accepted: &'a Accepted,
    pub environment: Environment<'a>,
}

pub struct JudgedHost<'a> {
    pub reading: &'a Reading,
    pub families: Vec<JudgedFamily<'a>>,
    pub status: HostStatus,
    /// Of the checks that speak of the whole host. Those that say why it was not read come first, worst first.
    pub results: Vec<CheckResult>,
}

pub struct JudgedFamily<'a> {
    pub read: &'a FamilyReading,
    /// The scan's, unless the host does not need this driver.
    pub failure: Option<&'a Failure>,
    /// The whole ones.
    pub devices: Vec<JudgedDevice<'a>>,
    /// Its lines of a listing.
    pub descriptions: Vec<String>,
}

impl<'a> JudgedHost<'a> {
    /// The whole ones.
    pub fn devices(&self) -> impl Iterator<Item = &JudgedDevice<'a>> {
        self.families.iter().flat_map(|family| &family.devices)
    }

    /// A device can only be called missing where every device was looked for.
    pub fn saw_every_family(&self, caller: &Caller) -> bool {
        FAMILIES.iter().any(|family| caller.request.covers(family))
            && self.families.len() == self.reading.families.len()
            && self.reading.bus.devices.iter().all(|device| caller.request.covers(device.family))
    }

    /// Of every device and partition.
    pub fn records(&self) -> Vec<&'a DeviceRecord> {
        self.devices().flat_map(|device| device.record.with_partitions()).collect()
    }
}

impl JudgedFamily<'_> {
    pub fn was_read(&self) -> bool {
        self.failure.is_none_or(|failure| failure.status.was_read())
    }

    /// What the host's status would be if it had only this family.
    pub fn status(&self) -> HostStatus {
        let is_faulty = |device: &JudgedDevice| {
            let is_unread = device.results.iter().any(|result| result.has_failed() && result.effect == Effect::Unread);
            is_unread || (device.is_allowed() && device.health.status != DeviceStatus::Ok)
        };
        let of_devices = if self.devices.iter().any(is_faulty) {
            HostStatus::Degraded
        } else if self.devices.is_empty() {
            HostStatus::NoDevices
        } else {
            HostStatus::Ok
        };
        self.failure.map_or(of_devices, |failure| failure.status.max(of_devices))
    }
}
