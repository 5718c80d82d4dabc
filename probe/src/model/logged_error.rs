//! An error that a driver has written to the kernel log. The line's own text is never kept, as it names processes.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::bus_id::BusId;

/// The errors of the last day, and older Xids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelLog {
    /// From oldest to newest.
    pub errors: Vec<LoggedError>,
    /// There were too many, and the oldest are left out.
    pub is_cut: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedError {
    pub at: SystemTime,
    /// As the kernel has stamped it, so it is the same in every reading.
    pub since_boot: Duration,
    pub is_of_the_last_day: bool,
    pub kind: LoggedKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LoggedKind {
    /// Of an NVIDIA GPU. `card` has function 0, as the log gives none.
    Xid {
        card: BusId,
        code: u32,
        is_marked_nonfatal: bool,
    },
    /// Of an AMD card.
    AmdUncorrectable {
        card: BusId,
    },
    AmdReset {
        card: BusId,
    },
    /// A fatal error of an NVSwitch.
    Sxid {
        switch: BusId,
        code: u32,
    },
    /// Of an AWS Neuron device, which the log names by the driver's own number.
    Neuron {
        number: Option<u32>,
        name: String,
    },
}
