//! Gathers a worker's events into a reading, and works around its crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::process::{self, Line, Lines};
use crate::bus_id::BusId;
use crate::device::Found;
use crate::family::NVIDIA;
use crate::problem::{Fault, HostStatus};
use crate::readers::{self, Attempt, Event, Plan, Sink};
use crate::reading::{DriverLink, Holder, Reading, since_boot};
use crate::source::Backend;

/// Killing a driver's client midway has wedged GPUs, so an overdue worker gets at least this long.
const LEAST_GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Slot {
    found: Option<Found>,
    /// Its row is complete; processes and links may still follow.
    settled: bool,
    finished: bool,
    holders: Vec<Holder>,
}

pub struct Job<'a> {
    plan: &'a Plan<'a>,
    lock: Option<RawFd>,
    attempt: Attempt,
    worker: Option<(Pid, Lines)>,
    began: Instant,
    reading: Reading,
    slots: BTreeMap<u32, Slot>,
    links: BTreeMap<[BusId; 2], String>,
    being_read: Option<u32>,
    /// A crash that is not yet explained or worked around.
    crash: Option<String>,
    has_blamed: bool,
    done: bool,
}

impl<'a> Job<'a> {
    pub fn start(plan: &'a Plan, lock: Option<RawFd>) -> Job<'a> {
        let attempt = Attempt { backend: plan.backend, one_by_one: plan.settings.one_by_one, skip: BTreeSet::new() };
        let mut job = Job {
            plan,
            lock,
            attempt,
            worker: None,
            began: Instant::now(),
            reading: Reading::begin(),
            slots: BTreeMap::new(),
            links: BTreeMap::new(),
            being_read: None,
            crash: None,
            has_blamed: false,
            done: false,
        };
        job.spawn();
        job
    }

    fn spawn(&mut self) {
        self.being_read = None;
        let read = |pipe| readers::read(self.plan, &Sink::new(pipe, self.attempt.clone()));
        match process::spawn_worker(self.lock, read) {
            Ok((pid, pipe)) => self.worker = Some((pid, Lines::new(pipe))),
            Err(error) => self.give_up(format!("could not be given a process: {error}")),
        }
    }

    /// Says whether the reading is complete.
    pub fn run_until(&mut self, deadline: Instant) -> bool {
        while let (false, Some((pid, lines))) = (self.done, &mut self.worker) {
            match lines.next(deadline) {
                Line::Late => return false,
                // The driver could write anything to any descriptor.
                Line::Text(line) => serde_json::from_slice(&line).into_iter().for_each(|event| self.record(event)),
                Line::End => match reap_group(*pid, deadline) {
                    Some(ending) => self.recover(ending),
                    None => return false,
                },
            }
        }
        true
    }

    fn record(&mut self, event: Event) {
        match event {
            Event::Driver(driver) => self.reading.driver = Some(driver),
            Event::Expect(count) => (0..count).for_each(|slot| _ = self.slots.entry(slot).or_default()),
            Event::Reading(slot) => {
                self.being_read = Some(slot);
                self.slots.entry(slot).or_default().finished = false;
            }
            Event::Device { slot, found, settled } => {
                let slot = self.slots.entry(slot).or_default();
                if settled || !slot.settled {
                    (slot.found, slot.settled) = (Some(*found), settled);
                }
            }
            Event::Holders { slot, holders } => self.slots.entry(slot).or_default().holders = holders,
            Event::Finished(slot) => self.slots.entry(slot).or_default().finished = true,
            Event::Link(DriverLink { mut ends, link }) => {
                ends.sort();
                self.links.insert(ends, link);
            }
            Event::Done(fault) => {
                // Where nvidia-smi is missing too, NVML's crash is the cause worth telling.
                match self.crash.take().filter(|_| fault.is_some() && self.slots.is_empty()) {
                    Some(crash) => self.give_up(crash),
                    None => (self.reading.fault, self.done) = (fault, true),
                }
            }
        }
    }

    /// Side by side, a crash takes every device with it. One by one, it shows which is to blame.
    fn recover(&mut self, ending: String) {
        self.worker = None;
        let culprit = self.being_read.filter(|slot| self.slots.get(slot).is_some_and(|slot| !slot.finished));
        let unfinished = self.slots.values().any(|slot| !slot.finished);
        if let Some(slot) = culprit {
            self.blame(slot, &format!("the driver {ending}"));
            self.attempt.one_by_one = self.plan.settings.one_by_one;
        } else if unfinished && !self.attempt.one_by_one {
            self.attempt.one_by_one = true;
        } else if self.slots.is_empty() && self.plan.family == NVIDIA && self.attempt.backend == Backend::Either {
            self.attempt.backend = Backend::NvidiaSmi;
        } else {
            return self.give_up(ending);
        }
        self.crash = Some(ending);
        self.spawn();
    }

    fn blame(&mut self, number: u32, cause: &str) {
        let slot = self.slots.entry(number).or_default();
        slot.found = Some(interrupted(self.plan, number, slot, cause));
        (slot.settled, slot.finished, self.has_blamed) = (true, true, true);
        self.attempt.skip.insert(number);
    }

    fn give_up(&mut self, ending: String) {
        (self.crash, self.done) = (Some(ending), true);
    }

    /// Whether it counts towards `max_errors`.
    pub fn is_failure(&self) -> bool {
        !self.done || self.crash.is_some() || self.has_blamed
    }

    /// What is known now. Whatever is still open has crashed or timed out.
    pub fn conclude(&self) -> Reading {
        let cause = match &self.crash {
            Some(ending) if self.done => ending.clone(),
            _ => format!("did not answer within {}", humantime::format_duration(self.plan.settings.timeout)),
        };
        let mut reading = Reading { took: self.began.elapsed(), ended: since_boot(), ..self.reading.clone() };
        for (&number, slot) in &self.slots {
            reading.devices.push(match &slot.found {
                Some(found) if slot.finished => found.clone(),
                _ => interrupted(self.plan, number, slot, &format!("the driver {cause}")),
            });
            reading.holders.extend(slot.holders.iter().cloned());
        }
        reading.links = self.links.iter().map(|(&ends, link)| DriverLink { ends, link: link.clone() }).collect();
        if !self.done || self.crash.is_some() {
            let detail = format!("the {} driver or its tool {cause}", self.plan.family.vendor);
            let mut fault = if self.done { Fault::probe_failed(detail) } else { Fault::timeout(detail) };
            if reading.devices.iter().any(|found| found.device.works()) {
                fault.status = HostStatus::Degraded;
            }
            // Where some devices answered, the rows of the others already tell it.
            let told = fault.status == HostStatus::Degraded && self.slots.values().any(|slot| !slot.finished);
            reading.fault = (!told).then_some(fault);
        }
        reading
    }

    /// Returns once the worker and its tools are gone, however long that takes.
    pub fn outlive_worker(self, deadline: Instant, on_stuck: impl FnOnce()) {
        let Some((pid, mut lines)) = self.worker else { return };
        let mut has_ended_by = |deadline| loop {
            match lines.next(deadline) {
                Line::Text(_) => {}
                Line::End => return reap_group(pid, deadline).is_some(),
                Line::Late => return false,
            }
        };
        if has_ended_by(deadline) {
            return;
        }
        on_stuck();
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if has_ended_by(Instant::now() + self.plan.settings.timeout.max(LEAST_GRACE)) {
                return;
            }
            let _ = killpg(pid, signal);
        }
        while waitpid(group_of(pid), None).is_ok() {}
    }
}

/// The row of a device whose reading never ended.
fn interrupted(plan: &Plan, number: u32, slot: &Slot, cause: &str) -> Found {
    let mut found = slot.found.clone().unwrap_or_else(|| Found::new(plan.family, Some(number)));
    if slot.settled {
        found.vitals.complaint = Some(format!("{cause} on its processes or links"));
    } else {
        found.lose(cause);
    }
    found
}

fn group_of(leader: Pid) -> Pid {
    Pid::from_raw(-leader.as_raw())
}

/// Reaps a worker that has closed its pipe, and what it left behind. Says how it ended, or nothing
/// if some process is still there at the deadline.
fn reap_group(worker: Pid, deadline: Instant) -> Option<String> {
    let _ = SigSet::from(Signal::SIGCHLD).thread_block();
    let mut ending = String::from("ended");
    loop {
        match waitpid(group_of(worker), Some(WaitPidFlag::WNOHANG)) {
            Err(_) => return Some(ending),
            Ok(WaitStatus::StillAlive) if Instant::now() >= deadline => return None,
            Ok(WaitStatus::StillAlive) => process::await_child_signal(deadline),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == worker => ending = format!("crashed with {signal}"),
            Ok(WaitStatus::Exited(pid, code)) if pid == worker => {
                ending = format!("ended the process with status {code}");
                // It waited for its tools, so these are strays that a tool left in the background.
                let _ = killpg(worker, Signal::SIGKILL);
            }
            Ok(_) => {}
        }
    }
}
