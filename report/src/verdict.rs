//! All that bars acceptance. The exit status, the terminal, the page's findings and its map all come from this one list.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::data::{Check, Device, Report};

/// From the worst to the mildest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    Error,
    Failed,
    Unmet,
    Untested,
    Warning,
}

#[derive(PartialEq, Serialize)]
pub struct Fault<'a> {
    pub weight: Weight,
    pub hostname: &'a str,
    /// With none, it is the host's.
    pub pci_bus_id: Option<&'a str>,
    /// Of its check, test or counter.
    pub name: &'a str,
    pub detail: String,
    pub hint: Option<&'a str>,
}

/// The worst come first. The cluster, or with `--device` the card, is accepted if there is none.
pub fn faults(report: &Report) -> Vec<Fault<'_>> {
    let mut faults = Vec::new();
    add_checks(report, &mut faults);
    add_tests(report, &mut faults);
    add_untested(report, &mut faults);
    add_rising_counters(report, &mut faults);
    add_demands(report, &mut faults);
    if let Some(card) = report.card.as_ref().filter(|_| faults.is_empty() && !report.devices.iter().any(Device::works))
    {
        let (detail, hint) = ("it is not among its host's working devices".into(), Some("Run gpu-probe on that host."));
        let (hostname, pci_bus_id) = (card.hostname.as_str(), card.pci_bus_id.as_deref());
        faults.push(Fault { weight: Weight::Error, hostname, pci_bus_id, name: "not found", detail, hint });
    }
    faults.dedup();
    faults.sort_by_key(|fault| (fault.weight, fault.hostname, fault.pci_bus_id));
    faults
}

fn failed_checks(report: &Report) -> impl Iterator<Item = &Check> {
    report.checks.iter().filter(|check| check.outcome == "failed")
}

fn unreadable_hosts(report: &Report) -> HashSet<&str> {
    let failures = failed_checks(report).filter(|check| check.check_id == "host_unreadable");
    failures.filter_map(|check| check.hostname.as_deref()).collect()
}

/// A fenced card is judged only on its own page.
fn cards_that_count(report: &Report) -> impl Iterator<Item = &Device> {
    report.devices.iter().filter(|device| device.kind != "partition" && (device.allowed || report.card.is_some()))
}

fn add_checks<'a>(report: &'a Report, faults: &mut Vec<Fault<'a>>) {
    let failed_tests = report.tests.iter().filter(|test| test.outcome == "failed");
    let has_just_failed: HashSet<_> = failed_tests.map(|test| (Some(&test.hostname), &test.pci_bus_id)).collect();
    for check in failed_checks(report) {
        // The test's own row says more.
        let is_of_a_test = ["test_failed", "test_too_slow"].contains(&check.check_id.as_str());
        if is_of_a_test && has_just_failed.contains(&(check.hostname.as_ref(), &check.pci_bus_id)) {
            continue;
        }
        faults.push(Fault {
            weight: if check.severity == "error" { Weight::Error } else { Weight::Warning },
            hostname: check.hostname.as_deref().unwrap_or_default(),
            pci_bus_id: check.pci_bus_id.as_deref(),
            name: &check.check_id,
            detail: check.observed.clone().unwrap_or_default(),
            hint: check.hint.as_deref(),
        });
    }
}

fn add_tests<'a>(report: &'a Report, faults: &mut Vec<Fault<'a>>) {
    let unreadable_hosts = unreadable_hosts(report);
    for test in report.tests.iter().filter(|test| test.outcome == "failed" || test.is_busy()) {
        // A driver that cannot be read is one fault, not one for each of its cards.
        if test.uuid.is_none() && unreadable_hosts.contains(test.hostname.as_str()) {
            continue;
        }
        let (weight, name) =
            if test.is_busy() { (Weight::Untested, "not tested") } else { (Weight::Failed, test.test.as_str()) };
        let peer = test.peer_uuid.as_ref().map(|peer| format!(" (to {peer})")).unwrap_or_default();
        let detail = test.detail.clone().unwrap_or_default() + &peer;
        let hint = test.hint.as_deref().or(test.is_busy().then_some("Test it again when no job uses it."));
        faults.push(Fault {
            weight,
            hostname: &test.hostname,
            pci_bus_id: test.pci_bus_id.as_deref(),
            name,
            detail,
            hint,
        });
    }
}

/// The hosts that have working devices, and ran none of the tests that were asked for.
fn add_untested<'a>(report: &'a Report, faults: &mut Vec<Fault<'a>>) {
    if report.asked.test.is_none() && report.asked.burn_in.is_none() {
        return;
    }
    let ran = report.tests.iter().filter(|test| test.outcome != "skipped" || test.is_busy());
    let mut done: HashSet<&str> = ran.map(|test| test.hostname.as_str()).collect();
    for device in cards_that_count(report).filter(|device| device.works()) {
        if !done.insert(&device.hostname) {
            continue;
        }
        let own_row = report
            .tests
            .iter()
            .find(|test| (&test.hostname, &test.pci_bus_id) == (&device.hostname, &device.pci_bus_id));
        let why = own_row.and_then(|test| test.detail.as_deref()).unwrap_or("its devices gave no row");
        faults.push(Fault {
            weight: Weight::Untested,
            hostname: &device.hostname,
            pci_bus_id: None,
            name: "not tested",
            detail: format!("none of the tests that were asked for ran here, as {why}"),
            hint: Some("Remove that cause, or ask for no test and use the vendor's own."),
        });
    }
}

fn add_rising_counters<'a>(report: &'a Report, faults: &mut Vec<Fault<'a>>) {
    let cards: HashMap<_, &Device> = cards_that_count(report).map(|device| (&device.uuid, device)).collect();
    for trend in report.history.iter().flat_map(|history| &history.rising).filter(|trend| !trend.is_answered) {
        let Some(card) = cards.get(&trend.uuid) else { continue };
        faults.push(Fault {
            weight: Weight::Warning,
            hostname: &card.hostname,
            pci_bus_id: card.pci_bus_id.as_deref(),
            name: &trend.name,
            detail: format!(
                "it is rising, by {:.0} in the last hour and {:.0} in the last day",
                trend.last_hour, trend.last_day
            ),
            hint: trend.hint.as_deref(),
        });
    }
}

/// The lines of `verify_strict` that repeat no check. Each has the form "host: cause. remedy", and its wording is free.
fn add_demands<'a>(report: &'a Report, faults: &mut Vec<Fault<'a>>) {
    let mut observed: HashMap<&str, Vec<&str>> = HashMap::new();
    for check in failed_checks(report) {
        observed.entry(check.hostname.as_deref().unwrap_or_default()).or_default().extend(check.observed.as_deref());
    }
    let mut places: HashMap<&str, Vec<&str>> = HashMap::new();
    for device in &report.devices {
        places.entry(&device.hostname).or_default().extend(device.pci_bus_id.as_deref());
    }
    let unreadable_hosts = unreadable_hosts(report);
    for line in &report.verify_failures {
        let (hostname, text) = line.split_once(": ").unwrap_or(("", line));
        let in_text =
            |lists: &HashMap<&str, Vec<&'a str>>| lists.get(hostname)?.iter().copied().find(|part| text.contains(part));
        let pci_bus_id = in_text(&places);
        let is_shown = in_text(&observed).is_some() || (pci_bus_id.is_some() && unreadable_hosts.contains(hostname));
        // A card's page has nothing about its host, or the host's other cards.
        if is_shown || (report.card.is_some() && pci_bus_id.is_none()) {
            continue;
        }
        let (cause, hint) = text.split_once(". ").map_or((text, None), |(cause, hint)| (cause, Some(hint)));
        faults.push(Fault {
            weight: Weight::Unmet,
            hostname,
            pci_bus_id,
            name: "verify_strict",
            detail: cause.into(),
            hint,
        });
    }
}
