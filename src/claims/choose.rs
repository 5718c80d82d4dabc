//! Picks a claim's devices.

use std::collections::HashMap;

use gpu_probe::model::claim::Claim;
use gpu_probe::model::device::{Device, Fitness};

use super::offer::{Demand, Offer};

/// From the nearest to the farthest. NVLinks come before all of them, the more the nearer.
const PATHS: [&str; 6] = ["XGMI", "PIX", "PXB", "PHB", "NODE", "SYS"];
const MOST_NVLINKS: usize = 100;

/// A device that has room.
struct Candidate<'a> {
    device: &'a Device,
    load: u64,
}

/// All that the demand asks for, or none.
pub fn best<'a>(offer: &'a Offer, demand: &Demand, own: &Claim, others: &[Claim]) -> Vec<&'a Device> {
    let held = own.held_by_role(others);
    let is_within_limit = |device: &&Device| own.is_within_limit(held + demand.part_of(device) * demand.devices as f64);
    let with_room = |device| Some(Candidate { device, load: offer.load(device, demand, others)? });
    best_set(offer, demand, offer.large_enough(demand).filter(is_within_limit).filter_map(with_room).collect())
}

/// Whether the demand could be met if all devices were free.
pub fn is_possible(offer: &Offer, demand: &Demand) -> bool {
    !best_set(offer, demand, offer.large_enough(demand).map(|device| Candidate { device, load: 0 }).collect())
        .is_empty()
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
