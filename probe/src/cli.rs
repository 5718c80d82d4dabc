//! The command line. Help, the man page and shell completions all come from these definitions.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::device_test::job::TestLevel;
use crate::device_test::order::{self, Order};
use crate::named_requests::{NAMED_REQUESTS, NamedRequest};
use crate::request::{Addition, Depth, Question, Request, Source};
use crate::settings::Flags;
use crate::settings::device_key::DeviceKey;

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
        #[arg(long, value_name = "DURATION", value_parser = order::parse_duration, conflicts_with_all = ["source", "test"])]
        burn_in: Option<Duration>,
        /// Burn in only this device, even if it is fenced
        #[arg(long = "device", value_name = "ID", value_parser = order::parse_device, requires = "burn_in")]
        devices: Vec<(String, DeviceKey)>,
        /// A burn-in as the SQL orders it
        #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "")]
        order: Option<String>,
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
        #[arg(long, default_value = "60s", value_parser = order::parse_duration)]
        duration: Duration,
        /// Only this device, even if it is fenced: a UUID, a PCI bus id or an index
        #[arg(long = "device", value_name = "ID", value_parser = order::parse_device)]
        devices: Vec<(String, DeviceKey)>,
    },
    /// Print each device's metrics in Prometheus's text format
    Metrics,
}

impl Cli {
    /// The test that the command line asks for. One from the SQL is not among these.
    pub fn order(&self) -> Option<Order> {
        match self.command.as_ref()? {
            Command::Test { level } | Command::Report { test: Some(level), .. } => Some(Order::test(*level)),
            Command::BurnIn { duration, devices } | Command::Report { burn_in: Some(duration), devices, .. } => {
                Some(Order::burn_in(*duration, devices))
            }
            _ => None,
        }
    }

    pub fn question(&self) -> Question {
        match &self.command {
            Some(
                Command::BurnIn { .. }
                | Command::Report { burn_in: Some(_), .. }
                | Command::Report { order: Some(_), .. },
            ) => Question::new(Depth::Status, Addition::Test(TestLevel::Full)),
            Some(Command::Metrics) => Question::new(Depth::Status, Addition::Metrics),
            Some(Command::List { source } | Command::Report { source: Some(source), .. }) => {
                Request::Listing(*source).into()
            }
            Some(Command::Test { level } | Command::Report { test: Some(level), .. }) => {
                Question::new(Depth::Status, Addition::Test(*level))
            }
            Some(Command::Report { no_paths: true, .. }) => Request::Settings { with_paths: false }.into(),
            Some(Command::Report { requests, .. }) => requests.question(),
            Some(Command::Check { verbose: true }) => Request::Checks.into(),
            Some(Command::Check { verbose: false }) | None => Question::STATUS,
        }
    }
}

/// One flag for each request of the table that takes no value. These are the ones that were given.
pub struct RequestFlags(Vec<&'static NamedRequest>);

impl RequestFlags {
    /// No other two can be given together.
    const COMBINED: [&str; 2] = ["links", "processes"];

    fn all() -> impl Iterator<Item = &'static NamedRequest> {
        NAMED_REQUESTS.iter().filter(|request| request.argument.strip_prefix("--") == Some(request.name))
    }

    fn question(&self) -> Question {
        let last = self.0.last().map_or(Question::STATUS, |request| request.question);
        Question { with_links: self.0.iter().any(|request| request.question.with_links), ..last }
    }
}

impl Args for RequestFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(RequestFlags::all().map(|request| {
            let goes_with = |other: &&str| [request.name, other].iter().all(|name| Self::COMBINED.contains(name));
            let others = RequestFlags::all().map(|other| other.name).filter(|&other| other != request.name);
            let conflicts = others.filter(|other| !goes_with(other)).chain(["source", "test", "burn_in"]);
            let flag = Arg::new(request.name).long(request.name).help(request.meaning);
            flag.action(ArgAction::SetTrue).conflicts_with_all(conflicts)
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for RequestFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(RequestFlags(RequestFlags::all().filter(|request| matches.get_flag(request.name)).collect()))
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
