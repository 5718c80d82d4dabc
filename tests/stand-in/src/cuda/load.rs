//! The kernels of a burn-in. One block is worked out, and counts for all.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use super::device::Device;
use crate::scenario::{Cuda, LOAD_BEGAN};

/// In a second, on a sound GPU.
const OPERATIONS: f64 = 9e12;
const TENSOR_OPERATIONS: f64 = 100e12;
const BYTES: f64 = 600e9;
/// Or a burn-in would take all of the CPU.
const REAL_TIME_OF_A_LAUNCH: Duration = Duration::from_millis(2);

/// The total of one block, by its input.
static KNOWN: LazyLock<Mutex<HashMap<Vec<u64>, u64>>> = LazyLock::new(Mutex::default);
static HAS_ERRED: AtomicBool = AtomicBool::new(false);

pub fn run(kernel: &str, blocks: u32, argument: &dyn Fn(usize) -> u64, faults: &Cuda, device: &mut Device) {
    let of_blocks = |words, total_of_one: fn(&[u64]) -> u64| {
        let input = device.read(argument(0), words);
        KNOWN.lock().unwrap().entry(input.into()).or_insert_with(|| total_of_one(input)).wrapping_mul(blocks.into())
    };
    let (total, sums, seconds) = match kernel {
        "compute_speed" => (of_blocks(640, arithmetic), argument(1), f64::from(blocks) * 2_f64.powi(23) / OPERATIONS),
        "tensor_speed" => (of_blocks(256, tensor), argument(1), f64::from(blocks) * 2_f64.powi(26) / TENSOR_OPERATIONS),
        _ => (
            stream(argument(0), argument(1) as usize, argument(2), device),
            argument(3),
            argument(1) as f64 * 16.0 / BYTES,
        ),
    };
    if faults.flips_a_top_bit && kernel == "memory_speed" && !HAS_ERRED.swap(true, Ordering::Relaxed) {
        device.write(argument(2), 1, |word| word[0] ^= 1 << 63);
    }
    let error =
        faults.wrong_under_load.as_deref() == Some(kernel) && blocks > 2 && !HAS_ERRED.swap(true, Ordering::Relaxed);
    device.write(sums, 1, |sums| sums[0] = sums[0].wrapping_add(total) ^ u64::from(error));

    let is_over = |milliseconds| LOAD_BEGAN.get().is_some_and(|began| began.elapsed().as_millis() > milliseconds);
    let share = faults.speed.get(kernel).filter(|_| !faults.slow_for_ms.is_some_and(is_over));
    device.clock_ms += 1e3 * seconds / share.unwrap_or(&1.0);
    std::thread::sleep(REAL_TIME_OF_A_LAUNCH);
}

fn arithmetic(input: &[u64]) -> u64 {
    let mut total = 0_u64;
    for of_thread in input.chunks(5) {
        let c = f32::from_bits(of_thread[0] as u32);
        let end =
            |start: u64| u64::from((0..4096).fold(f32::from_bits(start as u32), |x, _| x.mul_add(x, c)).to_bits());
        for &word in &of_thread[1..] {
            total = total.wrapping_add(end(word) | end(word >> 32) << 32);
        }
    }
    total
}

/// Of a row of a left matrix and a column of a right one.
pub fn dot_product(row: &[u64], column: &[u64]) -> f32 {
    let entry =
        |line: &[u64], place: usize| half::f16::from_bits((line[place / 4] >> (16 * (place % 4))) as u16).to_f32();
    (0..16).map(|place| entry(row, place) * entry(column, place)).sum()
}

fn tensor(input: &[u64]) -> u64 {
    let (rows, columns) = input.split_at(128);
    let mut total = 0;
    for row in rows.chunks(4) {
        for column in columns.chunks(4) {
            total += 4 * u64::from((0.5 + 512.0 * dot_product(row, column)).to_bits());
        }
    }
    total
}

fn stream(from: u64, words: usize, to: u64, device: &mut Device) -> u64 {
    let read = device.read(from, words).to_vec();
    device.write(to, words, |memory| memory.iter_mut().zip(&read).for_each(|(word, old)| *word = old.wrapping_add(1)));
    read.into_iter().fold(0, u64::wrapping_add)
}
