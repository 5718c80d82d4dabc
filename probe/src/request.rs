//! What a caller can ask for.

use std::str::FromStr;

use clap::ValueEnum;

use crate::device_test::job::TestLevel;
use crate::family::{FAMILIES, Family, NVIDIA};

/// How NVIDIA devices are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum NvidiaInterface {
    /// NVML, then nvidia-smi
    #[default]
    Either,
    Nvml,
    NvidiaSmi,
}

/// The `source` argument of `gpu_configuration`.
#[derive(Clone, Copy)]
pub enum Source {
    Tensorflow,
    NvidiaThrough(NvidiaInterface),
    Family(&'static Family),
    All,
    Auto,
    Cpu,
    None,
}

impl Source {
    /// Every source under its main name.
    pub fn all() -> impl Iterator<Item = (&'static str, Source)> {
        let nvidia = [
            ("tensorflow", Source::Tensorflow),
            ("nvml", Source::NvidiaThrough(NvidiaInterface::Nvml)),
            ("nvidia-smi", Source::NvidiaThrough(NvidiaInterface::NvidiaSmi)),
        ];
        let families = FAMILIES.iter().map(|family| (family.name, Source::Family(family)));
        let others = [("all", Source::All), ("auto", Source::Auto), ("cpu", Source::Cpu), ("none", Source::None)];
        nvidia.into_iter().chain(families).chain(others)
    }

    pub fn aliases(self) -> &'static [&'static str] {
        match self {
            Source::Family(family) => family.aliases,
            _ => &[],
        }
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let wanted = typed.trim().to_ascii_lowercase();
        if wanted.is_empty() {
            return Ok(Source::Tensorflow);
        }
        let mut valid = Vec::new();
        for (name, source) in Source::all() {
            if name == wanted || source.aliases().contains(&wanted.as_str()) {
                return Ok(source);
            }
            valid.push(name);
            valid.extend(source.aliases());
        }
        Err(format!("valid sources are {}", valid.join(", ")))
    }
}

/// How much of each device is read. Each level includes `Listing` and `Status` if it comes after them.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Depth {
    /// What decides whether a device gets its row, and with what warning.
    Listing,
    /// Also what is slow to read, and whether a device is in use.
    Status,
    /// Also the CUDA version, for which NVML loads libcuda.
    Checks,
    Processes,
}

/// Programs match on this, so it gains no variant. The probe itself works with a `Question`.
#[derive(Clone, Copy)]
pub enum Request {
    Listing(Source),
    /// Links are asked for apart, as their number grows with the square of the devices'.
    Status {
        links: bool,
        processes: bool,
    },
    /// The status, with the outcome of every check.
    Checks,
    /// The settings alone. No driver is asked.
    Settings {
        with_paths: bool,
    },
}

/// What a report is to hold.
#[derive(Clone, Copy)]
pub struct Question {
    /// Only a listing has one.
    pub source: Option<Source>,
    pub depth: Depth,
    pub with_links: bool,
    pub addition: Addition,
}

/// What a report holds besides its devices and problems.
#[derive(Clone, Copy, PartialEq)]
pub enum Addition {
    Nothing,
    /// A row for each check and device.
    Checks,
    /// The same, in groups.
    Outcomes,
    /// What each entry of `excluded_devices` fences.
    Fences,
    Metrics,
    /// All that `gpu_history` records: the outcomes, the metrics and the host's key.
    Sample,
    /// In place of the devices.
    Settings {
        with_paths: bool,
    },
    Test(TestLevel),
}

impl Question {
    pub const STATUS: Question = Question::new(Depth::Status, Addition::Nothing);

    pub const fn new(depth: Depth, addition: Addition) -> Question {
        Question { source: None, depth, with_links: false, addition }
    }

    pub fn has_metrics(self) -> bool {
        matches!(self.addition, Addition::Metrics | Addition::Sample)
    }

    pub fn nvidia_interface(self) -> Option<NvidiaInterface> {
        match self.source {
            Some(Source::NvidiaThrough(interface)) => Some(interface),
            _ => None,
        }
    }

    pub fn covers(self, family: &Family) -> bool {
        match self.source {
            Some(Source::Tensorflow | Source::NvidiaThrough(_)) => family == NVIDIA,
            Some(Source::Family(wanted)) => family == wanted,
            Some(Source::Cpu | Source::None) => false,
            _ => !matches!(self.addition, Addition::Settings { .. }),
        }
    }
}

impl From<Request> for Question {
    fn from(request: Request) -> Question {
        match request {
            Request::Listing(source) => Question { source: Some(source), depth: Depth::Listing, ..Question::STATUS },
            Request::Status { links, processes } => {
                let depth = if processes { Depth::Processes } else { Depth::Status };
                Question { depth, with_links: links, ..Question::STATUS }
            }
            Request::Checks => Question::new(Depth::Checks, Addition::Checks),
            Request::Settings { with_paths } => Question::new(Depth::Listing, Addition::Settings { with_paths }),
        }
    }
}
