//! All that is remembered from one call to the next. Each file has a module here, and `file` is how all of them lock,
//! read and replace it.

pub mod claims;
pub mod counters;
pub mod failed_tests;
mod file;
pub mod scans;
