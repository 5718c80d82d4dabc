//! What a claim asks for, and what the host has for it.

use std::fmt;

use gpu_probe::family::Family;
use gpu_probe::model::claim::Claim;
use gpu_probe::model::problem::Failure;
use gpu_probe::visibility::Environment;
use pgrx::{Spi, pg_sys};
use serde::Deserialize;

use crate::error::Error;
use crate::listing::{self, Listing};
use crate::probe;

pub const GIB: f64 = (1 << 30) as f64;
/// An idle driver shows a few MiB as used.
const IDLE_BYTES: u64 = 64 << 20;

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

/// A row of `gpu_config._units`, which has the rules that claims share with placement.
#[derive(Deserialize)]
pub struct Unit {
    pub uuid: Option<String>,
    selector: Option<String>,
    pub pci_bus_id: Option<String>,
    pub refusal: Option<String>,
    pub is_last: bool,
    pub is_exclusive: bool,
    pub is_held: bool,
    pub combines: bool,
    pub is_partition: bool,
    pub memory_key: String,
    pub total_bytes: Option<u64>,
    used_bytes: Option<u64>,
}

impl Unit {
    /// One that has none has a refusal.
    pub fn selector(&self) -> &str {
        self.selector.as_deref().unwrap_or_default()
    }
}

pub struct Offer {
    pub units: Vec<Unit>,
    pub listing: Listing,
    /// Tells this server's backends from those of another on the host.
    port: u16,
}

impl Offer {
    pub fn read(demand: &Demand, server: Environment, is_fresh: bool) -> Result<Offer, Error> {
        let arguments: &[&str] = if demand.devices > 1 { &["--processes", "--links"] } else { &["--processes"] };
        let call = probe::Call { arguments, is_fresh, ..Default::default() };
        let listing = listing::read(demand.family, server, call).map_err(Error::ClaimUnread)?;
        let values = [listing.json.as_str().into(), demand.family.name.into()];
        // Not through `get_one`, which would take a transaction id, and so fail on a standby.
        let json: Option<String> = Spi::connect(|spi| {
            spi.select("SELECT gpu_config._units_to_claim($1, $2)", Some(1), &values)?.first().get_one()
        })
        .unwrap_or_default();
        let units = serde_json::from_str(&json.unwrap_or_default());
        let units = units.map_err(|error| Error::ClaimUnread(Failure::probe_failed(error.to_string())))?;
        // SAFETY: set once, before any backend starts.
        Ok(Offer { units, listing, port: unsafe { pg_sys::PostPortNumber } as u16 })
    }

    pub fn has_processes(&self) -> bool {
        self.units.iter().any(|unit| unit.is_held || unit.used_bytes > Some(IDLE_BYTES))
    }

    /// Those that could serve the demand if nothing else were on them.
    pub fn large_enough(&self, demand: &Demand) -> impl Iterator<Item = &Unit> {
        self.units.iter().filter(|unit| unit.refusal.is_none() && unit.total_bytes >= demand.memory_bytes)
    }

    /// How many bytes of the unit's memory are spoken for, or None if it has no room for the demand.
    pub fn load(&self, unit: &Unit, demand: &Demand, claims: &[Claim]) -> Option<u64> {
        let sharers: Vec<&Unit> = self.units.iter().filter(|other| other.memory_key == unit.memory_key).collect();
        let is_on_it = |claim: &&Claim| sharers.iter().any(|sharer| claim.holds(demand.family.name, sharer.selector()));
        let claims: Vec<&Claim> = claims.iter().filter(is_on_it).collect();
        let is_free = claims.is_empty() && !sharers.iter().any(|sharer| sharer.is_held);
        let Some(wanted) = demand.memory_bytes else { return is_free.then_some(0) };
        if unit.is_exclusive && !is_free {
            return None;
        }

        // A claim counts for what it has asked for or what it has taken, whichever is more.
        let mut of_others = self.bytes_held(&sharers, None).max(unit.used_bytes.unwrap_or(0));
        let mut load = 0_u64;
        for claim in claims {
            let taken = self.bytes_held(&sharers, Some(claim.pid));
            of_others = of_others.saturating_sub(taken);
            load = load.saturating_add(claim.memory_bytes?.max(taken));
        }
        if of_others > IDLE_BYTES {
            load = load.saturating_add(of_others);
        }
        (load.saturating_add(wanted) <= unit.total_bytes?).then_some(load)
    }

    /// By the processes of one backend, or by all.
    fn bytes_held(&self, units: &[&Unit], backend_pid: Option<u32>) -> u64 {
        let mut bytes = 0_u64;
        for process in &self.listing.processes {
            let is_on_them = process.uuid.is_some() && units.iter().any(|unit| unit.uuid == process.uuid);
            let own_backend = process.backend.as_ref().filter(|backend| backend.port == self.port);
            if is_on_them && (backend_pid.is_none() || backend_pid == own_backend.map(|backend| backend.pid)) {
                bytes = bytes.saturating_add(process.memory_used_bytes.unwrap_or(0));
            }
        }
        bytes
    }
}
