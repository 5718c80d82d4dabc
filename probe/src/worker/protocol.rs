//! What a worker is told to read, and what it sends back to its supervisor.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{PipeWriter, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::family::Family;
use crate::model::problem::Failure;
use crate::model::record::{DeviceProcess, DeviceRecord};
use crate::model::scan::{Driver, DriverLink};
use crate::reading::PciDevice;
use crate::request::Request;
use crate::settings::Settings;
use crate::source::NvidiaInterface;

/// What to read of one family.
pub struct Plan<'a> {
    pub family: &'static Family,
    pub request: &'a Request,
    pub interface: NvidiaInterface,
    /// Of a scan that another caller has made.
    pub max_age: Duration,
    pub settings: &'a Settings,
    /// The family's devices on the PCI bus, if its reader or a fence needs them.
    pub on_bus: Vec<&'a PciDevice>,
}

impl Plan<'_> {
    /// Those on the bus that have the family's driver.
    pub fn driven_devices(&self) -> Vec<&PciDevice> {
        self.on_bus.iter().copied().filter(|device| device.is_driven()).collect()
    }

    /// Whether one of `count` devices is fenced, by what is known of it so far. Until it has told its
    /// address, that is taken from its position, as drivers number devices in bus order.
    pub fn is_fenced(&self, position: u32, count: usize, record: Option<&DeviceRecord>) -> bool {
        if self.settings.fences.is_empty() {
            return false;
        }
        let mut record = record.cloned().unwrap_or_else(|| self.family.new_record(Some(position)));
        let on_bus = self.driven_devices();
        if record.device.pci_bus_id.is_none() && on_bus.len() == count {
            record.device.pci_bus_id = on_bus.get(position as usize).map(|device| device.bus_id);
        }
        self.settings.fences.names(&record)
    }
}

/// What this worker does differently because of the workers before it.
#[derive(Clone)]
pub struct Attempt {
    pub interface: NvidiaInterface,
    pub one_by_one: bool,
    /// The positions that an earlier worker has finished with, or crashed on.
    pub skip: BTreeSet<u32>,
    /// The fenced devices in which an earlier probe is still stuck, as that probe left them.
    pub stuck: BTreeMap<u32, DeviceRecord>,
}

/// A device is named by its position in the reader's own order.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Driver(Driver),
    /// There are this many devices.
    Expect(u32),
    /// This device, and no other, is being read.
    Started(u32),
    Device {
        position: u32,
        record: Box<DeviceRecord>,
        /// The device has shown that it works. If the worker goes no further, it keeps its row.
        is_settled: bool,
    },
    Processes {
        position: u32,
        processes: Vec<DeviceProcess>,
    },
    Link(DriverLink),
    Finished(u32),
    /// Only fenced devices are left to read.
    FencedNext,
    Done(Option<Failure>),
}

/// The worker's end of the pipe.
pub struct Sink {
    pipe: Mutex<PipeWriter>,
    pub attempt: Attempt,
}

impl Sink {
    pub fn new(pipe: PipeWriter, attempt: Attempt) -> Sink {
        Sink { pipe: Mutex::new(pipe), attempt }
    }

    pub fn send(&self, event: Event) {
        // The leading newline ends whatever a library may have written to the descriptor.
        let line = format!("\n{}\n", serde_json::to_string(&event).unwrap_or_default());
        let _ = self.pipe.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes());
    }

    /// Sends what names a device before reading on, in case the rest hangs.
    pub fn introduce(&self, position: u32, record: &DeviceRecord) {
        self.send(Event::Device { position, record: Box::new(record.clone()), is_settled: false });
    }

    pub fn settle(&self, position: u32, record: &DeviceRecord) {
        self.send(Event::Device { position, record: Box::new(record.clone()), is_settled: true });
    }

    /// Before the health is read, so that a check which hangs or crashes leaves the row, and passes nothing.
    pub fn settle_without_health(&self, position: u32, record: &DeviceRecord) {
        let mut record = Box::new(record.clone());
        record.signals.unread = Some("the driver hung or crashed before it had answered".into());
        self.send(Event::Device { position, record, is_settled: true });
    }

    pub fn done(&self, outcome: Result<(), Failure>) {
        self.send(Event::Done(outcome.err()));
    }
}
