//! Answers a request: reads each family that it covers, then applies this caller's settings and
//! environment to the shared readings.

use std::time::SystemTime;

use crate::device::DeviceStatus;
use crate::family::{FAMILIES, NVIDIA};
use crate::problem::{Fault, HostStatus, Problem};
use crate::readers::Plan;
use crate::reading::Reading;
use crate::report::{FamilyDriver, Report};
use crate::settings::{Flags, Settings};
use crate::source::{Depth, Request, Source};
use crate::{backends, describe, health, host, links, pci, supervise, visibility, witness};

/// Forks, so it must be called before any thread is started.
pub fn run(request: Request, flags: &Flags) -> Report {
    Settings::resolve(flags).map_or_else(Report::failed, |settings| survey(request, &settings))
}

fn survey(request: Request, settings: &Settings) -> Report {
    let is_real = settings.artificial_devices == 0;
    let needs_bus = is_real && FAMILIES.iter().any(|family| request.covers(family));
    let backend = request.backend().unwrap_or(settings.backend);
    let blank_plan = |family| Plan { family, backend, depth: request.depth(), settings, functions: Vec::new() };
    // NVIDIA's reader needs no list of the bus, so its driver starts while the bus is scanned.
    let nvidia = (is_real && request.covers(NVIDIA)).then(|| supervise::start(&blank_plan(NVIDIA)));
    let bus = if needs_bus { pci::scan(&settings.host_root) } else { Ok(Vec::new()) };
    let functions = bus.as_deref().unwrap_or_default();
    let plan = |family| Plan {
        functions: functions.iter().filter(|function| function.family == family).collect(),
        ..blank_plan(family)
    };
    let covered = FAMILIES.iter().filter(|&family| request.covers(family) && (is_real || family == NVIDIA));
    let plans: Vec<Plan> = covered.map(plan).filter(Plan::is_worth_reading).collect();
    let others = plans.iter().filter(|plan| plan.family != NVIDIA).map(supervise::start);
    let mut readings = match is_real {
        true => supervise::finish(nvidia.into_iter().chain(others).collect()),
        false => plans.iter().map(|_| host::artificial_reading(settings)).collect(),
    };

    for (plan, reading) in plans.iter().zip(&mut readings) {
        witness::cross_check(plan, reading);
        reading.devices.iter_mut().for_each(|found| settings.allowed_devices.mark(found));
    }
    settings.allowed_devices.mark_unidentified(readings.iter_mut().flat_map(|reading| &mut reading.devices).collect());

    let mut report =
        Report::empty(readings.iter().map(|reading| reading.started_at).min().unwrap_or_else(SystemTime::now));
    let is_auto = matches!(request, Request::Listing(Source::Auto));
    let mut driver_links = Vec::new();
    let mut saw_every_family = functions.iter().all(|function| request.covers(function.family));
    for (plan, mut reading) in plans.iter().zip(readings) {
        if is_auto && (!report.status.is_healthy() || !report.descriptions.is_empty()) {
            saw_every_family = false;
            break;
        }
        if witness::is_absent(plan, &reading) {
            reading.fault = None;
        }
        driver_links.append(&mut reading.links);
        add_family(&mut report, request, plan, reading);
    }

    if let (Err(error), HostStatus::NoDevices) = (&bus, report.status) {
        let detail = format!(
            "no driver lists a device, and the PCI bus under \"{}\" could not be read: {error}",
            settings.host_root.display()
        );
        report.add_fault(Fault::new(
            HostStatus::ProbeFailed,
            detail,
            "Mount /sys, or set gpu_config.host_root to where it is.",
        ));
    }
    if needs_bus || !is_real {
        check_settings(&mut report, settings, saw_every_family);
    }
    let lists_cpu =
        matches!(request, Request::Listing(Source::Cpu)) || (is_auto && report.status == HostStatus::NoDevices);
    if lists_cpu || request.depth() >= Depth::Status {
        host::Facts { cpu: report.cpu, memory_bytes: report.memory_bytes } = host::facts();
    }
    if lists_cpu {
        report.descriptions.extend(report.cpu.as_ref().map(|cpu| format!("CPU 0: {cpu}")));
    }
    report.has_fabric = driver_links.iter().any(|path| path.link == "XGMI" || path.link.starts_with("NV"));
    if matches!(request, Request::Status { links: true, .. }) {
        report.links = links::between(&report.devices, &driver_links, &settings.host_root);
    }
    report
}

fn add_family(report: &mut Report, request: Request, plan: &Plan, mut reading: Reading) {
    let family = plan.family;
    report.probe_ms = report.probe_ms.max(reading.took.as_millis());
    let is_unread = reading.fault.as_ref().is_some_and(|fault| fault.status > HostStatus::Degraded);
    reading.fault.take().into_iter().for_each(|fault| report.add_fault(fault));
    let version = reading.driver.as_ref().and_then(|driver| driver.version.clone());
    for found in &mut reading.devices {
        visibility::assign_selectors(family, found);
        if found.partitioned && found.device.works() {
            let states: Option<Vec<bool>> = found.partitions.iter().map(|partition| partition.device.in_use).collect();
            found.device.in_use = states.map(|states| states.contains(&true));
        }
        let is_listed = found.device.device_index.is_some();
        for device in found.devices_mut() {
            device.drop_nonsense();
            device.driver_version = version.clone().filter(|_| is_listed);
        }
        let problems = health::judge(found);
        let counts = found.device.allowed;
        let is_faulty = counts && found.device.status != DeviceStatus::Ok;
        report.status = report.status.max(if is_faulty { HostStatus::Degraded } else { HostStatus::Ok });
        // The family's fault already explains why its driver listed nothing.
        if counts && (is_listed || !is_unread) {
            report.problems.extend(problems);
        }
    }
    let environment = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into());
    visibility::renumber_selectors(family, &mut reading.devices, environment);
    let visible = visibility::select(family, &reading.devices, environment);
    for &(position, inner) in &visible {
        let found = &mut reading.devices[position];
        found.device.visible = true;
        inner.into_iter().for_each(|inner| found.partitions[inner].device.visible = true);
    }
    match request {
        Request::Listing(Source::Tensorflow) => {
            report.descriptions.extend(describe::as_tensorflow(&reading.devices, &visible))
        }
        Request::Listing(_) => report.descriptions.extend(describe::as_list(&reading.devices)),
        Request::Status { processes, .. } => {
            report.problems.extend(health::slow_start(&reading));
            if processes {
                report.processes.extend(backends::trace(&plan.settings.host_root, &reading));
            }
        }
    }
    report.devices.extend(reading.devices.iter().flat_map(|found| found.devices().cloned()));
    if let Some(driver) = reading.driver.filter(|_| !reading.devices.is_empty()) {
        report.drivers.push(FamilyDriver { family: family.name, version, read_from: driver.read_from });
    }
}

fn check_settings(report: &mut Report, settings: &Settings, saw_every_family: bool) {
    for name in &settings.unknown {
        let detail = format!("gpu_config.{name} is not a setting of this version, and is ignored");
        report.problems.push(Problem::warning("unknown_setting", &detail, "Correct its spelling, or remove it."));
    }
    // An entry can only be called wrong where every device could have matched it.
    if saw_every_family && report.status <= HostStatus::Degraded {
        let unmatched = settings.allowed_devices.unmatched(&report.devices).map(|entry| {
            let detail = format!("entry \"{}\" of gpu_config.allowed_devices matches no device", entry.typed);
            Problem::warning(
                "allowed_device_missing",
                &detail,
                "Compare the setting with gpu_config.devices for this host.",
            )
        });
        report.problems.extend(unmatched.collect::<Vec<_>>());
    }
}
