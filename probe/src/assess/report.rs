//! Writes a judged host as a report.

use std::collections::HashMap;
use std::time::SystemTime;

use super::judged_host::{Caller, JudgedFamily, JudgedHost};
use super::{claims, details, fences, links, metrics, policy, units};
use crate::checks::host_rows::result_of_failure;
use crate::checks::{self, Rule};
use crate::family::NVIDIA;
use crate::model::claim::Claim;
use crate::model::clock;
use crate::model::counts::Counts;
use crate::model::device::Device;
use crate::model::policy::Policy;
use crate::model::problem::{CheckResult, Effect, Failure, HostStatus, Problem, ResultGroup};
use crate::model::report::{FamilyDriver, Report};
use crate::request::Request;
use crate::source::Source;
use crate::visibility::mig;

impl Report {
    /// Of a host of which nothing could be read.
    pub fn failed(failure: Failure) -> Report {
        let (status, result) = (failure.status, result_of_failure(failure));
        let problems = Vec::from_iter(result.as_problem(None));
        Report { status, problems, checks: vec![result], ..begin(clock::now()) }
    }
}

fn begin(probed_at: SystemTime) -> Report {
    let own_checks = checks::all().filter(|check| !matches!(check.rule, Rule::Cluster));
    Report {
        known_checks: own_checks.map(|check| check.id).collect(),
        known_requests: Request::named().into_iter().map(|(name, ..)| name).chain(["burn-in"]).collect(),
        ..Report::empty(probed_at)
    }
}

pub fn report(host: &JudgedHost, caller: &Caller) -> Report {
    let request = caller.request;
    let scans = || host.families.iter().map(|family| &family.read.scan);
    let mut report = Report {
        status: host.status,
        is_artificial: caller.settings.artificial_devices > 0 && !host.families.is_empty(),
        probe_ms: scans().map(|scan| scan.took.as_millis()).max().unwrap_or(0),
        drivers: host.families.iter().filter_map(driver).collect(),
        devices: host.families.iter().flat_map(|family| rows(family, request, &host.reading.claims)).collect(),
        descriptions: host.families.iter().flat_map(|family| family.descriptions.clone()).collect(),
        has_fabric: scans().flat_map(|scan| &scan.links).any(links::is_fabric),
        links: if matches!(request, Request::Status { links: true, .. }) { links::between(host) } else { Vec::new() },
        policy: policy::describe(host, caller),
        problems: problems(host),
        ..begin(scans().map(|scan| scan.started_at).min().unwrap_or(host.reading.began_at))
    };
    report.counts = Counts::of(&report.devices);
    if request.has_processes() {
        report.processes = claims::holders(host, matches!(request, Request::Sample));
        report.record_version = Some(host.reading.remembered.version.clone());
    }
    match request {
        Request::Fences { with_authors } => add_fences(&mut report.policy, host, caller, *with_authors),
        Request::Claims => report.claims = host.reading.claims.iter().flat_map(Claim::rows).collect(),
        Request::Checks => report.checks = all_results(host).cloned().collect(),
        Request::Metrics => report.metrics = metrics::of_host(host),
        Request::Outcomes => report.outcomes = groups(host),
        Request::Sample => {
            report.metrics = metrics::of_host(host);
            report.outcomes = groups(host);
            report.host_key = Some(host.reading.remembered.host_key.clone());
        }
        Request::Settings { with_paths } => report.settings = caller.settings.as_used(*with_paths),
        Request::Listing(_) | Request::Status { .. } | Request::Details | Request::Test { .. } => {}
    }

    let lists_cpu = match request.source() {
        Some(Source::Cpu) => true,
        Some(Source::Auto) => host.status == HostStatus::NoDevices,
        _ => false,
    };
    if lists_cpu || request.has_status() {
        report.cpu.clone_from(&host.reading.host.cpu);
        report.memory_bytes = host.reading.host.memory_bytes;
    }
    if lists_cpu && let Some(cpu) = &report.cpu {
        report.descriptions.push(format!("CPU 0: {cpu}"));
    }
    report
}

fn add_fences(policy: &mut Policy, host: &JudgedHost, caller: &Caller, with_authors: bool) {
    policy.fences = fences::list(host, caller.settings, host.status);
    for fence in &mut policy.fences {
        fence.fenced_by.take_if(|_| !with_authors);
    }
    policy.excluded_entries = caller.settings.excluded_entries();
    for card in fences::nameable(host, caller.settings) {
        if !card.fences.is_empty() {
            policy.fenced_ids.extend(card.ids.clone());
        }
        policy.card_ids.extend(card.ids);
    }
}

fn driver(family: &JudgedFamily) -> Option<FamilyDriver> {
    let driver = family.read.scan.driver.clone().filter(|_| !family.devices.is_empty())?;
    let is_nvidia = family.read.family == NVIDIA;
    Some(FamilyDriver {
        family: family.read.family.name,
        takes_several_partitions: !is_nvidia || mig::takes_several_instances(driver.version.as_deref()),
        version: driver.version,
        read_from: driver.read_from,
    })
}

/// Each device, followed by its partitions.
fn rows(family: &JudgedFamily, request: &Request, claims: &[Claim]) -> Vec<Device> {
    let cuda_version = family.read.scan.driver.as_ref().and_then(|driver| driver.cuda_version.as_ref());
    let mut rows = Vec::new();
    for device in &family.devices {
        let is_listed_by_driver = device.record.device.device_index.is_some();
        let cuda_version = cuda_version.filter(|_| is_listed_by_driver && request.has_cuda_version()).cloned();
        rows.push(device.row(request.has_status().then(|| details::of(&device.record.signals, cuda_version))));
        rows.extend(device.partitions.iter().map(|partition| partition.row(None)));
    }
    let takes_several_partitions = driver(family).is_none_or(|driver| driver.takes_several_partitions);
    for (row, device) in rows.iter_mut().zip(family.devices.iter().flat_map(|device| device.with_partitions())) {
        row.unit = units::of(row, device, takes_several_partitions, claims);
    }
    rows
}

fn all_results<'a>(host: &'a JudgedHost) -> impl Iterator<Item = &'a CheckResult> {
    host.devices().flat_map(|device| &device.results).chain(&host.results)
}

/// Why the host was not read, then its devices' problems, then its other ones.
fn problems(host: &JudgedHost) -> Vec<Problem> {
    let of_host = host.results.iter().filter_map(|result| result.as_problem(None));
    let (mut problems, others): (Vec<Problem>, Vec<Problem>) =
        of_host.partition(|problem| problem.effect == Effect::Unread);
    for device in host.devices() {
        let label = device.record.device.label();
        problems.extend(device.results.iter().filter_map(|result| result.as_problem(Some(&label))));
    }
    problems.extend(others);
    problems
}

fn groups(host: &JudgedHost) -> Vec<ResultGroup> {
    let new_group = |result: &CheckResult| {
        let CheckResult { check_id, severity, outcome, observed, hint, .. } = result.clone();
        ResultGroup { check_id, severity, outcome, observed, hint, devices: Vec::new() }
    };
    let mut groups: Vec<ResultGroup> = Vec::new();
    let mut places = HashMap::new();
    for (position, device) in host.devices().flat_map(|device| device.with_partitions()).enumerate() {
        for result in device.results.iter().filter(|result| !result.has_failed()) {
            let key = (result.check_id, result.outcome, &result.observed, &result.hint);
            let place = *places.entry(key).or_insert_with(|| {
                groups.push(new_group(result));
                groups.len() - 1
            });
            groups[place].devices.push(position);
        }
    }
    groups.extend(host.results.iter().filter(|result| !result.has_failed()).map(new_group));
    groups
}
