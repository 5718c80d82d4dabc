//! A *unit* is something that work can be put on: a device, or one of its partitions. This is what claims and placement
//! need to know of one. `assess::units` has the rules.

use serde::{Deserialize, Serialize};

/// For a whole device that is fit and idle, the report has none of these keys.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unit {
    pub refusal: Option<Refusal>,
    /// A process is on it, or its memory gives one away that this server cannot see.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_held: bool,
    /// An MPS server that this user cannot reach has it to itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_behind_mps: bool,
    /// A session has claimed it, or a test runs on it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_claimed: bool,
    /// Units with the same one share their memory, so a process takes only one of them. With none, it has its own.
    pub memory_key: Option<String>,
    /// One process can have several units only if this is the same for all. Whole devices have none.
    pub bundle_key: Option<String>,
    /// Only for a claim's turn on Greenplum.
    pub room: Option<Room>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Room {
    /// A claim can have it to itself.
    pub is_free: bool,
    /// What shares can still have of its memory.
    pub free_bytes: u64,
    /// What a refusal would say of it, if it has less room than when it is idle.
    pub why_taken: Option<String>,
}

/// Why no work is put on a unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Refusal {
    Fenced,
    #[serde(rename = "not allowed")]
    #[strum(to_string = "not allowed")]
    NotAllowed,
    Faulty,
    #[serde(rename = "not selectable")]
    #[strum(to_string = "not selectable")]
    NotSelectable,
    #[serde(rename = "hidden from the server")]
    #[strum(to_string = "hidden from the server")]
    Hidden,
}
