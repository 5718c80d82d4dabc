//! The most that is believed of a driver. `docs/limits.md` says what happens past each.

use std::ops::{Range, RangeInclusive};

pub const MAX_DEVICES: usize = 256;
pub const MAX_PARTITIONS: u32 = 64;
pub const MAX_PROCESSES: usize = 4096;
/// Of different errors in the kernel log. Repeats of one only move its time.
pub const MAX_LOGGED_ERRORS: usize = 1024;
/// A pebibyte. Drivers write larger numbers where they mean "unknown".
pub const MAX_MEMORY_BYTES: u64 = 1 << 50;

pub const POSSIBLE_CELSIUS: RangeInclusive<f64> = -60.0..=200.0;
/// A driver that does not know a device's size may give 0.
pub const POSSIBLE_MEMORY_BYTES: Range<u64> = 1..MAX_MEMORY_BYTES;
pub const POSSIBLE_PERCENT: RangeInclusive<f64> = 0.0..=100.0;
pub const POSSIBLE_WATTS: RangeInclusive<f64> = 0.0..=20_000.0;

/// The most corrected memory errors of a sound card, as in Azure's node checks.
pub const CORRECTABLE_ERRORS: u64 = 20_000_000;
