//! What `gpu-probe check` prints, in the form that the Monitoring Plugins guidelines give:
//!
//! ```text
//! GPU STATE: summary
//! details, any number of lines | performance data
//! ```

use super::performance_data;
use crate::model::device::Device;
use crate::model::inventory::Kind;
use crate::model::problem::{CheckResult, HostStatus, Problem, Severity};
use crate::model::report::Report;
use crate::model::sanitize::clean;
use crate::settings::Machine;

/// The number is the exit status.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum State {
    Ok = 0,
    Warning = 1,
    Critical = 2,
    Unknown = 3,
}

/// A driver that fails or hangs is a problem about the host. Only a mistake in how the check was set up is unknown.
pub fn state(report: &Report) -> State {
    let allowed: Vec<&Device> = report.devices.iter().filter(|device| device.allowed).collect();
    let none_works = !allowed.is_empty() && !allowed.iter().any(|device| device.status.works());
    if report.status == HostStatus::BadSetting {
        State::Unknown
    } else if none_works || report.problems.iter().any(|problem| problem.severity == Severity::Error) {
        State::Critical
    } else if report.problems.is_empty() {
        State::Ok
    } else {
        State::Warning
    }
}

pub fn render(report: &Report) -> String {
    // Errors come first, as a notification shows only the start.
    let mut problems: Vec<&Problem> = report.problems.iter().collect();
    problems.sort_by_key(|problem| problem.severity != Severity::Error);
    let state = state(report);
    if let (State::Unknown, Some(problem)) = (state, problems.first()) {
        return render_unknown(&problem.detail, &problem.hint);
    }

    let devices: Vec<&Device> =
        report.devices.iter().filter(|device| device.inventory.kind != Kind::Partition).collect();
    // No semicolon, which Nagios would turn into a colon.
    let summary = format!("{} ({})", name_worst(&problems), count_devices(report, &devices));
    let mut lines = vec![first_line(state, &summary)];
    for problem in problems {
        lines.push(harmless(&format!("{} {}: {}", problem.severity, problem.check_id, problem.detail)));
        lines.push(format!("  hint: {}", harmless(&problem.hint)));
    }
    for device in &devices {
        let name = device.inventory.name.as_deref().unwrap_or("name unknown");
        lines.push(harmless(&format!("{}: {}, {name}", device.inventory.label(), standing(device))));
    }
    lines.extend(entries_for_other_hosts(report));
    lines.extend(report.checks.iter().map(describe_check));

    // All in one place. The guidelines allow two, but Icinga 2.13 garbles the label where it joins them.
    format!("{} | {}\n", lines.join("\n"), performance_data::render(report, &devices))
}

/// For a bad flag or setting. Nothing was read, so there is no performance data.
pub fn render_unknown(cause: &str, hint: &str) -> String {
    format!("{}\n  hint: {}\n", first_line(State::Unknown, cause), harmless(hint))
}

fn first_line(state: State, summary: &str) -> String {
    format!("GPU {state}: {}", harmless(summary))
}

/// One line without `|`, after which a monitor would take the rest for performance data.
fn harmless(text: &str) -> String {
    clean(text).unwrap_or_default().replace('|', "/")
}

fn name_worst(problems: &[&Problem]) -> String {
    let Some(worst) = problems.first() else { return "no problems".into() };
    let mut text = worst.check_id.to_string();
    if let Some(bus_id) = worst.pci_bus_id {
        text += &format!(" at {bus_id}");
    }
    if problems.len() > 1 {
        text += &format!(" and {} more", problems.len() - 1);
    }
    text
}

fn count_devices(report: &Report, devices: &[&Device]) -> String {
    if report.is_artificial {
        return format!("devices: {} artificial, and no real one was read", devices.len());
    }
    if !report.status.was_read() {
        return "not every device could be read".into();
    }
    if devices.is_empty() {
        return "no accelerator was found".into();
    }
    let mut counts = Vec::new();
    for word in ["ok", "degraded", "lost", "unavailable", "fenced", "not allowed"] {
        let count = devices.iter().filter(|device| standing(device) == word).count();
        if count > 0 {
            counts.push(format!("{count} {word}"));
        }
    }
    format!("devices: {}", counts.join(", "))
}

/// The status of a device that is out of use does not count, so the reason is shown in its place.
fn standing(device: &Device) -> String {
    if device.is_fenced {
        "fenced".into()
    } else if !device.allowed {
        "not allowed".into()
    } else {
        device.status.to_string()
    }
}

/// One host cannot tell a misspelled name from another host's, so this is no problem. But it must not go unsaid.
fn entries_for_other_hosts(report: &Report) -> Option<String> {
    let machine = Machine { name: report.policy.machine_name.clone()?, is_alone: false };
    let others: Vec<&str> =
        report.policy.named_hosts.iter().map(String::as_str).filter(|host| !machine.is_called(host)).collect();
    let note =
        format!("note: this host is {}, so the entries for @{} do not count here", machine.name, others.join(", @"));
    (!others.is_empty()).then(|| harmless(&note))
}

fn describe_check(result: &CheckResult) -> String {
    let mut line = format!("{} {}", result.outcome, result.check_id);
    if let Some(device) = result.pci_bus_id.map(|bus_id| bus_id.to_string()).or_else(|| result.uuid.clone()) {
        line += &format!(" at {device}");
    }
    if let Some(observed) = &result.observed {
        line += &format!(": {observed}");
    }
    harmless(&line)
}
