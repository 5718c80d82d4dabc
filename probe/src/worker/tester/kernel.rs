//! The test `kernel`: the device computes on fresh random input, and the CPU checks every result.

use super::runtime::{Runtime, SCRAMBLER, WRONG_HINT};
use crate::device_test::result::{Pass, TestError};

/// Enough to give work to every multiprocessor of the largest GPU.
const WORDS: u64 = 1 << 16;

pub fn run(runtime: &dyn Runtime) -> Result<Pass, TestError> {
    let kernels = runtime.kernels()?;
    let input: Vec<u64> = (0..WORDS).map(|_| fastrand::u64(..)).collect();
    let mut output = vec![0; input.len()];
    let block = runtime.allocate(WORDS)?;
    runtime.upload(block.address, &input)?;
    kernels.compute(block)?;
    runtime.download(block.address, &mut output)?;
    runtime.free(block)?;

    if output == input {
        let hint = "Make sure that the library is the driver's own, and read the kernel log. Then reset the device.";
        return Err(TestError::failed("the launch reported success, but the kernel did not run", hint));
    }
    let mut wrong = 0;
    for (&given, &computed) in input.iter().zip(&output) {
        if computed != expected(given) {
            wrong += 1;
        }
    }
    if wrong > 0 {
        return Err(TestError::wrong(format!("the device computed {wrong} of {WORDS} results wrongly"), WRONG_HINT));
    }
    Ok(Pass { value: WORDS as f64, unit: "results", detail: "every result agrees with the CPU's".into() })
}

/// Uses the integer unit and both floating-point units. IEEE 754 fixes every bit of these operations.
fn expected(word: u64) -> u64 {
    let (low, high) = (word as u32, (word >> 32) as u32);
    let single = (low as f32).mul_add(high as f32, low as f32);
    let double = f64::from(low).mul_add(f64::from(high), f64::from(low));
    word.wrapping_mul(SCRAMBLER) ^ u64::from(single.to_bits()) ^ double.to_bits()
}
