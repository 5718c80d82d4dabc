//! What a claim asks for, and what the host has for it.

use std::fmt;

use gpu_probe::family::Family;
use gpu_probe::model::claim::Claim;
use gpu_probe::model::device::Device;
use gpu_probe::model::memory_use::IDLE_BYTES;
use gpu_probe::model::room::Occupancy;
use gpu_probe::visibility::Environment;

use crate::error::Error;
use crate::listing::{self, Listing};
use crate::probe;

pub const GIB: f64 = (1 << 30) as f64;

pub struct Demand {
    pub family: &'static Family,
    pub devices: usize,
    /// Of each device. With none, the devices are the claim's alone.
    pub memory_bytes: Option<u64>,
}

impl Demand {
    /// How much of this device it counts as, for `claim_limit`.
    pub fn part_of(&self, device: &Device) -> f64 {
        self.memory_bytes
            .zip(device.inventory.memory_total_bytes)
            .map_or(1.0, |(wanted, total)| wanted as f64 / total as f64)
    }
}

impl fmt::Display for Demand {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        write!(text, "{} {} device{}", self.devices, self.family.name, if self.devices == 1 { "" } else { "s" })?;
        self.memory_bytes.map_or(Ok(()), |bytes| write!(text, " with {:.1} GiB", bytes as f64 / GIB))
    }
}

pub struct Offer {
    /// Its devices are those of the demand's family.
    pub listing: Listing,
}

/// One that has none has a refusal.
pub fn selector(device: &Device) -> &str {
    device.selector.as_deref().unwrap_or_default()
}

impl Offer {
    pub fn read(demand: &Demand, server: Environment, is_fresh: bool) -> Result<Offer, Error> {
        let arguments: &[&str] = if demand.devices > 1 { &["--processes", "--links"] } else { &["--processes"] };
        let call = probe::Call { arguments, is_fresh, ..Default::default() };
        let mut listing = listing::read(demand.family, server, call).map_err(Error::ClaimUnread)?;
        listing.devices.retain(|device| device.inventory.family == demand.family.name);
        Ok(Offer { listing })
    }

    pub fn has_processes(&self) -> bool {
        let has_some = |device: &Device| device.unit.is_held || device.inventory.memory_used_bytes > Some(IDLE_BYTES);
        self.listing.devices.iter().any(has_some)
    }

    pub fn usable(&self) -> impl Iterator<Item = &Device> {
        self.listing.devices.iter().filter(|device| device.unit.refusal.is_none())
    }

    /// Those that could serve the demand if nothing else were on them.
    pub fn large_enough(&self, demand: &Demand) -> impl Iterator<Item = &Device> {
        self.usable().filter(|device| device.inventory.memory_total_bytes >= demand.memory_bytes)
    }

    /// The least that the demand can count as, which is on the largest devices.
    pub fn least_amount(&self, demand: &Demand) -> f64 {
        let mut parts: Vec<f64> = self.large_enough(demand).map(|device| demand.part_of(device)).collect();
        parts.sort_by(f64::total_cmp);
        parts.get(demand.devices - 1).unwrap_or(&1.0) * demand.devices as f64
    }

    pub fn occupancy<'a>(&'a self, claims: &'a [Claim]) -> Occupancy<'a> {
        Occupancy { devices: &self.listing.devices, processes: &self.listing.processes, claims }
    }

    /// How many bytes of the device's memory are spoken for, or None if it has no room for the demand.
    pub fn load(&self, device: &Device, demand: &Demand, claims: &[Claim]) -> Option<u64> {
        let occupancy = self.occupancy(claims);
        let Some(wanted) = demand.memory_bytes else { return occupancy.is_free(device).then_some(0) };
        occupancy.load(device).filter(|load| Some(load.saturating_add(wanted)) <= device.inventory.memory_total_bytes)
    }
}
