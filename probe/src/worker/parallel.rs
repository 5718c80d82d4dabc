//! Reads devices side by side, so that one which is slow to open or hangs delays no other.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Scope};
use std::time::Duration;

use super::protocol::{Event, Plan, Sink};
use crate::model::limits::MAX_DEVICES;
use crate::model::problem::Failure;
use crate::model::record::DeviceRecord;

/// Devices that are each read within this time need no threads, which would cost more than they save.
const QUICK_READING: Duration = Duration::from_millis(2);

/// A reader calls this as soon as it knows a device's address and UUID. If that says true, the reader stops, and is
/// called again for that device after all others.
pub type MustWait<'a> = &'a (dyn Fn(&DeviceRecord) -> bool + Sync);

/// Calls `read` for the position of each of `count` devices. Fenced devices come last, so that they can hold up no other.
pub fn each_device(plan: &Plan, sink: &Sink, count: usize, read: impl Fn(u32, MustWait) + Sync) -> Result<(), Failure> {
    let fenced = read_unfenced(plan, sink, count, &read)?;
    read_fenced(sink, fenced, &read);
    Ok(())
}

/// For devices that were all read at once, as by a tool.
pub fn send_all(sink: &Sink, records: &[&DeviceRecord]) -> Result<(), Failure> {
    expect(sink, records.len())?;
    for (position, record) in (0..).zip(records) {
        sink.settle(position, record);
        sink.send(Event::Finished(position));
    }
    Ok(())
}

fn expect(sink: &Sink, count: usize) -> Result<(), Failure> {
    if count > MAX_DEVICES {
        let detail = format!("{count} devices of one family are more than the limit of {MAX_DEVICES}");
        return Err(Failure::probe_failed(detail));
    }
    sink.send(Event::Expect(count as u32));
    Ok(())
}

/// Returns the positions of the fenced devices.
pub fn read_unfenced(
    plan: &Plan,
    sink: &Sink,
    count: usize,
    read: &(impl Fn(u32, MustWait) + Sync),
) -> Result<Vec<u32>, Failure> {
    expect(sink, count)?;
    let positions = (0..count as u32).filter(|position| !sink.attempt.skip.contains(position));
    let (mut fenced, others): (Vec<u32>, Vec<u32>) =
        positions.partition(|&position| plan.is_fenced(position, count, None));
    let found_fenced = Mutex::new(Vec::new());
    run(sink, others, &|position| {
        let must_wait = OnceLock::new();
        read(position, &|record| *must_wait.get_or_init(|| plan.is_fenced(position, count, Some(record))));
        if must_wait.get() == Some(&true) {
            found_fenced.lock().unwrap_or_else(PoisonError::into_inner).push(position);
        } else {
            sink.send(Event::Finished(position));
        }
    });
    fenced.extend(found_fenced.into_inner().unwrap_or_else(PoisonError::into_inner));
    Ok(fenced)
}

pub fn read_fenced(sink: &Sink, positions: Vec<u32>, read: &(impl Fn(u32, MustWait) + Sync)) {
    if positions.is_empty() {
        return;
    }
    sink.send(Event::FencedNext);
    run(sink, positions, &|position| {
        match sink.attempt.stuck.get(&position) {
            Some(record) => sink.settle(position, record),
            None => read(position, &|_| false),
        }
        sink.send(Event::Finished(position));
    });
}

fn run(sink: &Sink, positions: Vec<u32>, read: &(impl Fn(u32) + Sync)) {
    if sink.attempt.one_by_one || positions.len() <= 1 {
        for position in positions {
            sink.send(Event::Started(position));
            read(position);
        }
    } else {
        side_by_side(&Queue(Mutex::new(positions.into_iter())), read);
    }
}

/// The positions that no thread has taken yet.
struct Queue(Mutex<std::vec::IntoIter<u32>>);

impl Queue {
    fn take(&self) -> Option<u32> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).next()
    }

    fn len(&self) -> usize {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    /// Returns once no position has been taken for a while, or none is left.
    fn await_standstill(&self) {
        loop {
            let left_before = self.len();
            thread::park_timeout(QUICK_READING);
            let left = self.len();
            if left == 0 || left == left_before {
                return;
            }
        }
    }
}

/// This thread works through the queue. If it is held up, a helper takes what is left.
fn side_by_side(queue: &Queue, read: &(impl Fn(u32) + Sync)) {
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, move || {
            queue.await_standstill();
            give_each_a_thread(scope, queue, read);
        });
        while let Some(position) = queue.take() {
            read(position);
        }
        // If no helper could be started, the loop above has read every device in turn.
        if let Ok(helper) = helper {
            helper.thread().unpark();
        }
    });
}

fn give_each_a_thread<'a>(scope: &'a Scope<'a, '_>, queue: &Queue, read: &'a (impl Fn(u32) + Sync)) {
    while let Some(position) = queue.take() {
        let thread = thread::Builder::new().spawn_scoped(scope, move || read(position));
        if thread.is_err() {
            read(position);
        }
    }
}
