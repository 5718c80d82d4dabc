//! Picks a claim's devices, or says why there are none.

use std::collections::{BTreeMap, HashMap};

use gpu_probe::model::claim::Claim;
use gpu_probe::model::device::{Device, Fitness};

use super::offer::{Demand, GIB, Offer};
use crate::error::Error;

/// From the nearest to the farthest. NVLinks come before all of them, the more the nearer.
const PATHS: [&str; 6] = ["XGMI", "PIX", "PXB", "PHB", "NODE", "SYS"];
const MOST_NVLINKS: usize = 100;

/// A device that has room.
struct Candidate<'a> {
    device: &'a Device,
    load: u64,
}

/// All that the demand asks for, or none.
pub fn best<'a>(offer: &'a Offer, demand: &Demand, claims: &[Claim]) -> Vec<&'a Device> {
    let with_room = |device| Some(Candidate { device, load: offer.load(device, demand, claims)? });
    best_set(offer, demand, offer.large_enough(demand).filter_map(with_room).collect())
}

/// Grows a set from each candidate in turn, and takes the one with the fewest impaired devices, then the best links,
/// then the least load.
fn best_set<'a>(offer: &Offer, demand: &Demand, candidates: Vec<Candidate<'a>>) -> Vec<&'a Device> {
    let distances = distances(offer, &candidates);
    let sets = (0..candidates.len()).filter_map(|first| grow(first, demand.devices, &candidates, &distances));
    let rank = |set: &Vec<usize>| {
        let impaired = set.iter().filter(|&&member| candidates[member].device.fitness == Fitness::Last).count();
        let between: Vec<usize> = set
            .iter()
            .flat_map(|&one| set.iter().map(move |&other| (one, other)))
            .map(|(one, other)| distances[one][other])
            .collect();
        let load: u128 = set.iter().map(|&member| u128::from(candidates[member].load)).sum();
        (impaired, between.iter().max().copied(), between.iter().sum::<usize>(), load)
    };
    let mut set = sets.min_by_key(rank).unwrap_or_default();
    set.sort();
    set.into_iter().map(|member| candidates[member].device).collect()
}

/// Adds the nearest candidate that can go to the same process, until the set is full.
fn grow(first: usize, size: usize, candidates: &[Candidate], distances: &[Vec<usize>]) -> Option<Vec<usize>> {
    let is_of_its_bundle =
        |&other: &usize| candidates[other].device.unit.bundle_key == candidates[first].device.unit.bundle_key;
    let mut left: Vec<usize> = (0..candidates.len()).filter(is_of_its_bundle).collect();
    let mut to_the_set = vec![0; candidates.len()];
    let mut set = vec![first];
    while set.len() < size {
        let newest = set[set.len() - 1];
        left.retain(|&other| !candidates[other].device.shares_memory_with(candidates[newest].device));
        for &other in &left {
            to_the_set[other] += distances[newest][other];
        }
        let rank = |&&other: &&usize| (candidates[other].device.fitness, to_the_set[other], candidates[other].load);
        set.push(*left.iter().min_by_key(rank)?);
    }
    Some(set)
}

/// Between each two candidates.
fn distances(offer: &Offer, candidates: &[Candidate]) -> Vec<Vec<usize>> {
    let mut paths = HashMap::new();
    for link in &offer.listing.links {
        let (one, other) = (Some(link.pci_bus_id), Some(link.peer_pci_bus_id));
        paths.extend([(one, other), (other, one)].map(|ends| (ends, link.link.as_deref().unwrap_or_default())));
    }
    let between = |one: &Candidate, other: &Candidate| {
        let ends = (one.device.inventory.pci_bus_id, other.device.inventory.pci_bus_id);
        if ends.0 == ends.1 { 0 } else { distance(paths.get(&ends).unwrap_or(&"")) }
    };
    candidates.iter().map(|one| candidates.iter().map(|other| between(one, other)).collect()).collect()
}

fn distance(path: &str) -> usize {
    match path.strip_prefix("NV").and_then(|count| count.parse().ok()) {
        Some(nvlinks) => MOST_NVLINKS.saturating_sub(nvlinks),
        None => MOST_NVLINKS + PATHS.iter().position(|known| *known == path).unwrap_or(PATHS.len()),
    }
}

/// Fails if no wait could help.
pub fn require_possible(offer: &Offer, demand: &Demand) -> Result<(), Error> {
    let if_all_were_free = offer.large_enough(demand).map(|device| Candidate { device, load: 0 }).collect();
    if !best_set(offer, demand, if_all_were_free).is_empty() {
        return Ok(());
    }
    let mut why = format!("this host has {} usable devices", offer.usable().count());
    if let Some(bytes) = offer.usable().filter_map(|device| device.inventory.memory_total_bytes).max() {
        why += &format!(", the largest with {:.1} GiB", bytes as f64 / GIB);
    }
    let mut skipped: BTreeMap<String, usize> = BTreeMap::new();
    for refusal in offer.listing.devices.iter().filter_map(|device| device.unit.refusal) {
        *skipped.entry(refusal.to_string()).or_default() += 1;
    }
    for (refusal, count) in skipped {
        why += &format!("; {count} {refusal}");
    }
    let hint = "Ask for less, and see gpu_config.devices. Whole GPUs and MIG instances are never mixed, and several \
                instances need driver 570.";
    Err(Error::NoRoom { demand: demand.to_string(), why, hint })
}

pub fn no_room(offer: &Offer, demand: &Demand, claims: &[Claim]) -> Error {
    let suitable: Vec<&Device> = offer.large_enough(demand).collect();
    let with_room = suitable.iter().filter(|device| offer.load(device, demand, claims).is_some()).count();
    let mut why = format!(
        "{with_room} of this host's {} suitable devices had room, as the others are claimed or in use",
        suitable.len()
    );
    let waiters = claims.iter().filter(|claim| claim.is_waiting() && claim.family == demand.family.name).count();
    if waiters > 0 {
        why += &format!("; {waiters} other sessions were waiting");
    }
    let hint = "Give a longer wait. gpu_config.claims and gpu_config.holders show who has them.";
    Error::NoRoom { demand: demand.to_string(), why, hint }
}
