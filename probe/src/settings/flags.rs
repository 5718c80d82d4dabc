//! The settings as flags of the command line.

use std::path::PathBuf;

use clap::Args;

use super::definitions::{DEFINITIONS, TIMEOUT};
use super::values::Values;
use crate::source::NvidiaInterface;

#[derive(Args, Default)]
#[command(next_help_heading = "Settings")]
pub struct Flags {
    #[command(flatten)]
    pub(super) values: SettingFlags,
    /// Read gpu_config.* settings from this postgresql.conf; flags override them
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// A server's data directory: use its settings, its user's record of the host, and the scans that its callers share
    #[arg(long, global = true, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// How to read NVIDIA devices
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true)]
    pub(super) backend: NvidiaInterface,
    /// Read devices one after another, not side by side
    #[arg(long, global = true)]
    pub(super) one_by_one: bool,
}

/// One flag for each of [`DEFINITIONS`].
#[derive(Default)]
pub(super) struct SettingFlags(pub Values);

impl Args for SettingFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(DEFINITIONS.iter().map(|setting| {
            let help = match setting.default {
                "" => setting.meaning.into(),
                default => format!("{} [default: {default}]", setting.meaning),
            };
            let flag = clap::Arg::new(setting.name).long(setting.flag()).value_name(<&str>::from(setting.kind));
            // Monitoring plugins all spell it so.
            let letter = (setting.name == TIMEOUT.name).then_some('t');
            flag.short(letter).global(true).allow_hyphen_values(true).help(help)
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let mut values = Values::new();
        for setting in DEFINITIONS {
            if let Some(value) = matches.get_one::<String>(setting.name) {
                values.insert(setting.name.into(), value.clone());
            }
        }
        Ok(SettingFlags(values))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
