//! A device as the report shows it, and as a reader finds it.

use serde::{Deserialize, Serialize};

use crate::bus_id::BusId;
use crate::family::Family;
use crate::reading::{Holder, MAX_PROCESSES};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Gpu,
    Npu,
    Tpu,
    Partition,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Kind::Gpu => "GPU",
            Kind::Npu => "NPU",
            Kind::Tpu => "TPU",
            Kind::Partition => "partition",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceStatus {
    #[default]
    Ok,
    Degraded,
    Lost,
    Unavailable,
}

/// One entry of the report's `devices`. `None` is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Device {
    pub family: String,
    pub kind: Kind,
    pub device_index: Option<u32>,
    pub uuid: Option<String>,
    pub parent_uuid: Option<String>,
    pub name: Option<String>,
    pub model: Option<String>,
    pub pci_bus_id: Option<BusId>,
    pub minor_number: Option<u32>,
    pub numa_node: Option<u32>,
    pub serial: Option<String>,
    pub compute_capability: Option<String>,
    pub driver_version: Option<String>,
    pub memory_total_bytes: Option<u64>,
    pub memory_used_bytes: Option<u64>,
    pub utilization_percent: Option<f64>,
    pub temperature_celsius: Option<f64>,
    pub power_watts: Option<f64>,
    /// Whether a compute process holds it.
    pub in_use: Option<bool>,
    /// What selects it in the family's visibility variable; none if work cannot be put on it.
    pub selector: Option<String>,
    pub visible: bool,
    pub allowed: bool,
    pub status: DeviceStatus,
    pub detail: Option<String>,
}

impl Device {
    pub fn works(&self) -> bool {
        matches!(self.status, DeviceStatus::Ok | DeviceStatus::Degraded)
    }

    /// Names the device in a message, by whatever is known of it.
    pub fn label(&self) -> String {
        let mut label = format!("{} {}", self.family, self.kind.label());
        label.extend(self.device_index.map(|index| format!(" {index}")));
        label.extend(self.pci_bus_id.map(|id| format!(" at {id}")));
        label.extend(self.uuid.as_ref().map(|uuid| format!(" ({uuid})")));
        label
    }

    /// Broken devices return absurd values with a success code.
    pub fn drop_nonsense(&mut self) {
        const MAX_MEMORY: u64 = 1 << 50;
        for number in [&mut self.device_index, &mut self.minor_number, &mut self.numa_node] {
            number.take_if(|number| i32::try_from(*number).is_err());
        }
        self.memory_total_bytes.take_if(|bytes| !(1..MAX_MEMORY).contains(bytes));
        self.memory_used_bytes.take_if(|bytes| *bytes >= MAX_MEMORY);
        self.utilization_percent.take_if(|percent| !(0.0..=100.0).contains(percent));
        self.temperature_celsius.take_if(|degrees| !(-60.0..=200.0).contains(degrees));
        self.power_watts.take_if(|watts| !(0.0..=20_000.0).contains(watts));
    }
}

/// Health readings, before they are judged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vitals {
    pub uncorrectable_ecc_errors: u64,
    pub retirement_pending: bool,
    pub remapping_pending: bool,
    pub remapping_failed: bool,
    pub thermal_slowdown: bool,
    pub power_brake: bool,
    pub link_width: Option<u32>,
    pub max_link_width: Option<u32>,
    pub persistence_off: bool,
    /// More processes hold it than are listed.
    pub is_crowded: bool,
    /// Something else that the driver or its tool said is wrong with a working device.
    pub complaint: Option<String>,
}

/// A device with all that a reader learned of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Found {
    pub device: Device,
    pub vitals: Vitals,
    /// Work runs on `partitions`, even if there are none, and not on the device itself.
    pub partitioned: bool,
    pub partitions: Vec<Found>,
    /// What to do about a device that does not work, where the cause is known.
    pub remedy: Option<String>,
    /// Its line of `nvidia-smi -L`.
    pub list_line: Option<String>,
}

impl Found {
    pub fn new(family: &Family, index: Option<u32>) -> Found {
        let device = Device { family: family.name.into(), kind: family.kind, device_index: index, ..Device::default() };
        Found { device, ..Found::default() }
    }

    /// A partition of this device, with the facts that the two share.
    pub fn partition(&self, index: u32) -> Found {
        let parent = &self.device;
        let device = Device {
            family: parent.family.clone(),
            kind: Kind::Partition,
            device_index: Some(index),
            parent_uuid: parent.uuid.clone(),
            pci_bus_id: parent.pci_bus_id,
            compute_capability: parent.compute_capability.clone(),
            ..Device::default()
        };
        Found { device, ..Found::default() }
    }

    pub fn lose(&mut self, cause: &str) {
        self.device.status = DeviceStatus::Lost;
        self.device.detail = crate::text::clean(cause);
        self.partitions.clear();
    }

    /// All of its holders, or past the limit none, as a part would pass for the whole.
    pub fn within_limit(&mut self, holders: Vec<Holder>) -> Vec<Holder> {
        self.vitals.is_crowded |= holders.len() > MAX_PROCESSES;
        if self.vitals.is_crowded { Vec::new() } else { holders }
    }

    /// The device, then its partitions.
    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        std::iter::once(&self.device).chain(self.partitions.iter().map(|partition| &partition.device))
    }

    pub fn devices_mut(&mut self) -> impl Iterator<Item = &mut Device> {
        std::iter::once(&mut self.device).chain(self.partitions.iter_mut().map(|partition| &mut partition.device))
    }
}
