//! A device with all that a reader learned of it.

use serde::{Deserialize, Serialize};

use super::inventory::{Inventory, Kind};
use super::limits::MAX_PROCESSES;
use super::sanitize::clean;
use super::seen::Seen;
use super::signals::Signals;

/// For a card that has fallen off the bus. A reset does not reach it, and a reboot often leaves it powered.
pub const POWER_CYCLE: &str = "Power cycle the host: shut it down, and turn its power off and on. If the card falls \
                               off the bus again, reseat it and check its power cables.";

/// It depends on no caller, and judges nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeviceRecord {
    pub device: Inventory,
    /// None, if the driver offers the device.
    pub outage: Option<Outage>,
    /// Whether a compute process holds it. Absent where the driver has no list of processes.
    pub in_use: Seen<bool>,
    /// What the processes that only draw on it have of its memory. None if it has no such process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drawing_bytes: Option<u64>,
    /// It stays on the card while no job does, so only its clients count for `in_use`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mps_server: Option<MpsServer>,
    pub signals: Signals,
    /// Work runs on `partitions`, even if there are none, and not on the device itself.
    pub is_partitioned: bool,
    pub partitions: Vec<DeviceRecord>,
    /// The numbers by which its runtime knows it, where that is not just its index.
    pub runtime_numbers: Vec<u32>,
    /// Its runtime gives it no number, as this user cannot open it, or its number cannot be told.
    pub is_unnumbered: bool,
    /// Its line of `nvidia-smi -L`.
    pub list_line: Option<String>,
}

/// The process through which NVIDIA's Multi-Process Service lets jobs share a card.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MpsServer {
    pub pid: u32,
    /// A job of this user would become its client.
    pub is_reachable: bool,
}

/// Why the driver does not offer a device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outage {
    /// The driver cannot reach it. Otherwise it is there, but not for this user.
    pub is_lost: bool,
    pub cause: String,
    /// Where the cause says more than the check's own hint does.
    pub hint: Option<String>,
}

/// A process that holds a device, as the driver names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceProcess {
    /// The device or partition; none if the driver does not say which.
    pub uuid: Option<String>,
    pub pid: u32,
    pub name: Option<String>,
    pub memory_used_bytes: Option<u64>,
}

impl DeviceRecord {
    /// A partition of this device, with the facts that the two share.
    pub fn partition(&self, index: u32) -> DeviceRecord {
        let parent = &self.device;
        let device = Inventory {
            family: parent.family.clone(),
            kind: Kind::Partition,
            device_index: Some(index),
            parent_uuid: parent.uuid.clone(),
            pci_bus_id: parent.pci_bus_id,
            compute_capability: parent.compute_capability.clone(),
            ..Inventory::default()
        };
        DeviceRecord { device, ..DeviceRecord::default() }
    }

    /// Its inventory, with no value that it cannot have.
    pub fn believable(&self) -> Inventory {
        let mut device = self.device.clone().without_nonsense();
        device.power_watts.take_if(|watts| !self.signals.possible_watts().contains(watts));
        device
    }

    /// Whether the driver offers it. The checks may yet find that no work can run on it.
    pub fn answers(&self) -> bool {
        self.outage.is_none()
    }

    pub fn is_lost(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.is_lost)
    }

    pub fn mark_lost(&mut self, cause: &str, hint: Option<&str>) {
        self.set_outage(true, cause, hint);
    }

    pub fn mark_unavailable(&mut self, cause: &str, hint: Option<&str>) {
        self.set_outage(false, cause, hint);
    }

    fn set_outage(&mut self, is_lost: bool, cause: &str, hint: Option<&str>) {
        self.outage = Some(Outage { is_lost, cause: clean(cause).unwrap_or_default(), hint: hint.map(String::from) });
        self.partitions.clear();
    }

    /// All of its processes, or past the limit none, as a part would pass for the whole.
    pub fn limit_processes(&mut self, processes: Vec<DeviceProcess>) -> Vec<DeviceProcess> {
        if processes.len() <= MAX_PROCESSES {
            return processes;
        }
        self.note_too_many_processes();
        Vec::new()
    }

    pub fn note_too_many_processes(&mut self) {
        self.signals.gaps.push(format!("more processes than the limit of {MAX_PROCESSES} hold it, so none is listed"));
    }

    /// The records that processes hold: the partitions if it has any, and else the device itself.
    pub fn holders_mut(&mut self) -> &mut [DeviceRecord] {
        if self.is_partitioned { &mut self.partitions } else { std::slice::from_mut(self) }
    }

    /// The device, then its partitions.
    pub fn with_partitions(&self) -> impl Iterator<Item = &DeviceRecord> {
        std::iter::once(self).chain(&self.partitions)
    }

    /// The inventory of the device, then that of its partitions.
    pub fn devices_mut(&mut self) -> impl Iterator<Item = &mut Inventory> {
        std::iter::once(&mut self.device).chain(self.partitions.iter_mut().map(|partition| &mut partition.device))
    }
}
