//! Finds the devices on the bus that are not this server's accelerators: a neighbour's, and a processor's display.

use std::path::Path;

use crate::family::AMD;
use crate::model::bus_id::BusId;
use crate::model::record::DeviceRecord;
use crate::model::scan::FamilyScan;
use crate::model::seen::Seen;
use crate::model::signals::ClosedNode;
use crate::os::{container, nodes};
use crate::reading::PciDevice;

/// Raphael, Granite Ridge and Mendocino. With two compute units, they only drive a screen.
const AMD_DISPLAYS: [u16; 3] = [0x164e, 0x13c0, 0x1506];
/// The larger graphics of other Ryzens, from Raven Ridge to Krackan Point. Strix Halo is bought for compute.
const AMD_LARGER_DISPLAYS: [u16; 15] = [
    0x15dd, 0x15d8, 0x1636, 0x1638, 0x164c, 0x15e7, 0x1681, 0x164d, 0x15bf, 0x15c8, 0x1900, 0x1901, 0x150e, 0x1114,
    0x1902,
];

/// Gives their addresses and whether any is a neighbour's, and takes their records out of the scan. A display that its
/// runtime counts stays for now, as the numbers of the cards after it depend on it.
pub fn take(scan: &mut FamilyScan, on_bus: &[&PciDevice], root: &Path, is_container: bool) -> (Vec<BusId>, bool) {
    let listed = scan.records.iter().filter(|record| !record.is_unnumbered).count();
    let mut left_out = Vec::new();
    let mut without_record = 0;
    let mut has_neighbours = false;
    for device in on_bus {
        let record = scan.records.iter().find(|record| record.device.pci_bus_id == Some(device.bus_id));
        let was_not_given = match record {
            Some(record) => has_withheld_node(record, is_container),
            None => container::was_not_given(root, device, listed, is_container),
        };
        has_neighbours |= was_not_given;
        if was_not_given || is_display(device, record) {
            left_out.push(device.bus_id);
            without_record += usize::from(record.is_none());
        }
    }
    scan.records.retain(|record| match record.device.pci_bus_id {
        Some(bus_id) => !(record.is_unnumbered && left_out.contains(&bus_id)),
        // NVML may count a GPU that it will not open, and then does not say which it is.
        None if record.is_unnumbered && without_record > 0 => {
            without_record -= 1;
            false
        }
        None => true,
    });
    (left_out, has_neighbours)
}

/// A node that all devices share, such as /dev/kfd, is never withheld from one of them.
fn has_withheld_node(record: &DeviceRecord, is_container: bool) -> bool {
    let Seen::Value(Some(ClosedNode { node, barrier })) = &record.signals.closed_node else { return false };
    let is_its_own = node.ends_with(|last: char| last.is_ascii_digit());
    is_its_own && container::withholds(Some(*barrier), is_container)
}

/// The larger ones can compute, so they count where the server can use them, and are no fault where it cannot.
fn is_display(device: &PciDevice, record: Option<&DeviceRecord>) -> bool {
    let is_among = |ids: &[u16]| device.device_id.is_some_and(|id| ids.contains(&id));
    let is_usable = record.is_some_and(|record| nodes::barrier(&record.signals.closed_node).is_none());
    let has_no_compute = device.driver.as_deref() == Some("radeon");
    device.family == AMD
        && (has_no_compute || is_among(&AMD_DISPLAYS) || (is_among(&AMD_LARGER_DISPLAYS) && !is_usable))
}
