//! The `gpu_config.*` settings, from flags and from a server's configuration files.

pub mod allowed;
pub mod conf_file;

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use clap::Args;

use crate::problem::{Fault, HostStatus};
use crate::reading::MAX_DEVICES;
use crate::source::Backend;
use allowed::Allowed;

const MAX_DURATION: Duration = Duration::from_secs(3600);

/// A setting's name after `gpu_config.`; as a flag it is spelled with hyphens.
pub struct Definition {
    pub name: &'static str,
    pub default: &'static str,
    pub value_name: &'static str,
    pub meaning: &'static str,
    example: &'static str,
}

const fn define([name, default, value_name, example, meaning]: [&'static str; 5]) -> Definition {
    Definition { name, default, value_name, meaning, example }
}

#[rustfmt::skip]
pub static DEFINITIONS: [Definition; 8] = [
    define(["nvidia_smi_path", "", "PATH", "/usr/bin/nvidia-smi",
            "nvidia-smi, or the folder that holds it; if empty, it is searched for"]),
    define(["nvml_path", "", "PATH", "/usr/lib64/libnvidia-ml.so.1",
            "The NVML library, or the folder that holds it; if empty, it is searched for"]),
    define(["allowed_devices", "auto", "LIST", "0,1",
            "Devices to use: auto, none, or a comma list of index, index:minor, UUID or PCI bus id"]),
    define(["artificial_devices", "0", "COUNT", "4",
            "Report this many artificial devices in place of the real ones"]),
    define(["timeout", "60s", "DURATION", "60s",
            "How long to wait for a host's drivers"]),
    define(["max_age", "1s", "DURATION", "1s",
            "How old a reading shared between callers may be"]),
    define(["max_errors", "10", "COUNT", "10",
            "Timeouts or crashes in a row after which a driver is tried only once a minute; 0 is no limit"]),
    define(["host_root", "/", "DIR", "/host",
            "Where the host's sys, proc and dev are mounted"]),
];

impl Definition {
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    /// A `bad_setting`, with the way to correct it on either engine.
    pub fn refuse(&self, cause: &str) -> Fault {
        let Definition { name, example, .. } = self;
        let hint = format!(
            "Correct it, as in gpu_config.{name} = '{example}', or remove it. \
             On Greenplum: gpconfig -c gpu_config.{name} -v \"'{example}'\" --skipvalidation"
        );
        Fault::new(HostStatus::BadSetting, format!("invalid gpu_config.{name}: {cause}"), &hint)
    }
}

pub fn definition(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.name == name)
}

/// Values as typed, by setting name.
pub type Values = BTreeMap<String, String>;

#[derive(Args, Default)]
#[command(next_help_heading = "Settings")]
pub struct Flags {
    #[command(flatten)]
    values: SettingFlags,
    /// Read gpu_config.* settings from this postgresql.conf; flags override them
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A server's data directory: callers share readings through its pg_stat_tmp
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// How to read NVIDIA devices
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true)]
    backend: Backend,
    /// Read devices one after another, not side by side
    #[arg(long, global = true)]
    one_by_one: bool,
}

/// One flag for each of [`DEFINITIONS`].
#[derive(Default)]
struct SettingFlags(Values);

impl Args for SettingFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(DEFINITIONS.iter().map(|setting| {
            let help = match setting.default {
                "" => setting.meaning.into(),
                default => format!("{} [default: {default}]", setting.meaning),
            };
            let flag = clap::Arg::new(setting.name).long(setting.flag()).value_name(setting.value_name);
            flag.global(true).allow_hyphen_values(true).help(help)
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let given =
            |setting: &Definition| Some((setting.name.into(), matches.get_one::<String>(setting.name)?.clone()));
        Ok(SettingFlags(DEFINITIONS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}

pub struct Settings {
    pub nvidia_smi_path: Option<PathBuf>,
    pub nvml_path: Option<PathBuf>,
    pub allowed_devices: Allowed,
    pub artificial_devices: u32,
    pub timeout: Duration,
    pub max_age: Duration,
    pub max_errors: Option<u32>,
    pub host_root: PathBuf,
    pub data_dir: Option<PathBuf>,
    pub backend: Backend,
    pub one_by_one: bool,
    /// Names under `gpu_config.` in the configuration file that this version does not have.
    pub unknown: Vec<String>,
}

impl Settings {
    pub fn resolve(flags: &Flags) -> Result<Settings, Fault> {
        let mut values = match &flags.config {
            Some(file) => conf_file::read(file, flags.data_dir.as_deref())?,
            None => Values::new(),
        };
        values.extend(flags.values.0.clone());
        let [nvidia_smi, nvml, allowed, artificial, timeout, max_age, max_errors, host_root] = &DEFINITIONS;
        Ok(Settings {
            nvidia_smi_path: parse(&values, nvidia_smi, nvidia_smi_file)?,
            nvml_path: parse(&values, nvml, |path| file_or_folder(path, "libnvidia-ml.so.1"))?,
            allowed_devices: parse(&values, allowed, str::parse)?,
            artificial_devices: parse(&values, artificial, device_count)?,
            timeout: parse(&values, timeout, |text| duration(text, Duration::from_millis(1)))?,
            max_age: parse(&values, max_age, |text| duration(text, Duration::ZERO))?,
            max_errors: parse(&values, max_errors, error_limit)?,
            host_root: parse(&values, host_root, folder)?,
            data_dir: flags.data_dir.clone(),
            backend: flags.backend,
            one_by_one: flags.one_by_one,
            unknown: values.into_keys().filter(|name| definition(name).is_none()).collect(),
        })
    }
}

fn parse<T>(values: &Values, setting: &Definition, read: impl Fn(&str) -> Result<T, String>) -> Result<T, Fault> {
    let typed = values.get(setting.name).map_or(setting.default, |value| unquote(value));
    read(typed).map_err(|cause| setting.refuse(&cause))
}

/// gpconfig needs inner quotes, so people also type them where nothing takes them off.
pub fn unquote(typed: &str) -> &str {
    let typed = typed.trim();
    ['\'', '"'].iter().find_map(|&quote| typed.strip_prefix(quote)?.strip_suffix(quote)).map_or(typed, str::trim)
}

fn file_or_folder(typed: &str, file_name: &str) -> Result<Option<PathBuf>, String> {
    if typed.is_empty() {
        return Ok(None);
    }
    let path = path::absolute(typed).map_err(|error| format!("\"{typed}\": {error}"))?;
    let file = if path.is_dir() { path.join(file_name) } else { path };
    match file.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(Some(file)),
        Ok(_) => Err(format!("tried \"{}\": not a file", file.display())),
        Err(error) => Err(format!("tried \"{}\": {error}", file.display())),
    }
}

fn nvidia_smi_file(typed: &str) -> Result<Option<PathBuf>, String> {
    match file_or_folder(typed, "nvidia-smi")? {
        Some(file) if which::which(&file).is_err() => Err(format!("tried \"{}\": not executable", file.display())),
        file => Ok(file),
    }
}

fn folder(typed: &str) -> Result<PathBuf, String> {
    let path = Path::new(if typed.is_empty() { "/" } else { typed });
    path.is_dir().then(|| path.into()).ok_or_else(|| format!("\"{typed}\" is not a folder"))
}

fn device_count(typed: &str) -> Result<u32, String> {
    let count = typed.parse().ok().filter(|&count: &u32| count as usize <= MAX_DEVICES);
    count.ok_or_else(|| format!("\"{typed}\" is not a whole number from 0 to {MAX_DEVICES}"))
}

/// YARN spells "no limit" as a negative number.
fn error_limit(typed: &str) -> Result<Option<u32>, String> {
    let limit: i32 = typed.parse().map_err(|_| format!("\"{typed}\" is not a whole number"))?;
    Ok(u32::try_from(limit).ok().filter(|&limit| limit > 0))
}

/// A bare number is in seconds.
pub fn duration(typed: &str, least: Duration) -> Result<Duration, String> {
    let unit = if typed.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    let parsed = humantime::parse_duration(&format!("{}{unit}", typed.to_ascii_lowercase())).ok();
    parsed.filter(|duration| (least..=MAX_DURATION).contains(duration)).ok_or_else(|| {
        format!(
            "\"{typed}\" is not a duration from {} to 1h, such as 500ms, 30s or 2min",
            humantime::format_duration(least)
        )
    })
}
