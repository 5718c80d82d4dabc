//! The checks that speak of the host, and not of one device.

use std::cmp::Reverse;
use std::time::Duration;

use super::judged_host::{Caller, JudgedFamily, JudgedHost};
use super::policy;
use crate::checks::host_rows::{
    AMDGPU_ERROR_LOGGED, HOST_UNREADABLE, INCOMPLETE_READING, NEURON_ERROR_LOGGED, RECORD_UNREADABLE, SLOW_START,
    SXID_LOGGED, XID_LOGGED, result_of_failure,
};
use crate::checks::rules::xid;
use crate::checks::{Check, Verdict};
use crate::family::FAMILIES;
use crate::model::bus_id::BusId;
use crate::model::problem::{CheckResult, Effect, Failure, HostStatus, Outcome};
use crate::model::record::DeviceRecord;
use crate::model::remembered::Concerned;
use crate::reading::BusError;

/// Without persistence mode, each GPU takes one to three seconds to start.
const SLOW_START_LIMIT: Duration = Duration::from_secs(1);

/// Gives the host's status and results, once its families are judged.
pub fn judge(host: &JudgedHost, caller: &Caller) -> (HostStatus, Vec<CheckResult>) {
    let mut status = host.families.iter().map(JudgedFamily::status).max().unwrap_or(HostStatus::NoDevices);
    let mut failures: Vec<Failure> = host.families.iter().filter_map(|family| family.failure.cloned()).collect();
    if let Some(failure) = host.reading.bus.error.as_ref().and_then(|error| unreadable_bus(error, status)) {
        status = status.max(failure.status);
        failures.push(failure);
    }
    // Released SQL takes the first problem for the cause of a host's status.
    failures.sort_by_key(|failure| Reverse(failure.status));
    let mut results: Vec<CheckResult> = failures.into_iter().map(result_of_failure).collect();

    if caller.request.has_status() {
        results.extend(host.families.iter().filter_map(slow_start));
    }
    if FAMILIES.iter().any(|family| caller.request.covers(family)) {
        results.extend(policy::judge(host, caller, status));
    }
    results.extend(unreadable_record(host));
    results.extend(kernel_log(host, caller.settings.fences.addresses()));
    if status.was_read() {
        results.push(HOST_UNREADABLE.result(Verdict::passed("no")));
    }

    for result in results.iter_mut().filter(|result| result.has_failed()) {
        // A family that failed is not accepted along with `incomplete_reading`.
        if result.effect != Effect::Unread && caller.accepted.for_host.contains(&result.check_id) {
            result.outcome = Outcome::Accepted;
        } else if result.effect == Effect::Shortfall {
            status = status.max(HostStatus::Degraded);
        }
    }
    (status, results)
}

/// `status` is what the drivers make of the host.
fn unreadable_bus(error: &BusError, status: HostStatus) -> Option<Failure> {
    let hint = "Mount /sys, or set gpu_config.host_root to where it is.";
    let detail = format!("the PCI bus could not be read: {}", error.cause);
    if status == HostStatus::NoDevices {
        Some(Failure::new(HostStatus::ProbeFailed, format!("no driver lists a device, and {detail}"), hint))
    } else if error.is_withheld {
        None
    } else {
        Some(Failure::new(HostStatus::Degraded, detail, hint))
    }
}

/// What no device has a row for. A card may have vanished unnoticed, so it counts as that would.
fn unreadable_record(host: &JudgedHost) -> Option<CheckResult> {
    let has_no_device = !host.devices().any(|device| device.record.answers());
    let mut files = host.reading.remembered.unreadable.iter();
    let file = files
        .find(|file| file.concerns == Concerned::Host || (file.concerns == Concerned::AllCards && has_no_device))?;
    Some(
        Check { effect: Effect::Shortfall, ..RECORD_UNREADABLE }
            .result(Verdict::failed(&file.cause).with_hint(&file.hint)),
    )
}

/// Persistence mode is off on many healthy hosts, so it is a problem only where it costs time.
fn slow_start(family: &JudgedFamily) -> Option<CheckResult> {
    let scan = &family.read.scan;
    let modes: Vec<bool> = scan.records.iter().filter_map(|record| record.signals.persistence_mode).collect();
    if modes.is_empty() || scan.records.iter().any(DeviceRecord::is_lost) {
        return None;
    }
    let is_cold = modes.contains(&false);
    let (took, mode) = (scan.took.as_millis(), if is_cold { "off" } else { "on" });
    let observed = format!("the driver took {took} ms to answer, and persistence mode is {mode}");
    let outcome = if is_cold && scan.took >= SLOW_START_LIMIT { Outcome::Failed } else { Outcome::Passed };
    Some(SLOW_START.result(Verdict::new(outcome, observed)))
}

/// The errors that belong to no device of the report, and to no `fenced` address.
fn kernel_log(host: &JudgedHost, fenced: Vec<BusId>) -> Vec<CheckResult> {
    let log = &host.reading.kernel_log;
    let has_family = |name: &str| host.devices().any(|device| device.record.device.family == name);
    let mut present = fenced;
    present.extend(host.devices().filter_map(|device| device.record.device.pci_bus_id));
    present.extend(host.reading.families.iter().flat_map(|family| &family.left_out));
    // A container cannot tell whose a GPU was that has left the bus.
    let is_missing = |card: BusId| !host.reading.is_container && !present.iter().any(|bus_id| bus_id.card() == card);
    let mut results = Vec::new();
    for (check, judged, is_shown) in [
        (&XID_LOGGED, xid::of_missing_devices(log, xid::describe_xid, is_missing), false),
        (&AMDGPU_ERROR_LOGGED, xid::of_missing_devices(log, xid::describe_amdgpu, is_missing), false),
        (&SXID_LOGGED, xid::of_switches(log), has_family("nvidia")),
        (&NEURON_ERROR_LOGGED, xid::of_neuron_devices(log), has_family("neuron")),
    ] {
        let result = check.result(judged.unwrap_or_else(Verdict::from));
        // An NVIDIA device has its own row for a log that fails.
        if result.outcome == Outcome::Unknown && is_shown && check.id == NEURON_ERROR_LOGGED.id {
            results.push(INCOMPLETE_READING.result(Verdict::failed(result.observed.clone().unwrap_or_default())));
        }
        if is_shown || result.has_failed() {
            results.push(result);
        }
    }
    results
}
