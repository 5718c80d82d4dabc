use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use gpu_probe::cli::{self, Cli, Command, Task};
use gpu_probe::collect::Context;
use gpu_probe::device_test;
use gpu_probe::device_test::launch::Progress;
use gpu_probe::model::problem::{Failure, HostStatus};
use gpu_probe::model::report::{Reply, Report};
use gpu_probe::obey::obey;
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
    let report = make_report(&cli).unwrap_or_else(Report::failed);
    let refusal = report.reply.as_ref().and_then(|reply| reply.sqlstate);
    let is_plugin = matches!(cli.command, Some(Command::Check { .. }));
    match print(&cli, &report) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("gpu-probe: could not write the output: {error}");
            ExitCode::from(if is_plugin { State::Unknown as u8 } else { 1 })
        }
        _ if is_plugin => ExitCode::from(check::state(&report) as u8),
        _ if report.status == HostStatus::BadSetting => ExitCode::from(2),
        // It stands for a bad argument.
        _ if refusal == Some("22023") => ExitCode::from(2),
        _ => ExitCode::from(u8::from(
            refusal.is_some() || !report.status.is_healthy() || device_test::has_failed(&report),
        )),
    }
}

fn make_report(cli: &Cli) -> Result<Report, Failure> {
    let task = cli.task().map_err(|cause| Failure::probe_failed(format!("the order was not understood: {cause}")))?;
    let mut context = Context::open(&cli.settings)?;
    // A server's sockets are inherited, and its client would wait for as long as one is open. Until now, one of the
    // descriptors could have been the file of --config.
    // SAFETY: this process has opened none that it still uses.
    unsafe { close_fds::close_open_fds(3, &[]) };
    let mut report = match task {
        Task::Answer(request) => context.answer(&request, &show_progress)?,
        Task::Obey(order) => obey(order, &mut context, &show_progress)?,
    };
    if let (Some(Command::Fence { .. } | Command::Unfence { .. }), Some(reply), Some(folder)) =
        (&cli.command, &mut report.reply, &context.folder)
    {
        reply.message += &format!(" (the record is in {})", folder.path.display());
    }
    context.settings.private_paths().hide_in(&mut report);
    Ok(report)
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
        Some(Command::Fence { .. } | Command::Unfence { .. }) => match &report.reply {
            Some(Reply { message, hint: Some(hint), .. }) => {
                writeln!(io::stderr(), "gpu-probe: {message}\n  hint: {hint}")?
            }
            Some(Reply { message, .. }) => writeln!(out, "{message}")?,
            None => {}
        },
        None => write!(out, "{}", table::render(report))?,
    }
    for problem in &report.problems {
        writeln!(io::stderr(), "gpu-probe: {}\n  hint: {}", problem.detail, problem.hint)?;
    }
    Ok(())
}
