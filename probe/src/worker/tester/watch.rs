//! The test `under_load`: what changed while the burn-in ran.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::glances::{Findings, Glances};
use crate::device_test::job::TestJob;
use crate::device_test::result::{Pass, Test, TestError, TestResult};
use crate::model::limits::CORRECTABLE_ERRORS;
use crate::model::metric::{Metric, Numbers};
use crate::model::xid;
use crate::worker::nvidia::nvml::monitor::{Counters, Monitor};

const GLANCE_EVERY: Duration = Duration::from_millis(200);

const MEMORY_HINT: &str = "Fence the card and reset it. If a burn-in brings the errors back, have it replaced.";
const LINK_HINT: &str = "Reseat the card with its riser or bridge, and check the slot's BIOS settings.";
const XID_HINT: &str = "Look the Xid up in NVIDIA's catalogue, and read the kernel log.";

/// DCGM allows that many PCIe replays in a test. It allows none on NVLink, but a link is made to send a packet again.
const HARMLESS_REPLAYS: f64 = 80.0;
/// A counter, its name in a sentence, how many more are harmless in each minute, and the hint. DCGM allows 100 damaged
/// NVLink packets in a second.
const COUNTERS: [(Metric, &str, f64, &str); 8] = [
    (Metric::EccUncorrectableErrorsTotal, "uncorrectable ECC errors", 0.0, MEMORY_HINT),
    (Metric::EccCorrectableErrorsTotal, "correctable ECC errors", CORRECTABLE_ERRORS as f64, MEMORY_HINT),
    (Metric::RemappedRowsUncorrectableTotal, "remapped rows", 0.0, MEMORY_HINT),
    (Metric::RemappedRowsCorrectableTotal, "remapped rows", 0.0, MEMORY_HINT),
    (Metric::RetiredPagesTotal, "retired pages", 0.0, MEMORY_HINT),
    (Metric::PcieReplaysTotal, "PCIe replays", HARMLESS_REPLAYS, LINK_HINT),
    (Metric::NvlinkErrorsTotal, "NVLink errors", 6000.0, LINK_HINT),
    (Metric::NvlinkRecoveriesTotal, "NVLink recoveries", 0.0, LINK_HINT),
];

pub struct Watch<'a> {
    job: &'a TestJob,
    /// Or why there is none.
    monitor: Result<Monitor, String>,
    began: Instant,
    counters_before: Counters,
    pcie_generation: Option<u32>,
    glances: Option<Glances>,
}

impl<'a> Watch<'a> {
    pub fn begin(job: &'a TestJob) -> Watch<'a> {
        let monitor = Monitor::open(job.nvml_path.as_deref(), &job.card);
        let counters_before = monitor.as_ref().map(Monitor::counters).unwrap_or_default();
        Watch { job, monitor, began: Instant::now(), counters_before, pcie_generation: None, glances: None }
    }

    /// To be called just after copies, as an idle link slows down.
    pub fn note_link(&mut self) {
        self.pcie_generation = self.pcie_generation.max(self.monitor.as_ref().ok().and_then(Monitor::pcie_generation));
    }

    /// Glances at the card from another thread while `load` runs, which can ask whether it has become too hot.
    pub fn during<T>(&mut self, load: impl FnOnce(&dyn Fn() -> bool) -> T) -> T {
        let (is_over, is_too_hot) = (AtomicBool::new(false), AtomicBool::new(false));
        let glances =
            self.glances.insert(Glances::new(self.monitor.as_ref().ok().and_then(Monitor::default_megahertz)));
        let glance_until_over = || {
            while let Ok(monitor) = &self.monitor {
                monitor.glance().iter().for_each(|glance| glances.add(glance));
                is_too_hot.store(glances.is_too_hot(), Relaxed);
                thread::park_timeout(GLANCE_EVERY);
                if is_over.load(Relaxed) {
                    break;
                }
            }
        };
        let outcome = thread::scope(|scope| {
            let watcher = scope.spawn(glance_until_over);
            let outcome = load(&|| is_too_hot.load(Relaxed));
            is_over.store(true, Relaxed);
            watcher.thread().unpark();
            outcome
        });
        self.note_link();
        outcome
    }

    pub fn has_seen_load(&self) -> bool {
        self.glances.is_some()
    }

    pub fn was_too_hot(&self) -> bool {
        self.glances.as_ref().is_some_and(Glances::is_too_hot)
    }

    /// Its value is the peak temperature.
    pub fn end(mut self) -> TestResult {
        let glances = self.glances.take().unwrap_or_default();
        let monitor = match &self.monitor {
            Ok(monitor) => monitor,
            Err(why) => {
                let error = TestError::skipped(format!("it could not be watched: {why}"));
                return TestResult::not_passed(&self.job.device, Test::UnderLoad, error);
            }
        };
        let mut findings = glances.judge();
        judge_xids(monitor, &mut findings);
        self.judge_counters(&monitor.counters(), &mut findings);
        if let (Some(reached), Some(best)) = (self.pcie_generation, self.job.pcie_generation)
            && (1..best).contains(&reached)
        {
            findings.faults.push((format!("its PCIe link stayed at generation {reached} of {best}"), LINK_HINT));
        }

        let Findings { faults, remarks } = findings;
        let causes: Vec<&str> = faults.iter().map(|(cause, _)| cause.as_str()).collect();
        let verdict = if faults.is_empty() { "no fault appeared".into() } else { causes.join("; ") };
        let detail = [vec![verdict], remarks].concat().join("; ");
        let result = match faults.first() {
            Some((_, hint)) => Err(TestError::failed(detail, hint)),
            None => Ok(Pass { value: 0.0, unit: "C", detail }),
        };
        let row = TestResult::of(&self.job.device, Test::UnderLoad, result);
        TestResult { value: glances.peak_celsius, unit: glances.peak_celsius.map(|_| "C".into()), ..row }
    }

    fn judge_counters(&self, after: &Counters, findings: &mut Findings) {
        let (before, minutes) = (&self.counters_before, (self.began.elapsed().as_secs_f64() / 60.0).ceil());
        let mut judge = |before: Option<f64>, after: Option<f64>, name: &str, harmless: f64, hint| {
            let Some(before) = before else { return };
            match after.map(|now| now - before) {
                None => findings.faults.push((format!("its {name} can no longer be read"), XID_HINT)),
                Some(new) if new > harmless * minutes => findings.faults.push((format!("{new} new {name}"), hint)),
                Some(new) if new > 0.0 => findings.remarks.push(format!("{new} new {name}, which is within the limit")),
                Some(_) => {}
            }
        };
        for (metric, name, harmless, hint) in COUNTERS {
            judge(count(&before.numbers, metric), count(&after.numbers, metric), name, harmless, hint);
        }
        judge(before.nvlink_replays, after.nvlink_replays, "NVLink replays", HARMLESS_REPLAYS, LINK_HINT);
        if count(&before.numbers, Metric::EccUncorrectableErrorsTotal).is_none() {
            findings.remarks.push("it gives no count of ECC errors".into());
        }
    }
}

fn judge_xids(monitor: &Monitor, findings: &mut Findings) {
    let Some(mut codes) = monitor.xids() else {
        return findings.remarks.push("Xids were not watched, as the driver sends no events".into());
    };
    codes.sort();
    codes.dedup();
    for code in codes {
        // An event does not say whether it was fatal.
        match xid::class(code.try_into().unwrap_or(u32::MAX), true) {
            Some(class) => findings.faults.push((format!("Xid {code} ({}) was raised", class.name), XID_HINT)),
            None => findings.remarks.push(format!("Xid {code} was raised, which is no fault of the card")),
        }
    }
}

/// With MIG on, older drivers give only the lifetime counts of ECC errors.
fn count(counters: &Numbers, metric: Metric) -> Option<f64> {
    match metric {
        _ if counters.get(metric).is_some() => counters.get(metric),
        Metric::EccCorrectableErrorsTotal => counters.get(Metric::EccCorrectableLifetimeErrorsTotal),
        Metric::EccUncorrectableErrorsTotal => counters.get(Metric::EccUncorrectableLifetimeErrorsTotal),
        _ => None,
    }
}
