//! One worker of a device test, as its supervisor sees it: its rows are passed on, and those that it cannot send are
//! sent for it.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::job::TestJob;
use super::result::{Test, TestError, TestEvent, TestResult};
use super::{lock, remember};
use crate::state::folder::Folder;
use crate::supervise::lines::{self, Line};
use crate::supervise::process::Worker;
use crate::worker::tester::{self, Supervisor};

/// How soon a cancel is noticed.
pub const CANCEL_PAUSE: Duration = Duration::from_millis(50);
/// How long a worker that has closed its pipe may take to die.
const REAP_PATIENCE: Duration = Duration::from_secs(1);

pub const PROCESS_HINT: &str =
    "Run gpu-probe test on the host as the server's user, and look at that user's limits on processes and files.";
const DRIVER_HINT: &str = "Look for an Xid in the kernel log, and reset the device. \
                           If the driver is only slow, raise gpu_config.timeout.";
const PAIR_HINT: &str = "Copies between GPUs most often hang on a translating IOMMU, or on ACS in a PCIe bridge. Boot \
                         with iommu=pt, turn ACS off, and look for an Xid in the kernel log.";

/// What the supervisor sends to its caller.
#[derive(Serialize, Deserialize)]
pub enum Update {
    /// With the position of its job.
    Row(usize, Box<TestResult>),
    LoadBegins,
}

pub fn tell(mut caller: &PipeWriter, update: &Update) {
    let _ = caller.write_all(&lines::json_line(update));
}

pub fn is_waiting(caller: &PipeWriter) -> bool {
    lines::has_reader_after(caller, Duration::ZERO)
}

pub fn not_started(error: &io::Error) -> TestError {
    TestError::failed(format!("could not start the test: {error}"), PROCESS_HINT)
}

/// The worker's ends of its two pipes.
struct Pipes<'a> {
    events: &'a PipeWriter,
    turn: &'a PipeReader,
}

impl Supervisor for Pipes<'_> {
    fn send(&self, event: TestEvent) {
        let _ = { self.events }.write_all(&lines::json_line(&event));
    }

    fn await_turn(&self) -> bool {
        self.send(TestEvent::AwaitsTurn);
        { self.turn }.read_exact(&mut [0]).is_ok()
    }

    /// With no event asked for, poll answers only for a pipe that has been closed.
    fn is_waiting(&self) -> bool {
        poll(&mut [PollFd::new(self.turn.as_fd(), PollFlags::empty())], PollTimeout::ZERO) != Ok(1)
    }
}

/// What all workers of a test have in common.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub jobs: &'a [TestJob],
    pub host_root: &'a Path,
    pub folder: Option<&'a Folder>,
}

pub struct Run<'a> {
    site: Site<'a>,
    /// Of its job among all.
    position: usize,
    /// That of the other job, if this is a pair.
    peer: Option<usize>,
    caller: &'a PipeWriter,
    worker: Option<Worker>,
    /// A byte lets the worker take its next step. It is closed once the run is over.
    turn: Option<PipeWriter>,
    rows: Vec<TestResult>,
}

impl<'a> Run<'a> {
    /// It is started. Only the worker keeps the lock, so the device is free exactly when the worker has gone.
    pub fn of_device(site: Site<'a>, position: usize, caller: &'a PipeWriter) -> Run<'a> {
        let mut run = Run { site, position, peer: None, caller, worker: None, turn: None, rows: Vec::new() };
        match lock::take(site.host_root, &site.jobs[position].selector) {
            Ok(lock) => run.start(&[lock.as_raw_fd()]),
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                run.stop(TestError::busy("another caller is testing it"))
            }
            Err(error) => run.stop(not_started(&error)),
        }
        run
    }

    /// It is not yet started.
    pub fn of_pair(site: Site<'a>, [position, peer]: [usize; 2], caller: &'a PipeWriter) -> Run<'a> {
        Run { site, position, peer: Some(peer), caller, worker: None, turn: None, rows: Vec::new() }
    }

    /// The worker shares the descriptors in `keep`.
    pub fn start(&mut self, keep: &[RawFd]) {
        if let Err(error) = self.spawn(keep) {
            self.stop(not_started(&error));
        }
    }

    fn spawn(&mut self, keep: &[RawFd]) -> io::Result<()> {
        let (workers_end, turn) = io::pipe()?;
        let (job, peer) = (&self.site.jobs[self.position], self.peer.map(|peer| &self.site.jobs[peer]));
        self.worker = Some(Worker::spawn(&[keep, &[workers_end.as_raw_fd()]].concat(), |events| {
            // With its supervisor gone, nothing else would free the device if this process hung.
            let _ = prctl::set_pdeathsig(Signal::SIGKILL);
            let pipes = Pipes { events: &events, turn: &workers_end };
            match peer {
                None => tester::run(job, &pipes),
                Some(peer) => tester::run_pair([job, peer], &pipes),
            }
        })?);
        self.turn = Some(turn);
        Ok(())
    }

    pub fn is_under_way(&self) -> bool {
        self.turn.is_some()
    }

    /// This closes the pipe of turns, which ends a load.
    pub fn into_worker(self) -> Option<Worker> {
        self.worker
    }

    /// After a cancel, no further step begins.
    pub fn give_turn(&mut self) {
        if let Some(turn) = self.turn.as_mut().filter(|_| is_waiting(self.caller)) {
            let _ = turn.write_all(&[0]);
        }
    }

    /// Passes rows on until the worker awaits its turn or is done, or the caller has gone.
    pub fn follow(&mut self, began: Instant, limit: Duration) {
        while !self.follow_for(CANCEL_PAUSE, began, limit) {}
    }

    /// The same for a moment. Says whether it has come that far.
    pub fn follow_for(&mut self, moment: Duration, began: Instant, limit: Duration) -> bool {
        let (deadline, hint) = (began + limit, if self.peer.is_some() { PAIR_HINT } else { DRIVER_HINT });
        while self.is_under_way() {
            let Some(worker) = &mut self.worker else { break };
            match worker.lines.next(deadline.min(Instant::now() + moment)) {
                Line::Text(line) => match serde_json::from_slice(&line) {
                    Ok(TestEvent::Row(row)) => self.send(*row),
                    Ok(TestEvent::AwaitsTurn) => break,
                    Ok(TestEvent::Done) => self.turn = None,
                    // The driver could write anything to any descriptor.
                    Err(_) if is_waiting(self.caller) => {}
                    Err(_) => break,
                },
                // Only now, so that the rows from before a cancel are all recorded.
                _ if !is_waiting(self.caller) => break,
                Line::Late if Instant::now() < deadline => return false,
                Line::Late => {
                    let detail = format!("the driver did not answer within {}", humantime::format_duration(limit));
                    self.stop(TestError::failed(detail, hint));
                }
                Line::End => {
                    let ending = worker.reap(Instant::now() + REAP_PATIENCE);
                    if ending.is_some() {
                        self.worker = None;
                    }
                    self.stop(TestError::failed(format!("the driver {}", ending.as_deref().unwrap_or("ended")), hint));
                }
            }
        }
        true
    }

    fn send(&mut self, row: TestResult) {
        let of_peer = self.peer.filter(|&peer| self.site.jobs[peer].device.uuid == row.uuid);
        let position = of_peer.unwrap_or(self.position);
        if let Some(folder) = self.site.folder {
            remember::at_once(folder, &self.site.jobs[position], &row);
        }
        tell(self.caller, &Update::Row(position, Box::new(row.clone())));
        row.put_among(&mut self.rows);
    }

    /// Sends the rows that the worker has not.
    pub fn stop(&mut self, error: TestError) {
        self.turn = None;
        let rows = match self.peer {
            Some(peer) => self.missing_rows_of_pair(&self.site.jobs[peer], &error),
            None => self.missing_rows_of_device(error),
        };
        for row in rows {
            self.send(row);
        }
    }

    fn missing_rows_of_device(&self, mut error: TestError) -> Vec<TestResult> {
        let job = &self.site.jobs[self.position];
        let unanswered = TestResult::unanswered(job.tests(), &self.rows);
        if unanswered.is_empty() {
            error.detail += " as the context was closed";
            return vec![TestResult::not_passed(&job.device, Test::Context, error)];
        }
        TestResult::stopped_at(&job.device, &unanswered, error)
    }

    fn missing_rows_of_pair(&self, peer: &TestJob, error: &TestError) -> Vec<TestResult> {
        let (one, other) = (&self.site.jobs[self.position].device, &peer.device);
        let mut rows = Vec::new();
        for (from, to) in [(one, other), (other, one)] {
            if !self.rows.iter().any(|row| row.uuid == from.uuid) {
                let row = TestResult::not_passed(from, Test::PeerCopy, error.clone());
                rows.push(TestResult { peer_uuid: to.uuid.clone(), ..row });
            }
        }
        rows
    }
}
