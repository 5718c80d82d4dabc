//! Says why a claim gets no devices.

use std::collections::BTreeMap;

use gpu_probe::model::claim::{Claim, Obstacle};
use gpu_probe::model::device::Device;

use super::choose;
use super::offer::{Demand, GIB, Offer};
use crate::error::Error;
use crate::privileges::pointer_to;

/// As in `; 2 faulty; 1 fenced`.
fn counted(causes: impl Iterator<Item = String>) -> String {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for cause in causes {
        *counts.entry(cause).or_default() += 1;
    }
    counts.iter().map(|(cause, count)| format!("; {count} {cause}")).collect()
}

/// Fails if no wait could help.
pub fn require_possible(offer: &Offer, demand: &Demand) -> Result<(), Error> {
    if choose::is_possible(offer, demand) {
        return Ok(());
    }
    let mut why = format!("this host has {} usable devices", offer.usable().count());
    if let Some(bytes) = offer.usable().filter_map(|device| device.inventory.memory_total_bytes).max() {
        why += &format!(", the largest with {:.1} GiB", bytes as f64 / GIB);
    }
    why += &counted(offer.listing.devices.iter().filter_map(|device| Some(device.unit.refusal?.to_string())));
    let mut hint = String::from("Ask for less.");
    let unknown = offer.usable().filter(|device| device.inventory.memory_total_bytes.is_none()).count();
    if unknown > 0 && demand.memory_bytes.is_some() {
        why += &format!("; the size of the memory is unknown for {unknown}");
        hint = "Give no memory_gib, and claim whole devices.".into();
    } else if demand.devices > 1 {
        hint += " Whole GPUs and MIG instances are never mixed, and several instances need driver 570.";
    }
    hint += pointer_to(c"devices", " See gpu_config.devices.");
    Err(Error::NoRoom { demand: demand.to_string(), why, hint })
}

pub fn require_within_limit(own: &Claim, demand: &Demand) -> Result<(), Error> {
    if own.is_within_limit(own.amount) {
        return Ok(());
    }
    let why = format!("this role's claim_limit is {}", own.limit.unwrap_or_default());
    Err(Error::OverLimit {
        demand: demand.to_string(),
        why,
        hint: "Ask for less, or have a superuser raise the limit.",
    })
}

/// For a claim that a longer wait could have helped.
pub fn explain(offer: &Offer, demand: &Demand, own: &Claim, others: &[Claim]) -> Error {
    // Where cards differ in size, those with room may be too large a part of the limit.
    let has_room_but_for_limit =
        || !choose::best(offer, demand, &Claim { limit: None, ..own.clone() }, others).is_empty();
    let at_limit =
        || (own.limit.is_some() && has_room_but_for_limit()).then(|| Obstacle::Limit(own.held_by_role(others)));
    let (why, hint) = match own.obstacle(others).or_else(at_limit) {
        Some(limit @ Obstacle::Limit(_)) => {
            let (_, why, hint) = limit.refusal(own);
            return Error::OverLimit { demand: demand.to_string(), why, hint };
        }
        Some(waiters) => {
            let (_, why, hint) = waiters.refusal(own);
            (why, hint)
        }
        None => (no_room(offer, demand, others), "Give a longer wait."),
    };
    let hint =
        format!("{hint}{}", pointer_to(c"claims", " gpu_config.claims and gpu_config.holders show who has them."));
    Error::NoRoom { demand: demand.to_string(), why, hint }
}

fn no_room(offer: &Offer, demand: &Demand, others: &[Claim]) -> String {
    let occupancy = offer.occupancy(others);
    let (with_room, full): (Vec<&Device>, Vec<&Device>) =
        offer.large_enough(demand).partition(|device| offer.load(device, demand, others).is_some());
    let lack = if with_room.len() < demand.devices {
        format!("{} of this host's {} suitable devices had room", with_room.len(), with_room.len() + full.len())
    } else {
        "the devices that are left cannot go to one process".into()
    };
    lack + &counted(full.iter().map(|device| occupancy.why_taken(device).to_string()))
}
