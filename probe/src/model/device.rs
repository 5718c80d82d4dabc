//! A device as the report shows it.

use serde::{Deserialize, Serialize};

use super::inventory::Inventory;
use super::signals::ComputeMode;
use super::unit::Unit;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeviceStatus {
    #[default]
    Ok,
    Degraded,
    Lost,
    Unavailable,
}

impl DeviceStatus {
    pub const ALL: [DeviceStatus; 4] = [Self::Ok, Self::Degraded, Self::Lost, Self::Unavailable];

    pub fn works(self) -> bool {
        matches!(self, DeviceStatus::Ok | DeviceStatus::Degraded)
    }
}

/// What its health means for placement, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fitness {
    #[default]
    Fit,
    /// It is impaired, or some of its health is not known.
    Last,
    Unfit,
}

/// One entry of the report's `devices`. Only `JudgedDevice::row` makes one. `None` is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Device {
    #[serde(flatten)]
    pub inventory: Inventory,
    pub driver_version: Option<String>,
    /// Whether a compute process holds it, or a session has claimed it.
    pub in_use: Option<bool>,
    /// What selects it in the family's visibility variable; none if work cannot be put on it.
    pub selector: Option<String>,
    /// The numbers that name it in that variable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runtime_numbers: Vec<u32>,
    /// Whether a job that the caller started now would see it.
    pub visible: bool,
    /// The variables that the server was started with keep some or all of it from jobs, so `set_visible_devices`
    /// refuses its selector. Neither a session's own choice nor CUDA's choice among MIG instances counts here.
    pub is_hidden: bool,
    pub allowed: bool,
    /// A fence names it, so it is not `allowed`.
    pub is_fenced: bool,
    pub fitness: Fitness,
    /// Only one process at a time can use it.
    pub is_exclusive: bool,
    #[serde(flatten)]
    pub unit: Unit,
    pub status: DeviceStatus,
    /// For an unavailable device it ends in the remedy, as the view `devices` has no column for that.
    pub detail: Option<String>,
    /// The detail without any remedy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// What to do about a status other than `Ok`.
    pub hint: Option<String>,
    /// None for a partition, and in a listing.
    pub details: Option<Details>,
}

/// The columns of `gpu_config.device_details`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Details {
    pub vbios_version: Option<String>,
    pub cuda_version: Option<String>,
    pub compute_mode: Option<ComputeMode>,
    pub persistence_mode: Option<bool>,
    pub ecc_enabled: Option<bool>,
    pub ecc_uncorrectable_errors: Option<i64>,
    pub pcie_width: Option<u8>,
    pub pcie_max_width: Option<u8>,
    pub pcie_generation: Option<u8>,
    pub pcie_max_generation: Option<u8>,
    pub power_limit_watts: Option<f64>,
    pub memory_temperature_celsius: Option<f64>,
    pub links_active: Option<u32>,
}

impl Device {
    pub fn works(&self) -> bool {
        self.status.works()
    }

    /// Of two devices of one report. Each shares its memory with itself.
    pub fn shares_memory_with(&self, other: &Device) -> bool {
        std::ptr::eq(self, other) || (self.unit.memory_key.is_some() && self.unit.memory_key == other.unit.memory_key)
    }
}
