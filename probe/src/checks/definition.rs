//! The columns of the table of checks.

use crate::model::bus_id::BusId;
use crate::model::inventory::Inventory;
use crate::model::logged_error::KernelLog;
use crate::model::problem::{CheckResult, Effect, Outcome, Severity};
use crate::model::record::DeviceRecord;
use crate::model::remembered::Remembered;
use crate::model::sanitize::clean;
use crate::model::seen::{Gap, Seen};
use crate::model::signals::Signals;
use crate::reading::{PciDevice, PciLink};

#[derive(Clone, Copy)]
pub struct Check {
    pub id: &'static str,
    pub severity: Severity,
    pub effect: Effect,
    /// When it fails, as the manual says it.
    pub fails_when: &'static str,
    /// What to do, unless the verdict knows better. `{id}` stands for the device's address, and `{reset}` for its
    /// family's way to reset it.
    pub hint: &'static str,
    pub rule: Rule,
}

impl Check {
    /// As a result of the host. `CheckResult::of` makes it a device's.
    pub fn result(&self, verdict: Verdict) -> CheckResult {
        let Verdict { outcome, observed, mut hint, is_only_worth_a_look } = verdict;
        if outcome == Outcome::Failed {
            hint.get_or_insert_with(|| self.hint.into());
        }
        let Check { id: check_id, severity, .. } = *self;
        let effect = if is_only_worth_a_look { Effect::Notice } else { self.effect };
        CheckResult { uuid: None, pci_bus_id: None, check_id, severity, effect, outcome, observed, hint }
    }
}

impl CheckResult {
    pub fn of(self, device: &Inventory) -> CheckResult {
        CheckResult { uuid: device.uuid.clone(), pci_bus_id: device.pci_bus_id, ..self }
    }
}

/// Where a check is judged.
#[derive(Clone, Copy)]
pub enum Rule {
    /// For each device, whether it works or not.
    AnyDevice(DeviceRule),
    /// For each device that answers.
    Device(DeviceRule),
    /// As `Device`, from what the driver said of its health. If that went unread, the outcome is unknown.
    Health(DeviceRule),
    /// By code of its own in `assess`, for the host. `incomplete_reading` is also judged for each device.
    Host,
    /// In SQL, as it needs several hosts.
    Cluster,
}

/// A rule reads its signals with `?`, so one that is absent or unreadable can never pass.
pub type DeviceRule = fn(&Subject) -> Judged;
pub type Judged = Result<Verdict, Gap>;

/// The device that a rule judges, and what is known around it.
pub struct Subject<'a> {
    pub record: &'a DeviceRecord,
    pub device: &'a Inventory,
    pub signals: &'a Signals,
    /// The host's devices of the same family, this one included.
    pub siblings: &'a [DeviceRecord],
    pub on_bus: Option<&'a PciDevice>,
    /// Whether it can reach the memory of any GPU that NVLink joins it to.
    pub has_peer_access: Seen<bool>,
    /// Whether the host's bus has any.
    pub has_nvswitches: bool,
    pub kernel_log: &'a Seen<KernelLog>,
    pub remembered: &'a Remembered,
    /// The places of the siblings that are fenced.
    pub fenced: &'a [BusId],
}

impl Subject<'_> {
    /// The devices of its model that answer, this one included.
    pub fn alike(&self) -> Vec<&DeviceRecord> {
        self.siblings.iter().filter(|sibling| sibling.device.name == self.device.name && sibling.answers()).collect()
    }

    /// `words` are in capitals.
    pub fn name_has_any(&self, words: &[&str]) -> bool {
        let name = self.device.name.as_deref().unwrap_or_default().to_ascii_uppercase();
        words.iter().any(|word| name.contains(word))
    }

    pub fn link(&self) -> Result<&PciLink, Gap> {
        self.on_bus.map(|device| &device.link).ok_or(Gap::Absent)
    }
}

/// What a rule answers. With the check's row and the device, it becomes a `CheckResult`, and if that has failed, a
/// `Problem`.
#[derive(Clone)]
pub struct Verdict {
    pub outcome: Outcome,
    /// The value, or for a failure the cause in words.
    pub observed: Option<String>,
    /// In place of the check's own.
    pub hint: Option<String>,
    /// This failure is a mild case, which does not have the check's effect.
    pub is_only_worth_a_look: bool,
}

impl Verdict {
    pub fn new(outcome: Outcome, observed: impl ToString) -> Verdict {
        Verdict { outcome, observed: clean(&observed.to_string()), hint: None, is_only_worth_a_look: false }
    }

    pub fn passed(observed: impl ToString) -> Verdict {
        Verdict::new(Outcome::Passed, observed)
    }

    pub fn failed(cause: impl ToString) -> Verdict {
        Verdict::new(Outcome::Failed, cause)
    }

    pub fn with_hint(self, hint: impl ToString) -> Verdict {
        Verdict { hint: Some(hint.to_string()), ..self }
    }
}

impl From<Gap> for Verdict {
    fn from(gap: Gap) -> Verdict {
        match gap {
            Gap::Absent => Verdict::new(Outcome::NotApplicable, "the device or its driver does not have this"),
            Gap::Denied => {
                Verdict::new(Outcome::NotApplicable, "this is kept from the server's user, and may need root")
            }
            Gap::Unreadable(cause) => Verdict::new(Outcome::Unknown, cause),
        }
    }
}
