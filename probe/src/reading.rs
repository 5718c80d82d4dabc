//! What one family's reader found. It depends on no caller, so callers can share it.

use std::time::{Duration, SystemTime};

use nix::time::ClockId;
use serde::{Deserialize, Serialize};

use crate::bus_id::BusId;
use crate::device::Found;
use crate::problem::Fault;

pub const MAX_DEVICES: usize = 256;
pub const MAX_PARTITIONS: u32 = 64;
pub const MAX_PROCESSES: usize = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Driver {
    pub version: Option<String>,
    /// The library, program or folder that was read.
    pub read_from: String,
}

/// A path between two devices that the driver knows, named as `nvidia-smi topo -m` names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriverLink {
    pub ends: [BusId; 2],
    pub link: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    /// The device or partition; none if the driver does not say which.
    pub uuid: Option<String>,
    pub pid: u32,
    pub name: Option<String>,
    pub memory_used_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub driver: Option<Driver>,
    pub devices: Vec<Found>,
    pub links: Vec<DriverLink>,
    pub holders: Vec<Holder>,
    pub fault: Option<Fault>,
    pub started_at: SystemTime,
    pub took: Duration,
    /// When it ended, as time since boot, which never jumps.
    pub ended: Duration,
}

impl Reading {
    pub fn begin() -> Reading {
        Reading {
            driver: None,
            devices: Vec::new(),
            links: Vec::new(),
            holders: Vec::new(),
            fault: None,
            started_at: SystemTime::now(),
            took: Duration::ZERO,
            ended: since_boot(),
        }
    }

    pub fn failed(fault: Fault) -> Reading {
        Reading { fault: Some(fault), ..Reading::begin() }
    }
}

pub fn since_boot() -> Duration {
    ClockId::CLOCK_BOOTTIME.now().map(Duration::from).unwrap_or_default()
}
