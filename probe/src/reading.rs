//! All that is read of a host for one request. Judging looks at nothing else of the host.

use std::path::PathBuf;
use std::time::Duration;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::family::{Family, Model};
use crate::model::bus_id::BusId;
use crate::model::claim::Claim;
use crate::model::logged_error::KernelLog;
use crate::model::record::DeviceRecord;
use crate::model::remembered::Remembered;
use crate::model::report::Process;
use crate::model::scan::FamilyScan;
use crate::model::seen::Seen;

#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub began_at: SystemTime,
    /// In the order of the table of families.
    pub families: Vec<FamilyReading>,
    pub bus: Bus,
    pub is_container: bool,
    pub kernel_log: Seen<KernelLog>,
    pub host: HostFacts,
    pub claims: Vec<Claim>,
    pub remembered: Remembered,
}

#[derive(Serialize, Deserialize)]
pub struct FamilyReading {
    pub family: &'static Family,
    /// With the devices that only the bus shows.
    pub scan: FamilyScan,
    pub has_kernel_driver: bool,
    /// Of its devices on the bus that are not this server's accelerators.
    pub left_out: Vec<BusId>,
    /// Some of those belong to another container or job.
    pub has_neighbours: bool,
    /// The scan's processes, each traced to its backend.
    pub processes: Vec<Process>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct HostFacts {
    /// `<model> x <n> cores` for each model, counting logical processors.
    pub cpu: Option<String>,
    pub memory_bytes: Option<u64>,
    pub uptime: Duration,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Bus {
    /// Of every family, in address order.
    pub devices: Vec<PciDevice>,
    /// The host has NVSwitches of its own, and NVIDIA's driver is to use them.
    pub has_nvswitches: bool,
    /// Why there may be more.
    pub error: Option<BusError>,
}

#[derive(Serialize, Deserialize)]
pub struct BusError {
    pub cause: String,
    /// A sandbox or WSL may show no bus at all, which is no fault where a driver lists the devices.
    pub is_withheld: bool,
}

impl Bus {
    pub fn of_family(&self, family: &Family) -> Vec<&PciDevice> {
        self.devices.iter().filter(|device| device.family == family).collect()
    }

    pub fn at(&self, bus_id: Option<BusId>) -> Option<&PciDevice> {
        self.devices.iter().find(|device| Some(device.bus_id) == bus_id)
    }
}

/// An accelerator on the bus.
#[derive(Serialize, Deserialize)]
pub struct PciDevice {
    pub family: &'static Family,
    pub bus_id: BusId,
    pub folder: PathBuf,
    pub device_id: Option<u16>,
    /// Read only for the few models that need it.
    pub subsystem_id: Option<u16>,
    pub driver: Option<String>,
    pub numa_node: Option<u32>,
    pub link: PciLink,
}

/// What the kernel knows of a device's connection. A listing reads only the fatal errors.
#[derive(Default, Serialize, Deserialize)]
pub struct PciLink {
    /// Uncorrectable ones, since boot.
    pub fatal_errors: Seen<u64>,
    pub nonfatal_errors: Seen<u64>,
    /// These two are read only for the metrics.
    pub correctable_errors: Seen<u64>,
    pub slot: Option<String>,
    /// The most lanes that the bridge above the device can give it.
    pub bridge_width: Seen<u32>,
    /// The host bridge, then each bridge down to the device.
    pub route: Vec<String>,
}

impl PciDevice {
    pub fn model(&self) -> Option<&'static Model> {
        self.family.model(self.device_id?, self.subsystem_id)
    }

    /// Whether the bound driver is one that makes the device usable on this host.
    pub fn is_driven(&self) -> bool {
        self.driver.as_deref().is_some_and(|driver| self.family.is_driven_by(driver))
    }

    /// What the bus alone says of the device.
    pub fn record(&self, index: Option<u32>) -> DeviceRecord {
        let mut record = self.family.new_record(index);
        record.device.pci_bus_id = Some(self.bus_id);
        self.family.identify(&mut record.device, self.device_id, self.model());
        record
    }
}
