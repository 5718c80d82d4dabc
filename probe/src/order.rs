//! What the SQL can tell one host to do. Only the extension's own definer's functions give orders.

use serde::Deserialize;

use crate::model::claim::{ClaimedDevice, Session};
use crate::model::failed_test::Slow;

/// The flag of `gpu-probe report`. The order follows it after a `=`, or on Greenplum is in a file.
pub const FLAG: &str = "--obey";

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Order {
    /// Greenplum runs the probe on all hosts, also where there is nothing to do.
    Skip,
    BurnIn {
        milliseconds: u64,
        devices: Option<Vec<String>>,
    },
    /// What the comparison of hosts has found in a burn-in of this duration.
    NoteSpeeds {
        milliseconds: u64,
        speeds: Vec<JudgedSpeed>,
    },
    Fence {
        device: String,
        reason: Option<String>,
        author: String,
    },
    Unfence {
        device: String,
    },

    /// The steps of a claim on Greenplum. `version` is that of the last turn that found no room.
    TakeTurn {
        claimant: Claimant,
        may_wait: bool,
        version: Option<String>,
    },
    Grant {
        claimant: Claimant,
        version: String,
        devices: Vec<ClaimedDevice>,
    },
    LookForUse {
        claimant: Claimant,
    },
    Release {
        claimant: Claimant,
        keeps_grant: bool,
    },
}

#[derive(Deserialize)]
pub struct JudgedSpeed {
    /// The whole card's.
    pub uuid: String,
    pub test: String,
    pub peer_uuid: Option<String>,
    /// It has passed among its like, so the limit no longer holds.
    pub is_cleared: bool,
    #[serde(flatten)]
    pub slow: Slow,
    pub detail: String,
    pub hint: Option<String>,
    pub tested_at: String,
}

/// A session of Greenplum, and what it wants.
#[derive(Deserialize)]
pub struct Claimant {
    #[serde(flatten)]
    pub session: Session,
    pub family: String,
    /// When its call began, in microseconds since 1970. It gives the same order of waiters on every host.
    pub began: u64,
    /// It is 0 until the hosts have been read.
    pub amount: f64,
    /// Its role's own `claim_limit`, as it was typed.
    pub limit: Option<String>,
    pub has_found_no_room: bool,
    /// A grant in the book is then of this call, which has lost a race on another host.
    pub has_tried_a_grant: bool,
}

impl Order {
    /// It comes as the hex digits of its JSON, which pass through any shell and any database's encoding.
    pub fn decode(digits: &str) -> Result<Order, String> {
        let json = hex::decode(digits).map_err(|error| error.to_string())?;
        serde_json::from_slice(&json).map_err(|error| error.to_string())
    }
}
