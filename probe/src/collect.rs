//! The pipeline: read the host, judge the reading, and write the report.

use crate::assess::{self, Caller};
use crate::checks::accepted::Accepted;
use crate::device_test::launch::Progress;
use crate::device_test::order::Order;
use crate::model::problem::Failure;
use crate::model::report::Report;
use crate::os::{counter_starts, failed_tests};
use crate::request::Question;
use crate::settings::{Flags, Settings};
use crate::{device_test, read, supervise, visibility};

/// With an order, the devices are tested too. Forks, so it must be called before any thread is started.
pub fn answer(question: Question, order: Option<&Order>, flags: &Flags, show: &dyn Fn(Progress)) -> Report {
    try_to_answer(question, order, flags, show).unwrap_or_else(Report::failed)
}

fn try_to_answer(
    question: Question,
    order: Option<&Order>,
    flags: &Flags,
    show: &dyn Fn(Progress),
) -> Result<Report, Failure> {
    let settings = Settings::resolve(flags)?;
    let (data_dir, host_root) = (settings.data_dir.as_deref(), &settings.host_root);
    let accepted = Accepted::resolve(&settings.accepted_problems)?;
    let caller =
        Caller { question, settings: &settings, accepted: &accepted, environment: &visibility::own_environment };

    let (mut reading, supervisors) = read::host(question, &settings);
    let judged = assess::judge(&reading, &caller);
    let mut report = assess::report(&judged, &caller);
    // Only now, so that the drivers shut down while the report is made.
    supervise::await_exits(supervisors);

    if question.has_metrics() {
        let read_at = reading.families.iter().map(|family| family.scan.ended).min().unwrap_or_default();
        counter_starts::fill_in(&mut report.metrics, read_at, data_dir, host_root);
    }
    if let Some(order) = order {
        let tests = device_test::run_on(&judged, order, &settings, show)?;
        // The test may have cleared a card, or condemned one.
        reading.failed_tests = failed_tests::read(data_dir, host_root);
        report = Report { tests, ..assess::report(&assess::judge(&reading, &caller), &caller) };
    }
    settings.private_paths.hide_in(&mut report);
    Ok(report)
}
