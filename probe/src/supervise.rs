//! Runs a reader so that nothing it does can hurt or hold up the caller.
//!
//! ```text
//! gpu-probe ── supervisor ── worker ── vendor tool
//! ```
//!
//! A cancel kills `gpu-probe` alone. The supervisor has a session of its own, holds the family's
//! lock, and outlives the worker, the only process that runs driver code. This file is the caller's side.

mod collector;
pub mod keeper;
pub mod lines;
pub mod process;
mod supervisor;

use std::io;
use std::time::{Duration, Instant};

use lines::Line;
use nix::sys::wait::waitpid;
use process::Child;
use supervisor::WAITER_SLACK;

use crate::family::Family;
use crate::model::problem::Failure;
use crate::model::scan::FamilyScan;
use crate::worker::protocol::Plan;

/// How long after its answer a supervisor is waited for, so that it is seldom left an orphan.
const EXIT_PATIENCE: Duration = Duration::from_millis(200);

/// A scan under way.
pub struct Pending {
    family: &'static Family,
    supervisor: io::Result<Child>,
    deadline: Instant,
}

/// Forks, so the process must still have one thread.
pub fn start(plan: &Plan) -> Pending {
    let deadline = Instant::now() + plan.settings.timeout;
    let supervisor = process::spawn_supervisor(&[], |pipe| supervisor::run(plan, deadline, pipe));
    Pending { family: plan.family, supervisor, deadline }
}

pub fn await_scans(all: &mut [Pending]) -> Vec<(&'static Family, FamilyScan)> {
    let mut scans = Vec::new();
    for pending in all {
        scans.push((pending.family, receive(pending).unwrap_or_else(FamilyScan::failed)));
    }
    scans
}

/// A supervisor ends some time after its answer, once the driver has shut down.
pub fn await_exits(all: Vec<Pending>) {
    let patience = Instant::now() + EXIT_PATIENCE;
    for pending in all {
        // Its pipe closes when it exits.
        if let Ok(mut supervisor) = pending.supervisor
            && let Line::End = supervisor.lines.next(patience)
        {
            let _ = waitpid(supervisor.pid, None);
        }
    }
}

fn receive(pending: &mut Pending) -> Result<FamilyScan, Failure> {
    let supervisor = match &mut pending.supervisor {
        Ok(supervisor) => supervisor,
        Err(error) => return Err(Failure::probe_failed(format!("could not start a process: {error}"))),
    };
    match supervisor.lines.next(pending.deadline + WAITER_SLACK + EXIT_PATIENCE) {
        Line::Text(line) => serde_json::from_slice(&line).map_err(|error| Failure::probe_failed(error.to_string())),
        Line::End => Err(Failure::probe_failed("the probe's supervisor ended without an answer")),
        Line::Late => Err(Failure::timeout("the probe's supervisor did not answer")),
    }
}
