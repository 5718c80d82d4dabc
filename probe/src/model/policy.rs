//! What a report says of the settings, for the checks that only the whole cluster can settle.

use serde::Serialize;

use super::bus_id::BusId;

#[derive(Default, Serialize)]
pub struct Policy {
    /// What each `@host` was held against.
    pub machine_name: Option<String>,
    pub expected_devices: Option<u32>,
    /// The checks that are accepted for the whole host.
    pub accepted_checks: Vec<&'static str>,
    /// Every name that follows an `@`.
    pub named_hosts: Vec<String>,
    /// The entries that fence or accept a UUID, each with the name of its setting.
    pub uuid_entries: Vec<String>,
    /// Those of them that name a device of this host.
    pub matched_uuid_entries: Vec<String>,
    /// How many fenced cards have been pulled. They still count as the host's.
    pub absent_fenced_devices: usize,
    /// Only for the request `fences`: those that count on this host.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fences: Vec<Fence>,
    /// Only for the request `fences`: every entry of `excluded_devices`, also those for other hosts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excluded_entries: Vec<String>,
    /// Only for the request `fences`: all that a fence can name on this host, and what of that is fenced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub card_ids: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fenced_ids: Vec<String>,
}

/// One row of `gpu_config.fences`.
#[derive(Serialize)]
pub struct Fence {
    pub entry: String,
    pub uuid: Option<String>,
    pub pci_bus_id: Option<BusId>,
    /// None where the host could not be read.
    pub state: Option<FenceState>,
    pub in_use: Option<bool>,
    /// These three are only of a fence in the host's record.
    pub reason: Option<String>,
    pub fenced_at: Option<String>,
    /// Only for the request `authors`.
    pub fenced_by: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FenceState {
    Present,
    Lost,
    Absent,
    /// Another card is in its place.
    Replaced,
}

/// One row of `gpu_config.host_settings`.
#[derive(Serialize)]
pub struct UsedSetting {
    pub name: &'static str,
    pub value: Option<String>,
    pub is_path: bool,
}
