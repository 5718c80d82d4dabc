//! What can be wrong with a host, always with a cause and a hint on what to do.

use serde::{Deserialize, Serialize};

use super::bus_id::BusId;
use super::sanitize::clean;

/// From best to worst: a host with several failures takes the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostStatus {
    #[default]
    NoDevices,
    Ok,
    Degraded,
    DriverNotLoaded,
    DriverMismatch,
    Timeout,
    ProbeFailed,
    BadSetting,
}

impl HostStatus {
    pub const ALL: [HostStatus; 8] = [
        Self::NoDevices,
        Self::Ok,
        Self::Degraded,
        Self::DriverNotLoaded,
        Self::DriverMismatch,
        Self::Timeout,
        Self::ProbeFailed,
        Self::BadSetting,
    ];

    pub fn is_healthy(self) -> bool {
        self <= HostStatus::Ok
    }

    /// Whether the host's list of devices is known.
    pub fn was_read(self) -> bool {
        self <= HostStatus::Degraded
    }
}

/// Why a host or a whole family could not be read, or with `Degraded`, not read in full.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub status: HostStatus,
    pub detail: String,
    pub hint: String,
}

impl Failure {
    pub fn new(status: HostStatus, detail: impl AsRef<str>, hint: &str) -> Failure {
        Failure { status, detail: clean(detail.as_ref()).unwrap_or_default(), hint: hint.into() }
    }

    pub fn probe_failed(detail: impl AsRef<str>) -> Failure {
        let hint = "Run gpu-probe and the vendor's own tool on the host as the server's user, and read the kernel log.";
        Failure::new(HostStatus::ProbeFailed, detail, hint)
    }

    pub fn timeout(detail: impl AsRef<str>) -> Failure {
        let hint = "Look for driver errors in the kernel log. If the driver is only slow to start, \
                    turn on persistence mode or raise gpu_config.timeout.";
        Failure::new(HostStatus::Timeout, detail, hint)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Warning,
    Error,
}

/// What a failed check means for the device, for placement and for `verify`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    /// No work can run on the device.
    NoWork,
    /// Its results cannot be trusted.
    Untrusted,
    /// It works, but worse than it should.
    Impaired,
    /// Worth a look, and may be meant.
    Notice,
    /// Some of its health could not be read.
    NotKnown,
    /// The host, or all of a device's health, could not be read.
    Unread,
    /// The host has fewer devices than it should.
    Shortfall,
}

impl Effect {
    /// Whether it changes the device's status.
    pub fn is_fault(self) -> bool {
        matches!(self, Effect::NoWork | Effect::Untrusted | Effect::Impaired)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    /// It failed, and the DBA has said that this is no problem.
    Accepted,
    Unknown,
    NotApplicable,
}

/// One row of `gpu_config.checks`.
#[derive(Clone, Debug, Serialize)]
pub struct CheckResult {
    pub uuid: Option<String>,
    pub pci_bus_id: Option<BusId>,
    pub check_id: &'static str,
    pub severity: Severity,
    #[serde(skip)]
    pub effect: Effect,
    pub outcome: Outcome,
    pub observed: Option<String>,
    pub hint: Option<String>,
}

impl CheckResult {
    pub fn has_failed(&self) -> bool {
        self.outcome == Outcome::Failed
    }

    /// Nothing, unless it has failed. `device` is the label of the device that it speaks of.
    pub fn as_problem(&self, device: Option<&str>) -> Option<Problem> {
        if !self.has_failed() {
            return None;
        }
        let observed = self.observed.clone().unwrap_or_default();
        Some(Problem {
            check_id: self.check_id,
            severity: self.severity,
            effect: self.effect,
            uuid: self.uuid.clone(),
            pci_bus_id: self.pci_bus_id,
            detail: device.map_or_else(|| observed.clone(), |device| format!("{device}: {observed}")),
            observed,
            hint: self.hint.clone().unwrap_or_default(),
        })
    }
}

/// The results of one check that are the same for several devices. They take a tenth of the room of single rows.
#[serde_with::skip_serializing_none]
#[derive(Serialize)]
pub struct ResultGroup {
    pub check_id: &'static str,
    pub severity: Severity,
    pub outcome: Outcome,
    pub observed: Option<String>,
    pub hint: Option<String>,
    /// Positions in the report's `devices`. It is empty for a result of the host.
    pub devices: Vec<usize>,
}

/// One row of `gpu_config.problems`.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub check_id: &'static str,
    pub severity: Severity,
    pub effect: Effect,
    pub uuid: Option<String>,
    pub pci_bus_id: Option<BusId>,
    /// The cause alone.
    pub observed: String,
    /// The device, if there is one, and the cause.
    pub detail: String,
    pub hint: String,
}
