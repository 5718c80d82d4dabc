//! The supervisor of a device test: it gives each device a worker, and takes them through the steps together.

use std::io::{ErrorKind, PipeWriter};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use super::job::TestLimits;
use super::lock;
use super::result::TestError;
use super::run::{self, CANCEL_PAUSE, Run, Site, Update, is_waiting, not_started};
use crate::supervise::process;

pub fn run(site: Site, limits: &TestLimits, caller: &PipeWriter) {
    let began = Instant::now();
    let mut runs: Vec<Run> = (0..site.jobs.len()).map(|position| Run::of_device(site, position, caller)).collect();
    follow_all(&mut runs, began, limits.side_by_side);
    copy_in_turn(&mut runs, limits, site.host_root, caller);
    if !limits.load.is_zero() {
        run::tell(caller, &Update::LoadBegins);
        step_together(&mut runs, limits.load);
        copy_between_pairs(site, &runs, limits, caller);
        step_together(&mut runs, limits.one_turn);
    }
    process::end_all(runs.into_iter().filter_map(Run::into_worker).collect());
}

/// The workers run side by side. Each is heard in turn, so that a failure is recorded as it happens.
fn follow_all(runs: &mut [Run], began: Instant, limit: Duration) {
    let mut under_way: Vec<&mut Run> = runs.iter_mut().collect();
    while !under_way.is_empty() {
        let moment = CANCEL_PAUSE / under_way.len() as u32;
        under_way.retain_mut(|run| !run.follow_for(moment, began, limit));
    }
}

fn step_together(runs: &mut [Run], limit: Duration) {
    runs.iter_mut().for_each(Run::give_turn);
    follow_all(runs, Instant::now(), limit);
}

/// Devices share a bus, so they time their copies in turn.
fn copy_in_turn(runs: &mut [Run], limits: &TestLimits, host_root: &Path, caller: &PipeWriter) {
    let last_start = Instant::now() + limits.all_turns - limits.one_turn;
    for run in runs.iter_mut().filter(|run| run.is_under_way()) {
        match await_bus(host_root, last_start, caller) {
            Ok(_bus) => {
                run.give_turn();
                run.follow(Instant::now(), limits.one_turn);
            }
            Err(error) => run.stop(error),
        }
    }
}

/// Each pair has a worker of its own, so that a hang costs no other. The devices' own workers have closed their
/// contexts, and still hold their locks. CUDA offers MIG instances no path to a peer.
fn copy_between_pairs(site: Site, runs: &[Run], limits: &TestLimits, caller: &PipeWriter) {
    let Site { jobs, host_root, .. } = site;
    let is_fit = |&position: &usize| runs[position].is_under_way() && jobs[position].device.parent_uuid.is_none();
    let fit: Vec<usize> = (0..jobs.len()).filter(is_fit).collect();
    let last_start = Instant::now() + limits.all_pairs;
    for (place, &one) in fit.iter().enumerate() {
        for &other in &fit[place + 1..] {
            let mut run = Run::of_pair(site, [one, other], caller);
            match await_bus(host_root, last_start, caller) {
                Ok(_bus) => {
                    run.start(&[]);
                    run.follow(Instant::now(), limits.one_turn);
                    process::end_all(Vec::from_iter(run.into_worker()));
                }
                Err(error) => run.stop(error),
            }
        }
    }
}

/// Another caller may be timing the copies of other devices.
fn await_bus(host_root: &Path, deadline: Instant, caller: &PipeWriter) -> Result<OwnedFd, TestError> {
    while Instant::now() < deadline && is_waiting(caller) {
        match lock::take(host_root, lock::BUS) {
            Ok(lock) => return Ok(lock),
            Err(error) if error.kind() == ErrorKind::AddrInUse => std::thread::sleep(CANCEL_PAUSE),
            Err(error) => return Err(not_started(&error)),
        }
    }
    Err(TestError::busy("the copies of other devices used up the time"))
}
