//! Starts the supervisor of a device test, and gathers the rows that it sends.
//!
//! ```text
//! gpu-probe ── supervisor ─┬─ worker for one device
//!                          └─ worker for another
//! ```
//!
//! It shares nothing with the scans, so the views answer while a test runs or hangs.

use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use nix::sys::wait::waitpid;

use super::job::TestLimits;
use super::result::{Test, TestError, TestResult};
use super::run::{PROCESS_HINT, Site, Update};
use super::supervisor;
use crate::supervise::lines::Line;
use crate::supervise::process;

const TICK: Duration = Duration::from_millis(500);

/// How far a test has come.
#[derive(Clone, Copy)]
pub struct Progress {
    /// These count the tests of single devices.
    pub ended: usize,
    pub all: usize,
    /// How long a burn-in is to load the devices, and how long it has.
    pub load: Option<Duration>,
    pub loaded: Duration,
}

/// Gives the rows of each job. The supervisor shares the `booking`, so after a cancel no claim gets a device before its
/// failures are recorded. Forks, so the process must still have one thread.
pub(super) fn run(
    site: Site,
    limits: &TestLimits,
    booking: Option<RawFd>,
    show: &dyn Fn(Progress),
) -> Vec<Vec<TestResult>> {
    let jobs = site.jobs;
    let mut rows: Vec<Vec<TestResult>> = vec![Vec::new(); jobs.len()];
    let all = jobs.iter().map(|job| job.tests().len()).sum();
    let load = jobs.first().and_then(|job| job.thoroughness.load);
    let (deadline, mut load_began) = (Instant::now() + limits.total(), None::<Instant>);
    let cause = match process::spawn_supervisor(booking.as_slice(), |pipe| supervisor::run(site, limits, &pipe)) {
        Err(error) => format!("could not start a process: {error}"),
        Ok(mut supervisor) => loop {
            let ended = rows.iter().flatten().filter(|row| row.test != Test::PeerCopy).count();
            show(Progress { ended, all, load, loaded: load_began.map(|began| began.elapsed()).unwrap_or_default() });
            match supervisor.lines.next(deadline.min(Instant::now() + TICK)) {
                Line::Text(line) => match serde_json::from_slice(&line) {
                    Ok(Update::Row(position, row)) => row.put_among(&mut rows[position]),
                    Ok(Update::LoadBegins) => load_began = Some(Instant::now()),
                    Err(_) => {}
                },
                // Its workers have ended, so the devices are free for the caller's next step.
                Line::End => {
                    let _ = waitpid(supervisor.pid, None);
                    break "the test's supervisor ended without an answer".into();
                }
                Line::Late if Instant::now() < deadline => {}
                Line::Late => break "the test's supervisor did not answer".into(),
            }
        },
    };
    for (job, rows) in jobs.iter().zip(&mut rows) {
        let unanswered = TestResult::unanswered(job.tests(), rows);
        rows.extend(TestResult::stopped_at(&job.device, &unanswered, TestError::failed(&cause, PROCESS_HINT)));
        rows.sort_by_key(|row| row.test);
    }
    show(Progress { ended: all, all, load, loaded: Duration::ZERO });
    rows
}
