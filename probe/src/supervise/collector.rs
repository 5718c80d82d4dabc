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
struct Arrived {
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
    devices: BTreeMap<u32, Arrived>,
    links: BTreeMap<[BusId; 2], DriverLink>,
    /// Known only while devices are read one by one.
    being_read: Option<u32>,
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
            devices: BTreeMap::new(),
            links: BTreeMap::new(),
            being_read: None,
            took_for_unfenced: None,
            crash: None,
            is_done: false,
        };
        collector.spawn_worker();
        collector
    }

    fn spawn_worker(&mut self) {
        self.being_read = None;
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

    fn device(&mut self, position: u32) -> &mut Arrived {
        self.devices.entry(position).or_default()
    }

    pub fn unfinished(&self) -> Vec<u32> {
        self.devices.iter().filter(|(_, device)| !device.is_finished).map(|(&position, _)| position).collect()
    }

    fn is_fenced(&self, position: u32) -> bool {
        self.plan.is_fenced(position, self.devices.len(), self.devices[&position].record.as_ref())
    }

    /// How long the whole scan may take, once it waits for nothing but fenced devices.
    fn patience(&self) -> Option<Duration> {
        let took = self.took_for_unfenced?;
        self.unfinished()
            .into_iter()
            .all(|position| self.is_fenced(position))
            .then_some(took * 2 + PATIENCE_WITH_FENCED)
    }

    fn record(&mut self, event: Event) {
        match event {
            Event::Driver(driver) => self.scan.driver = Some(driver),
            Event::Expect(count) => {
                for position in 0..count {
                    self.device(position);
                }
            }
            Event::Started(position) => {
                self.being_read = Some(position);
                self.device(position).is_finished = false;
            }
            Event::Device { position, record, is_settled } => {
                let device = self.device(position);
                // A worker that starts over must not replace a row with less.
                if is_settled || !device.is_settled {
                    device.record = Some(*record);
                    device.is_settled = is_settled;
                }
            }
            Event::Processes { position, processes } => self.device(position).processes = processes,
            Event::Finished(position) => self.device(position).is_finished = true,
            Event::FencedNext => {
                self.took_for_unfenced.get_or_insert(self.began.elapsed());
                self.being_read = None;
            }
            Event::Link(mut link) => {
                link.ends.sort();
                self.links.insert(link.ends, link);
            }
            Event::Done(failure) => {
                self.is_done = true;
                // Where nvidia-smi is missing too, NVML's crash is the cause worth telling.
                let has_nothing_but_failure = failure.is_some() && self.devices.is_empty();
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
            let finished = self.devices.iter().filter(|(_, device)| device.is_finished);
            self.attempt.skip.extend(finished.map(|(&position, _)| position));
        }
        let culprit = self.being_read.filter(|&position| !self.device(position).is_finished);
        let can_try_nvidia_smi =
            self.plan.family.reader == Reader::Nvidia && self.attempt.interface == NvidiaInterface::Either;
        if let Some(position) = culprit {
            self.blame(position, &format!("the driver {ending}"));
            self.attempt.one_by_one = self.plan.settings.one_by_one;
        } else if !self.unfinished().is_empty() && !self.attempt.one_by_one {
            self.attempt.one_by_one = true;
        } else if self.devices.is_empty() && can_try_nvidia_smi {
            self.attempt.interface = NvidiaInterface::NvidiaSmi;
        } else {
            return self.give_up(ending);
        }
        if self.took_for_unfenced.is_some() && self.unfinished().is_empty() {
            (self.is_done, self.crash) = (true, None);
            return;
        }
        self.crash = Some(ending);
        self.spawn_worker();
    }

    fn blame(&mut self, position: u32, cause: &str) {
        let plan = self.plan;
        let device = self.device(position);
        device.record = Some(interrupted(plan, position, device, cause));
        device.is_settled = true;
        device.is_finished = true;
        device.has_crashed = true;
        self.attempt.skip.insert(position);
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
        self.is_cut_short()
            || self.devices.iter().any(|(&position, device)| device.has_crashed && !self.is_fenced(position))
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
        for (&position, device) in &self.devices {
            scan.records.push(match &device.record {
                Some(record) if device.is_finished => record.clone(),
                _ => interrupted(self.plan, position, device, &format!("the driver {cause}")),
            });
            scan.processes.extend(device.processes.iter().cloned());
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
        } else if !self.unfinished().is_empty() {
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
fn interrupted(plan: &Plan, position: u32, device: &Arrived, cause: &str) -> DeviceRecord {
    let mut record = device.record.clone().unwrap_or_else(|| plan.family.new_record(Some(position)));
    if device.is_settled {
        record.signals.complain(format!("{cause} while its health, processes or links were read"));
        for holder in record.holders_mut().iter_mut().filter(|holder| holder.in_use.is_absent()) {
            holder.in_use = Seen::Unreadable(cause.into());
        }
    } else {
        record.mark_lost(cause, None);
    }
    record
}
