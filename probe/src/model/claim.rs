//! One entry of a host's book of claims, and the rules of its queue.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::bus_id::BusId;
use super::clock;
use super::inventory::Inventory;

/// Shares are sums of fractions.
const ROUNDING: f64 = 1e-6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// The book gives each entry its own. A new one has 0.
    pub ticket: u64,
    pub family: String,
    /// None for a device test.
    pub session: Option<Session>,
    pub stage: Stage,
    /// Those on this host.
    pub devices: Vec<ClaimedDevice>,
    /// What a waiter wants of each device.
    pub memory_bytes: Option<u64>,
    /// How many devices it has or wants on all hosts. A share counts as its part of a card.
    pub amount: f64,
    /// The `claim_limit` of its role.
    pub limit: Option<f64>,
    /// When it was granted, or began to wait.
    pub since: SystemTime,
    pub life: Life,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// On Greenplum, while its hosts are asked for the first time.
    Trying,
    /// It has found no room.
    Waiting,
    Granted,
}

/// For how long an entry counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Life {
    /// While its ticket is locked.
    Lock,
    /// While a process lives that cannot lock anything for us, as one of Greenplum. `until` is a time since boot.
    Process { id: ProcessId, until: Option<Duration> },
}

/// No two processes of a host ever have the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    pub start_ticks: u64,
    pub boot_id: String,
}

/// It has oids, as names would be in the encoding of their own database.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// Of the backend that its client talks to.
    pub pid: u32,
    /// Of its own process on this host. On Greenplum that is a segment's.
    pub local_pid: u32,
    /// Of that process's server, which tells it from others on the host.
    pub port: u16,
    /// Greenplum's.
    pub sess_id: Option<u32>,
    pub database: u32,
    pub role: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimedDevice {
    pub selector: String,
    pub uuid: Option<String>,
    pub pci_bus_id: Option<BusId>,
    pub device_index: Option<u32>,
    /// With none, the device is this claim's alone.
    pub memory_bytes: Option<u64>,
}

/// Why it is not a claim's turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    /// With the amount that its role holds.
    Limit(f64),
    /// With the number of those ahead.
    Waiters(usize),
    /// Those ahead have not yet found that they must wait.
    Others,
}

/// One row of `gpu_config.claims`.
#[derive(Serialize)]
pub struct ClaimRow {
    pub uuid: Option<String>,
    pub family: String,
    pub selector: Option<String>,
    #[serde(flatten)]
    pub session: Session,
    pub memory_bytes: Option<u64>,
    /// Since 1970.
    pub seconds: f64,
    pub granted: bool,
}

impl Obstacle {
    /// The SQLSTATE, the cause and the remedy.
    pub fn refusal(self, own: &Claim) -> (&'static str, String, &'static str) {
        const WAIT: &str = "Give a longer wait.";
        match self {
            Obstacle::Limit(held) => {
                let (held, limit) = ((held.abs() * 1e3).round() / 1e3, own.limit.unwrap_or_default());
                let why = format!("this role's claim_limit is {limit}, and its sessions already hold {held}");
                ("53400", why, "Ask for less, give a wait, or release another claim of this role.")
            }
            Obstacle::Waiters(1) | Obstacle::Others => {
                ("53000", "another session was waiting ahead of this one".into(), WAIT)
            }
            Obstacle::Waiters(count) => {
                ("53000", format!("{count} other sessions were waiting ahead of this one"), WAIT)
            }
        }
    }
}

impl ClaimedDevice {
    pub fn of(device: &Inventory, selector: &str, memory_bytes: Option<u64>) -> ClaimedDevice {
        let Inventory { uuid, pci_bus_id, device_index, .. } = device.clone();
        ClaimedDevice { selector: selector.into(), uuid, pci_bus_id, device_index, memory_bytes }
    }

    /// A selector would not do, as a fenced device has none.
    fn is(&self, device: &Inventory) -> bool {
        match (&self.uuid, &device.uuid) {
            (Some(own), Some(other)) => own == other,
            _ => (self.pci_bus_id, self.device_index) == (device.pci_bus_id, device.device_index),
        }
    }
}

impl Claim {
    /// It has no device yet, and lives by the lock of its ticket.
    pub fn new(family: &str, session: Option<Session>, stage: Stage) -> Claim {
        Claim {
            ticket: 0,
            family: family.into(),
            session,
            stage,
            devices: Vec::new(),
            memory_bytes: None,
            amount: 0.0,
            limit: None,
            since: clock::now(),
            life: Life::Lock,
        }
    }

    pub fn is_granted(&self) -> bool {
        self.stage == Stage::Granted
    }

    pub fn part_on(&self, device: &Inventory) -> Option<&ClaimedDevice> {
        self.devices.iter().find(|claimed| self.family == device.family && claimed.is(device))
    }

    pub fn is_within_limit(&self, amount: f64) -> bool {
        self.limit.is_none_or(|limit| amount <= limit + ROUNDING)
    }

    /// What the sessions of its role hold on its server.
    pub fn held_by_role(&self, claims: &[Claim]) -> f64 {
        let role = |claim: &Claim| claim.session.map(|session| (session.port, session.role));
        claims.iter().filter(|claim| claim.is_granted() && role(claim) == role(self)).map(|claim| claim.amount).sum()
    }

    fn is_at_limit(&self, claims: &[Claim]) -> bool {
        !self.is_within_limit(self.held_by_role(claims) + self.amount)
    }

    /// Waiters are served in order, but one that its own role's limit stops holds nobody back.
    pub fn obstacle(&self, others: &[Claim]) -> Option<Obstacle> {
        if self.is_at_limit(others) {
            return Some(Obstacle::Limit(self.held_by_role(others)));
        }
        let place = |claim: &Claim| (claim.since, claim.session.map(|session| session.pid));
        let is_ahead = |other: &&Claim| {
            !other.is_granted()
                && other.family == self.family
                && place(other) < place(self)
                && (other.limit.is_none() || !other.is_at_limit(others))
        };
        let ahead: Vec<&Claim> = others.iter().filter(is_ahead).collect();
        if ahead.iter().any(|other| other.stage == Stage::Waiting) {
            Some(Obstacle::Waiters(ahead.len()))
        } else if ahead.is_empty() {
            None
        } else {
            Some(Obstacle::Others)
        }
    }

    /// One for each device, or one for a waiter. A test has none.
    pub fn rows(&self) -> Vec<ClaimRow> {
        let Some(session) = self.session else { return Vec::new() };
        let row = |device: Option<&ClaimedDevice>| ClaimRow {
            uuid: device.and_then(|device| device.uuid.clone()),
            family: self.family.clone(),
            selector: device.map(|device| device.selector.clone()),
            session,
            memory_bytes: device.map_or(self.memory_bytes, |device| device.memory_bytes),
            seconds: self.since.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            granted: self.is_granted(),
        };
        if self.is_granted() { self.devices.iter().map(Some).map(row).collect() } else { vec![row(None)] }
    }
}

/// It changes whenever a claim or a test begins or ends.
pub fn granted_tickets(claims: &[Claim]) -> Vec<(u64, SystemTime)> {
    claims.iter().filter(|claim| claim.is_granted()).map(|claim| (claim.ticket, claim.since)).collect()
}
