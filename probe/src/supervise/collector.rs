//! Gathers a worker's events into a scan, and works around its crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use super::lines::Line;
use super::process::Worker;
use crate::family::Reader;
use crate::model::bus_id::BusId;
use crate::model::clock;
use crate::model::problem::{Failure, HostStatus};
use crate::model::record::{DeviceProcess, DeviceRecord};
use crate::model::scan::{DriverLink, FamilyScan};
use crate::model::seen::Seen;
use crate::source::NvidiaInterface;
use crate::worker;
use crate::worker::protocol::{Attempt, Event, Plan, Sink};

/// A fenced device gets as long as all the others took, and this much more.
const PATIENCE_WITH_FENCED: Duration = Duration::from_millis(500);

/// What has arrived of one device.
#[derive(Default)]
struct Slot {
    record: Option<DeviceRecord>,
    is_settled: bool,
    is_finished: bool,
    has_crashed: bool,
    processes: Vec<DeviceProcess>,
}

pub struct Collector<'a> {
    plan: &'a Plan<'a>,
    lock: Option<RawFd>,
    attempt: Attempt,
    worker: Option<Worker>,
    began: Instant,
    scan: FamilyScan,
    slots: BTreeMap<u32, Slot>,
    links: BTreeMap<[BusId; 2], DriverLink>,
    /// Known only while devices are read one by one.
    slot_being_read: Option<u32>,
    /// How long it took until only fenced devices were left.
    took_for_unfenced: Option<Duration>,
    /// A crash that is not yet explained or worked around.
    crash: Option<String>,
    is_done: bool,
}

impl<'a> Collector<'a> {
    pub fn start(plan: &'a Plan, lock: Option<RawFd>, stuck: BTreeMap<u32, DeviceRecord>) -> Collector<'a> {
        let mut collector = Collector {
            plan,
            lock,
            attempt: Attempt {
                interface: plan.interface,
                one_by_one: plan.settings.one_by_one,
                skip: BTreeSet::new(),
                stuck,
            },
            worker: None,
            began: Instant::now(),
            scan: FamilyScan::begin(),
            slots: BTreeMap::new(),
            links: BTreeMap::new(),
            slot_being_read: None,
            took_for_unfenced: None,
            crash: None,
            is_done: false,
        };
        collector.spawn_worker();
        collector
    }

    fn spawn_worker(&mut self) {
        self.slot_being_read = None;
        let read = |pipe| worker::read(self.plan, &Sink::new(pipe, self.attempt.clone()));
        match Worker::spawn(self.lock.as_slice(), read) {
            Ok(worker) => self.worker = Some(worker),
            Err(error) => self.give_up(format!("could not be given a process: {error}")),
        }
    }

    /// Returns early once the scan is complete, or only fenced devices hold it up.
    pub fn run_until(&mut self, deadline: Instant) {
        while !self.is_done {
            let deadline = self.patience().map_or(deadline, |patience| deadline.min(self.began + patience));
            let Some(worker) = &mut self.worker else { return };
            match worker.lines.next(deadline) {
                Line::Late => return,
                Line::Text(line) => {
                    // The driver could write anything to any descriptor.
                    if let Ok(event) = serde_json::from_slice(&line) {
                        self.record(event);
                    }
                }
                Line::End => match worker.reap(deadline) {
                    Some(ending) => self.recover(ending),
                    None => return,
                },
            }
        }
    }

    fn slot(&mut self, number: u32) -> &mut Slot {
        self.slots.entry(number).or_default()
    }

    pub fn open_slots(&self) -> Vec<u32> {
        self.slots.iter().filter(|(_, slot)| !slot.is_finished).map(|(&number, _)| number).collect()
    }

    fn is_fenced(&self, number: u32) -> bool {
        self.plan.is_fenced(number, self.slots.len(), self.slots[&number].record.as_ref())
    }

    /// How long the whole scan may take, once it waits for nothing but fenced devices.
    fn patience(&self) -> Option<Duration> {
        let took = self.took_for_unfenced?;
        self.open_slots().into_iter().all(|number| self.is_fenced(number)).then_some(took * 2 + PATIENCE_WITH_FENCED)
    }

    fn record(&mut self, event: Event) {
        match event {
            Event::Driver(driver) => self.scan.driver = Some(driver),
            Event::Expect(count) => {
                for number in 0..count {
                    self.slot(number);
                }
            }
            Event::Started(slot) => {
                self.slot_being_read = Some(slot);
                self.slot(slot).is_finished = false;
            }
            Event::Device { slot, record, is_settled } => {
                let slot = self.slot(slot);
                // A worker that starts over must not replace a row with less.
                if is_settled || !slot.is_settled {
                    slot.record = Some(*record);
                    slot.is_settled = is_settled;
                }
            }
            Event::Processes { slot, processes } => self.slot(slot).processes = processes,
            Event::Finished(slot) => self.slot(slot).is_finished = true,
            Event::FencedNext => {
                self.took_for_unfenced.get_or_insert(self.began.elapsed());
                self.slot_being_read = None;
            }
            Event::Link(mut link) => {
                link.ends.sort();
                self.links.insert(link.ends, link);
            }
            Event::Done(failure) => {
                self.is_done = true;
                // Where nvidia-smi is missing too, NVML's crash is the cause worth telling.
                let has_nothing_but_failure = failure.is_some() && self.slots.is_empty();
                if !has_nothing_but_failure {
                    self.crash = None;
                }
                self.scan.failure = failure;
            }
        }
    }

    /// Side by side, a crash takes every device with it. One by one, it shows which is to blame.
    fn recover(&mut self, ending: String) {
        self.worker = None;
        if self.took_for_unfenced.is_some() {
            let finished = self.slots.iter().filter(|(_, slot)| slot.is_finished);
            self.attempt.skip.extend(finished.map(|(&number, _)| number));
        }
        let culprit = self.slot_being_read.filter(|&number| !self.slot(number).is_finished);
        let can_try_nvidia_smi =
            self.plan.family.reader == Reader::Nvidia && self.attempt.interface == NvidiaInterface::Either;
        if let Some(number) = culprit {
            self.blame(number, &format!("the driver {ending}"));
            self.attempt.one_by_one = self.plan.settings.one_by_one;
        } else if !self.open_slots().is_empty() && !self.attempt.one_by_one {
            self.attempt.one_by_one = true;
        } else if self.slots.is_empty() && can_try_nvidia_smi {
            self.attempt.interface = NvidiaInterface::NvidiaSmi;
        } else {
            return self.give_up(ending);
        }
        if self.took_for_unfenced.is_some() && self.open_slots().is_empty() {
            (self.is_done, self.crash) = (true, None);
            return;
        }
        self.crash = Some(ending);
        self.spawn_worker();
    }

    fn blame(&mut self, number: u32, cause: &str) {
        let plan = self.plan;
        let slot = self.slot(number);
        slot.record = Some(interrupted(plan, number, slot, cause));
        slot.is_settled = true;
        slot.is_finished = true;
        slot.has_crashed = true;
        self.attempt.skip.insert(number);
    }

    fn give_up(&mut self, ending: String) {
        self.crash = Some(ending);
        self.is_done = true;
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Whether something has hung or crashed that is not known to be a fenced device.
    fn is_cut_short(&self) -> bool {
        (!self.is_done || self.crash.is_some()) && self.patience().is_none()
    }

    /// Whether it counts towards `max_errors`.
    pub fn is_failure(&self) -> bool {
        self.is_cut_short() || self.slots.iter().any(|(&number, slot)| slot.has_crashed && !self.is_fenced(number))
    }

    /// What is known now. Whatever is still open has crashed or timed out.
    pub fn conclude(&self) -> FamilyScan {
        let in_milliseconds = |patience: Duration| Duration::from_millis(patience.as_millis() as u64);
        let limit = self.patience().map_or(Duration::MAX, in_milliseconds).min(self.plan.settings.timeout);
        let cause = match &self.crash {
            Some(ending) if self.is_done => ending.clone(),
            _ => format!("did not answer within {}", humantime::format_duration(limit)),
        };
        // A fenced device that is slow must not make the driver seem so.
        let took = self.took_for_unfenced.unwrap_or_else(|| self.began.elapsed());
        let mut scan = FamilyScan { took, ended: clock::since_boot(), ..self.scan.clone() };
        for (&number, slot) in &self.slots {
            scan.records.push(match &slot.record {
                Some(record) if slot.is_finished => record.clone(),
                _ => interrupted(self.plan, number, slot, &format!("the driver {cause}")),
            });
            scan.processes.extend(slot.processes.iter().cloned());
        }
        scan.links = self.links.values().cloned().collect();
        if self.is_cut_short() {
            scan.failure = self.failure(&scan, &cause);
        }
        scan
    }

    fn failure(&self, scan: &FamilyScan, cause: &str) -> Option<Failure> {
        let detail = format!("the {} driver or its tool {cause}", self.plan.family.vendor);
        let failure = if self.is_done { Failure::probe_failed(detail) } else { Failure::timeout(detail) };
        if !scan.records.iter().any(|record| record.answers()) {
            Some(failure)
        } else if !self.open_slots().is_empty() {
            // Some devices answered, and the rows of the others already tell what happened.
            None
        } else {
            Some(Failure { status: HostStatus::Degraded, ..failure })
        }
    }

    pub fn into_worker(self) -> Option<Worker> {
        self.worker
    }
}

/// The record of a device whose reading never ended.
fn interrupted(plan: &Plan, number: u32, slot: &Slot, cause: &str) -> DeviceRecord {
    let mut record = slot.record.clone().unwrap_or_else(|| plan.family.new_record(Some(number)));
    if slot.is_settled {
        record.signals.complain(format!("{cause} while its health, processes or links were read"));
        for holder in record.holders_mut().iter_mut().filter(|holder| holder.in_use.is_absent()) {
            holder.in_use = Seen::Unreadable(cause.into());
        }
    } else {
        record.mark_lost(cause, None);
    }
    record
}
