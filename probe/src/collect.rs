//! The pipeline: read the host, judge the reading, and write the report.

use crate::assess::{self, Caller};
use crate::checks::accepted::Accepted;
use crate::device_test::launch::Progress;
use crate::model::problem::Failure;
use crate::model::report::Report;
use crate::request::Request;
use crate::settings::{Flags, Settings};
use crate::state::{counters, failed_tests};
use crate::{device_test, read, supervise, visibility};

/// Forks, so it must be called before any thread is started.
pub fn answer(request: &Request, flags: &Flags, show: &dyn Fn(Progress)) -> Report {
    try_to_answer(request, flags, show).unwrap_or_else(Report::failed)
}

fn try_to_answer(request: &Request, flags: &Flags, show: &dyn Fn(Progress)) -> Result<Report, Failure> {
    let settings = Settings::resolve(flags)?;
    let (data_dir, host_root) = (settings.data_dir.as_deref(), &settings.host_root);
    let accepted = Accepted::resolve(&settings.accepted_problems)?;
    let caller =
        Caller { request, settings: &settings, accepted: &accepted, environment: &visibility::own_environment };

    let (mut reading, supervisors) = read::host(request, &settings);
    let judged = assess::judge(&reading, &caller);
    let mut report = assess::report(&judged, &caller);
    // Only now, so that the drivers shut down while the report is made.
    supervise::await_exits(supervisors);

    if request.has_metrics() {
        let read_at = reading.families.iter().map(|family| family.scan.ended).min().unwrap_or_default();
        counters::fill_in(&mut report.metrics, read_at, data_dir, host_root);
    }
    if let Request::Test { thoroughness, devices } = request {
        let tests = device_test::run_on(&judged, *thoroughness, devices, &settings, show)?;
        // The test may have cleared a card, or condemned one.
        reading.failed_tests = failed_tests::read(data_dir, host_root);
        report = Report { tests, ..assess::report(&assess::judge(&reading, &caller), &caller) };
    }
    settings.private_paths.hide_in(&mut report);
    Ok(report)
}
