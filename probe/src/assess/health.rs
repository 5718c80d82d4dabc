//! Runs the table of checks on each device of a family, and gives each its health.

use super::judged_host::{Caller, JudgedFamily};
use crate::checks::accepted::Accepted;
use crate::checks::host_rows::INCOMPLETE_READING;
use crate::checks::{Check, DEVICE_CHECKS, Rule, Subject, Verdict};
use crate::family::Family;
use crate::model::bus_id::BusId;
use crate::model::device::{DeviceStatus, Fitness};
use crate::model::judged::{Explanation, Health, JudgedDevice, Permission};
use crate::model::problem::{CheckResult, Effect, Outcome};
use crate::model::record::DeviceRecord;
use crate::model::scan::DriverLink;
use crate::model::seen::{Gap, Seen};
use crate::model::signals::ComputeMode;
use crate::reading::Reading;

pub fn judge(family: &mut JudgedFamily, reading: &Reading, caller: &Caller) {
    let (scan, was_read, has_status) = (&family.read.scan, family.was_read(), caller.request.has_status());
    let fenced = family.devices.iter().filter(|device| device.permission == Permission::Fenced);
    let fenced: Vec<BusId> = fenced.filter_map(|device| device.record.device.pci_bus_id).collect();
    for device in &mut family.devices {
        let record = device.record;
        let subject = Subject {
            record,
            device: &record.device,
            signals: &record.signals,
            siblings: &scan.records,
            on_bus: reading.bus.at(record.device.pci_bus_id),
            has_peer_access: peer_access(record, &scan.links, &fenced),
            has_nvswitches: reading.bus.has_nvswitches,
            kernel_log: &reading.kernel_log,
            remembered: &reading.remembered,
            fenced: &fenced,
        };
        let mut results = run_checks(family.read.family, &subject, has_status);
        results.extend(completeness(record, &results, has_status));
        accept(record, &mut results, caller.accepted);

        let health = health_of(record, &results);
        device.change_with_partitions(|part| part.health = health.clone());
        // The family's failure already explains why its driver listed nothing, though not why it failed.
        if !was_read && record.device.device_index.is_none() {
            results.retain(|result| result.effect != Effect::NoWork);
        }
        device.results = results;
        excuse_if_out_of_use(device);
    }
}

/// Whether it can reach the memory of any GPU that NVLink joins it to. The driver answers for pairs.
fn peer_access(record: &DeviceRecord, links: &[DriverLink], fenced: &[BusId]) -> Seen<bool> {
    let Some(own) = record.device.pci_bus_id else { return Seen::Absent };
    let mut has_access = Seen::Absent;
    for link in links.iter().filter(|link| link.ends.contains(&own)) {
        let leads_to_fenced = link.ends.iter().any(|end| *end != own && fenced.contains(end));
        if !leads_to_fenced || link.has_peer_access == Seen::Value(true) {
            has_access = has_access.or(link.has_peer_access.clone());
        }
    }
    has_access
}

fn run_checks(family: &Family, subject: &Subject, has_status: bool) -> Vec<CheckResult> {
    let record = subject.record;
    let mut results = Vec::new();
    // A listing has not read what is only worth a look.
    for check in DEVICE_CHECKS.iter().filter(|check| has_status || check.effect.is_fault()) {
        let judged = match check.rule {
            Rule::AnyDevice(rule) => rule(subject),
            _ if !record.answers() => continue,
            Rule::Device(rule) => rule(subject),
            Rule::Health(rule) => match (rule(subject), &record.signals.unread) {
                (Err(Gap::Absent), Some(cause)) => Err(Gap::Unreadable(cause.clone())),
                (judged, _) => judged,
            },
            Rule::Host | Rule::Cluster => continue,
        };
        let mut result = check.result(judged.unwrap_or_else(Verdict::from)).of(&record.device);
        if !has_status && !result.effect.is_fault() {
            continue;
        }
        match result.outcome {
            Outcome::Failed => result.hint = result.hint.map(|hint| fill_in(&hint, family, record)),
            Outcome::Unknown => result.hint = Some(INCOMPLETE_READING.hint.into()),
            _ => {}
        }
        results.push(result);
    }
    results
}

/// Only numbers go into a command, so that no device's text can become part of one.
fn fill_in(hint: &str, family: &Family, record: &DeviceRecord) -> String {
    let id = match record.device.pci_bus_id {
        Some(bus_id) => bus_id.to_string(),
        None => record.device.device_index.unwrap_or(0).to_string(),
    };
    hint.replace("{reset}", family.reset_command).replace("{id}", &id)
}

/// The result of `incomplete_reading`, which sums up all that could not be read of the device.
fn completeness(record: &DeviceRecord, results: &[CheckResult], has_status: bool) -> Option<CheckResult> {
    let unknown: Vec<&CheckResult> = results.iter().filter(|result| result.outcome == Outcome::Unknown).collect();
    let first_cause = unknown.first().and_then(|result| result.observed.as_deref()).unwrap_or_default();
    if is_all_health_unknown(results) {
        let verdict = Verdict::failed(format!("none of its health could be read: {first_cause}"));
        return Some(Check { effect: Effect::Unread, ..INCOMPLETE_READING }.result(verdict).of(&record.device));
    }
    if !has_status {
        return None;
    }

    let mut causes = Vec::new();
    if !unknown.is_empty() {
        let ids: Vec<&str> = unknown.iter().map(|result| result.check_id).collect();
        causes.push(format!("{} could not be checked: {first_cause}", ids.join(", ")));
    }
    if record.answers() {
        causes.extend(record.signals.gaps.iter().cloned());
        let of_processes = record.with_partitions().find_map(|holder| holder.in_use.failure());
        causes.extend(of_processes.map(|cause| format!("its processes could not be listed: {cause}")));
        causes.dedup();
    } else if causes.is_empty() {
        return None;
    }
    let verdict = if causes.is_empty() { Verdict::passed("no") } else { Verdict::failed(causes.join("; ")) };
    Some(INCOMPLETE_READING.result(verdict).of(&record.device))
}

/// Of the checks that would show bad results or a slow device, some were tried and none was answered.
fn is_all_health_unknown(results: &[CheckResult]) -> bool {
    let is_of_health = |result: &&CheckResult| {
        matches!(result.effect, Effect::Untrusted | Effect::Impaired)
            && result.outcome != Outcome::NotApplicable
            && DEVICE_CHECKS.iter().any(|check| check.id == result.check_id && matches!(check.rule, Rule::Health(_)))
    };
    let mut tried = results.iter().filter(is_of_health).peekable();
    tried.peek().is_some() && tried.all(|result| result.outcome == Outcome::Unknown)
}

/// A device of whose health nothing is known cannot be accepted, just as an unread host cannot.
fn accept(record: &DeviceRecord, results: &mut [CheckResult], accepted: &Accepted) {
    for result in results {
        if result.has_failed() && result.effect != Effect::Unread && accepted.covers(result.check_id, record) {
            result.outcome = Outcome::Accepted;
        }
    }
}

fn health_of(record: &DeviceRecord, results: &[CheckResult]) -> Health {
    let mut health = Health::default();
    for result in results.iter().filter(|result| result.has_failed()) {
        health.fitness = health.fitness.max(match result.effect {
            Effect::NoWork | Effect::Untrusted => Fitness::Unfit,
            Effect::Impaired | Effect::NotKnown | Effect::Unread => Fitness::Last,
            Effect::Notice | Effect::Shortfall => Fitness::Fit,
        });
        if result.effect.is_fault() {
            let (cause, hint) = (result.observed.clone().unwrap_or_default(), result.hint.clone().unwrap_or_default());
            health.faults.push(Explanation { cause, hint });
        }
    }
    let takes_no_work = results.iter().any(|result| result.has_failed() && result.effect == Effect::NoWork);
    health.status = if record.is_lost() {
        DeviceStatus::Lost
    } else if takes_no_work {
        DeviceStatus::Unavailable
    } else if health.faults.is_empty() {
        DeviceStatus::Ok
    } else {
        DeviceStatus::Degraded
    };
    health.is_exclusive = matches!(
        record.signals.compute_mode,
        Seen::Value(ComputeMode::ExclusiveProcess | ComputeMode::ExclusiveThread)
    ) && !record.mps_server.is_some_and(|server| server.is_reachable);
    health
}

/// The DBA has taken the device out of use, so nothing of it is a problem.
fn excuse_if_out_of_use(device: &mut JudgedDevice) {
    let reason = match device.permission {
        Permission::Allowed => return,
        Permission::NotAllowed => "the device is not allowed",
        Permission::Fenced => "the device is fenced",
    };
    for result in device.results.iter_mut().filter(|result| result.has_failed()) {
        result.outcome = Outcome::Accepted;
        result.observed = Some(format!("{} ({reason})", result.observed.as_deref().unwrap_or_default()));
    }
}
