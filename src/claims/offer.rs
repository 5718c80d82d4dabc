//! What a claim asks for, and what the host has for it.

use std::fmt;

use gpu_probe::family::Family;
use gpu_probe::model::claim::Claim;
use gpu_probe::model::device::Device;
use gpu_probe::model::memory_use::IDLE_BYTES;
use gpu_probe::visibility::Environment;
use pgrx::pg_sys;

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

impl fmt::Display for Demand {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        write!(text, "{} {} device{}", self.devices, self.family.name, if self.devices == 1 { "" } else { "s" })?;
        self.memory_bytes.map_or(Ok(()), |bytes| write!(text, " with {:.1} GiB", bytes as f64 / GIB))
    }
}

pub struct Offer {
    /// Its devices are those of the demand's family.
    pub listing: Listing,
    /// Tells this server's backends from those of another on the host.
    port: u16,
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
        // SAFETY: set once, before any backend starts.
        Ok(Offer { listing, port: unsafe { pg_sys::PostPortNumber } as u16 })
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

    /// How many bytes of the device's memory are spoken for, or None if it has no room for the demand.
    pub fn load(&self, device: &Device, demand: &Demand, claims: &[Claim]) -> Option<u64> {
        let sharers: Vec<&Device> =
            self.listing.devices.iter().filter(|other| other.shares_memory_with(device)).collect();
        let is_on_it = |claim: &&Claim| sharers.iter().any(|sharer| claim.holds(demand.family.name, selector(sharer)));
        let claims: Vec<&Claim> = claims.iter().filter(is_on_it).collect();
        let is_free = claims.is_empty() && !sharers.iter().any(|sharer| sharer.unit.is_held);
        let Some(wanted) = demand.memory_bytes else { return is_free.then_some(0) };
        if device.is_exclusive && !is_free {
            return None;
        }

        // A claim counts for what it has asked for or what it has taken, whichever is more.
        let mut of_others = self.bytes_held(&sharers, None).max(device.inventory.memory_used_bytes.unwrap_or(0));
        let mut load = 0_u64;
        for claim in claims {
            let taken = self.bytes_held(&sharers, Some(claim.pid));
            of_others = of_others.saturating_sub(taken);
            load = load.saturating_add(claim.memory_bytes?.max(taken));
        }
        if of_others > IDLE_BYTES {
            load = load.saturating_add(of_others);
        }
        (load.saturating_add(wanted) <= device.inventory.memory_total_bytes?).then_some(load)
    }

    /// By the processes of one backend, or by all.
    fn bytes_held(&self, devices: &[&Device], backend_pid: Option<u32>) -> u64 {
        let mut bytes = 0_u64;
        for process in &self.listing.processes {
            let is_on_them =
                process.uuid.is_some() && devices.iter().any(|device| device.inventory.uuid == process.uuid);
            let own_backend = process.backend.as_ref().filter(|backend| backend.port == self.port);
            if is_on_them && (backend_pid.is_none() || backend_pid == own_backend.map(|backend| backend.pid)) {
                bytes = bytes.saturating_add(process.memory_used_bytes.unwrap_or(0));
            }
        }
        bytes
    }
}
