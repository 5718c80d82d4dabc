//! Single precision. Each thread repeats `x = x * x + c` on eight numbers. That is chaotic, so one wrong bit grows
//! until it shows, and IEEE 754 fixes every bit of it.

use super::workload::{Turn, Workload};
use crate::device_test::result::TestError;
use crate::worker::tester::runtime::{Block, Runtime, THREADS_PER_BLOCK};

/// These two are as in the kernel `compute_speed`. A word has two numbers, and `c` has a word of its own.
const WORDS_OF_NUMBERS: u64 = 4;
const STEPS: u64 = 4096;

pub struct Arithmetic {
    input: Block,
    total_of_a_block: u64,
}

impl Arithmetic {
    pub fn new(runtime: &dyn Runtime) -> Result<Arithmetic, TestError> {
        let input = runtime.allocate(u64::from(THREADS_PER_BLOCK) * (WORDS_OF_NUMBERS + 1))?;
        Ok(Arithmetic { input, total_of_a_block: 0 })
    }
}

fn word([low, high]: [f32; 2]) -> u64 {
    u64::from(low.to_bits()) | u64::from(high.to_bits()) << 32
}

impl Workload for Arithmetic {
    fn renew(&mut self, runtime: &dyn Runtime) -> Result<(), TestError> {
        let mut input = Vec::new();
        self.total_of_a_block = 0;
        for _ in 0..THREADS_PER_BLOCK {
            // With these ranges, x stays between -2 and 2.
            let c = -1.9 - 0.09 * fastrand::f32();
            input.push(word([c, 0.0]));
            for _ in 0..WORDS_OF_NUMBERS {
                let mut numbers = [fastrand::f32(), -fastrand::f32()];
                input.push(word(numbers));
                for _ in 0..STEPS {
                    numbers = numbers.map(|x| x.mul_add(x, c));
                }
                self.total_of_a_block = self.total_of_a_block.wrapping_add(word(numbers));
            }
        }
        runtime.upload(self.input.address, &input)
    }

    fn next_turn(&mut self, blocks: u32, sums: Block) -> Turn {
        let multiply_adds = u64::from(THREADS_PER_BLOCK) * WORDS_OF_NUMBERS * 2 * STEPS;
        Turn::of_blocks(blocks, [self.input, sums], self.total_of_a_block, 2 * multiply_adds)
    }
}
