//! Decides, from the reading alone, whether a device is tested. One that is not is never touched.

use nix::sched::sched_getaffinity;
use nix::unistd::Pid;

use super::job::{TestJob, TestLevel, Thoroughness};
use super::result::TestError;
use crate::assess::judged_host::JudgedHost;
use crate::family::NVIDIA;
use crate::model::claim::Claim;
use crate::model::device::DeviceStatus;
use crate::model::inventory::Inventory;
use crate::model::judged::{Explanation, JudgedDevice, Permission};
use crate::model::problem::{Failure, HostStatus};
use crate::model::seen::Seen;
use crate::os::pci;
use crate::reading::PciDevice;
use crate::settings::Settings;
use crate::settings::device_key::{DeviceKey, NamedDevice};

const LOOK_HINT: &str = "See gpu_config.problems, or run gpu-probe on the host.";

/// Those that are named, or all if none is. A card's name stands for its MIG instances too.
pub fn named<'a>(
    mut candidates: Vec<Candidate<'a>>,
    named: &[NamedDevice],
    was_read: bool,
) -> Result<Vec<Candidate<'a>>, Failure> {
    let names = |key: &DeviceKey, candidate: &Candidate| {
        key.names(candidate.device.record) || key.names(candidate.whole.record)
    };
    for NamedDevice { typed, is_for_one_host, key } in named {
        if was_read && *is_for_one_host && !candidates.iter().any(|candidate| names(key, candidate)) {
            let detail = format!("this host has no device \"{typed}\"");
            return Err(Failure::new(HostStatus::BadSetting, detail, "Run gpu-probe to list its devices."));
        }
    }
    candidates.retain(|candidate| named.is_empty() || named.iter().any(|device| names(&device.key, candidate)));
    Ok(candidates)
}

/// A device or a partition, with what is known around it.
pub struct Candidate<'a> {
    pub device: &'a JudgedDevice<'a>,
    /// The device itself, or the one that it is a partition of.
    pub whole: &'a JudgedDevice<'a>,
    pub on_bus: Option<&'a PciDevice>,
    /// Its driver was not asked for this call.
    is_reading_old: bool,
}

impl<'a> Candidate<'a> {
    /// In the order of the report.
    pub fn all(host: &'a JudgedHost) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::new();
        for family in &host.families {
            for whole in &family.devices {
                let (on_bus, is_reading_old) =
                    (host.reading.bus.at(whole.record.device.pci_bus_id), family.read.scan.is_old);
                candidates.extend(whole.with_partitions().map(|device| Candidate {
                    device,
                    whole,
                    on_bus,
                    is_reading_old,
                }));
            }
        }
        candidates
    }

    pub fn inventory(&self) -> &'a Inventory {
        &self.device.record.device
    }

    /// Its job, or why it has none.
    pub fn job(&self, wanted: Thoroughness, is_named: bool, settings: &Settings) -> Result<TestJob, TestError> {
        self.require_wanted(is_named, settings)?;
        self.require_working()?;
        if self.inventory().family != NVIDIA.name {
            return Err(TestError::skipped(format!("there is no test for {} devices", self.inventory().family)));
        }
        if !self.device.partitions.is_empty() {
            return Err(TestError::skipped("its MIG instances are tested in its place"));
        }
        self.require_not_hidden()?;
        let Some(selector) = self.device.visibility.selector.clone().or_else(|| self.inventory().uuid.clone()) else {
            return Err(TestError::failed("it has no UUID or number by which CUDA could select it", LOOK_HINT));
        };
        let sharers = self.memory_sharers();
        for sharer in &sharers {
            self.require_idle(sharer)?;
        }
        // With no list of processes, a small job could go unseen, and the full test would take the memory that it needs.
        let is_known_to_be_idle = sharers.iter().all(|sharer| sharer.record.in_use == Seen::Value(false));
        let level = if is_known_to_be_idle { wanted.level } else { TestLevel::Quick };
        // A guest is shown a link that its host has made up.
        let signals = &self.whole.record.signals;
        Ok(TestJob {
            device: self.inventory().clone(),
            card: self.whole.record.device.clone(),
            is_exclusive: self.device.health.is_exclusive,
            selector,
            thoroughness: Thoroughness { level, ..wanted },
            pcie_generation: signals.pcie_max_generation.filter(|_| !signals.is_in_guest && !signals.is_integrated),
            memory_sharers: sharers.len() as u64,
            holds_the_hosts_pages: self.whole.record.signals.is_integrated,
            nvml_path: settings.nvml_path.clone(),
            near_cpus: self.near_cpus(),
        })
    }

    /// Those of the device's own socket that this process may run on.
    pub fn near_cpus(&self) -> Vec<usize> {
        let mut cpus = self.on_bus.and_then(|on_bus| pci::near_cpus(&on_bus.folder)).unwrap_or_default();
        let given = sched_getaffinity(Pid::this());
        cpus.retain(|&cpu| given.and_then(|given| given.is_set(cpu)) == Ok(true));
        cpus
    }

    fn require_wanted(&self, is_named: bool, settings: &Settings) -> Result<(), TestError> {
        match self.device.permission {
            Permission::Fenced if !is_named => Err(TestError::skipped("it is fenced")),
            Permission::NotAllowed => Err(TestError::skipped("it is not allowed by gpu_config.allowed_devices")),
            _ if settings.artificial_devices > 0 => Err(TestError::skipped("it is artificial")),
            _ => Ok(()),
        }
    }

    fn require_working(&self) -> Result<(), TestError> {
        let status = self.device.health.status;
        let is_failure = status == DeviceStatus::Lost || (!status.works() && self.inventory().family == NVIDIA.name);
        // The fabric may be ready by now, and CUDA's error is the proof if it is not.
        let only_awaits_fabric = self.whole.record.signals.is_fabric_starting() && self.device.health.faults.len() == 1;
        if !is_failure || only_awaits_fabric {
            return Ok(());
        }
        let unexplained = || Explanation { cause: "the driver gave no cause".into(), hint: LOOK_HINT.into() };
        let Explanation { cause, hint } = self.device.health.explanation().unwrap_or_else(unexplained);
        Err(TestError::failed(format!("it is {status}: {cause}"), &hint))
    }

    fn require_not_hidden(&self) -> Result<(), TestError> {
        if !self.device.visibility.is_hidden {
            return Ok(());
        }
        let detail = format!("it is hidden by {}", NVIDIA.variable);
        match &self.device.visibility.doubt {
            Some(Explanation { cause, hint }) => Err(TestError::skipped(format!("{detail}: {cause}")).with_hint(hint)),
            None => Err(TestError::skipped(detail)),
        }
    }

    pub fn shares_memory_with(&self, claim: &Claim) -> bool {
        self.memory_sharers().iter().any(|sharer| claim.part_on(&sharer.record.device).is_some())
    }

    /// A device shares its memory with itself, and a MIG instance also with the others in its GPU instance.
    fn memory_sharers(&self) -> Vec<&'a JudgedDevice<'a>> {
        match self.inventory().gpu_instance {
            Some(id) => {
                self.whole.partitions.iter().filter(|other| other.record.device.gpu_instance == Some(id)).collect()
            }
            None => vec![self.device],
        }
    }

    fn require_idle(&self, sharer: &JudgedDevice) -> Result<(), TestError> {
        let not_known = |why: &str| Err(TestError::busy(&format!("it may be in use, as {why}")).with_hint(LOOK_HINT));
        if self.is_reading_old {
            return not_known("the reading of this host is an old one");
        }
        if let Some(cause) = sharer.record.in_use.failure().or(self.whole.record.signals.unread.as_deref()) {
            return not_known(&format!("its processes could not be listed: {cause}"));
        }
        if sharer.record.in_use == Seen::Value(true) {
            let how = if sharer.health.is_exclusive { "holds it exclusively" } else { "is using it" };
            return Err(TestError::busy(&format!("another process {how}")));
        }
        if sharer.has_unlisted_job {
            let Inventory { memory_used_bytes, memory_total_bytes, .. } = sharer.record.device;
            let [used, total] = [memory_used_bytes, memory_total_bytes].map(|bytes| bytes.unwrap_or(0) >> 20);
            return Err(TestError::busy(&format!("{used} of its {total} MiB are in use")));
        }
        if sharer.record.mps_server.is_some() {
            return Err(TestError::busy("an MPS server is on it, whose other clients a test could harm"));
        }
        Ok(())
    }
}
