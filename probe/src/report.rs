//! One host's answer, which is also the JSON that the SQL reads.

use std::fmt::Write;
use std::time::SystemTime;

use serde::Serialize;

use crate::backends::Process;
use crate::device::Device;
use crate::links::Link;
use crate::problem::{Fault, HostStatus, Problem};

/// Rises only when a reader of the old format would misread the new one. Keys may be added within it.
pub const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    pub format: u32,
    pub probe_version: &'static str,
    pub status: HostStatus,
    pub probed_at: String,
    pub probe_ms: u128,
    pub cpu: Option<String>,
    pub memory_bytes: Option<u64>,
    pub drivers: Vec<FamilyDriver>,
    pub devices: Vec<Device>,
    pub descriptions: Vec<String>,
    /// Whether any devices are linked by NVLink or XGMI.
    pub has_fabric: bool,
    pub links: Vec<Link>,
    pub processes: Vec<Process>,
    /// Stays last: the SQL knows a whole report by its closing `]}`.
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct FamilyDriver {
    pub family: &'static str,
    pub version: Option<String>,
    pub read_from: String,
}

impl Report {
    pub fn empty(probed_at: SystemTime) -> Report {
        Report {
            format: FORMAT,
            probe_version: env!("CARGO_PKG_VERSION"),
            status: HostStatus::NoDevices,
            probed_at: humantime::format_rfc3339_millis(probed_at).to_string(),
            probe_ms: 0,
            cpu: None,
            memory_bytes: None,
            drivers: Vec::new(),
            devices: Vec::new(),
            descriptions: Vec::new(),
            has_fabric: false,
            links: Vec::new(),
            processes: Vec::new(),
            problems: Vec::new(),
        }
    }

    pub fn failed(fault: Fault) -> Report {
        let mut report = Report::empty(SystemTime::now());
        report.add_fault(fault);
        report
    }

    pub fn add_fault(&mut self, fault: Fault) {
        self.status = self.status.max(fault.status);
        self.problems.push(fault.into());
    }

    /// One line of ASCII, which any database encoding takes. A backslash in the text is written
    /// `\u005c`, so that the SQL can find the escapes that its encoding lacks with a plain pattern.
    pub fn to_json(&self) -> String {
        let json = serde_json::to_string(self).unwrap_or_default().replace(r"\\", r"\u005c");
        let mut ascii = String::with_capacity(json.len());
        for unit in json.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ ..0x7f) => ascii.push(byte.into()),
                _ => _ = write!(ascii, "\\u{unit:04x}"),
            }
        }
        ascii
    }
}
