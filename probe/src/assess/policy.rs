//! Holds the settings against the host's devices.

use super::fences;
use super::judged_host::{Caller, JudgedHost};
use crate::checks::Verdict;
use crate::checks::host_rows::{ALLOWED_DEVICE_MISSING, DEVICES_MISSING, NAMED_DEVICE_MISSING, UNKNOWN_SETTING};
use crate::model::judged::Permission;
use crate::model::policy::Policy;
use crate::model::problem::{CheckResult, HostStatus, Outcome};
use crate::model::sanitize::clean;
use crate::settings::Settings;
use crate::settings::device_key::{DeviceKey, NamedDevice};

/// So that a message which quotes an entry keeps its end.
const MOST_OF_AN_ENTRY: usize = 200;

pub fn judge(host: &JudgedHost, caller: &Caller, status: HostStatus) -> Vec<CheckResult> {
    let mut results = Vec::new();
    for name in &caller.settings.unknown {
        let cause = format!("gpu_config.{name} is not a setting of this version, and is ignored");
        results.push(UNKNOWN_SETTING.result(Verdict::failed(cause)));
    }
    // A device can only be called missing where every device was seen.
    let saw_every_family = host.families.len() == host.reading.families.len()
        && host.reading.bus.devices.iter().all(|device| caller.request.covers(device.family));
    if saw_every_family && status.was_read() {
        results.push(DEVICES_MISSING.result(count_devices(host, caller.settings)));
        results.extend(fences::outdated(host, caller.settings));
        results.extend(unmatched_entries(host, caller));
    }
    results
}

fn count_devices(host: &JudgedHost, settings: &Settings) -> Verdict {
    let present = host.devices().filter(|device| device.works() || device.permission == Permission::Fenced);
    let count = present.count() + fences::count_absent(host, settings);
    match settings.expected_devices {
        None => {
            Verdict::new(Outcome::NotApplicable, "no count is expected").with_hint("Set gpu_config.expected_devices.")
        }
        Some(expected) if count >= expected as usize => Verdict::passed(format!("{count} of {expected}")),
        Some(expected) => {
            Verdict::failed(format!("it has {count} working or fenced devices, where {expected} are expected"))
        }
    }
}

/// The entries that fence a device or accept its problem, each with its setting. A fence that names a place is meant to
/// outlast its card.
fn fenced_and_accepted<'a>(caller: &Caller<'a>) -> Vec<(&'static str, &'a NamedDevice)> {
    let without_place = caller.settings.excluded_devices.0.iter().filter(|entry| entry.place.is_none());
    let fenced = without_place.map(|entry| ("excluded_devices", &entry.device));
    let accepted = caller.accepted.for_devices.iter().map(|(_, entry)| ("accepted_problems", entry));
    fenced.chain(accepted).collect()
}

fn name_entry(setting: &str, entry: &NamedDevice) -> String {
    let typed: String = clean(&entry.typed).unwrap_or_default().chars().take(MOST_OF_AN_ENTRY).collect();
    format!("\"{typed}\" of gpu_config.{setting}")
}

fn unmatched_entries(host: &JudgedHost, caller: &Caller) -> Vec<CheckResult> {
    let mut entries = Vec::new();
    for entry in caller.settings.allowed_devices.named_devices() {
        entries.push((&ALLOWED_DEVICE_MISSING, "allowed_devices", entry));
    }
    for (setting, entry) in fenced_and_accepted(caller) {
        // Another host may have a UUID, which only the SQL can tell.
        if !matches!(entry.key, DeviceKey::Uuid(_)) {
            entries.push((&NAMED_DEVICE_MISSING, setting, entry));
        }
    }
    let records = host.records();
    let mut results = Vec::new();
    for (check, setting, entry) in entries {
        // An entry for the whole cluster is not meant for a host that has no device.
        let is_meant = entry.is_for_one_host || !records.is_empty();
        if is_meant && !entry.is_among(&records) {
            let cause = format!("entry {} matches no device", name_entry(setting, entry));
            results.push(check.result(Verdict::failed(cause)));
        }
    }
    results
}

pub fn describe(host: &JudgedHost, caller: &Caller) -> Policy {
    let mut policy = Policy {
        machine_name: clean(&caller.settings.machine.name),
        expected_devices: caller.settings.expected_devices,
        accepted_checks: caller.accepted.for_host.clone(),
        named_hosts: caller.settings.named_hosts(),
        absent_fenced_devices: if host.status.was_read() { fences::count_absent(host, caller.settings) } else { 0 },
        ..Policy::default()
    };
    let records = host.records();
    for (setting, entry) in fenced_and_accepted(caller) {
        if matches!(entry.key, DeviceKey::Uuid(_)) {
            if entry.is_among(&records) {
                policy.matched_uuid_entries.push(name_entry(setting, entry));
            }
            policy.uuid_entries.push(name_entry(setting, entry));
        }
    }
    policy
}
