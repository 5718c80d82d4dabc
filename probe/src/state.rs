//! All that is remembered from one call to the next. `folder` finds the host's record, each kind of file has a module,
//! and `file` is how all of them lock, read and replace one.

pub mod cards;
pub mod claims;
pub mod counters;
mod file;
pub mod folder;
pub mod locate;
pub mod mailbox;
pub mod scans;
mod take_over;
