use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::Parser;
use gpu_probe::cli::{self, Cli, Command};
use gpu_probe::collect::answer;
use gpu_probe::device_test;
use gpu_probe::device_test::launch::Progress;
use gpu_probe::model::problem::{Failure, HostStatus};
use gpu_probe::model::report::Report;
use gpu_probe::output::check::{self, State};
use gpu_probe::output::{metrics, table};
use gpu_probe::supervise::keeper;

fn main() -> ExitCode {
    keeper::fork_if_asked();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(refusal) if cli::intended_command(std::env::args_os().skip(1)).as_deref() == Some("check") => {
            return refuse_as_plugin(&refusal);
        }
        Err(refusal) => refusal.exit(),
    };
    let report = make_report(&cli);
    let is_plugin = matches!(cli.command, Some(Command::Check { .. }));
    match print(&cli, &report) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("gpu-probe: could not write the output: {error}");
            ExitCode::from(if is_plugin { State::Unknown as u8 } else { 1 })
        }
        _ if is_plugin => ExitCode::from(check::state(&report) as u8),
        _ if report.status == HostStatus::BadSetting => ExitCode::from(2),
        _ => ExitCode::from(u8::from(!report.status.is_healthy() || device_test::has_failed(&report))),
    }
}

fn make_report(cli: &Cli) -> Report {
    match cli.request() {
        Ok(Some(request)) => answer(&request, &cli.settings, &show_progress),
        Ok(None) => Report::empty(SystemTime::now()),
        Err(cause) => Report::failed(Failure::probe_failed(format!("the burn-in was not understood: {cause}"))),
    }
}

/// A monitor reads only standard output, and would take clap's 2 for CRITICAL, and the 0 of `--help` for OK.
fn refuse_as_plugin(refusal: &clap::Error) -> ExitCode {
    let mut text = refusal.to_string();
    let is_mistake = refusal.use_stderr();
    if is_mistake {
        let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
        text = check::render_unknown(cause, "gpu-probe check --help lists the flags.");
    }
    let _ = write!(io::stdout(), "{text}");
    ExitCode::from(State::Unknown as u8)
}

/// One line that is written over, and wiped at the end.
fn show_progress(Progress { ended, all, load, loaded }: Progress) {
    const WIPE_LINE: &str = "\r\x1b[K";
    const BAR_WIDTH: usize = 20;
    if !io::stderr().is_terminal() {
        return;
    }
    let mut text = format!("Testing: {ended} of {all} tests have ended");
    if let Some(load) = load {
        let bar = "#".repeat((loaded.div_duration_f64(load).min(1.0) * BAR_WIDTH as f64) as usize);
        let left = Duration::from_secs(load.saturating_sub(loaded).as_secs_f64().ceil() as u64);
        text += &format!(" [{bar:BAR_WIDTH$}] {} of load left", humantime::format_duration(left));
    }
    let _ = write!(io::stderr(), "{WIPE_LINE}{}", if ended < all { &text } else { "" });
}

fn print(cli: &Cli, report: &Report) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match cli.command {
        Some(Command::Report { .. }) => return writeln!(out, "{}", report.to_json()),
        Some(Command::Check { .. }) => return write!(out, "{}", check::render(report)),
        Some(Command::List { .. }) => {
            for line in &report.descriptions {
                writeln!(out, "{line}")?;
            }
        }
        Some(Command::Test { .. } | Command::BurnIn { .. }) => write!(out, "{}", device_test::table::render(report))?,
        Some(Command::Metrics) => write!(out, "{}", metrics::render(report).map_err(io::Error::other)?)?,
        None => write!(out, "{}", table::render(report))?,
    }
    for problem in &report.problems {
        writeln!(io::stderr(), "gpu-probe: {}\n  hint: {}", problem.detail, problem.hint)?;
    }
    Ok(())
}
