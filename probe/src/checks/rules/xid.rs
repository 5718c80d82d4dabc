//! Errors in the kernel log.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::checks::definition::{Judged, Subject, Verdict};
use crate::family::{Family, NVIDIA};
use crate::model::bus_id::BusId;
use crate::model::inventory::Inventory;
use crate::model::limits::MAX_LOGGED_ERRORS;
use crate::model::logged_error::{KernelLog, LoggedError, LoggedKind};
use crate::model::problem::Outcome;
use crate::model::remembered::Remembered;
use crate::model::seen::{Gap, Seen};
use crate::model::xid::{RESET, calls_for_a_reset, class};

const ALLOW_THE_LOG: &str = "To let the server's user read the kernel log, run sysctl kernel.dmesg_restrict=0. In a container, pass in /dev/kmsg.";

/// The card's Xids in the log that call for a reset, each with its code. Without a record no test could clear one, so it
/// then counts for a day.
pub fn resets_in_log<'a>(
    log: &'a Seen<KernelLog>,
    device: &Inventory,
    remembered: &Remembered,
) -> Vec<(u32, &'a LoggedError)> {
    let mut found = Vec::new();
    for error in log.get().into_iter().flat_map(|log| &log.errors) {
        if let LoggedKind::Xid { card, code, is_marked_nonfatal } = error.kind
            && Some(card) == device.pci_bus_id.map(BusId::card)
            && calls_for_a_reset(code, is_marked_nonfatal)
            && (error.is_of_the_last_day || remembered.has_folder)
            && Some(error.since_boot) > cleared_until(device, remembered)
        {
            found.push((code, error));
        }
    }
    found
}

fn cleared_until(device: &Inventory, remembered: &Remembered) -> Option<Duration> {
    remembered.xids(device)?.cleared_until
}

pub fn of_nvidia_device(on: &Subject) -> Judged {
    let mut resets: BTreeMap<u32, String> = on.remembered.xids(on.device).cloned().unwrap_or_default().codes;
    for (code, error) in resets_in_log(on.kernel_log, on.device, on.remembered) {
        resets.insert(code, humantime::format_rfc3339_seconds(error.at).to_string());
    }
    let Some((&latest, _)) = resets.iter().max_by_key(|(_, at)| *at) else {
        let verdict = of_device(on, NVIDIA, |kind| match *kind {
            LoggedKind::Xid { code, is_marked_nonfatal, .. } if calls_for_a_reset(code, is_marked_nonfatal) => None,
            _ => describe_xid(kind),
        })?;
        return Ok(Verdict { is_only_worth_a_look: verdict.outcome == Outcome::Failed, ..verdict });
    };
    let causes =
        resets.iter().filter_map(|(&code, at)| Some(format!("Xid {code} ({}) at {at}", class(code, false)?.name)));
    let hint = class(latest, false).map_or(RESET, |class| class.hint);
    Ok(Verdict::failed(format!("the kernel has logged {}", causes.collect::<Vec<_>>().join(", ")))
        .with_hint(format!("{hint} A device test that it passes clears this.")))
}

/// Judges those errors of the last day that `describe` has a cause and a hint for. The latest gives the hint.
fn judge_log(
    log: &Seen<KernelLog>,
    describe: impl Fn(&LoggedKind) -> Option<(String, Option<&'static str>)>,
) -> Judged {
    if matches!(log, Seen::Absent | Seen::Denied) {
        return Ok(Verdict::new(Outcome::NotApplicable, "the kernel log cannot be read").with_hint(ALLOW_THE_LOG));
    }
    let log = log.get()?;
    let mut errors: Vec<&LoggedError> = log.errors.iter().rev().filter(|error| error.is_of_the_last_day).collect();
    errors.sort_by_key(|error| std::cmp::Reverse(error.at));
    let mut causes = Vec::new();
    let mut latest_hint = None;
    for error in errors {
        let Some((cause, hint)) = describe(&error.kind) else { continue };
        causes.push(format!("{cause} at {}", humantime::format_rfc3339_seconds(error.at)));
        latest_hint = latest_hint.or(hint);
    }
    if causes.is_empty() && log.is_cut {
        let cause =
            format!("the kernel log has over {MAX_LOGGED_ERRORS} different errors, and only the newest were kept");
        return Err(Gap::Unreadable(cause));
    }
    if causes.is_empty() {
        return Ok(Verdict::passed("none in the last day"));
    }
    let verdict = Verdict::failed(format!("the kernel log has {}", causes.join(", ")));
    Ok(Verdict { hint: latest_hint.map(String::from), ..verdict })
}

/// Gives a logged error's card, its cause and its hint, if it is of one vendor and counts.
type Describe = fn(&LoggedKind) -> Option<(BusId, String, &'static str)>;

pub fn describe_xid(kind: &LoggedKind) -> Option<(BusId, String, &'static str)> {
    let LoggedKind::Xid { card, code, is_marked_nonfatal } = *kind else { return None };
    let class = class(code, is_marked_nonfatal)?;
    Some((card, format!("Xid {code} ({})", class.name), class.hint))
}

pub fn describe_amdgpu(kind: &LoggedKind) -> Option<(BusId, String, &'static str)> {
    const AFTER_RESET: &str = "Unless someone asked for the reset, read amdgpu's lines before it in the kernel log. A \
                               job that hangs can cause one, and so can a failing card.";
    match *kind {
        LoggedKind::AmdUncorrectable { card } => Some((card, "an uncorrectable hardware error".into(), RESET)),
        LoggedKind::AmdReset { card } => Some((card, "a reset".into(), AFTER_RESET)),
        _ => None,
    }
}

pub fn of_device(on: &Subject, family: &Family, describe: Describe) -> Judged {
    let own_card = on.device.pci_bus_id.filter(|_| on.device.family == family.name).ok_or(Gap::Absent)?.card();
    judge_log(on.kernel_log, |kind| {
        let (card, cause, hint) = describe(kind)?;
        if card == own_card { Some((cause, Some(hint))) } else { None }
    })
}

/// Those of GPUs that have since left the bus.
pub fn of_missing_devices(log: &Seen<KernelLog>, describe: Describe, is_missing: impl Fn(BusId) -> bool) -> Judged {
    const GONE: &str = "No GPU is at that address now. Power cycle the host, and reseat the card if it stays away.";
    let verdict = judge_log(log, |kind| {
        let (card, cause, _) = describe(kind)?;
        if is_missing(card) { Some((format!("{cause} of the GPU {card}"), Some(GONE))) } else { None }
    })?;
    Ok(Verdict { is_only_worth_a_look: true, ..verdict })
}

pub fn of_switches(log: &Seen<KernelLog>) -> Judged {
    judge_log(log, |kind| match kind {
        LoggedKind::Sxid { switch, code } => Some((format!("SXid {code} (fatal) of the NVSwitch {switch}"), None)),
        _ => None,
    })
}

pub fn of_neuron_devices(log: &Seen<KernelLog>) -> Judged {
    judge_log(log, |kind| match kind {
        LoggedKind::Neuron { number: Some(number), name } => Some((format!("{name} of /dev/neuron{number}"), None)),
        LoggedKind::Neuron { number: None, name } => Some((name.clone(), None)),
        _ => None,
    })
}
