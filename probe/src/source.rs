//! What a listing lists, and through what.

use std::str::FromStr;

use clap::ValueEnum;

use crate::family::{FAMILIES, Family};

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
