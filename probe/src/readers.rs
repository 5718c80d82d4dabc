//! The code that talks to drivers. It runs only in a worker process, and streams what it learns so
//! that a hang or a crash keeps what was read.

pub mod driver_files;
pub mod nvidia_smi;

mod amd;
mod kfd;
mod nvidia;
mod nvml;
mod rbln;
mod tool;

use std::collections::BTreeSet;
use std::io::{PipeWriter, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{iter, thread};

use serde::{Deserialize, Serialize};

use crate::device::Found;
use crate::family::{AMD, Family, NVIDIA, RBLN};
use crate::pci::Function;
use crate::problem::Fault;
use crate::reading::{Driver, DriverLink, Holder, MAX_DEVICES};
use crate::settings::Settings;
use crate::source::{Backend, Depth};

/// Devices that are all read within this time need no thread each, which would cost more than they do.
const HEAD_START: Duration = Duration::from_millis(2);

/// What to read of one family.
pub(crate) struct Plan<'a> {
    pub family: &'static Family,
    pub backend: Backend,
    pub depth: Depth,
    pub settings: &'a Settings,
    /// The family's devices on the PCI bus.
    pub functions: Vec<&'a Function>,
}

impl Plan<'_> {
    /// Whether the host shows any sign of the family. NVIDIA needs none: WSL and sandboxes give none.
    pub fn is_worth_reading(&self) -> bool {
        let has = |path: &str| self.settings.host_root.join(path).exists();
        self.family == NVIDIA
            || !self.functions.is_empty()
            || (self.family == AMD && has(kfd::NODES))
            || (self.family == RBLN && has(rbln::CLASS))
    }
}

/// How this worker differs from one that crashed before it.
#[derive(Clone)]
pub(crate) struct Attempt {
    pub backend: Backend,
    pub one_by_one: bool,
    pub skip: BTreeSet<u32>,
}

/// From worker to supervisor. A slot is a device's place in the reader's own order.
#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    Driver(Driver),
    Expect(u32),
    /// This slot, and no other, is being read.
    Reading(u32),
    Device {
        slot: u32,
        found: Box<Found>,
        settled: bool,
    },
    Holders {
        slot: u32,
        holders: Vec<Holder>,
    },
    Link(DriverLink),
    Finished(u32),
    Done(Option<Fault>),
}

pub(crate) struct Sink {
    pipe: Mutex<PipeWriter>,
    attempt: Attempt,
}

impl Sink {
    pub fn new(pipe: PipeWriter, attempt: Attempt) -> Sink {
        Sink { pipe: Mutex::new(pipe), attempt }
    }

    fn send(&self, event: Event) {
        // The leading newline ends whatever a library may have written to the descriptor.
        let line = format!("\n{}\n", serde_json::to_string(&event).unwrap_or_default());
        let _ = self.pipe.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes());
    }

    /// Sends what names a device before reading on, in case the rest hangs.
    fn introduce(&self, slot: u32, found: &Found) {
        self.send(Event::Device { slot, found: Box::new(found.clone()), settled: false });
    }

    fn settle(&self, slot: u32, found: &Found) {
        self.send(Event::Device { slot, found: Box::new(found.clone()), settled: true });
    }

    /// Reads `count` devices side by side: one that is slow to open or hangs then delays no other.
    fn each_device(&self, count: usize, read: impl Fn(u32) + Sync) -> Result<(), Fault> {
        if count > MAX_DEVICES {
            return Err(Fault::probe_failed(format!(
                "{count} devices of one family are more than the limit of {MAX_DEVICES}"
            )));
        }
        self.send(Event::Expect(count as u32));
        let alone = self.attempt.one_by_one || count == 1;
        let read = |slot| {
            if alone {
                self.send(Event::Reading(slot));
            }
            read(slot);
            self.send(Event::Finished(slot));
        };
        let waiting = Mutex::new((0..count as u32).filter(|slot| !self.attempt.skip.contains(slot)));
        let take = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
        thread::scope(|scope| {
            let spread_out = move || {
                thread::park_timeout(HEAD_START);
                for slot in iter::from_fn(take) {
                    if thread::Builder::new().spawn_scoped(scope, move || read(slot)).is_err() {
                        read(slot);
                    }
                }
            };
            let relief = (!alone).then(|| thread::Builder::new().spawn_scoped(scope, spread_out));
            iter::from_fn(take).for_each(read);
            relief.into_iter().flatten().for_each(|relief| relief.thread().unpark());
        });
        Ok(())
    }
}

pub(crate) fn read(plan: &Plan, sink: &Sink) {
    let mut opened = None;
    let outcome = match plan.family {
        family if family == NVIDIA => nvidia::read(plan, sink, &mut opened),
        family if family == AMD => amd::read(plan, sink),
        family if family == RBLN => rbln::read(plan, sink),
        _ => driver_files::read(plan, sink),
    };
    sink.send(Event::Done(outcome.err()));
    // Shutting NVML down can block, so it comes after the last word.
    if let Some(nvml) = opened {
        nvml::shut_down(nvml);
    }
}
