//! The table of checks, and the rules that judge what readers saw. The SQL and the manual's list are made from it.

pub mod accepted;
mod definition;
mod device_rows;
pub mod host_rows;
pub mod rules;

pub use definition::{Check, Judged, Rule, Subject, Verdict};
pub use device_rows::{DEVICE_CHECKS, REPLACE};

pub fn all() -> impl Iterator<Item = &'static Check> {
    DEVICE_CHECKS.iter().chain(host_rows::HOST_CHECKS)
}
