//! Runs a reader so that nothing it does can hurt or hold up the caller.
//!
//! ```text
//! gpu-probe ── supervisor ── worker ── vendor tool
//! ```
//!
//! A cancel kills `gpu-probe` alone. The supervisor has a session of its own, holds the family's
//! lock, and outlives the worker, the only process that runs driver code.

mod job;
mod process;
mod shared;

use std::io::{PipeReader, PipeWriter, Write};
use std::time::{Duration, Instant};

use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use crate::problem::Fault;
use crate::readers::Plan;
use crate::reading::{Reading, since_boot};
use job::Job;
use process::{Line, Lines};
use shared::{Shared, Turn};

/// Lets a caller that waits on another's probe receive what that probe has at its own deadline.
const WAITER_SLACK: Duration = Duration::from_millis(400);
/// How long after its answer a supervisor is waited for, so that it is seldom left an orphan.
const EXIT_PATIENCE: Duration = Duration::from_millis(200);

/// A reading under way.
pub struct Pending {
    supervisor: std::io::Result<(Pid, PipeReader)>,
    deadline: Instant,
}

/// Forks, so the process must still have one thread.
pub fn start(plan: &Plan) -> Pending {
    let deadline = Instant::now() + plan.settings.timeout;
    let supervisor = process::spawn_supervisor(|caller| supervise(plan, deadline, Caller(Some(caller))));
    Pending { supervisor, deadline }
}

pub fn finish(pending: Vec<Pending>) -> Vec<Reading> {
    let (readings, supervisors): (Vec<_>, Vec<_>) = pending.into_iter().map(receive).unzip();
    let patience = Instant::now() + EXIT_PATIENCE;
    for (pid, mut lines) in supervisors.into_iter().flatten() {
        if let Line::End = lines.next(patience) {
            let _ = waitpid(pid, None);
        }
    }
    readings
}

fn receive(pending: Pending) -> (Reading, Option<(Pid, Lines)>) {
    let (pid, mut lines) = match pending.supervisor {
        Ok((pid, pipe)) => (pid, Lines::new(pipe)),
        Err(error) => {
            return (Reading::failed(Fault::probe_failed(format!("could not start a process: {error}"))), None);
        }
    };
    let reading = match lines.next(pending.deadline + WAITER_SLACK + EXIT_PATIENCE) {
        Line::Text(line) => serde_json::from_slice(&line).map_err(|error| Fault::probe_failed(error.to_string())),
        Line::End => Err(Fault::probe_failed("the probe's supervisor ended without an answer")),
        Line::Late => Err(Fault::timeout("the probe's supervisor did not answer")),
    };
    (reading.unwrap_or_else(Reading::failed), Some((pid, lines)))
}

/// The waiting `gpu-probe`, which gets one answer. It may have been cancelled.
struct Caller(Option<PipeWriter>);

impl Caller {
    /// Returns the pipe, whose closing tells the caller that the supervisor has ended.
    fn answer(&mut self, reading: &Reading) -> Option<PipeWriter> {
        let mut pipe = self.0.take()?;
        let _ = pipe.write_all(&process::json_line(reading));
        Some(pipe)
    }

    /// Sleeps, and says whether the caller is still there.
    fn is_waiting_after(&self, pause: Duration) -> bool {
        self.0.as_ref().is_some_and(|pipe| process::has_reader_after(pipe, pause))
    }
}

fn supervise(plan: &Plan, deadline: Instant, mut caller: Caller) {
    let shared = Shared::new(plan, since_boot());
    let mut pause = Duration::from_millis(1);
    loop {
        let reading = match shared.turn() {
            Turn::Probe => return probe(plan, &shared, deadline, caller),
            Turn::Use(reading) => *reading,
            Turn::Wait if Instant::now() > deadline + WAITER_SLACK => Reading::failed(Fault::timeout(format!(
                "an earlier probe of the {} driver has not ended, and no second one is started",
                plan.family.vendor
            ))),
            Turn::Wait if caller.is_waiting_after(pause) => {
                pause = (pause * 2).min(Duration::from_millis(25));
                continue;
            }
            Turn::Wait => return,
        };
        caller.answer(&reading);
        return;
    }
}

fn probe(plan: &Plan, shared: &Shared, caller_deadline: Instant, mut caller: Caller) {
    // Others share the result, so it gets the whole timeout even if this caller spent some waiting.
    let own_deadline = Instant::now() + plan.settings.timeout;
    let mut job = Job::start(plan, shared.lock_descriptor());
    let mut answered = None;
    if !job.run_until(own_deadline.min(caller_deadline + WAITER_SLACK)) && Instant::now() < own_deadline {
        answered = caller.answer(&job.conclude());
        job.run_until(own_deadline);
    }
    let reading = job.conclude();
    shared.store(&reading, job.is_failure());
    let _closed_on_exit = answered.or_else(|| caller.answer(&reading));
    job.outlive_worker(own_deadline, || shared.mark_stuck(&reading));
    shared.clear_stuck();
}
