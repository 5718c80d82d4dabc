//! All that a page is drawn from. As JSON it is a stored format: keys may be added, with a default, and none may go.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::cli::Asked;

pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub made_at: String,
    pub versions: Versions,
    #[serde(default)]
    pub site: Option<Site>,
    pub asked: Asked,
    /// The lines of the error of `verify_strict`.
    pub verify_failures: Vec<String>,
    pub hosts: Vec<Host>,
    pub devices: Vec<Device>,
    /// All but those that passed.
    pub checks: Vec<Check>,
    pub fences: Vec<Fence>,
    pub tests: Vec<Test>,
    /// Only after a burn-in.
    pub links: Vec<Link>,
    pub history: Option<History>,
    /// Only with `--device`. All else is then about this card alone.
    pub card: Option<Card>,
    /// The views that the role may not read.
    pub kept: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Versions {
    pub gpu_report: String,
    pub gpu_config: String,
    pub server: String,
}

/// The server that was asked.
#[derive(Serialize, Deserialize)]
pub struct Site {
    pub cluster_name: Option<String>,
    pub database: String,
    pub port: u16,
    pub machine: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Host {
    pub hostname: String,
    pub role: String,
    pub status: String,
}

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub hostname: String,
    pub kind: String,
    pub uuid: Option<String>,
    pub pci_bus_id: Option<String>,
    pub name: Option<String>,
    pub serial: Option<String>,
    pub driver_version: Option<String>,
    pub memory_total_bytes: Option<i64>,
    pub allowed: bool,
    pub status: String,
}

/// One result, or for `not_applicable` all that have the same check and reason.
#[derive(Serialize, Deserialize)]
pub struct Check {
    pub hostname: Option<String>,
    pub uuid: Option<String>,
    pub pci_bus_id: Option<String>,
    pub check_id: String,
    pub severity: String,
    pub outcome: String,
    pub observed: Option<String>,
    pub hint: Option<String>,
    pub count: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Fence {
    pub hostname: Option<String>,
    pub uuid: Option<String>,
    pub pci_bus_id: Option<String>,
    pub entry: String,
    pub state: Option<String>,
    pub in_use: Option<bool>,
    #[serde(default)]
    pub reason: Option<String>,
    #[serde(default)]
    pub fenced_at: Option<String>,
}

/// A row of `test_devices` has no peer and no median.
#[derive(Serialize, Deserialize)]
pub struct Test {
    pub hostname: String,
    pub uuid: Option<String>,
    pub pci_bus_id: Option<String>,
    pub test: String,
    pub peer_uuid: Option<String>,
    pub outcome: String,
    pub value: Option<f64>,
    pub unit: Option<String>,
    pub expected: Option<f64>,
    pub detail: Option<String>,
    pub hint: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub hostname: String,
    pub uuid: Option<String>,
    pub peer_uuid: Option<String>,
    pub link: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct History {
    pub periods: Vec<Period>,
    /// Empty for one card.
    pub users: Vec<User>,
    pub incidents: Vec<Incident>,
    pub rising: Vec<Trend>,
}

/// One or more hours, from `start` to `end` in seconds since 1970.
#[derive(Serialize, Deserialize)]
pub struct Period {
    pub start: f64,
    pub end: f64,
    pub held_percent: Option<f64>,
    pub busy_percent: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct User {
    pub name: Option<String>,
    pub application_name: Option<String>,
    pub hours: f64,
    pub idle_hours: f64,
    pub peak_memory_bytes: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Incident {
    pub hostname: String,
    pub pci_bus_id: Option<String>,
    pub check_id: String,
    pub first_seen: String,
    pub cleared_at: Option<String>,
    pub detail: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Trend {
    pub hostname: String,
    pub uuid: Option<String>,
    pub name: String,
    pub last_hour: f64,
    pub last_day: f64,
    pub last_week: f64,
    pub hint: Option<String>,
    /// The card has passed a burn-in since.
    #[serde(default)]
    pub is_answered: bool,
}

/// What a vendor asks for. What a lost card cannot tell comes from the history.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Card {
    pub hostname: String,
    pub uuid: Option<String>,
    pub pci_bus_id: Option<String>,
    pub name: Option<String>,
    pub serial: Option<String>,
    pub part_number: Option<String>,
    pub slot: Option<String>,
    pub vbios_version: Option<String>,
    #[serde(default)]
    pub counters: Vec<Counter>,
    #[serde(default)]
    pub places: Vec<Place>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub value: f64,
    /// Unless the card gave it just now.
    pub taken: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub hostname: String,
    pub pci_bus_id: Option<String>,
    pub first_seen: String,
    pub last_seen: String,
}

impl Device {
    pub fn works(&self) -> bool {
        self.status == "ok" || self.status == "degraded"
    }
}

impl Test {
    pub fn is_busy(&self) -> bool {
        self.detail.as_ref().is_some_and(|detail| detail.starts_with("busy:"))
    }

    /// Its value against the median of its like.
    pub fn percent(&self) -> Option<f64> {
        Some(100.0 * self.value? / self.expected?).filter(|percent| percent.is_finite())
    }
}

impl Report {
    pub fn load(path: &Path) -> Result<Report> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let bytes = fs::read(path).with_context(|| format!("{} cannot be read", path.display()))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let damaged = || format!("{} is damaged, or was not written by --json", path.display());
        let Head { format } = serde_json::from_slice(bytes).with_context(damaged)?;
        ensure!(format == FORMAT, "{} has the format {format}, which needs a newer gpu-report", path.display());
        serde_json::from_slice(bytes).with_context(damaged)
    }

    /// Of the whole cards, by their host and bus id.
    pub fn uuids_by_place(&self) -> HashMap<(&str, Option<&str>), &str> {
        let cards = self.devices.iter().filter(|device| device.kind != "partition" && device.pci_bus_id.is_some());
        cards
            .filter_map(|card| Some(((card.hostname.as_str(), card.pci_bus_id.as_deref()), card.uuid.as_deref()?)))
            .collect()
    }

    /// On one server the views say "localhost", which tells a reader of the page nothing.
    pub fn machine_of<'a>(&'a self, hostname: &'a str) -> &'a str {
        let machine = self.site.as_ref().and_then(|site| site.machine.as_deref());
        machine.filter(|_| hostname == "localhost").unwrap_or(hostname)
    }
}
