//! The test `under_load`: what changed while the burn-in ran.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::device_test::job::TestJob;
use crate::device_test::result::{Pass, Test, TestError, TestResult};
use crate::model::limits::POSSIBLE_CELSIUS;
use crate::model::metric::{Metric, Numbers};
use crate::model::seen::Seen;
use crate::worker::nvidia::nvml::monitor::{Glance, Monitor};

const GLANCE_EVERY: Duration = Duration::from_millis(200);

const MEMORY_HINT: &str = "Fence the card and reset it. If a burn-in brings the errors back, have it replaced.";
const LINK_HINT: &str = "Reseat the card with its riser or bridge, and check the slot's BIOS settings.";
const COOLING_HINT: &str = "Check the host's fans and airflow, and the card's heat sink.";
const POWER_HINT: &str = "Check the host's power supplies and the card's power cables.";
const XID_HINT: &str = "Look the Xid up in NVIDIA's catalogue, and read the kernel log.";

/// A counter, its name in a sentence, how many more are harmless in each minute, and the hint. DCGM allows 80 replays
/// in a test, and 100 NVLink errors in a second. The allowance for corrected errors is a guess.
const COUNTERS: [(Metric, &str, f64, &str); 8] = [
    (Metric::EccUncorrectableErrorsTotal, "uncorrectable ECC errors", 0.0, MEMORY_HINT),
    (Metric::EccCorrectableErrorsTotal, "correctable ECC errors", 10.0, MEMORY_HINT),
    (Metric::RemappedRowsUncorrectableTotal, "remapped rows", 0.0, MEMORY_HINT),
    (Metric::RemappedRowsCorrectableTotal, "remapped rows", 0.0, MEMORY_HINT),
    (Metric::RetiredPagesTotal, "retired pages", 0.0, MEMORY_HINT),
    (Metric::PcieReplaysTotal, "PCIe replays", 80.0, LINK_HINT),
    (Metric::NvlinkErrorsTotal, "NVLink errors", 6000.0, LINK_HINT),
    (Metric::NvlinkRecoveriesTotal, "NVLink recoveries", 0.0, LINK_HINT),
];
/// A job on another MIG instance of the card can cause these.
const XIDS_OF_APPLICATIONS: [u64; 6] = [13, 31, 43, 45, 68, 94];

pub struct Watch<'a> {
    job: &'a TestJob,
    /// Or why there is none.
    monitor: Result<Monitor, String>,
    began: Instant,
    counters_before: Numbers,
    pcie_generation: Option<u32>,
    heat: Option<Heat>,
}

/// What the glances during the load add up to.
#[derive(Default)]
struct Heat {
    glances: u32,
    peak_celsius: Option<f64>,
    /// The last one that was seen.
    megahertz: Option<u32>,
    slowed_by_heat: u32,
    slowed_by_brake: u32,
    slowed_without_cause: u32,
    is_too_hot: bool,
}

impl Heat {
    fn add(&mut self, Glance { celsius, megahertz, signals }: Glance) {
        let celsius = celsius.for_display().filter(|degrees| POSSIBLE_CELSIUS.contains(degrees));
        let is_on = |flag: &Seen<bool>| *flag == Seen::Value(true);
        // Newer GPUs give the degrees that are left in place of a temperature's limit.
        let has_reached =
            |limit: &Seen<f64>, margin_there: &Seen<f64>| match (limit, &signals.temperature_margin, margin_there) {
                (_, Seen::Value(margin), Seen::Value(least)) => margin <= least,
                (Seen::Value(limit), ..) => *limit > 0.0 && celsius >= Some(*limit),
                _ => false,
            };
        let is_memory_at_its_limit = match (&signals.memory_temperature, &signals.max_memory_temperature) {
            (Seen::Value(degrees), Seen::Value(limit)) => *limit > 0.0 && degrees >= limit,
            _ => false,
        };
        // The driver also sets its flag while a card merely holds its target temperature.
        let is_slowed_by_driver = is_on(&signals.software_thermal_slowdown)
            && (is_memory_at_its_limit || has_reached(&signals.max_temperature, &signals.margin_at_max_temperature));
        self.glances += 1;
        if is_on(&signals.power_brake) {
            self.slowed_by_brake += 1;
        } else if is_on(&signals.thermal_slowdown) || is_slowed_by_driver {
            self.slowed_by_heat += 1;
        } else if is_on(&signals.hardware_slowdown) {
            self.slowed_without_cause += 1;
        }
        self.is_too_hot |= has_reached(&signals.slowdown_temperature, &signals.margin_at_slowdown);
        self.peak_celsius = if celsius > self.peak_celsius { celsius } else { self.peak_celsius };
        self.megahertz = megahertz.for_display().or(self.megahertz);
    }

    fn percent(&self, glances: u32) -> u32 {
        (100 * glances).div_ceil(self.glances.max(1))
    }
}

/// The parts of the row's detail.
#[derive(Default)]
struct Findings {
    /// Each with its hint.
    faults: Vec<(String, &'static str)>,
    remarks: Vec<String>,
}

impl<'a> Watch<'a> {
    pub fn begin(job: &'a TestJob) -> Watch<'a> {
        let monitor = Monitor::open(job.nvml_path.as_deref(), &job.card);
        let counters_before = monitor.as_ref().map(Monitor::counters).unwrap_or_default();
        Watch { job, monitor, began: Instant::now(), counters_before, pcie_generation: None, heat: None }
    }

    /// To be called just after copies, as an idle link slows down.
    pub fn note_link(&mut self) {
        self.pcie_generation = self.pcie_generation.max(self.monitor.as_ref().ok().and_then(Monitor::pcie_generation));
    }

    /// Glances at the card from another thread while `load` runs, which can ask whether it has become too hot.
    pub fn during<T>(&mut self, load: impl FnOnce(&dyn Fn() -> bool) -> T) -> T {
        let (is_over, is_too_hot) = (AtomicBool::new(false), AtomicBool::new(false));
        let heat = self.heat.insert(Heat::default());
        let glance_until_over = || {
            while let Ok(monitor) = &self.monitor {
                monitor.glance().into_iter().for_each(|glance| heat.add(glance));
                is_too_hot.store(heat.is_too_hot, Relaxed);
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
        self.heat.is_some()
    }

    pub fn was_too_hot(&self) -> bool {
        self.heat.as_ref().is_some_and(|heat| heat.is_too_hot)
    }

    /// Its value is the peak temperature.
    pub fn end(mut self) -> TestResult {
        let heat = self.heat.take().unwrap_or_default();
        let monitor = match &self.monitor {
            Ok(monitor) => monitor,
            Err(why) => {
                let error = TestError::skipped(format!("it could not be watched: {why}"));
                return TestResult::not_passed(&self.job.device, Test::UnderLoad, error);
            }
        };
        let mut findings = Findings::default();
        judge_heat(&heat, &mut findings);
        self.judge_xids(monitor, &mut findings);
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
        TestResult { value: heat.peak_celsius, unit: heat.peak_celsius.map(|_| "C".into()), ..row }
    }

    fn judge_xids(&self, monitor: &Monitor, findings: &mut Findings) {
        let Some(mut xids) = monitor.xids() else {
            return findings.remarks.push("Xids were not watched, as the driver sends no events".into());
        };
        xids.retain(|xid| self.job.device.parent_uuid.is_none() || !XIDS_OF_APPLICATIONS.contains(xid));
        xids.sort();
        xids.dedup();
        findings.faults.extend(xids.iter().map(|xid| (format!("Xid {xid} was raised"), XID_HINT)));
    }

    fn judge_counters(&self, after: &Numbers, findings: &mut Findings) {
        let minutes = (self.began.elapsed().as_secs_f64() / 60.0).ceil();
        for (metric, name, harmless, hint) in COUNTERS {
            let Some(before) = count(&self.counters_before, metric) else { continue };
            match count(after, metric).map(|now| now - before) {
                None => findings.faults.push((format!("its {name} can no longer be read"), XID_HINT)),
                Some(new) if new > harmless * minutes => findings.faults.push((format!("{new} new {name}"), hint)),
                Some(new) if new > 0.0 => findings.remarks.push(format!("{new} new {name}, which is few")),
                Some(_) => {}
            }
        }
        if count(&self.counters_before, Metric::EccUncorrectableErrorsTotal).is_none() {
            findings.remarks.push("it gives no count of ECC errors".into());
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

/// Running at the power limit is normal, and is not looked at.
fn judge_heat(heat: &Heat, findings: &mut Findings) {
    if heat.is_too_hot {
        findings.faults.push(("it reached its slowdown temperature, so its load was stopped".into(), COOLING_HINT));
    }
    for (glances, cause, hint) in [
        (heat.slowed_by_heat, "heat", COOLING_HINT),
        (heat.slowed_by_brake, "the power brake", POWER_HINT),
        (heat.slowed_without_cause, "the hardware", POWER_HINT),
    ] {
        if glances > 0 {
            findings.faults.push((format!("{cause} slowed it for {}% of the load", heat.percent(glances)), hint));
        }
    }
    findings.remarks.extend(heat.peak_celsius.map(|degrees| format!("it peaked at {degrees} C")));
    findings.remarks.extend(heat.megahertz.map(|megahertz| format!("it held {megahertz} MHz")));
}
