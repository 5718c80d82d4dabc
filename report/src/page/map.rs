//! The map: a row for each host, and a cell for each whole device.

use std::collections::HashMap;

use serde::Serialize;

use crate::data::{Device, Report};
use crate::verdict::{Fault, Weight};

/// With more, the healthy ones are only counted.
const MOST_HOSTS: usize = 32;

/// From the best to the worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    #[default]
    Ok,
    /// Fenced, or not allowed.
    Off,
    Warning,
    Error,
    Lost,
}

#[derive(Default, Serialize)]
pub struct Map<'a> {
    rows: Vec<Row<'a>>,
    /// Of each of the report's devices, for the inventory.
    states: Vec<State>,
    hosts: usize,
    devices: usize,
    /// Of the devices that are in use and have no finding.
    sound: usize,
    summed_hosts: usize,
    summed_devices: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    hostname: &'a str,
    status: &'a str,
    state: State,
    cells: Vec<(State, Option<&'a str>)>,
}

/// By host and bus id. With no bus id, it is the host's own.
type States<'a> = HashMap<(&'a str, Option<&'a str>), State>;

pub fn of<'a>(report: &'a Report, faults: &[Fault]) -> Map<'a> {
    let states = states(faults);
    let mut cells: HashMap<&str, Vec<_>> = HashMap::new();
    for device in report.devices.iter().filter(|device| device.kind != "partition") {
        cells.entry(&device.hostname).or_default().push((state_of(device, &states), device.pci_bus_id.as_deref()));
    }

    let mut map =
        Map { states: report.devices.iter().map(|device| state_of(device, &states)).collect(), ..Map::default() };
    for host in &report.hosts {
        let hostname = host.hostname.as_str();
        let cells = cells.remove(hostname).unwrap_or_default();
        let state = states.get(&(hostname, None)).copied().unwrap_or_default();
        let sound = cells.iter().filter(|(state, _)| *state == State::Ok).count();
        let is_probed = host.status != "not_probed";
        map.hosts += usize::from(is_probed);
        map.devices += cells.len();
        map.sound += sound;
        if report.hosts.len() > MOST_HOSTS && is_probed && state == State::Ok && sound == cells.len() {
            map.summed_hosts += 1;
            map.summed_devices += sound;
        } else {
            map.rows.push(Row { hostname, status: &host.status, state, cells });
        }
    }
    map
}

fn states<'a>(faults: &[Fault<'a>]) -> States<'a> {
    let mut states = States::new();
    for fault in faults {
        let worst = states.entry((fault.hostname, fault.pci_bus_id)).or_default();
        *worst = if fault.weight <= Weight::Failed { State::Error } else { State::Warning }.max(*worst);
    }
    states
}

fn state_of(device: &Device, states: &States) -> State {
    let of_status = match device.status.as_str() {
        _ if !device.allowed => State::Off,
        "ok" => State::Ok,
        "degraded" => State::Warning,
        _ => State::Lost,
    };
    of_status.max(states.get(&(device.hostname.as_str(), device.pci_bus_id.as_deref())).copied().unwrap_or_default())
}
