//! The `gpu_config.*` settings, from flags and from a server's configuration files.

pub mod accepted;
pub mod allowed;
pub mod conf_file;
pub mod conf_line;
pub mod definitions;
pub mod device_key;
pub mod excluded;
pub mod expected;
mod flags;
pub mod from_server;
mod list;
mod private_paths;
mod values;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use accepted::AcceptedEntry;
use allowed::Allowed;
pub use definitions::{DEFINITIONS, Definition, definition};
use excluded::Fences;
pub use flags::Flags;
pub use list::Machine;
use private_paths::PrivatePaths;
pub use values::{Values, any_duration, claim_limit, duration, unquote};

use crate::model::policy::UsedSetting;
use crate::model::problem::Failure;
use crate::model::sanitize::clean;
use crate::os::host;
use crate::source::NvidiaInterface;

/// As they hold on this host.
pub struct Settings {
    pub nvidia_smi_path: Option<PathBuf>,
    pub nvml_path: Option<PathBuf>,
    pub allowed_devices: Allowed,
    /// Those of `excluded_devices`. Reading the host's record adds its own.
    pub fences: Fences,
    pub expected_devices: Option<u32>,
    pub accepted_problems: Vec<AcceptedEntry>,
    pub artificial_devices: u32,
    pub timeout: Duration,
    pub max_age: Duration,
    pub max_errors: Option<u32>,
    pub host_root: PathBuf,
    pub state_dir: Option<PathBuf>,
    pub claim_limit: Option<f64>,
    pub data_dir: Option<PathBuf>,
    /// The flag `--backend`.
    pub backend: NvidiaInterface,
    pub one_by_one: bool,
    /// Names under `gpu_config.` that have a value, and that this version does not have.
    pub unknown: Vec<String>,
    pub machine: Machine,
    typed: Values,
}

impl Settings {
    pub fn resolve(flags: &Flags) -> Result<Settings, Failure> {
        let mut typed = match (&flags.config, &flags.data_dir) {
            (Some(file), data_dir) => conf_file::read(file, data_dir.as_deref())?,
            // The module gives the values that are in force, which need not be those of the files.
            (None, Some(data_dir)) if !from_server::is_module() => conf_file::read_of_server(data_dir)?,
            (None, _) => Values::new(),
        };
        typed.extend(flags.values.0.clone());
        typed.extend(from_server::unknown_settings().into_iter().map(|name| (name, String::new())));
        Settings::parse(typed, flags, !from_server::is_in_cluster())
    }

    /// For the module, which has the values at hand.
    pub fn of_server(typed: Values, data_dir: PathBuf) -> Result<Settings, Failure> {
        Settings::parse(typed, &Flags { data_dir: Some(data_dir), ..Flags::default() }, true)
    }

    /// `host_settings` then shows it, and a report for those who may see no path does not.
    pub fn use_state_dir(&mut self, folder: &Path) {
        self.typed.insert(definitions::STATE_DIR.name.into(), folder.display().to_string());
    }

    /// Empty where the caller may see them.
    pub fn private_paths(&self) -> PrivatePaths {
        if from_server::hides_paths() { PrivatePaths::of(&self.typed) } else { PrivatePaths::default() }
    }

    fn parse(typed: Values, flags: &Flags, is_alone: bool) -> Result<Settings, Failure> {
        use definitions::*;
        let host_root = parse(&typed, &HOST_ROOT, values::folder)?;
        let machine = Machine { name: host::name(&host_root).to_ascii_lowercase(), is_alone };
        Ok(Settings {
            nvidia_smi_path: parse(&typed, &NVIDIA_SMI_PATH, values::nvidia_smi_file)?,
            nvml_path: parse(&typed, &NVML_PATH, |path| values::file_or_folder(path, "libnvidia-ml.so.1"))?,
            allowed_devices: parse(&typed, &ALLOWED_DEVICES, |text| Allowed::parse(text, &machine))?,
            fences: parse(&typed, &EXCLUDED_DEVICES, |text| Fences::parse(text, &machine))?,
            expected_devices: parse(&typed, &EXPECTED_DEVICES, |text| expected::parse(text, &machine))?,
            accepted_problems: parse(&typed, &ACCEPTED_PROBLEMS, |text| accepted::parse(text, &machine))?,
            artificial_devices: parse(&typed, &ARTIFICIAL_DEVICES, values::device_count)?,
            timeout: parse(&typed, &TIMEOUT, |text| duration(text, Duration::from_millis(1)))?,
            max_age: parse(&typed, &MAX_AGE, |text| duration(text, Duration::ZERO))?,
            max_errors: parse(&typed, &MAX_ERRORS, values::error_limit)?,
            host_root,
            state_dir: parse(&typed, &STATE_DIR, values::full_path)?,
            claim_limit: parse(&typed, &CLAIM_LIMIT, claim_limit)?,
            data_dir: flags.data_dir.clone(),
            backend: flags.backend,
            one_by_one: flags.one_by_one,
            unknown: typed.keys().filter(|name| definition(name).is_none()).cloned().collect(),
            machine,
            typed,
        })
    }

    /// Every name that follows an `@`, but for a `localhost` that has matched.
    pub fn named_hosts(&self) -> Vec<String> {
        let mut names = BTreeSet::new();
        for setting in DEFINITIONS.iter().filter(|setting| setting.is_list()) {
            let entries = list::split(value_of(&self.typed, setting)).unwrap_or_default();
            names.extend(entries.into_iter().filter_map(|entry| entry.host));
        }
        names.into_iter().filter(|name| !self.machine.is_localhost(name)).collect()
    }

    /// Also those for other hosts.
    pub fn excluded_entries(&self) -> Vec<String> {
        let entries = excluded::entries(value_of(&self.typed, &definitions::EXCLUDED_DEVICES));
        entries.unwrap_or_default().iter().map(excluded::spell).collect()
    }

    /// The rows of `gpu_config.host_settings`.
    pub fn as_used(&self, with_paths: bool) -> Vec<UsedSetting> {
        let used = |setting: &'static Definition| UsedSetting {
            name: setting.name,
            value: (with_paths || !setting.is_path()).then(|| self.used_value(setting)),
            is_path: setting.is_path(),
        };
        DEFINITIONS.iter().map(used).collect()
    }

    /// Of a list, only the entries that count on this host.
    fn used_value(&self, setting: &Definition) -> String {
        let value = value_of(&self.typed, setting);
        if setting.name == definitions::EXPECTED_DEVICES.name {
            return self.expected_devices.map(|count| count.to_string()).unwrap_or_default();
        }
        if !setting.is_list() {
            return clean(value).unwrap_or_default();
        }
        let mut entries = list::split(value).unwrap_or_default();
        entries.retain(|entry| entry.holds_on(&self.machine));
        if setting.name == definitions::ALLOWED_DEVICES.name {
            match &self.allowed_devices {
                Allowed::All => return "auto".into(),
                Allowed::Only(devices) if devices.is_empty() => return "none".into(),
                Allowed::Only(devices) => entries.retain(|entry| devices.iter().any(|kept| kept.typed == entry.typed)),
            }
        }
        entries.iter().map(|entry| entry.body).collect::<Vec<_>>().join(",")
    }
}

fn value_of<'a>(typed: &'a Values, setting: &Definition) -> &'a str {
    typed.get(setting.name).map_or(setting.default, |value| unquote(value))
}

fn parse<T>(typed: &Values, setting: &Definition, read: impl Fn(&str) -> Result<T, String>) -> Result<T, Failure> {
    let value = value_of(typed, setting);
    setting.check_length(value.len())?;
    read(value).map_err(|cause| setting.refuse(&cause))
}
