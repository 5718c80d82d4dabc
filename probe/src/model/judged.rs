//! A device as one caller sees it: what its reader found, and what the settings, the checks and the environment make
//! of that.

use super::device::{Details, Device, DeviceStatus, Fitness};
use super::memory_use;
use super::problem::CheckResult;
use super::record::DeviceRecord;
use super::sanitize::clean;
use super::seen::Seen;
use super::unit::Unit;

#[derive(Clone)]
pub struct JudgedDevice<'a> {
    pub record: &'a DeviceRecord,
    /// None for a device that the driver does not list.
    pub driver_version: Option<&'a str>,
    pub permission: Permission,
    pub health: Health,
    /// Of each check. A partition has none.
    pub results: Vec<CheckResult>,
    pub visibility: Visibility,
    /// What each session that has claimed it has of its memory. None is a size that is not known.
    pub claimed_bytes: Vec<Option<u64>>,
    /// Its memory gives a job away that is in no list of processes.
    pub has_unlisted_job: bool,
    /// In the order of the record's.
    pub partitions: Vec<JudgedDevice<'a>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Permission {
    #[default]
    Allowed,
    /// By `allowed_devices`.
    NotAllowed,
    /// By the host's record, or by `excluded_devices`.
    Fenced,
}

/// A partition has its device's.
#[derive(Clone, Default)]
pub struct Health {
    pub status: DeviceStatus,
    pub fitness: Fitness,
    /// From worst to least. It is empty where the status is `Ok`.
    pub faults: Vec<Explanation>,
    /// Only one process at a time can use it, and that is no MPS server which this user can reach.
    pub is_exclusive: bool,
}

#[derive(Clone)]
pub struct Explanation {
    pub cause: String,
    pub hint: String,
}

/// `Device` has the meaning of each field.
#[derive(Clone, Default)]
pub struct Visibility {
    pub selector: Option<String>,
    pub runtime_numbers: Vec<u32>,
    pub is_visible: bool,
    pub is_hidden: bool,
    /// Why it counts as hidden, where the server's variable could not be followed.
    pub doubt: Option<Explanation>,
}

impl Health {
    /// All of its faults in one.
    pub fn explanation(&self) -> Option<Explanation> {
        let causes: Vec<&str> = self.faults.iter().map(|fault| fault.cause.as_str()).collect();
        let mut hints: Vec<&str> = self.faults.iter().map(|fault| fault.hint.as_str()).collect();
        hints.dedup();
        Some(Explanation { cause: clean(&causes.join("; "))?, hint: hints.join(" ") })
    }
}

impl<'a> JudgedDevice<'a> {
    /// Allowed and healthy, until it is judged.
    pub fn new(record: &'a DeviceRecord, driver_version: Option<&'a str>) -> JudgedDevice<'a> {
        let judge_partition = |own: &'a DeviceRecord| {
            let shares_with =
                |other: &DeviceRecord| own.device.gpu_instance.is_some_and(|id| other.device.gpu_instance == Some(id));
            let is_explained =
                record.partitions.iter().any(|other| shares_with(other) && other.in_use == Seen::Value(true));
            let mut judged = JudgedDevice::new(own, driver_version);
            judged.has_unlisted_job &= !is_explained;
            judged
        };
        JudgedDevice {
            record,
            driver_version,
            permission: Permission::default(),
            health: Health::default(),
            results: Vec::new(),
            visibility: Visibility::default(),
            claimed_bytes: Vec::new(),
            has_unlisted_job: record.answers() && record.in_use != Seen::Value(true) && memory_use::shows_a_job(record),
            partitions: record.partitions.iter().map(judge_partition).collect(),
        }
    }

    pub fn works(&self) -> bool {
        self.health.status.works()
    }

    pub fn is_allowed(&self) -> bool {
        self.permission == Permission::Allowed
    }

    /// The device, then its partitions.
    pub fn with_partitions(&self) -> impl Iterator<Item = &JudgedDevice<'a>> {
        std::iter::once(self).chain(&self.partitions)
    }

    pub fn change_with_partitions(&mut self, mut change: impl FnMut(&mut JudgedDevice)) {
        change(self);
        for partition in &mut self.partitions {
            change(partition);
        }
    }

    /// A partitioned device has one if any of its partitions has.
    pub fn has_process(&self) -> Option<bool> {
        if !self.record.is_partitioned || !self.works() {
            return if self.has_unlisted_job { Some(true) } else { self.record.in_use.clone().for_display() };
        }
        let states: Option<Vec<bool>> = self.partitions.iter().map(JudgedDevice::has_process).collect();
        states.map(|states| states.contains(&true))
    }

    /// A claim is use.
    pub fn in_use(&self) -> Option<bool> {
        if self.with_partitions().any(|part| !part.claimed_bytes.is_empty()) { Some(true) } else { self.has_process() }
    }

    /// Its entry of the report, but for `unit`, which takes the whole host.
    pub fn row(&self, details: Option<Details>) -> Device {
        let explanation = self.health.explanation().or_else(|| self.visibility.doubt.clone());
        let (cause, hint) = explanation.map(|Explanation { cause, hint }| (cause, hint)).unzip();
        let detail = match (&cause, self.health.faults.first()) {
            (Some(cause), Some(worst)) if self.health.status == DeviceStatus::Unavailable => {
                clean(&format!("{cause}. {}", worst.hint))
            }
            _ => cause.clone(),
        };
        Device {
            inventory: self.record.believable(),
            driver_version: self.driver_version.map(String::from),
            in_use: self.in_use(),
            selector: self.visibility.selector.clone(),
            runtime_numbers: self.visibility.runtime_numbers.clone(),
            visible: self.visibility.is_visible,
            is_hidden: self.visibility.is_hidden,
            allowed: self.is_allowed(),
            is_fenced: self.permission == Permission::Fenced,
            fitness: self.health.fitness,
            is_exclusive: self.health.is_exclusive,
            unit: Unit::default(),
            status: self.health.status,
            detail,
            cause,
            hint,
            details,
        }
    }
}
