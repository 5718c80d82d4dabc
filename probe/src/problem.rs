//! What can be wrong with a host, always with a cause and a remedy.

use serde::{Deserialize, Serialize};

use crate::text::clean;

/// From best to worst: a host with several faults takes the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostStatus {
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
    pub fn is_healthy(self) -> bool {
        self <= HostStatus::Ok
    }
}

/// A fault of the host or of a whole family, not of one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub status: HostStatus,
    pub detail: String,
    pub hint: String,
}

impl Fault {
    pub fn new(status: HostStatus, detail: impl AsRef<str>, hint: &str) -> Fault {
        Fault { status, detail: clean(detail.as_ref()).unwrap_or_default(), hint: hint.into() }
    }

    pub fn probe_failed(detail: impl AsRef<str>) -> Fault {
        let hint = "Run gpu-probe and the vendor's own tool on the host as the server's user, and read the kernel log.";
        Fault::new(HostStatus::ProbeFailed, detail, hint)
    }

    pub fn timeout(detail: impl AsRef<str>) -> Fault {
        let hint = "Look for driver errors in the kernel log. If the driver is only slow to start, \
                    turn on persistence mode or raise gpu_config.timeout.";
        Fault::new(HostStatus::Timeout, detail, hint)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Warning,
    Error,
}

/// One row of `gpu_config.problems`.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub check_id: &'static str,
    pub severity: Severity,
    pub uuid: Option<String>,
    pub detail: String,
    pub hint: String,
}

impl Problem {
    pub fn warning(check_id: &'static str, detail: &str, hint: &str) -> Problem {
        let detail = clean(detail).unwrap_or_default();
        Problem { check_id, severity: Severity::Warning, uuid: None, detail, hint: hint.into() }
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Problem {
        let (check_id, severity) = match fault.status {
            HostStatus::Degraded => ("incomplete_reading", Severity::Warning),
            _ => ("host_unreadable", Severity::Error),
        };
        Problem { check_id, severity, uuid: None, detail: fault.detail, hint: fault.hint }
    }
}
