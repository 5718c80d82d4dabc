//! One host's answer, which is also the JSON that the SQL reads.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::bus_id::BusId;
use super::claim::{Claim, ClaimRow};
use super::counts::Counts;
use super::device::Device;
use super::metric::DeviceMetrics;
use super::policy::{Policy, UsedSetting};
use super::problem::{CheckResult, HostStatus, Problem, ResultGroup};
use crate::device_test::result::TestResult;

/// Rises only when a reader of the old format would misread the new one. Keys may be added within it.
pub const FORMAT: u32 = 1;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// In format 1 `format` comes first and `problems` last: released SQL knows a whole report by its two ends.
#[derive(Default, Serialize)]
pub struct Report {
    pub format: u32,
    pub probe_version: &'static str,
    /// The ids of the checks that this probe runs. The SQL of 0.3.0 reads this and the next.
    pub known_checks: Vec<&'static str>,
    /// The names of the requests that it answers.
    pub known_requests: Vec<&'static str>,
    pub status: HostStatus,
    /// The devices are those of the setting `artificial_devices`.
    pub is_artificial: bool,
    pub probed_at: String,
    pub probe_ms: u128,
    pub cpu: Option<String>,
    pub memory_bytes: Option<u64>,
    /// Only for the request `sample`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
    /// Only with the processes. A claim is granted only while the host's record still has this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record_version: Option<String>,
    /// Only for an order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Reply>,
    /// Only for the request `claims`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<ClaimRow>,
    pub drivers: Vec<FamilyDriver>,
    pub devices: Vec<Device>,
    pub counts: Counts,
    pub descriptions: Vec<String>,
    /// Whether any devices are linked by NVLink or XGMI.
    pub has_fabric: bool,
    pub links: Vec<Link>,
    pub processes: Vec<Process>,
    pub policy: Policy,
    /// Empty unless the request is `Settings`.
    pub settings: Vec<UsedSetting>,
    /// Empty unless the request is `Checks`.
    pub checks: Vec<CheckResult>,
    /// Empty unless the request is `outcomes` or `sample`. What has failed is in `problems`.
    pub outcomes: Vec<ResultGroup>,
    /// Empty unless the devices were tested.
    pub tests: Vec<TestResult>,
    /// Empty unless the request is `metrics` or `sample`.
    pub metrics: Vec<DeviceMetrics>,
    pub problems: Vec<Problem>,
}

/// What has come of an order.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
pub struct Reply {
    pub message: String,
    /// Only a refusal has these two.
    pub sqlstate: Option<&'static str>,
    pub hint: Option<String>,
    /// Only a claim's turn has these two. The grant must name the version of all that the turn has seen.
    pub version: Option<String>,
    pub limit: Option<f64>,
}

impl Reply {
    pub fn done(message: impl Into<String>) -> Reply {
        Reply { message: message.into(), ..Reply::default() }
    }

    pub fn refused(sqlstate: &'static str, message: impl Into<String>, hint: impl Into<String>) -> Reply {
        Reply { sqlstate: Some(sqlstate), hint: Some(hint.into()), ..Reply::done(message) }
    }
}

#[derive(Serialize)]
pub struct FamilyDriver {
    pub family: &'static str,
    pub version: Option<String>,
    pub read_from: String,
    /// Whether one process can use more than one partition.
    pub takes_several_partitions: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub uuid: Option<String>,
    pub peer_uuid: Option<String>,
    pub pci_bus_id: BusId,
    pub peer_pci_bus_id: BusId,
    pub link: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Process {
    pub uuid: Option<String>,
    pub pid: u32,
    pub process_name: Option<String>,
    pub memory_used_bytes: Option<u64>,
    pub backend: Option<DbBackend>,
    /// The name of its user, or the number where that has none.
    pub os_user: Option<String>,
    /// Only where this row stands for a claim, and is not a process on the device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<ClaimOfProcess>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ClaimOfProcess {
    /// Of the claimed device, which may have no UUID.
    pub pci_bus_id: Option<BusId>,
    /// All of the device's, for a claim with no size.
    pub memory_bytes: Option<u64>,
}

impl Process {
    pub fn belongs_to(&self, claim: &Claim) -> bool {
        let (Some(backend), Some(session)) = (&self.backend, claim.session) else { return false };
        let is_its_own = backend.port == session.port && backend.leader_pid.unwrap_or(backend.pid) == session.local_pid;
        is_its_own || (session.sess_id.is_some() && backend.session == session.sess_id)
    }
}

/// The database backend that a process is, or was started by.
#[derive(Clone, Serialize, Deserialize)]
pub struct DbBackend {
    /// As its server knows it.
    pub pid: u32,
    /// Tells its server from others on the host.
    pub port: u16,
    /// Greenplum's `sess_id`.
    pub session: Option<u32>,
    /// Of a parallel worker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leader_pid: Option<u32>,
}

impl Report {
    pub fn empty(probed_at: SystemTime) -> Report {
        let probed_at = humantime::format_rfc3339_millis(probed_at).to_string();
        Report { format: FORMAT, probe_version: VERSION, probed_at, counts: Counts::of(&[]), ..Report::default() }
    }

    /// One line of ASCII, which any database encoding takes. A backslash in the text is written
    /// `\u005c`, so that the SQL can find the escapes that its encoding lacks with a plain pattern.
    pub fn to_json(&self) -> String {
        let json = serde_json::to_string(self).unwrap_or_default().replace(r"\\", r"\u005c");
        if json.bytes().all(|byte| byte < 0x7f) {
            return json;
        }
        let mut ascii = String::with_capacity(json.len());
        for unit in json.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ ..0x7f) => ascii.push(byte.into()),
                _ => ascii += &format!("\\u{unit:04x}"),
            }
        }
        ascii
    }
}
