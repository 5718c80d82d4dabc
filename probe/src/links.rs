//! The path between each pair of working devices: the driver's word, or else the PCI tree's.

use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;

use crate::bus_id::BusId;
use crate::device::{Device, Kind};
use crate::reading::DriverLink;

#[derive(Serialize)]
pub struct Link {
    pub uuid: Option<String>,
    pub peer_uuid: Option<String>,
    pub pci_bus_id: BusId,
    pub peer_pci_bus_id: BusId,
    pub link: Option<String>,
}

struct End<'a> {
    device: &'a Device,
    bus_id: BusId,
    /// The host bridge, then each bridge down to the device.
    route: Vec<String>,
}

pub fn between(devices: &[Device], known: &[DriverLink], host_root: &Path) -> Vec<Link> {
    let known: HashMap<_, _> = known.iter().map(|link| (link.ends, &link.link)).collect();
    let whole = devices.iter().filter(|device| device.kind != Kind::Partition && device.works());
    let mut ends: Vec<_> = whole
        .filter_map(|device| device.pci_bus_id.map(|bus_id| End { device, bus_id, route: route(host_root, bus_id) }))
        .collect();
    ends.sort_by_key(|end| end.bus_id);
    let pairs =
        ends.iter().enumerate().flat_map(|(position, one)| ends[position + 1..].iter().map(move |other| (one, other)));
    let link = |(one, other): (&End, &End)| Link {
        uuid: one.device.uuid.clone(),
        peer_uuid: other.device.uuid.clone(),
        pci_bus_id: one.bus_id,
        peer_pci_bus_id: other.bus_id,
        link: known
            .get(&[one.bus_id, other.bus_id])
            .map(|name| name.as_str())
            .or_else(|| pcie_path(one, other))
            .map(String::from),
    };
    pairs.map(link).collect()
}

/// From a link such as `../../../devices/pci0000:00/0000:00:01.0/0000:01:00.0`.
fn route(host_root: &Path, bus_id: BusId) -> Vec<String> {
    let target = host_root.join(format!("sys/bus/pci/devices/{bus_id}")).read_link().unwrap_or_default();
    let above = target.parent().into_iter().flatten().map(|part| part.to_string_lossy().into_owned());
    above.skip_while(|part| !part.starts_with("pci")).collect()
}

fn pcie_path(one: &End, other: &End) -> Option<&'static str> {
    let shared = one.route.iter().zip(&other.route).take_while(|(one, other)| one == other).count();
    // Below a switch's upstream port there is one downstream port for each device.
    let within_one_switch = one.route.len().max(other.route.len()) <= shared + 1;
    Some(match shared {
        _ if one.route.is_empty() || other.route.is_empty() => return None,
        0 if one.device.numa_node == other.device.numa_node => "NODE",
        0 => "SYS",
        1 => "PHB",
        _ if within_one_switch => "PIX",
        _ => "PXB",
    })
}
