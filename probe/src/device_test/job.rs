//! What the device test is to do on one device, and how long it may take.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::result::Test;
use crate::model::inventory::Inventory;

pub const BURN_IN_DURATIONS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum TestLevel {
    /// Test a small sample of each device's memory
    #[default]
    Quick,
    /// Test nearly all of its free memory
    Full,
}

/// How hard a device is tested.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thoroughness {
    pub level: TestLevel,
    /// How long it is loaded. Only a burn-in has this.
    pub load: Option<Duration>,
}

impl Thoroughness {
    pub fn is_at_least(self, other: Thoroughness) -> bool {
        self.level >= other.level && self.load >= other.load
    }

    /// Those that give each device a row, in the order in which they run.
    pub fn tests(self) -> &'static [Test] {
        use Test::*;
        match self.load {
            None => &[Context, Kernel, Memory, Bandwidth],
            Some(_) => &[Context, Kernel, Memory, Bandwidth, ComputeSpeed, TensorSpeed, MemorySpeed, UnderLoad],
        }
    }
}

impl fmt::Display for Thoroughness {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        match (self.load, self.level) {
            (Some(load), _) => write!(text, "a burn-in of {}", humantime::format_duration(load)),
            (None, TestLevel::Quick) => write!(text, "a quick test"),
            (None, TestLevel::Full) => write!(text, "a full test"),
        }
    }
}

pub struct TestJob {
    pub device: Inventory,
    /// The device itself, or the one that it is a partition of.
    pub card: Inventory,
    /// Only one process at a time can use it.
    pub is_exclusive: bool,
    /// What selects the device in its family's visibility variable.
    pub selector: String,
    pub thoroughness: Thoroughness,
    /// The generation that its PCIe link must reach during copies, where that can be judged.
    pub pcie_generation: Option<u32>,
    /// How many partitions, this one included, take their memory from the same pool.
    pub memory_sharers: u64,
    /// The system keeps its own pages in the device's memory, so used memory is no sign of a job.
    pub holds_the_hosts_pages: bool,
    /// The runtime's library is beside it. With none, the loader searches.
    pub nvml_path: Option<PathBuf>,
    /// The CPUs of the device's own socket. It is empty where they are not known, or out of reach.
    pub near_cpus: Vec<usize>,
}

impl TestJob {
    pub fn tests(&self) -> &'static [Test] {
        self.thoroughness.tests()
    }
}

/// They grow with the setting `timeout`, which says how slow this host's driver may be.
pub struct TestLimits {
    /// For the tests that all devices run at the same time.
    pub side_by_side: Duration,
    /// For the timed copies, which devices and pairs make in turn.
    pub one_turn: Duration,
    pub all_turns: Duration,
    /// These two are for a burn-in.
    pub load: Duration,
    pub all_pairs: Duration,
}

impl TestLimits {
    /// Enough to end workers that will not end by themselves.
    const ENDING: Duration = Duration::from_secs(10);

    pub fn of(Thoroughness { level, load }: Thoroughness, timeout: Duration) -> TestLimits {
        let side_by_side = match level {
            TestLevel::Quick => timeout * 3,
            TestLevel::Full => timeout * 10,
        };
        TestLimits {
            side_by_side,
            one_turn: timeout,
            all_turns: timeout * 5,
            load: load.map_or(Duration::ZERO, |load| load + timeout * 3),
            // Eight GPUs make 28 pairs, and each of them may hang.
            all_pairs: load.map_or(Duration::ZERO, |_| (timeout + TestLimits::ENDING) * 30),
        }
    }

    /// The most that a test takes beyond reading the host.
    pub fn total(&self) -> Duration {
        let of_burn_in = if self.load.is_zero() { self.load } else { self.load + self.all_pairs + self.one_turn * 2 };
        self.side_by_side + self.all_turns + of_burn_in + TestLimits::ENDING * 2
    }
}
