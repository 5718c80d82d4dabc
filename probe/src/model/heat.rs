//! What a device's temperatures mean. The checks and the burn-in both judge by this.

use std::ops::RangeInclusive;

use super::limits::POSSIBLE_CELSIUS;
use super::seen::{Gap, Seen};
use super::signals::Signals;

/// Outside this range a limit is a placeholder, or an offset from another limit.
const POSSIBLE_LIMIT: RangeInclusive<f64> = 40.0..=200.0;
/// No card has a limit this low.
const COOL_CELSIUS: f64 = 70.0;
/// A card that holds its target temperature swings about it by this much.
const SWING_CELSIUS: f64 = 2.0;

pub struct Heat<'a> {
    pub celsius: Option<f64>,
    signals: &'a Signals,
}

pub fn limit(signal: &Seen<f64>) -> Result<Option<f64>, Gap> {
    Ok(signal.get_if_present()?.copied().filter(|degrees| POSSIBLE_LIMIT.contains(degrees)))
}

impl<'a> Heat<'a> {
    pub fn new(celsius: Option<f64>, signals: &'a Signals) -> Heat<'a> {
        Heat { celsius: celsius.filter(|degrees| POSSIBLE_CELSIUS.contains(degrees)), signals }
    }

    pub fn is_cool(&self) -> bool {
        let flags = [&self.signals.thermal_slowdown, &self.signals.software_thermal_slowdown];
        let is_memory_hot = matches!(self.signals.memory_temperature, Seen::Value(degrees) if degrees >= 85.0);
        self.celsius.is_some_and(|degrees| degrees < COOL_CELSIUS)
            && !is_memory_hot
            && !flags.contains(&&Seen::Value(true))
    }

    /// The degrees that a newer GPU says are left. Some H100s give 0 or less when they are cool, which means nothing.
    fn degrees_left(&self) -> Result<Option<f64>, Gap> {
        let Some(&left) = self.signals.temperature_margin.get_if_present()? else { return Ok(None) };
        let holds_its_target = matches!(
            (self.celsius, &self.signals.target_temperature),
            (Some(degrees), Seen::Value(target)) if (degrees - target).abs() <= SWING_CELSIUS
        );
        Ok(match left {
            ..=0.0 if self.is_cool() => None,
            // A GeForce counts down to its target, and not to a limit.
            ..=0.0 if holds_its_target => Some(0.0),
            _ => Some(left),
        })
    }

    /// How far a newer GPU is below its limit. Older ones give limits in place of this.
    pub fn margin(&self) -> Result<Option<f64>, Gap> {
        let Some(left) = self.degrees_left()? else { return Ok(None) };
        let at_max = self.signals.margin_at_max_temperature.get_if_present()?;
        let at_slowdown = self.signals.margin_at_slowdown.get_if_present()?;
        Ok(Some(left - at_max.or(at_slowdown).unwrap_or(&0.0)))
    }

    pub fn lowest_limit(&self) -> Result<Option<f64>, Gap> {
        let limits = [limit(&self.signals.max_temperature)?, limit(&self.signals.slowdown_temperature)?];
        Ok(limits.into_iter().flatten().reduce(f64::min))
    }

    /// A margin of just 0 does not count, as it may be the card's target.
    pub fn is_at_a_limit(&self) -> Result<bool, Gap> {
        let of_memory = self.signals.memory_temperature.get_if_present()?.copied();
        Ok(self.margin()?.is_some_and(|margin| margin < 0.0)
            || reaches(self.celsius, self.lowest_limit()?)
            || reaches(of_memory, limit(&self.signals.max_memory_temperature)?))
    }

    /// There the hardware halves the clock to protect itself.
    pub fn has_reached_slowdown(&self) -> Result<bool, Gap> {
        Ok(match (self.degrees_left()?, self.signals.margin_at_slowdown.get_if_present()?) {
            (Some(left), Some(&least)) => left <= least && left < 0.0,
            _ => reaches(self.celsius, limit(&self.signals.slowdown_temperature)?),
        })
    }
}

fn reaches(degrees: Option<f64>, limit: Option<f64>) -> bool {
    limit.is_some() && degrees >= limit
}
