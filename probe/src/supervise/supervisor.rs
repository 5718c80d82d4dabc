//! The life of a supervisor: it uses another caller's scan, waits for one, or has a worker make its own.

use std::collections::BTreeMap;
use std::io::{PipeWriter, Write};
use std::time::{Duration, Instant};

use super::collector::Collector;
use super::lines;
use crate::model::problem::Failure;
use crate::model::record::DeviceRecord;
use crate::model::scan::FamilyScan;
use crate::state::scans::{CacheDecision, ScanCache};
use crate::worker::protocol::Plan;

/// Lets a caller that waits on another's probe receive what that probe has at its own deadline.
pub const WAITER_SLACK: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);

/// The waiting `gpu-probe`, which gets one answer. It may have been cancelled.
struct Caller {
    /// It stays open after the answer, as its closing tells the caller that the supervisor has ended.
    pipe: PipeWriter,
    is_answered: bool,
}

impl Caller {
    fn answer(&mut self, scan: &FamilyScan) {
        if !self.is_answered {
            let _ = self.pipe.write_all(&lines::json_line(scan));
        }
        self.is_answered = true;
    }
}

pub fn run(plan: &Plan, deadline: Instant, pipe: PipeWriter) {
    let mut caller = Caller { pipe, is_answered: false };
    let last_moment = deadline + WAITER_SLACK;
    let mut cache = ScanCache::open(plan);
    let mut pause = Duration::from_millis(1);
    loop {
        match cache.decide() {
            CacheDecision::Use(scan) => return caller.answer(&scan),
            CacheDecision::Scan(stuck) => return scan(plan, &cache, stuck, last_moment, &mut caller),
            CacheDecision::Wait => {}
        }
        if Instant::now() > last_moment {
            let vendor = plan.family.vendor;
            let detail = format!("an earlier probe of the {vendor} driver has not ended, and no second one is started");
            return caller.answer(&FamilyScan::failed(Failure::timeout(detail)));
        }
        if !lines::has_reader_after(&caller.pipe, pause) {
            return;
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// `stuck` has the fenced devices that are not to be touched.
fn scan(
    plan: &Plan,
    cache: &ScanCache,
    stuck: BTreeMap<u32, DeviceRecord>,
    callers_last_moment: Instant,
    caller: &mut Caller,
) {
    // Others share the result, so it gets the whole timeout even if this caller spent some waiting.
    let deadline = Instant::now() + plan.settings.timeout;
    let mut collector = Collector::start(plan, cache.lock_descriptor(), stuck);
    if callers_last_moment < deadline {
        collector.run_until(callers_last_moment);
        if !collector.is_done() {
            caller.answer(&collector.conclude());
        }
    }
    collector.run_until(deadline);
    let (scan, is_done) = (collector.conclude(), collector.is_done());
    cache.store(&scan, collector.is_failure());
    if !is_done {
        cache.mark_stuck(&scan, collector.unfinished());
    }
    caller.answer(&scan);

    if let Some(mut worker) = collector.into_worker()
        && !worker.has_ended_by(deadline)
    {
        if is_done {
            cache.mark_stuck(&scan, Vec::new());
        }
        worker.outlive(plan.settings.timeout);
    }
    cache.clear_stuck();
}
