//! Holds the settings against the host's devices.

use super::judged_host::{Caller, JudgedHost};
use super::{cards_had, fences};
use crate::checks::Verdict;
use crate::checks::host_rows::{ALLOWED_DEVICE_MISSING, DEVICES_MISSING, NAMED_DEVICE_MISSING, UNKNOWN_SETTING};
use crate::model::judged::Permission;
use crate::model::policy::Policy;
use crate::model::problem::{CheckResult, HostStatus, Outcome};
use crate::model::sanitize::clean;
use crate::settings::device_key::{DeviceKey, NamedDevice};

/// So that a message which quotes an entry keeps its end.
const MOST_OF_AN_ENTRY: usize = 200;

pub fn judge(host: &JudgedHost, caller: &Caller, status: HostStatus) -> Vec<CheckResult> {
    let mut results = Vec::new();
    for name in &caller.settings.unknown {
        let cause = format!("gpu_config.{name} is not a setting of this version, and is ignored");
        results.push(UNKNOWN_SETTING.result(Verdict::failed(cause)));
    }
    for typed in &caller.accepted.unknown_checks {
        let typed: String = clean(typed).unwrap_or_default().chars().take(MOST_OF_AN_ENTRY).collect();
        let cause =
            format!("\"{typed}\" of gpu_config.accepted_problems is not the id of a check, and accepts nothing");
        results.push(UNKNOWN_SETTING.result(Verdict::failed(cause)));
    }
    if host.saw_every_family(caller) && status.was_read() {
        results.push(DEVICES_MISSING.result(count_devices(host, caller)));
        results.extend(fences::outdated(host, caller.settings));
        results.extend(unmatched_entries(host, caller));
    }
    results
}

fn count_devices(host: &JudgedHost, caller: &Caller) -> Verdict {
    let absent_fenced = fences::count_absent(host, caller.settings);
    if let Some(expected) = caller.settings.expected_devices {
        let present = host.devices().filter(|device| device.works() || device.permission == Permission::Fenced);
        return match present.count() + absent_fenced {
            count if count >= expected as usize => Verdict::passed(format!("{count} of {expected}")),
            count => {
                Verdict::failed(format!("it has {count} working or fenced devices, where {expected} are expected"))
            }
        };
    }
    if !cards_had::can_be_compared(host, caller) {
        return Verdict::new(Outcome::NotApplicable, "no count is expected")
            .with_hint("Set gpu_config.expected_devices.");
    }
    let (displays, missing): (Vec<_>, Vec<_>) =
        cards_had::missing(host).partition(|card| cards_had::is_now_a_display(host, card));
    // A lost card has a problem of its own.
    let count = host.devices().count() + absent_fenced;
    let had = host.reading.remembered.had.count.saturating_sub(displays.len());
    if count >= had {
        return Verdict::passed(format!("{count} of {}", had.max(host.devices().count())));
    }
    let fenced_places = caller.settings.fences.addresses();
    let missing = missing.iter().filter(|card| card.place.is_none_or(|place| !fenced_places.contains(&place)));
    let named: String = missing.map(|card| format!("; {} is gone", card.label())).collect();
    Verdict::failed(format!("it has {count} devices, where it has had {had}{named}"))
}

/// The entries that fence a device or accept its problem, each with its setting. A fence that names a place is meant to
/// outlast its card.
fn fenced_and_accepted<'a>(caller: &Caller<'a>) -> Vec<(&'static str, &'a NamedDevice)> {
    let without_place = caller.settings.fences.0.iter().filter(|entry| entry.place.is_none() && entry.stored.is_none());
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
