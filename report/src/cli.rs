//! The command line. Help and the man page come from these definitions.

use std::path::PathBuf;

use clap::{Args, Parser};
use gpu_probe::settings::any_duration;
use serde::{Deserialize, Serialize};

/// Accepts a cluster's GPUs, and writes one HTML page about them. It connects as psql does.
#[derive(Parser)]
#[command(
    name = "gpu-report",
    version,
    after_help = "Exit status: 0 the cluster is accepted, 1 it is not, 2 it could not be told."
)]
pub struct Cli {
    /// The database's name, a connection string or a URI
    #[arg(short, long, value_name = "DATABASE")]
    pub dbname: Option<String>,
    /// Write the page to this file
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Also save all that the page is drawn from
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Draw what --json has saved, and ask no database
    #[arg(long, value_name = "FILE", conflicts_with_all = ["dbname", "Asked"])]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub asked: Asked,
}

// It is saved with the data.
#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Asked {
    /// Each host that takes work must have this many working devices
    #[arg(long, value_name = "N", value_parser = |typed: &str| unquoted(typed).parse::<u16>())]
    pub devices_per_host: Option<u16>,
    /// Each device's name must have these whole words
    #[arg(long, value_parser = text)]
    pub model: Option<String>,
    /// Each device must have this much memory
    #[arg(long, value_name = "GIB", value_parser = number)]
    pub min_memory_gib: Option<f64>,
    /// No driver may be older than this
    #[arg(long, value_name = "VERSION", value_parser = text)]
    pub min_driver: Option<String>,
    /// Judge only these hosts
    #[arg(long, value_name = "HOST,...", value_delimiter = ',', value_parser = text)]
    pub hosts: Option<Vec<String>>,
    /// Run the device test: quick or full
    #[arg(long, value_name = "LEVEL", value_parser = text, conflicts_with = "burn_in")]
    pub test: Option<String>,
    /// Run a burn-in of this duration, such as 5m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub burn_in: Option<String>,
    /// Write the page of one card, for its vendor: a UUID, a bus id or a serial number
    #[arg(long, value_name = "ID", value_parser = text)]
    pub device: Option<String>,
    /// How many days of history to show [default: 7]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=36_500))]
    pub days: Option<u16>,
}

impl Asked {
    pub fn days_of_history(&self) -> u16 {
        self.days.unwrap_or(7)
    }
}

/// Without the blanks and quotes that it may have been typed with, or the braces of an SQL array.
fn unquoted(typed: &str) -> &str {
    typed.trim_matches(|letter: char| letter.is_whitespace() || "'\"{}".contains(letter))
}

fn text(typed: &str) -> Result<String, String> {
    Ok(unquoted(typed).into())
}

fn number(typed: &str) -> Result<f64, String> {
    unquoted(typed).parse().ok().filter(|number: &f64| number.is_finite()).ok_or("it is not a number".into())
}

fn duration(typed: &str) -> Result<String, humantime::DurationError> {
    Ok(humantime::format_duration(any_duration(unquoted(typed))?).to_string())
}
