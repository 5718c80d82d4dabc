//! Judges each figure of a burn-in against the median of its like on this host. The SQL then does the same for the
//! whole cluster, by the rules of this file.

use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;

use super::choose::Candidate;
use super::result::{Comparison, Test, TestOutcome, TestResult};
use super::speed;
use crate::assess::judged_host::JudgedHost;
use crate::assess::links;
use crate::model::report::Link;

pub const FEWEST_FOR_A_MEDIAN: usize = 3;
/// Sound GPUs have been measured at 58% and more. A power limit or a small card's cooling can halve that.
const LEAST_SHARE_OF_PEAK: f64 = 0.25;

#[derive(Serialize)]
pub struct SpeedRule {
    /// Of the median.
    pub least_share: f64,
    /// Of the other figure, where there are just two.
    pub least_share_of_two: Option<f64>,
    pub hint: &'static str,
}

/// Within one host, sound GPUs copy at 0.91 of the median or more, and compute within about 5% of it.
pub fn rule(test: Test) -> Option<SpeedRule> {
    let (least_share, hint) = match test {
        Test::ComputeSpeed | Test::TensorSpeed | Test::MemorySpeed => (
            0.8,
            "Check its cooling, and its clock under load. Undo any locked clocks (nvidia-smi -rgc, -rmc). If it stays \
             slow after a reset, have it replaced.",
        ),
        Test::Bandwidth => (
            0.7,
            "If all of a host's GPUs are alike, the cluster may mix machine types, whose copies differ by two times: \
             compare the hosts, or burn each type in by itself. Otherwise compare the card's PCIe width and generation \
             in gpu_config.device_details with its peers', and reseat it.",
        ),
        Test::PeerCopy => (
            0.7,
            "If all the slow pairs have one card in common, reseat it and its bridge. Over PCIe, look for ACS or a \
             translating IOMMU on this host.",
        ),
        _ => return None,
    };
    // Two hosts may be of types whose copies differ by more, and two copies may be the two directions of one pair.
    let least_share_of_two = (!matches!(test, Test::Bandwidth | Test::PeerCopy)).then_some(0.6);
    Some(SpeedRule { least_share, least_share_of_two, hint })
}

/// One of the figures that should be alike.
#[derive(Clone, Copy)]
struct Figure {
    value: f64,
    was_slow: bool,
}

/// `rows` has the rows of each of `devices`.
pub(super) fn judge(host: &JudgedHost, devices: &[Candidate], rows: &mut [Vec<TestResult>], host_root: &Path) {
    let links = links::between(host);
    let mut figures: HashMap<String, Vec<Figure>> = HashMap::new();
    for (device, rows) in devices.iter().zip(rows.iter_mut()) {
        for row in rows.iter_mut().filter(|row| rule(row.test).is_some()) {
            let Some(value) = row.value else { continue };
            let signals = &device.whole.record.signals;
            if row.test == Test::Bandwidth && speed::why_not_judged(device, host_root).is_some() {
                continue;
            } else if signals.is_vgpu {
                row.remark(&format!("; the speed was not judged, as {}", speed::OF_A_VGPU));
                continue;
            }
            // The attributes are those of the whole card, or of a made-up bus to the host's memory.
            let has_own_memory = !signals.is_integrated || device.inventory().known_memory_bytes().is_some();
            row.peak.take_if(|_| device.inventory().parent_uuid.is_some() || !has_own_memory);
            let (likeness, was_slow) = (likeness(device, row, &links), earlier_limit(host, device, row).is_some());
            figures.entry(likeness.clone()).or_default().push(Figure { value, was_slow });
            row.comparison = Some(Comparison {
                likeness,
                // What follows a semicolon says why it was not judged.
                measured: row.detail.iter().flat_map(|detail| detail.split(';').next()).collect(),
                card_uuid: device.whole.record.device.uuid.clone(),
                device_name: device.inventory().name.clone(),
                was_slow,
                is_held_to_earlier_limit: false,
            });
        }
    }
    for (device, rows) in devices.iter().zip(rows) {
        for row in rows {
            let alike = row.comparison.as_ref().map_or(&[][..], |comparison| &figures[&comparison.likeness]);
            if !alike.is_empty() {
                judge_row(row, alike.iter().map(|figure| figure.value).collect());
            }
            if let Some(limit) = earlier_limit(host, device, row) {
                hold_to_earlier_limit(row, limit, alike);
            }
        }
    }
}

/// The one that this device missed in this test, if it is remembered as slow.
fn earlier_limit(host: &JudgedHost, device: &Candidate, row: &TestResult) -> Option<f64> {
    let failures = host.reading.remembered.failures(&device.whole.record.device).ok()?;
    let same_test = failures.iter().filter(|old| old.test == row.test.to_string() && old.peer_uuid == row.peer_uuid);
    same_test
        .filter_map(|old| old.slow.as_ref())
        .find(|slow| slow.device_name == device.inventory().name)
        .map(|slow| slow.limit)
}

/// A card that was slow must not pass for want of peers, nor among peers that were as slow.
fn hold_to_earlier_limit(row: &mut TestResult, limit: f64, alike: &[Figure]) {
    let sound = alike.iter().filter(|figure| !figure.was_slow).count();
    let is_among_sound_ones = alike.len() >= FEWEST_FOR_A_MEDIAN && sound * 2 > alike.len();
    if row.outcome != TestOutcome::Passed || row.value >= Some(limit) || is_among_sound_ones {
        return;
    }
    if let Some(comparison) = &mut row.comparison {
        comparison.is_held_to_earlier_limit = true;
        row.detail = Some(comparison.measured.clone());
    }
    let remark =
        format!(", where it must reach {limit:.1} {}, as it was too slow before", row.unit.clone().unwrap_or_default());
    row.fail(&remark, rule(row.test).map_or("", |rule| rule.hint), limit);
}

/// A MIG instance's name has its size.
fn likeness(device: &Candidate, row: &TestResult, links: &[Link]) -> String {
    let signals = device.whole.record.signals.clone();
    let has_ecc = signals.ecc_mode.for_display().map(|mode| mode.is_on);
    let joins_them =
        |link: &&Link| [&link.uuid, &link.peer_uuid].iter().all(|end| **end == row.uuid || **end == row.peer_uuid);
    let link = links.iter().find(joins_them).filter(|_| row.peer_uuid.is_some()).and_then(|link| link.link.as_ref());
    let names = [&device.whole.record.device.name, &device.inventory().name];
    serde_json::json!([row.test, names, has_ecc, signals.power_limit_watts.for_display(), link]).to_string()
}

fn judge_row(row: &mut TestResult, mut alike: Vec<f64>) {
    let (Some(SpeedRule { least_share, least_share_of_two, hint }), Some(value)) = (rule(row.test), row.value) else {
        return;
    };
    let count = alike.len();
    alike.sort_by(f64::total_cmp);
    row.expected =
        (count >= FEWEST_FOR_A_MEDIAN).then(|| ((alike[(count - 1) / 2] + alike[count / 2]) * 50.0).round() / 100.0);
    if row.outcome != TestOutcome::Passed {
        return;
    }
    let unit = row.unit.clone().unwrap_or_default();
    if let (&[_, faster], Some(share)) = (&alike[..], least_share_of_two)
        && value < faster * share
    {
        return row.fail(&format!(", where the other like it reaches {faster} {unit}"), hint, faster * share);
    }
    match (row.expected, row.peak) {
        (Some(median), _) if value < median * least_share => {
            row.fail(&format!(", where the median of {count} like it is {median} {unit}"), hint, median * least_share);
        }
        (_, Some(peak)) if value < peak * LEAST_SHARE_OF_PEAK => {
            row.fail(&format!(", where its own attributes allow {peak:.1} {unit}"), hint, peak * LEAST_SHARE_OF_PEAK);
        }
        (Some(_), _) => {}
        (None, Some(peak)) => {
            row.remark(&format!(
                "; with too few peers, only a floor of {:.1} {unit} applied",
                peak * LEAST_SHARE_OF_PEAK
            ));
        }
        // Its link has been its floor.
        (None, None) if row.test == Test::Bandwidth => {}
        (None, None) => row.remark("; the speed was not judged, as it has too few peers and no floor"),
    }
}
