//! Reads all that a request needs of the host into one value.

mod artificial;
mod left_out;

use std::path::Path;
use std::time::Duration;

use crate::assess::reconcile;
use crate::family::{FAMILIES, Family, NVIDIA};
use crate::model::clock;
use crate::model::problem::{Failure, HostStatus};
use crate::model::record::POWER_CYCLE;
use crate::model::remembered::Remembered;
use crate::model::scan::FamilyScan;
use crate::model::seen::Seen;
use crate::model::signals::Barrier;
use crate::os::{container, host, kernel_log, mps, nodes, pci, processes};
use crate::reading::{Bus, FamilyReading, HostFacts, Reading};
use crate::request::Request;
use crate::settings::Settings;
use crate::source::Source;
use crate::state::claims;
use crate::state::folder::Folder;
use crate::supervise::{self, Pending};
use crate::worker::protocol::Plan;

/// Also gives the supervisors, which may still be shutting their drivers down. Forks, so it must be called before any
/// thread is started.
pub fn host(
    request: &Request,
    settings: &Settings,
    folder: Option<&Folder>,
    remembered: Remembered,
) -> (Reading, Vec<Pending>) {
    let mut reading = Reading {
        began_at: clock::now(),
        families: Vec::new(),
        bus: Bus::default(),
        is_container: false,
        kernel_log: Seen::Absent,
        host: HostFacts::default(),
        claims: Vec::new(),
        remembered,
    };
    let mut supervisors = Vec::new();
    if settings.artificial_devices > 0 && request.covers(NVIDIA) {
        let scan = artificial::scan(settings);
        let (left_out, processes, has_kernel_driver, has_neighbours) = (Vec::new(), Vec::new(), false, false);
        reading.families.push(FamilyReading {
            family: NVIDIA,
            scan,
            has_kernel_driver,
            left_out,
            has_neighbours,
            processes,
        });
    } else if settings.artificial_devices == 0 && FAMILIES.iter().any(|family| request.covers(family)) {
        (reading.bus, supervisors) = start_drivers(request, settings);
        // While the drivers work.
        reading.is_container = container::is_container(&settings.host_root);
        read_links(request, &settings.host_root, &mut reading.bus);
        if request.has_status() {
            reading.kernel_log = kernel_log::recent_errors(&settings.host_root);
        }
    }
    if request.has_status() || matches!(request.source(), Some(Source::Cpu | Source::Auto)) {
        reading.host = host::facts(&settings.host_root);
    }
    for (family, scan) in supervise::await_scans(&mut supervisors) {
        reading.families.push(complete(family, scan, &reading, &settings.host_root));
    }
    if let Some(folder) = folder.filter(|_| request.has_status() || matches!(request, Request::Claims)) {
        // What hands out or tests a device looks at the book again, under its lock.
        match claims::read(folder) {
            Ok(claims) => reading.claims = claims,
            Err(unreadable) => reading.remembered.unreadable.push(unreadable),
        }
    }
    reading.families.sort_by_key(|read| FAMILIES.iter().position(|family| family == read.family));
    (reading, supervisors)
}

fn start_drivers(request: &Request, settings: &Settings) -> (Bus, Vec<Pending>) {
    let interface = request.nvidia_interface().unwrap_or(settings.backend);
    // An old reading could take a device for idle that is now in use.
    let max_age = if matches!(request, Request::Test { .. }) { Duration::ZERO } else { settings.max_age };
    let start = |family, on_bus| supervise::start(&Plan { family, request, interface, max_age, settings, on_bus });

    // A driver that needs no list of the bus starts while the bus is scanned.
    let has_fenced_address = !settings.fences.addresses().is_empty();
    let covered = FAMILIES.iter().filter(|family| request.covers(family));
    let (late, early): (Vec<&Family>, Vec<&Family>) =
        covered.partition(|family| family.reader.needs_bus() || has_fenced_address);
    let mut supervisors: Vec<Pending> = early.into_iter().map(|family| start(family, Vec::new())).collect();

    let bus = pci::scan(&settings.host_root);
    for family in late {
        let on_bus = bus.of_family(family);
        let has_driver_folder = family.driver_folder.is_some_and(|folder| settings.host_root.join(folder).exists());
        if !family.reader.needs_bus() || has_driver_folder || !on_bus.is_empty() {
            supervisors.push(start(family, on_bus));
        }
    }
    (bus, supervisors)
}

fn read_links(request: &Request, host_root: &Path, bus: &mut Bus) {
    let read = if request.has_status() { pci::whole_link } else { pci::link_faults };
    for device in bus.devices.iter_mut().filter(|device| request.covers(device.family)) {
        device.link = read(&device.folder);
        if request.has_metrics() {
            pci::add_metrics(host_root, device);
        }
    }
}

fn complete(family: &'static Family, mut scan: FamilyScan, reading: &Reading, host_root: &Path) -> FamilyReading {
    let mut on_bus = reading.bus.of_family(family);
    if family == NVIDIA
        && reading.is_container
        && nodes::barrier(&nodes::closed(host_root, "nvidiactl")) == Some(Barrier::Cgroup)
    {
        let hint =
            "Recreate the container. A reload of systemd on its host can take a running container's devices away.";
        scan.failure =
            Some(Failure::new(HostStatus::ProbeFailed, "this container may no longer open /dev/nvidiactl", hint));
    }
    let (left_out, has_neighbours) = left_out::take(&mut scan, &on_bus, host_root, reading.is_container);
    on_bus.retain(|device| !left_out.contains(&device.bus_id));
    // The driver may be loaded for those alone.
    let has_kernel_driver = (left_out.is_empty() || !on_bus.is_empty()) && pci::has_kernel_driver(family, host_root);
    reconcile::with_bus(&mut scan, &on_bus, has_kernel_driver);
    // Only for a device that does not answer, as this file wakes one that sleeps.
    for record in scan.records.iter_mut().filter(|record| !record.answers()) {
        if reading.bus.at(record.device.pci_bus_id).is_some_and(|device| pci::has_fallen_off(&device.folder)) {
            record.mark_lost("it has fallen off the PCI bus", Some(POWER_CYCLE));
        }
    }
    for holder in scan.records.iter_mut().flat_map(|record| record.holders_mut()) {
        if let Some(server) = &mut holder.mps_server {
            server.is_reachable = mps::is_reachable(host_root, server.pid);
        }
    }
    let processes = if scan.processes.is_empty() { Vec::new() } else { processes::trace(host_root, &scan) };
    FamilyReading { family, scan, has_kernel_driver, left_out, has_neighbours, processes }
}
