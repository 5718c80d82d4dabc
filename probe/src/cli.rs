//! The command line. Help, the man page and shell completions all come from these definitions.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use nix::unistd::{User, getuid};

use crate::device_test::job::TestLevel;
use crate::order::Order;
use crate::request::{self, FLAGS, Request};
use crate::settings::device_key::NamedDevice;
use crate::settings::{Flags, any_duration, unquote};
use crate::source::Source;
use crate::state::mailbox;

/// Lists this host's GPUs and other accelerators. With no command, prints them as a table.
#[derive(Parser)]
#[command(
    name = "gpu-probe",
    version,
    after_help = "Exit status: 0 healthy (also with no accelerator), 1 a fault was found, 2 bad usage or setting.\n\
                  The command `check` has its own."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub settings: Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the gpu_descr lines that gpu_configuration() would store
    List {
        /// tensorflow, nvidia, nvml, nvidia-smi, a family such as amd, all, auto, cpu or none
        #[arg(default_value = "tensorflow")]
        source: Source,
    },
    /// Print the report as one line of JSON
    Report {
        /// Read only what decides this source's lines and their warnings
        source: Option<Source>,
        #[command(flatten)]
        requests: RequestFlags,
        /// Leave out the values of the settings that are paths
        #[arg(long, requires = "settings")]
        no_paths: bool,
        /// Run the tests of the command `test`, and add their rows
        #[arg(long, value_enum, value_name = "LEVEL", ignore_case = true, conflicts_with = "source")]
        test: Option<TestLevel>,
        /// Run a burn-in of this duration, and add its rows
        #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with_all = ["source", "test"])]
        burn_in: Option<Duration>,
        /// Burn in only this device, even if it is fenced
        #[arg(long = "device", value_name = "ID", value_parser = parse_device, requires = "burn_in")]
        devices: Vec<NamedDevice>,
        /// A burn-in as the SQL of 0.3.0 orders it
        #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "")]
        order: Option<String>,
        /// An order of the SQL
        #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "")]
        obey: Option<String>,
    },
    /// Judge this host, as a monitoring plugin for Nagios, Icinga or a scheduler's health hook
    #[command(
        version,
        after_help = "Exit status: 0 OK, 1 WARNING, 2 CRITICAL, 3 UNKNOWN (bad usage or setting, --help, --version)."
    )]
    Check {
        /// Add the outcome of every check
        #[arg(short, long, overrides_with = "verbose")]
        verbose: bool,
    },
    /// Make each idle NVIDIA GPU compute, and test its memory and its link
    Test {
        /// How much memory to test
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        level: TestLevel,
    },
    /// Load all idle NVIDIA GPUs at once, and judge their speeds, their links and what changes
    BurnIn {
        /// From 1s to 24h
        #[arg(long, default_value = "60s", value_parser = parse_duration)]
        duration: Duration,
        /// Only this device, even if it is fenced: a UUID, a PCI bus id or an index
        #[arg(long = "device", value_name = "ID", value_parser = parse_device)]
        devices: Vec<NamedDevice>,
    },
    /// Print each device's metrics in Prometheus's text format
    Metrics,
    /// Take a card out of use, for every server of this user on the host
    Fence {
        /// A UUID, a MIG UUID, a PCI bus id or a serial number
        id: String,
        /// Why, in up to 1,000 characters
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Lift a card's fence
    Unfence {
        /// A UUID, a MIG UUID, a PCI bus id or a serial number
        id: String,
    },
}

pub enum Task {
    Answer(Request),
    Obey(Order),
}

fn parse_duration(typed: &str) -> Result<Duration, String> {
    request::burn_in_duration(any_duration(unquote(typed)).map_err(|error| error.to_string())?)
}

fn parse_device(typed: &str) -> Result<NamedDevice, String> {
    request::device_to_test(unquote(typed))
}

impl Cli {
    /// The error is why an order of the SQL is not understood.
    pub fn task(&self) -> Result<Task, String> {
        let Some(command) = &self.command else { return Ok(Task::Answer(Request::STATUS)) };
        Ok(Task::Answer(match command {
            Command::Report { obey: Some(digits), .. } => return self.order(digits).map(Task::Obey),
            Command::Report { order: Some(json), .. } => {
                return Ok(Request::from_order(json)?.map_or(Task::Obey(Order::Skip), Task::Answer));
            }
            Command::Fence { id, reason } => {
                let author = User::from_uid(getuid()).ok().flatten().map_or(getuid().to_string(), |user| user.name);
                return Ok(Task::Obey(Order::Fence { device: id.clone(), reason: reason.clone(), author }));
            }
            Command::Unfence { id } => return Ok(Task::Obey(Order::Unfence { device: id.clone() })),
            Command::BurnIn { duration, devices } | Command::Report { burn_in: Some(duration), devices, .. } => {
                Request::burn_in(*duration, devices.clone())
            }
            Command::Test { level } | Command::Report { test: Some(level), .. } => Request::test(*level),
            Command::List { source } | Command::Report { source: Some(source), .. } => Request::Listing(*source),
            Command::Report { no_paths: true, .. } => Request::Settings { with_paths: false },
            Command::Report { requests: RequestFlags(request), .. } => request.clone(),
            Command::Check { verbose: true } => Request::Checks,
            Command::Check { verbose: false } => Request::STATUS,
            Command::Metrics => Request::Metrics,
        }))
    }

    /// On Greenplum `digits` is empty, and the query ends in the number of the order's file.
    fn order(&self, digits: &str) -> Result<Order, String> {
        if !digits.is_empty() {
            return Order::decode(digits);
        }
        let number = std::env::var("GP_QUERY_STRING").ok().and_then(|query| query.rsplit(' ').next()?.parse().ok());
        let (data_dir, number) = self.settings.data_dir.as_ref().zip(number).ok_or("the query names no order")?;
        Order::decode(&mailbox::take(data_dir, number).map_err(|error| error.to_string())?)
    }
}

/// The flags of the table of requests, and what those that were given ask for.
pub struct RequestFlags(Request);

/// No other two can be given together.
const COMBINED: [&str; 2] = ["links", "processes"];

impl Args for RequestFlags {
    fn augment_args(mut command: clap::Command) -> clap::Command {
        for (name, _, help) in FLAGS {
            let mut conflicts = FLAGS.map(|(other, ..)| other).to_vec();
            conflicts.retain(|other| *other != name && !(COMBINED.contains(&name) && COMBINED.contains(other)));
            conflicts.extend(["source", "test", "burn_in"]);
            let flag = Arg::new(name).long(name).help(help).action(ArgAction::SetTrue);
            command = command.arg(flag.conflicts_with_all(conflicts));
        }
        command
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for RequestFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        if COMBINED.iter().all(|name| matches.get_flag(name)) {
            return Ok(RequestFlags(Request::Status { links: true, processes: true }));
        }
        let given = FLAGS.into_iter().find(|(name, ..)| matches.get_flag(name));
        Ok(RequestFlags(given.map_or(Request::STATUS, |(_, request, _)| request)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

/// The command on a line that does not parse. clap stops at the first mistake, which may come before the command.
pub fn intended_command(mut arguments: impl Iterator<Item = OsString>) -> Option<String> {
    let mut definition = Cli::command();
    definition.build();
    while let Some(argument) = arguments.next() {
        if let Some(command) = definition.find_subcommand(&argument) {
            return Some(command.get_name().into());
        }
        let Some(name) = argument.to_str().and_then(|text| text.strip_prefix("--")) else { continue };
        let flag = definition.get_arguments().find(|flag| flag.get_long() == Some(name));
        if flag.is_some_and(|flag| flag.get_action().takes_values()) {
            arguments.next();
        }
    }
    None
}
