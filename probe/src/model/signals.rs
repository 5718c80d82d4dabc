//! What a reader saw of a device's health. Readers only report; the rules in `checks` judge.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::limits::POSSIBLE_WATTS;
use super::metric::{Metric, Numbers};
use super::seen::Seen;

// A worker sends a record after each step. Leaving out what is absent makes that less than half as long.
#[serde_with::apply(
    Seen => #[serde(skip_serializing_if = "Seen::is_absent")],
    Option => #[serde(skip_serializing_if = "Option::is_none")],
)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Signals {
    /// Why the reader did not get to the device's health. While it is set, an absent signal proves nothing.
    pub unread: Option<String>,
    /// Something that the driver or its tool said is wrong with a working device.
    pub complaints: Vec<String>,
    /// Of the sensors whose values are in the `Inventory`.
    pub sensor_errors: Vec<String>,
    /// The readings that failed and have no check of their own, each with its name.
    pub gaps: Vec<String>,
    /// Whether a driver that has a status file for the device let it be read.
    pub status_file: Seen<()>,
    /// A node in /dev that the device needs and this user cannot open, or none if all can be.
    pub closed_node: Seen<Option<ClosedNode>>,

    /// Whether NVIDIA's module for unified memory is there, or will be loaded on first use.
    pub can_use_uvm: Seen<bool>,

    pub recovery_action: Seen<RecoveryAction>,
    pub compute_mode: Seen<ComputeMode>,
    pub persistence_mode: Option<bool>,
    pub ecc_mode: Seen<Mode>,
    pub mig_mode: Seen<Mode>,
    /// Whether all of its MIG instances could be listed.
    pub mig_instances: Seen<()>,
    pub is_licensed: Seen<bool>,
    /// Absent unless confidential computing is on.
    pub is_confidential_ready: Seen<bool>,
    /// It is passed through to a virtual machine, or is a vGPU.
    pub is_in_guest: bool,
    pub is_vgpu: bool,
    /// It shares a package or its memory with the CPU, so its PCIe link is only a placeholder.
    pub is_integrated: bool,
    pub vbios_version: Option<String>,
    pub is_inforom_corrupt: Seen<bool>,

    /// The error counts are those since the driver started.
    pub uncorrectable_errors: Seen<u64>,
    pub correctable_errors: Seen<u64>,
    pub deferred_errors: Seen<u64>,
    pub correctable_sram_errors: Seen<u64>,
    pub sram_threshold_exceeded: Seen<bool>,
    pub has_unrepairable_memory: Seen<bool>,
    pub repair_pending: Seen<bool>,
    pub retired_pages: Seen<u64>,
    /// Where the driver has a limit of its own.
    pub retired_page_limit: Seen<u64>,
    pub retirement_pending: Seen<bool>,
    pub retirement_failed: Seen<bool>,
    /// Those remapped for uncorrectable errors.
    pub remapped_rows: Seen<u64>,
    pub remapping_pending: Seen<bool>,
    pub remapping_failed: Seen<bool>,

    /// By the hardware.
    pub thermal_slowdown: Seen<bool>,
    /// By the driver, which also sets it while a card merely holds its target temperature.
    pub software_thermal_slowdown: Seen<bool>,
    pub power_brake: Seen<bool>,
    pub hardware_slowdown: Seen<bool>,
    pub lacks_power: Seen<bool>,
    pub power_limit_watts: Seen<f64>,
    /// What the owner has asked for. The platform may enforce less.
    pub requested_power_limit_watts: Seen<f64>,
    pub default_power_limit_watts: Seen<f64>,

    /// In degrees Celsius, as are those below.
    pub max_temperature: Seen<f64>,
    pub slowdown_temperature: Seen<f64>,
    /// What a GeForce holds under load by lowering its clock.
    pub target_temperature: Seen<f64>,
    /// Newer GPUs give the degrees that are left, and their limits on that same scale.
    pub temperature_margin: Seen<f64>,
    pub margin_at_max_temperature: Seen<f64>,
    pub margin_at_slowdown: Seen<f64>,
    pub memory_temperature: Seen<f64>,
    pub max_memory_temperature: Seen<f64>,

    pub pcie_width: Seen<u32>,
    pub pcie_max_width: Seen<u32>,
    pub pcie_generation: Option<u32>,
    pub pcie_max_generation: Option<u32>,
    pub nvlinks: Seen<NvLinks>,
    pub fabric: Seen<FabricState>,
    /// What is wrong with a fabric that has started.
    pub fabric_faults: Seen<Vec<String>>,

    /// These two are read only for the metrics, and no check uses them.
    #[serde(skip_serializing_if = "Numbers::is_empty")]
    pub numbers: Numbers,
    pub part_number: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClosedNode {
    /// Its path under /dev.
    pub node: String,
    pub barrier: Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Barrier {
    Missing,
    /// The node's owner and mode.
    Mode,
    /// The device rules of a container or a job.
    Cgroup,
}

/// A mode whose change takes a reset.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mode {
    pub is_on: bool,
    pub will_be_on: bool,
}

/// What NVIDIA's driver says must be done before the GPU is whole again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RecoveryAction {
    None,
    Reset,
    Reboot,
    DrainAndReset,
    DrainPeerTraffic,
    RecoverImexDomain,
    /// One that came after this program.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ComputeMode {
    Default,
    ExclusiveThread,
    Prohibited,
    ExclusiveProcess,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NvLinks {
    pub active: u32,
    pub inactive: u32,
    pub go_to_switches: bool,
    /// A bit for the number of each link. Some cards leave numbers out.
    pub numbers: u64,
}

/// Of a GPU's registration with its NVSwitch fabric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FabricState {
    NotStarted,
    InProgress,
    /// With the cause.
    Failed(String),
    Completed,
}

impl Signals {
    /// Gives a reading's value. If it failed, the device gets an `incomplete_reading`.
    pub fn note<T>(&mut self, name: &str, seen: Seen<T>) -> Option<T> {
        self.gaps.extend(seen.failure().map(|cause| format!("{name} could not be read: {cause}")));
        seen.for_display()
    }

    /// Gives a sensor's value. If it failed, `sensor_absurd` is unknown.
    pub fn sensor<T>(&mut self, name: &str, seen: Seen<T>) -> Option<T> {
        self.sensor_errors.extend(seen.failure().map(|cause| format!("{name}: {cause}")));
        seen.for_display()
    }

    /// The counters that the checks use too.
    pub fn memory_errors(&self) -> Numbers {
        let mut numbers = Numbers::default();
        for (metric, count) in [
            (Metric::EccCorrectableErrorsTotal, &self.correctable_errors),
            (Metric::EccUncorrectableErrorsTotal, &self.uncorrectable_errors),
            (Metric::RemappedRowsUncorrectableTotal, &self.remapped_rows),
            (Metric::RetiredPagesTotal, &self.retired_pages),
        ] {
            numbers.put(metric, count.clone().map(|count| count as f64));
        }
        numbers
    }

    /// A brief excess over the card's own limit is normal, and several times that is a broken sensor.
    pub fn possible_watts(&self) -> RangeInclusive<f64> {
        let limits =
            [&self.power_limit_watts, &self.default_power_limit_watts].map(|limit| limit.clone().for_display());
        match limits.into_iter().flatten().reduce(f64::max) {
            Some(limit) if limit >= 10.0 => 0.0..=POSSIBLE_WATTS.end().min(2.5 * limit),
            _ => POSSIBLE_WATTS,
        }
    }

    pub fn is_fabric_starting(&self) -> bool {
        self.fabric == Seen::Value(FabricState::InProgress)
    }

    pub fn complain(&mut self, complaint: String) {
        if !self.complaints.contains(&complaint) {
            self.complaints.push(complaint);
        }
    }
}

impl RecoveryAction {
    /// As drivers before R570 say it.
    pub fn from_flags(needs_reset: Seen<bool>, needs_drain_and_reset: Seen<bool>) -> Seen<RecoveryAction> {
        if needs_reset == Seen::Value(true) {
            return Seen::Value(RecoveryAction::Reset);
        }
        let needs_either = needs_reset.or(needs_drain_and_reset);
        needs_either.map(|needs| if needs { RecoveryAction::DrainAndReset } else { RecoveryAction::None })
    }
}
