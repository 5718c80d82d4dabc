//! A host's devices, counted once for the views and verdicts that need a number.

use serde::Serialize;

use super::device::{Device, DeviceStatus};
use super::inventory::Kind;

/// Of whole devices. The SQL of 0.3.0 refuses a number under the keys `allowed` and `in_use`.
#[derive(Default, Serialize)]
pub struct Counts {
    pub listed: usize,
    pub listed_and_allowed: usize,
    /// Those that work, whether they are allowed or not.
    pub answering: usize,
    /// These two are of the allowed ones.
    pub working: usize,
    pub unhealthy: usize,
    /// Those that make the host as large as its peers. A lost or fenced card has a problem of its own, so it counts.
    pub present: usize,
    /// A partitioned device counts as the share of its partitions. None if the use of any that works is not known.
    pub held: Option<f64>,
    /// Whether any allowed device is a partition.
    pub has_partitions: bool,
}

impl Counts {
    /// Each whole device is followed by its partitions.
    pub fn of(devices: &[Device]) -> Counts {
        let mut counts = Counts::default();
        let mut held = 0.0;
        for card in devices.chunk_by(|_, next| next.inventory.kind == Kind::Partition) {
            let [whole, partitions @ ..] = card else { continue };
            counts.listed += 1;
            counts.listed_and_allowed += usize::from(whole.allowed);
            counts.answering += usize::from(whole.works());
            counts.working += usize::from(whole.allowed && whole.works());
            counts.unhealthy += usize::from(whole.allowed && whole.status != DeviceStatus::Ok);
            counts.present += usize::from(whole.allowed || whole.is_fenced || whole.works());
            counts.has_partitions |= partitions.iter().any(|partition| partition.allowed);
            held += share_in_use(partitions).or(whole.in_use.map(f64::from)).unwrap_or(0.0);
        }
        let is_use_known = devices.iter().all(|device| device.in_use.is_some() || !device.works());
        Counts { held: is_use_known.then_some(held), ..counts }
    }
}

fn share_in_use(partitions: &[Device]) -> Option<f64> {
    let known: Vec<f64> = partitions.iter().filter_map(|partition| partition.in_use.map(f64::from)).collect();
    (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
}
