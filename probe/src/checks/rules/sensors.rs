//! Temperature and power.

use super::simple::flag;
use crate::checks::definition::{Judged, Subject, Verdict};
use crate::model::heat::{Heat, limit};
use crate::model::limits::{MAX_MEMORY_BYTES, POSSIBLE_CELSIUS, POSSIBLE_PERCENT, POSSIBLE_WATTS};
use crate::model::problem::Outcome;
use crate::model::seen::{Gap, Seen};

/// For a GPU that names no limit for its memory: that of an A100, and that of an MI300X.
const USUAL_MEMORY_LIMIT: f64 = 95.0;
const HIGHEST_MEMORY_LIMIT: f64 = 105.0;

/// Broken devices return absurd values with a success code.
pub fn absurd_values(on: &Subject) -> Judged {
    let device = on.device;
    let sensors = [
        ("temperature", device.temperature_celsius, POSSIBLE_CELSIUS),
        ("memory temperature", on.signals.memory_temperature.clone().for_display(), POSSIBLE_CELSIUS),
        ("power", device.power_watts, on.signals.possible_watts()),
        ("utilization", device.utilization_percent, POSSIBLE_PERCENT),
        ("memory size", device.memory_total_bytes.map(|bytes| bytes as f64), 0.0..=MAX_MEMORY_BYTES as f64),
    ];
    let mut absurd = Vec::new();
    let mut read = 0;
    for (name, value, possible) in sensors {
        let Some(value) = value else { continue };
        read += 1;
        if !possible.contains(&value) {
            absurd.push(format!("{name} {value}"));
        }
    }
    if !absurd.is_empty() {
        Ok(Verdict::failed(format!("it gives values that no working device has: {}", absurd.join(", "))))
    } else if !on.signals.sensor_errors.is_empty() {
        Err(Gap::Unreadable(on.signals.sensor_errors.join("; ")))
    } else if read == 0 {
        Err(Gap::Absent)
    } else {
        Ok(Verdict::passed("none"))
    }
}

fn heat<'a>(on: &Subject<'a>) -> Heat<'a> {
    Heat::new(on.device.temperature_celsius, on.signals)
}

pub fn temperature(on: &Subject) -> Judged {
    match heat(on).margin()? {
        Some(margin) if margin < 0.0 => Ok(Verdict::failed(format!("it is {} C hotter than its limit", -margin))),
        Some(margin) => Ok(Verdict::passed(format!("{margin} C below its limit"))),
        None => against_limit("its temperature", on.device.temperature_celsius, heat(on).lowest_limit()?),
    }
}

pub fn memory_temperature(on: &Subject) -> Judged {
    let degrees = *on.signals.memory_temperature.get()?;
    let limit = match limit(&on.signals.max_memory_temperature)? {
        Some(own) => Some(own),
        // The GPU has one margin for all of its sensors, and does not say which has used it up.
        None => heat(on).margin()?.map(|margin| if margin < 0.0 { USUAL_MEMORY_LIMIT } else { HIGHEST_MEMORY_LIMIT }),
    };
    against_limit("its memory's temperature", Some(degrees), limit)
}

pub fn thermal_slowdown(on: &Subject) -> Judged {
    let signals = on.signals;
    let either = signals.thermal_slowdown.clone().or(signals.software_thermal_slowdown.clone());
    let verdict = flag(&either, "it is slowed down by heat")?;
    if verdict.outcome == Outcome::Passed
        || signals.thermal_slowdown == Seen::Value(true)
        || heat(on).is_at_a_limit()?
    {
        return Ok(verdict);
    }
    let verdict = Verdict::failed("it lowers its clock to hold its target temperature, below its limit")
        .with_hint("Many cards do so under load. More airflow would make it faster.");
    Ok(Verdict { is_only_worth_a_look: true, ..verdict })
}

fn against_limit(what: &str, degrees: Option<f64>, limit: Option<f64>) -> Judged {
    // An impossible value has a check of its own.
    let degrees = degrees.filter(|degrees| POSSIBLE_CELSIUS.contains(degrees));
    let (Some(degrees), Some(limit)) = (degrees, limit) else { return Err(Gap::Absent) };
    Ok(if degrees > limit {
        Verdict::failed(format!("{what} is {degrees} C, past its limit of {limit} C"))
    } else {
        Verdict::passed(format!("{degrees} C of {limit} C"))
    })
}

/// The driver also sets this flag beside the two that name a cause.
pub fn hardware_slowdown(on: &Subject) -> Judged {
    let is_explained = [&on.signals.thermal_slowdown, &on.signals.power_brake].contains(&&Seen::Value(true));
    if is_explained {
        return Err(Gap::Absent);
    }
    flag(&on.signals.hardware_slowdown, "the hardware has slowed it down")
}

pub fn power_limit(on: &Subject) -> Judged {
    let limit = *on.signals.power_limit_watts.get()?;
    let default = *on.signals.default_power_limit_watts.get()?;
    if limit >= default || !POSSIBLE_WATTS.contains(&default) {
        return Ok(Verdict::passed(format!("{limit} W")));
    }
    let verdict = Verdict::failed(format!("its power limit is {limit} W, where the default is {default} W"));
    if on.signals.requested_power_limit_watts.get_if_present()?.is_some_and(|requested| *requested >= default) {
        return Ok(verdict.with_hint(
            "The full limit is requested, so the platform caps the GPU. Look at the power policy of the host's BMC, or \
             accept this problem.",
        ));
    }
    let command = match on.device.family.as_str() {
        "nvidia" => "nvidia-smi -i {id} -pl",
        "amd" => "amd-smi set -g {id} --power-cap",
        _ => return Ok(verdict),
    };
    Ok(verdict.with_hint(format!("Unless this is meant, restore the limit ({command} {default}).")))
}
