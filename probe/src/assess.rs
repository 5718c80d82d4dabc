//! Judges a reading for one caller. It is pure: it reads nothing of the host, and the same arguments give the same
//! report.

pub mod cards_had;
mod claims;
mod details;
pub mod fences;
mod health;
mod host_checks;
pub mod judged_host;
pub mod links;
mod metrics;
pub mod permissions;
mod policy;
pub mod reconcile;
mod report;
mod units;

pub use judged_host::Caller;
use judged_host::{JudgedFamily, JudgedHost};
pub use report::report;

use crate::model::judged::JudgedDevice;
use crate::model::problem::HostStatus;
use crate::output::descriptions;
use crate::reading::{FamilyReading, Reading};
use crate::source::Source;
use crate::visibility;

pub fn judge<'a>(reading: &'a Reading, caller: &Caller) -> JudgedHost<'a> {
    let mut families: Vec<JudgedFamily> = reading.families.iter().map(not_yet_judged).collect();
    permissions::set(&mut families, caller.settings);
    for family in &mut families {
        family.failure.take_if(|failure| reconcile::is_unneeded_driver(failure, family.read, &family.devices));
        health::judge(family, reading, caller);
        claims::mark(&mut family.devices, &reading.claims);
        let visible = visibility::apply(family.read.family, &mut family.devices, caller.environment);
        // A display has now taken its number. No NVIDIA device goes here, so `visible` still holds for TensorFlow.
        let left_out = &family.read.left_out;
        family.devices.retain(|device| device.record.device.pci_bus_id.is_none_or(|own| !left_out.contains(&own)));
        family.descriptions = match caller.request.source() {
            Some(Source::Tensorflow) => descriptions::as_tensorflow(&family.devices, &visible),
            Some(_) => descriptions::as_list(&family.devices),
            None => Vec::new(),
        };
    }
    if matches!(caller.request.source(), Some(Source::Auto)) {
        keep_first_with_devices(&mut families);
    }
    let mut host = JudgedHost { reading, families, status: HostStatus::NoDevices, results: Vec::new() };
    (host.status, host.results) = host_checks::judge(&host, caller);
    host
}

fn not_yet_judged(read: &FamilyReading) -> JudgedFamily<'_> {
    let version = read.scan.driver.as_ref().and_then(|driver| driver.version.as_deref());
    let mut devices = Vec::new();
    for record in &read.scan.records {
        let is_listed_by_driver = record.device.device_index.is_some();
        devices.push(JudgedDevice::new(record, version.filter(|_| is_listed_by_driver)));
    }
    JudgedFamily { read, failure: read.scan.failure.as_ref(), devices, descriptions: Vec::new() }
}

/// The source `auto` stops at the first family that has devices, or that may have.
fn keep_first_with_devices(families: &mut Vec<JudgedFamily>) {
    let has_or_may_have = |family: &JudgedFamily| !family.status().is_healthy() || !family.descriptions.is_empty();
    if let Some(first) = families.iter().position(has_or_may_have) {
        families.truncate(first + 1);
    }
}
