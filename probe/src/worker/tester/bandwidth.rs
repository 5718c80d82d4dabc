//! The test `bandwidth`: timed copies in both directions. `device_test::speed` judges the figure, as that takes
//! the host's other devices.

use std::time::{Duration, Instant};

use super::runtime::{Direction, MIB, NONSENSE_HINT, Runtime, WORD_BYTES, usable_memory};
use crate::device_test::job::TestJob;
use crate::device_test::result::{Pass, TestError};

/// Enough that starting a copy costs little beside making it.
pub const COPY_BYTES: u64 = 32 * MIB;
/// The fastest counts, as other work shares the bus.
pub const ROUNDS: usize = 10;
/// An idle link drops to generation 1 or 2, which carry less than this. A link that is so slow gets time to wake.
const MOST_GB_PER_SECOND_ASLEEP: f64 = 8.0;
const TIME_TO_WAKE: Duration = Duration::from_millis(800);
/// Far above any link between a host and a device.
const IMPOSSIBLE_GB_PER_SECOND: f64 = 10_000.0;

const DAMAGED_HINT: &str = "If the memory test failed too, follow its hint. Otherwise reseat the card, \
                            and look for PCIe errors in the kernel log.";

pub fn run(runtime: &dyn Runtime, job: &TestJob) -> Result<Pass, TestError> {
    let bytes = COPY_BYTES.min(usable_memory(runtime, job)?.free_bytes / 32);
    let block = runtime.allocate(bytes / WORD_BYTES)?;
    let mut sent: Vec<u64> = (0..block.words).map(|_| fastrand::u64(..)).collect();
    let mut received = vec![0; sent.len()];
    let (began, mut to_device) = (Instant::now(), 0.0_f64);
    while to_device < MOST_GB_PER_SECOND_ASLEEP && began.elapsed() < TIME_TO_WAKE {
        to_device =
            to_device.max(best_speed(bytes, &runtime.time_copies(Direction::ToDevice, block, &mut sent, ROUNDS)?)?);
    }
    let seconds_to_host = runtime.time_copies(Direction::ToHost, block, &mut received, ROUNDS)?;
    runtime.free(block)?;
    if received != sent {
        return Err(TestError::failed("what was copied to the device did not come back the same", DAMAGED_HINT));
    }

    let to_host = best_speed(bytes, &seconds_to_host)?;
    let detail = format!("{to_device:.1} GB/s to the device and {to_host:.1} GB/s from it");
    Ok(Pass { value: to_device.min(to_host), unit: "GB/s", detail })
}

/// In GB/s.
pub fn best_speed(bytes: u64, timings: &[f64]) -> Result<f64, TestError> {
    let mut best = 0.0_f64;
    for seconds in timings {
        let speed = bytes as f64 / seconds / 1e9;
        let is_possible = speed > 0.0 && speed < IMPOSSIBLE_GB_PER_SECOND;
        if !is_possible {
            let detail = format!("the library says that {bytes} bytes were copied in {seconds} s, which cannot be");
            return Err(TestError::failed(detail, NONSENSE_HINT));
        }
        best = best.max(speed);
    }
    Ok(best)
}
