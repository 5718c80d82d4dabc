//! The device test: makes each device of a judged host compute, if it is fit and idle. The tests themselves enter the
//! driver, so they are in `worker::tester`.

// Plain data, for any process.
pub mod job;
pub mod result;

// In the caller's process.
mod booking;
mod choose;
pub mod launch;
pub mod medians;
pub mod remember;
mod speed;
pub mod table;

// In the test's supervisor.
mod lock;
mod run;
mod supervisor;

use choose::Candidate;
use job::{TestLimits, Thoroughness};
use launch::Progress;
use result::{Test, TestError, TestOutcome, TestResult};
use run::Site;

use crate::assess::judged_host::JudgedHost;
use crate::model::inventory::Inventory;
use crate::model::problem::Failure;
use crate::model::report::Report;
use crate::settings::Settings;
use crate::settings::device_key::NamedDevice;
use crate::state::claims::Book;
use crate::state::folder::Folder;

pub fn has_failed(report: &Report) -> bool {
    report.tests.iter().any(|row| row.outcome == TestOutcome::Failed)
}

/// The rows are in the order of the devices. Forks, so it must be called before any thread is started.
pub fn run_on(
    host: &JudgedHost,
    thoroughness: Thoroughness,
    named: &[NamedDevice],
    settings: &Settings,
    folder: Option<&Folder>,
    show: &dyn Fn(Progress),
) -> Result<Vec<TestResult>, Failure> {
    let candidates = choose::named(Candidate::all(host), named, host.status.was_read())?;
    let mut rows = vec![Vec::new(); candidates.len()];
    let mut planned: Vec<_> =
        candidates.iter().map(|candidate| candidate.job(thoroughness, !named.is_empty(), settings)).collect();
    let book = folder.and_then(|folder| booking::book(folder, &candidates, &mut planned));
    let (mut jobs, mut positions) = (Vec::new(), Vec::new());
    for (position, (candidate, job)) in candidates.iter().zip(planned).enumerate() {
        match job {
            Ok(job) => {
                jobs.push(job);
                positions.push(position);
            }
            Err(error) => rows[position] = TestResult::stopped_at(candidate.inventory(), thoroughness.tests(), error),
        }
    }

    if !jobs.is_empty() {
        let limits = TestLimits::of(thoroughness, settings.timeout);
        let site = Site { jobs: &jobs, host_root: &settings.host_root, folder };
        let booking = book.as_ref().map(Book::descriptor);
        for (&position, own_rows) in positions.iter().zip(launch::run(site, &limits, booking, show)) {
            rows[position] = own_rows;
        }
    }
    for (candidate, rows) in candidates.iter().zip(&mut rows) {
        for row in rows {
            row.serial.clone_from(&candidate.whole.record.device.serial);
            row.driver_version = candidate.whole.driver_version.map(String::from);
        }
    }
    speed::judge(&candidates, &mut rows, &settings.host_root);
    if thoroughness.load.is_some() {
        medians::judge(host, &candidates, &mut rows, &settings.host_root);
    }
    if let Some(folder) = folder {
        let tested: Vec<_> = positions.into_iter().zip(&jobs).collect();
        remember::results(folder, host.reading, &tested, &candidates, &mut rows);
    }
    Ok(unread_host(host).into_iter().chain(rows.concat()).collect())
}

/// Such a host may have devices that the report lacks, so their silence must not pass.
fn unread_host(host: &JudgedHost) -> Option<TestResult> {
    let problem = host.results.first().filter(|_| !host.status.was_read())?.as_problem(None)?;
    let error = TestError::failed(format!("the host could not be read: {}", problem.detail), &problem.hint);
    Some(TestResult::not_passed(&Inventory::default(), Test::Context, error))
}
