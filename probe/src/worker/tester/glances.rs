//! What the glances at a card under load add up to. One odd reading is no fault.

use crate::model::heat::Heat;
use crate::model::seen::Seen;
use crate::worker::nvidia::nvml::monitor::Glance;

const FEWEST_GLANCES: u32 = 3;

const COOLING_HINT: &str = "Check the host's fans and airflow, and the card's heat sink.";
const POWER_HINT: &str = "Check the host's power supplies and the card's power cables.";
const STUCK_HINT: &str = "Undo any locked clocks (nvidia-smi -rgc). If it stays slow, turn the host's power off and on, \
                          and then have the card or its power supply replaced.";

/// The parts of the row's detail.
#[derive(Default)]
pub struct Findings {
    /// Each with its hint.
    pub faults: Vec<(String, &'static str)>,
    pub remarks: Vec<String>,
}

#[derive(Default)]
pub struct Glances {
    default_megahertz: Option<u32>,
    count: u32,
    pub peak_celsius: Option<f64>,
    /// The last one that was seen.
    megahertz: Option<u32>,
    slowed_by_heat: u32,
    slowed_by_brake: u32,
    slowed_by_hardware: u32,
    stuck: u32,
    too_hot_in_a_row: u32,
}

impl Glances {
    pub fn new(default_megahertz: Option<u32>) -> Glances {
        Glances { default_megahertz, ..Glances::default() }
    }

    pub fn add(&mut self, glance: &Glance) {
        let (signals, heat) = (&glance.signals, Heat::new(glance.celsius, &glance.signals));
        let is_on = |flag: &Seen<bool>| *flag == Seen::Value(true);
        // The driver also sets its flag while a card merely holds its target temperature.
        let is_slowed_by_driver = is_on(&signals.software_thermal_slowdown) && heat.is_at_a_limit().unwrap_or(false);
        self.count += 1;
        if is_on(&signals.power_brake) {
            self.slowed_by_brake += 1;
        } else if is_on(&signals.thermal_slowdown) || is_slowed_by_driver {
            self.slowed_by_heat += 1;
        } else if is_on(&signals.hardware_slowdown) {
            self.slowed_by_hardware += 1;
        } else if heat.is_cool() && self.is_slow_for_no_reason(glance) {
            self.stuck += 1;
        }
        if !self.is_too_hot() {
            self.too_hot_in_a_row =
                if heat.has_reached_slowdown().unwrap_or(false) { self.too_hot_in_a_row + 1 } else { 0 };
        }
        self.peak_celsius = if heat.celsius > self.peak_celsius { heat.celsius } else { self.peak_celsius };
        self.megahertz = glance.megahertz.or(self.megahertz);
    }

    fn is_slow_for_no_reason(&self, glance: &Glance) -> bool {
        let is_slow =
            glance.megahertz.zip(self.default_megahertz).is_some_and(|(now, default)| now > 0 && now < default / 2);
        let has_power_to_spare = match glance.signals.power_limit_watts {
            Seen::Value(limit) if limit > 0.0 => glance.watts.is_some_and(|watts| watts < 0.8 * limit),
            _ => glance.signals.power_limit_watts.failure().is_none(),
        };
        is_slow && glance.has_no_reason_to_slow && has_power_to_spare
    }

    pub fn is_too_hot(&self) -> bool {
        self.too_hot_in_a_row >= FEWEST_GLANCES
    }

    /// Running at the power limit is normal, and is not looked at.
    pub fn judge(&self) -> Findings {
        let mut findings = Findings::default();
        if self.is_too_hot() {
            findings.faults.push(("it reached its slowdown temperature, so its load was stopped".into(), COOLING_HINT));
        }
        let stuck = format!("it ran below half of its default clock of {} MHz", self.default_megahertz.unwrap_or(0));
        // The third is the percentage of the load from which it is a fault. A card takes a moment to raise its clock.
        for (glances, what, least_percent, hint) in [
            (self.slowed_by_heat, "heat slowed it", 2, COOLING_HINT),
            (self.slowed_by_brake, "the power brake slowed it", 2, POWER_HINT),
            (self.slowed_by_hardware, "the hardware slowed it", 10, POWER_HINT),
            (self.stuck, stuck.as_str(), 75, STUCK_HINT),
        ] {
            let percent = 100 * glances / self.count.max(1);
            if glances >= FEWEST_GLANCES && percent >= least_percent {
                findings.faults.push((format!("{what} for {percent}% of the load"), hint));
            } else if glances > 0 {
                findings.remarks.push(format!("{what} in {glances} of {} readings", self.count));
            }
        }
        findings.remarks.extend(self.peak_celsius.map(|degrees| format!("it peaked at {degrees} C")));
        findings.remarks.extend(self.megahertz.map(|megahertz| format!("it held {megahertz} MHz")));
        findings
    }
}
