//! How much room a device has for a claim, on every engine.

use super::claim::{Claim, ClaimedDevice};
use super::device::Device;
use super::memory_use::IDLE_BYTES;
use super::report::Process;

/// A host's devices, and all that is on them.
pub struct Occupancy<'a> {
    pub devices: &'a [Device],
    pub processes: &'a [Process],
    pub claims: &'a [Claim],
}

impl Occupancy<'_> {
    fn sharers(&self, device: &Device) -> Vec<&Device> {
        self.devices.iter().filter(|other| other.shares_memory_with(device)).collect()
    }

    /// The claims and tests on its memory, each with its parts there.
    fn claims_on(&self, device: &Device) -> Vec<(&Claim, Vec<&ClaimedDevice>)> {
        let sharers = self.sharers(device);
        let mut found = Vec::new();
        for claim in self.claims {
            let parts: Vec<_> = sharers.iter().filter_map(|sharer| claim.part_on(&sharer.inventory)).collect();
            if !parts.is_empty() {
                found.push((claim, parts));
            }
        }
        found
    }

    /// For a refusal, of a device that has no room.
    pub fn why_taken(&self, device: &Device) -> &'static str {
        let claims = self.claims_on(device);
        if claims.iter().any(|(claim, _)| claim.session.is_none()) {
            "under test"
        } else if !claims.is_empty() {
            "claimed"
        } else if device.unit.is_behind_mps {
            "held by an MPS server that the database's user cannot reach"
        } else {
            "in use by a process with no claim"
        }
    }

    /// Whether a claim can have it to itself.
    pub fn is_free(&self, device: &Device) -> bool {
        self.claims_on(device).is_empty() && !self.sharers(device).iter().any(|sharer| sharer.unit.is_held)
    }

    /// How many bytes of its memory are spoken for, or None if it takes no share at all.
    pub fn load(&self, device: &Device) -> Option<u64> {
        if device.is_exclusive && !self.is_free(device) {
            return None;
        }
        let sharers = self.sharers(device);
        let is_on_it = |process: &&Process| {
            process.uuid.is_some() && sharers.iter().any(|sharer| sharer.inventory.uuid == process.uuid)
        };
        let processes: Vec<&Process> = self.processes.iter().filter(is_on_it).collect();

        // A claim counts for what it has asked for or what it has taken, whichever is more.
        let mut of_others = bytes_of(processes.iter()).max(device.inventory.memory_used_bytes.unwrap_or(0));
        let mut load = 0_u64;
        for (claim, parts) in self.claims_on(device) {
            let asked: u64 = parts.iter().map(|part| part.memory_bytes).sum::<Option<u64>>()?;
            let taken = bytes_of(processes.iter().filter(|process| process.belongs_to(claim)));
            of_others = of_others.saturating_sub(taken);
            load = load.saturating_add(asked.max(taken));
        }
        Some(if of_others > IDLE_BYTES { load.saturating_add(of_others) } else { load })
    }
}

fn bytes_of<'a>(processes: impl Iterator<Item = &'a &'a Process>) -> u64 {
    processes.filter_map(|process| process.memory_used_bytes).fold(0, u64::saturating_add)
}
