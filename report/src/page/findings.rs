//! What is wrong: one entry for each card or host, worst first. Incidents that repeat are counted.

use std::collections::HashMap;

use gpu_probe::checks::REPLACE;
use serde::Serialize;

use crate::data::{Incident, Report};
use crate::verdict::Fault;

#[derive(Serialize)]
pub struct Finding<'a> {
    uuid: Option<&'a str>,
    /// The worst comes first.
    faults: Vec<&'a Fault<'a>>,
    /// That of the worst fault which has one, unless another calls for a new card, which mends them all.
    remedy: Option<&'a str>,
}

/// `faults` has the worst first.
pub fn of<'a>(report: &'a Report, faults: &'a [Fault]) -> Vec<Finding<'a>> {
    let uuids = report.uuids_by_place();
    let mut findings: Vec<Finding> = Vec::new();
    let mut positions = HashMap::new();
    for fault in faults {
        let place = (fault.hostname, fault.pci_bus_id);
        let position = *positions.entry(place).or_insert(findings.len());
        if position == findings.len() {
            findings.push(Finding { uuid: uuids.get(&place).copied(), faults: Vec::new(), remedy: None });
        }
        let finding = &mut findings[position];
        finding.faults.push(fault);
        if finding.remedy.is_none() || fault.hint == Some(REPLACE) {
            finding.remedy = fault.hint;
        }
    }
    findings
}

#[derive(Serialize)]
pub struct Incidents<'a> {
    latest: &'a Incident,
    first_seen: &'a str,
    count: usize,
}

/// One for each check and place. The history gives the open and the latest ones first.
pub fn incidents(report: &Report) -> Vec<Incidents<'_>> {
    let mut groups: Vec<Incidents> = Vec::new();
    let mut positions = HashMap::new();
    for incident in report.history.iter().flat_map(|history| &history.incidents) {
        let position =
            *positions.entry((&incident.hostname, &incident.pci_bus_id, &incident.check_id)).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Incidents { latest: incident, first_seen: &incident.first_seen, count: 0 });
        }
        let group = &mut groups[position];
        (group.first_seen, group.count) = (group.first_seen.min(&incident.first_seen), group.count + 1);
    }
    groups
}
