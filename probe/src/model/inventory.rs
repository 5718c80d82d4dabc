//! What names a device, and what its sensors say.

use serde::{Deserialize, Serialize};

use super::bus_id::BusId;
use super::limits::{MAX_MEMORY_BYTES, POSSIBLE_CELSIUS, POSSIBLE_MEMORY_BYTES, POSSIBLE_PERCENT};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Kind {
    #[default]
    Gpu,
    Npu,
    Tpu,
    #[strum(serialize = "partition")]
    Partition,
}

impl Kind {
    pub fn label(self) -> &'static str {
        self.into()
    }
}

/// `None` is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub family: String,
    pub kind: Kind,
    pub device_index: Option<u32>,
    pub uuid: Option<String>,
    pub parent_uuid: Option<String>,
    /// Of an AMD partition: the UUID that ROCm knows it by, which may be that of its whole card.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_uuid: Option<String>,
    pub name: Option<String>,
    pub model: Option<String>,
    pub pci_bus_id: Option<BusId>,
    pub minor_number: Option<u32>,
    pub numa_node: Option<u32>,
    pub serial: Option<String>,
    pub compute_capability: Option<String>,
    /// Partitions of one device that have the same number here share their memory.
    pub gpu_instance: Option<u32>,
    pub memory_total_bytes: Option<u64>,
    pub memory_used_bytes: Option<u64>,
    pub utilization_percent: Option<f64>,
    pub temperature_celsius: Option<f64>,
    pub power_watts: Option<f64>,
}

impl Inventory {
    /// Names the device in a message, by whatever is known of it.
    pub fn label(&self) -> String {
        let mut label = format!("{} {}", self.family, self.kind.label());
        if let Some(index) = self.device_index {
            label += &format!(" {index}");
        }
        if let Some(bus_id) = self.pci_bus_id {
            label += &format!(" at {bus_id}");
        }
        if let Some(uuid) = &self.uuid {
            label += &format!(" ({uuid})");
        }
        label
    }

    /// Nothing may be judged by a size that cannot be.
    pub fn known_memory_bytes(&self) -> Option<u64> {
        self.memory_total_bytes.filter(|bytes| POSSIBLE_MEMORY_BYTES.contains(bytes))
    }

    /// Broken devices return absurd values with a success code. The check `sensor_absurd` reports them first.
    pub(super) fn without_nonsense(mut self) -> Inventory {
        for number in [&mut self.device_index, &mut self.minor_number, &mut self.numa_node] {
            number.take_if(|number| i32::try_from(*number).is_err());
        }
        self.memory_total_bytes = self.known_memory_bytes();
        self.memory_used_bytes.take_if(|bytes| *bytes >= MAX_MEMORY_BYTES);
        self.utilization_percent.take_if(|percent| !POSSIBLE_PERCENT.contains(percent));
        self.temperature_celsius.take_if(|degrees| !POSSIBLE_CELSIUS.contains(degrees));
        self
    }
}
