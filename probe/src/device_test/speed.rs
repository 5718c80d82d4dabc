//! Judges each device's measured bandwidth against its link, and against the host's other devices of its model.

use std::path::Path;

use super::choose::Candidate;
use super::result::{Test, TestOutcome, TestResult};
use crate::os::{pci, sysfs};

/// GB/s of one lane, for PCIe generations 1 to 6.
const LANE_SPEEDS: [f64; 6] = [0.25, 0.5, 0.985, 1.969, 3.938, 7.563];
/// On 163 rented machines, sound GPUs reached 0.39 to 0.91 of their link.
const LEAST_SHARE_OF_ROUTE: f64 = 1.0 / 3.0;
/// For a route that is not known. Behind a slower switch, the GPUs of an AWS p5 reach 0.23 of their own link.
const LEAST_SHARE_OF_OWN_LINK: f64 = 0.2;
/// Above a half, so that half the lanes or one generation less is noticed.
const LEAST_SHARE_OF_PEER: f64 = 0.6;

const SLOW_HINT: &str = "Test again while the host's other devices are idle. If it stays slow, compare its PCIe width \
                         and generation in gpu_config.device_details with its slot's, reseat the card, and check the \
                         slot's BIOS settings.";

/// `rows` has the rows of each of `devices`.
pub fn judge(devices: &[Candidate], rows: &mut [Vec<TestResult>], host_root: &Path) {
    let speeds: Vec<Option<f64>> = rows.iter_mut().map(|rows| measured(rows)?.value).collect();
    for (device, rows) in devices.iter().zip(rows) {
        let Some(row) = measured(rows) else { continue };
        let speed = row.value.unwrap_or_default();
        if let Some(why) = why_not_judged(device, host_root) {
            row.remark(&format!("; the speed was not judged, as {why}"));
            continue;
        }

        let link = link_speed(device);
        let peer = fastest_peer(device, devices, &speeds);
        if let Ok(Link { nominal, least_share }) = link
            && speed < nominal * least_share
        {
            row.fail(&format!(", on a link that is made for {nominal:.1} GB/s"), SLOW_HINT, nominal * least_share);
        } else if let Some(peer) = peer.filter(|peer| speed < peer * LEAST_SHARE_OF_PEER) {
            row.fail(
                &format!(", where another device of its model reaches {peer:.1} GB/s"),
                SLOW_HINT,
                peer * LEAST_SHARE_OF_PEER,
            );
        } else if let (Err(why), None) = (link, peer) {
            row.remark(&format!("; the speed was not judged, as {why} and it has no peer"));
        }
    }
}

pub const OF_A_VGPU: &str = "that of a vGPU depends on its neighbours";

pub fn why_not_judged(device: &Candidate, host_root: &Path) -> Option<&'static str> {
    let signals = &device.whole.record.signals;
    let nodes =
        sysfs::numbered(host_root.join("sys/devices/system/node"), "node", "").for_display().unwrap_or_default();
    let is_placed = device.on_bus.is_some_and(|on_bus| on_bus.numa_node.is_some()) && !device.near_cpus().is_empty();
    // A guest that shows one node may really span several sockets.
    let may_be_far = if nodes.len() > 1 { !is_placed } else { signals.is_in_guest };
    if signals.is_vgpu { Some(OF_A_VGPU) } else { may_be_far.then_some("the copies may have come from a far socket") }
}

fn measured(rows: &mut [TestResult]) -> Option<&mut TestResult> {
    rows.iter_mut().find(|row| row.test == Test::Bandwidth && row.outcome == TestOutcome::Passed)
}

#[derive(Clone, Copy)]
struct Link {
    /// In GB/s.
    nominal: f64,
    least_share: f64,
}

/// The slowest link on the way to the host, or why none is known.
fn link_speed(device: &Candidate) -> Result<Link, &'static str> {
    let signals = &device.whole.record.signals;
    if signals.is_integrated {
        return Err("it does not copy over PCIe");
    }
    if signals.is_in_guest {
        return Err("a guest cannot see its real route");
    }
    let own = own_link_speed(device).ok_or("its link is not known")?;
    Ok(match device.on_bus.and_then(|on_bus| pci::slowest_bridge(&on_bus.folder)) {
        Some(route) => Link { nominal: own.min(route), least_share: LEAST_SHARE_OF_ROUTE },
        None => Link { nominal: own, least_share: LEAST_SHARE_OF_OWN_LINK },
    })
}

/// The present width counts, as a narrow slot may be meant and has a check of its own. The present generation
/// does not, as it drops while the device is idle.
fn own_link_speed(device: &Candidate) -> Option<f64> {
    let signals = &device.whole.record.signals;
    let lane = LANE_SPEEDS.get((signals.pcie_max_generation? as usize).checked_sub(1)?)?;
    let width = signals.pcie_width.clone().for_display().filter(|width| (1..=32).contains(width))?;
    Some(lane * f64::from(width))
}

/// A MIG instance's name has its profile, so it is compared with instances of its own size.
fn fastest_peer(device: &Candidate, devices: &[Candidate], speeds: &[Option<f64>]) -> Option<f64> {
    let name = &device.inventory().name;
    let mut fastest = None;
    for (other, &speed) in devices.iter().zip(speeds) {
        let is_peer = !std::ptr::eq(other, device) && name.is_some() && other.inventory().name == *name;
        if is_peer && speed > fastest {
            fastest = speed;
        }
    }
    fastest
}
