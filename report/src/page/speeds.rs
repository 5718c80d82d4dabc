//! What a burn-in measured: charts and a table of each GPU against its median, and each host's copies as a matrix.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use minijinja::Value;
use serde::Serialize;

use super::charts::{self, Dot};
use crate::data::{Report, Test};

/// With more, the failed and the slowest ones are shown.
const MOST_HOSTS: usize = 24;
const TESTS: [(&str, &str); 4] = [
    ("compute_speed", "Single precision"),
    ("tensor_speed", "Tensor cores"),
    ("memory_speed", "Memory"),
    ("bandwidth", "Copies to the host"),
];

#[derive(Serialize)]
pub struct Speeds<'a> {
    titles: [&'static str; 4],
    charts: Vec<(&'static str, Value)>,
    hosts: Vec<Host<'a>>,
    hosts_left_out: usize,
}

#[derive(Serialize)]
struct Host<'a> {
    hostname: &'a str,
    gpus: Vec<Gpu<'a>>,
    has_copies: bool,
}

#[derive(Serialize)]
struct Gpu<'a> {
    pci_bus_id: Option<&'a str>,
    /// In the order of `TESTS`.
    figures: [Option<Figure<'a>>; 4],
    under_load: Option<Figure<'a>>,
    /// To each of the host's GPUs: the link, and the copy.
    paths: Vec<(Option<&'a str>, Option<Figure<'a>>)>,
}

#[derive(Serialize)]
struct Figure<'a> {
    value: Option<f64>,
    unit: Option<&'a str>,
    percent: Option<f64>,
    has_failed: bool,
}

fn figure(test: &Test) -> Figure<'_> {
    Figure {
        value: test.value,
        unit: test.unit.as_deref(),
        percent: test.percent(),
        has_failed: test.outcome == "failed",
    }
}

pub fn of(report: &Report) -> Result<Option<Speeds<'_>>> {
    if report.asked.burn_in.is_none() || report.card.is_some() {
        return Ok(None);
    }
    let mut by_host: BTreeMap<&str, Vec<&Test>> = BTreeMap::new();
    for test in report.tests.iter().filter(|test| test.uuid.is_some()) {
        by_host.entry(&test.hostname).or_default().push(test);
    }
    by_host.retain(|_, tests| tests.iter().any(|test| test.test != "context" && test.value.is_some()));
    let mut shown: Vec<(&str, Vec<&Test>)> = by_host.into_iter().collect();
    let hosts_left_out = shown.len().saturating_sub(MOST_HOSTS);
    shown.sort_by_cached_key(|(_, tests)| {
        let slowest = tests.iter().filter_map(|test| test.percent()).map(|percent| percent as i64).min();
        (!tests.iter().any(|test| test.outcome == "failed"), slowest.unwrap_or(i64::MAX))
    });
    shown.truncate(MOST_HOSTS);
    shown.sort_by_key(|(hostname, _)| *hostname);

    let mut charts = Vec::new();
    for (name, title) in TESTS {
        let dots = dots(&shown, name);
        if !dots.is_empty() {
            let hostnames: Vec<&str> = shown.iter().map(|(hostname, _)| report.machine_of(hostname)).collect();
            charts.push((title, Value::from_safe_string(charts::against_the_median(&hostnames, &dots)?)));
        }
    }
    let hosts = shown.iter().map(|(hostname, tests)| host(hostname, tests, report)).collect();
    Ok(Some(Speeds { titles: TESTS.map(|(_, title)| title), charts, hosts, hosts_left_out }))
}

fn dots(hosts: &[(&str, Vec<&Test>)], name: &str) -> Vec<Dot> {
    let mut dots = Vec::new();
    for (row, (_, tests)) in hosts.iter().enumerate() {
        for test in tests.iter().filter(|test| test.test == name) {
            dots.extend(test.percent().map(|percent| Dot { row, percent, has_failed: test.outcome == "failed" }));
        }
    }
    dots
}

fn host<'a>(hostname: &'a str, tests: &[&'a Test], report: &'a Report) -> Host<'a> {
    let by_key: HashMap<_, &Test> =
        tests.iter().map(|&test| ((&test.uuid, test.test.as_str(), &test.peer_uuid), test)).collect();
    let mut links = HashMap::new();
    for link in report.links.iter().filter(|link| link.hostname == hostname) {
        links.extend(
            [(&link.uuid, &link.peer_uuid), (&link.peer_uuid, &link.uuid)].map(|ends| (ends, link.link.as_deref())),
        );
    }
    let devices: Vec<&Test> = tests.iter().copied().filter(|test| test.test == "context").collect();
    let mut gpus = Vec::new();
    for own in &devices {
        let find = |name, peer| by_key.get(&(&own.uuid, name, peer)).map(|&test| figure(test));
        let path_to =
            |peer: &&'a Test| (links.get(&(&own.uuid, &peer.uuid)).copied().flatten(), find("peer_copy", &peer.uuid));
        gpus.push(Gpu {
            pci_bus_id: own.pci_bus_id.as_deref(),
            figures: TESTS.map(|(name, _)| find(name, &None)),
            under_load: find("under_load", &None),
            paths: devices.iter().map(path_to).collect(),
        });
    }
    Host { hostname, has_copies: tests.iter().any(|test| test.test == "peer_copy" && test.outcome != "skipped"), gpus }
}
