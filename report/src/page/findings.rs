//! What is wrong, worst first.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use crate::data::{Check, Report};

/// Of one finding. The map and the saved data have the rest.
const MOST_CASES: usize = 100;

/// From the worst to the mildest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Weight {
    Error,
    Failed,
    Unmet,
    Busy,
    Warning,
}

/// One check or test that has failed, wherever it has.
#[derive(Serialize)]
pub struct Finding<'a> {
    weight: Weight,
    name: &'a str,
    /// Where all cases have the same.
    hint: Option<&'a str>,
    cases: Vec<Case<'a>>,
    more: usize,
}

#[derive(Default, PartialEq, Serialize)]
struct Case<'a> {
    hostname: Option<&'a str>,
    pci_bus_id: Option<&'a str>,
    uuid: Option<&'a str>,
    peer_uuid: Option<&'a str>,
    detail: Option<&'a str>,
    hint: Option<&'a str>,
}

/// By their weight, and by the name of their check or test.
type Cases<'a> = BTreeMap<(Weight, &'a str), Vec<Case<'a>>>;

pub fn of(report: &Report) -> Vec<Finding<'_>> {
    let mut cases = Cases::new();
    add_checks(report, &mut cases);
    add_tests(report, &mut cases);
    // A card's page has nothing about the host's other cards.
    if report.card.is_none() {
        add_unmet_demands(report, &mut cases);
    }
    cases.into_iter().map(|((weight, name), cases)| finding(weight, name, cases)).collect()
}

fn failed_checks(report: &Report) -> impl Iterator<Item = &Check> {
    report.checks.iter().filter(|check| check.outcome == "failed")
}

fn unreadable_hosts(report: &Report) -> HashSet<&str> {
    let failures = failed_checks(report).filter(|check| check.check_id == "host_unreadable");
    failures.filter_map(|check| check.hostname.as_deref()).collect()
}

fn add_checks<'a>(report: &'a Report, cases: &mut Cases<'a>) {
    let failed_tests = report.tests.iter().filter(|test| test.outcome == "failed");
    let has_just_failed: HashSet<_> = failed_tests.map(|test| &test.uuid).collect();
    for check in failed_checks(report) {
        // The test's own row says more.
        if ["test_failed", "test_too_slow"].contains(&check.check_id.as_str()) && has_just_failed.contains(&check.uuid)
        {
            continue;
        }
        let weight = if check.severity == "error" { Weight::Error } else { Weight::Warning };
        cases.entry((weight, &check.check_id)).or_default().push(Case {
            hostname: check.hostname.as_deref(),
            pci_bus_id: check.pci_bus_id.as_deref(),
            uuid: check.uuid.as_deref(),
            peer_uuid: None,
            detail: check.observed.as_deref(),
            hint: check.hint.as_deref(),
        });
    }
}

fn add_tests<'a>(report: &'a Report, cases: &mut Cases<'a>) {
    let unreadable_hosts = unreadable_hosts(report);
    for test in report.tests.iter().filter(|test| test.bars_acceptance()) {
        // A driver that cannot be read is one fault, not one for each of its cards.
        if test.uuid.is_none() && unreadable_hosts.contains(test.hostname.as_str()) {
            continue;
        }
        let key = if test.is_busy() { (Weight::Busy, "not tested") } else { (Weight::Failed, test.test.as_str()) };
        cases.entry(key).or_default().push(Case {
            hostname: Some(&test.hostname),
            pci_bus_id: test.pci_bus_id.as_deref(),
            uuid: test.uuid.as_deref(),
            peer_uuid: test.peer_uuid.as_deref(),
            detail: test.detail.as_deref(),
            hint: test.hint.as_deref(),
        });
    }
}

/// The lines of `verify_strict` that repeat no other finding. Each starts with its host, and its wording is free.
fn add_unmet_demands<'a>(report: &'a Report, cases: &mut Cases<'a>) {
    let shown = already_shown(report);
    for line in &report.verify_failures {
        let (hostname, detail) = line.split_once(": ").unwrap_or(("", line));
        if !shown.get(hostname).is_some_and(|values| values.iter().any(|value| detail.contains(value))) {
            let case = Case { hostname: Some(hostname), detail: Some(detail), ..Case::default() };
            cases.entry((Weight::Unmet, "verify_strict")).or_default().push(case);
        }
    }
}

/// For each host, what its failed checks have observed. If it cannot be read, that also covers the cards that are
/// unavailable for it, so their bus ids are among these.
fn already_shown(report: &Report) -> HashMap<&str, Vec<&str>> {
    let mut shown: HashMap<&str, Vec<&str>> = HashMap::new();
    for check in failed_checks(report) {
        shown.entry(check.hostname.as_deref().unwrap_or_default()).or_default().extend(check.observed.as_deref());
    }
    let unreadable_hosts = unreadable_hosts(report);
    for device in &report.devices {
        if device.status == "unavailable" && unreadable_hosts.contains(device.hostname.as_str()) {
            shown.entry(&device.hostname).or_default().extend(device.pci_bus_id.as_deref());
        }
    }
    shown
}

fn finding<'a>(weight: Weight, name: &'a str, mut cases: Vec<Case<'a>>) -> Finding<'a> {
    cases.dedup();
    let more = cases.len().saturating_sub(MOST_CASES);
    cases.truncate(MOST_CASES);
    let hint = cases[0].hint.filter(|_| cases.iter().all(|case| case.hint == cases[0].hint));
    Finding { weight, name, hint, cases, more }
}
