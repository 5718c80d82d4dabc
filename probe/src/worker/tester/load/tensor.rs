//! The tensor cores. Each warp adds up the four products of two left and two right matrices, again and again. The
//! entries are small whole numbers, so nothing is rounded, and every generation of GPU must give the same bits.

use half::f16;

use super::workload::{Turn, Workload};
use crate::device_test::result::TestError;
use crate::worker::tester::runtime::{Block, Runtime, THREADS_PER_BLOCK};

/// These are as in the kernel `tensor_speed`. A sum that starts at a half is never 0, which has two signs.
const SIDE: usize = 16;
const STEPS: i32 = 512;
const START: f32 = 0.5;

const WARPS: u64 = THREADS_PER_BLOCK as u64 / 32;
const ENTRIES_IN_A_WORD: usize = 4;

/// A left matrix lies row by row, and a right one column by column.
type Matrix = [[i8; SIDE]; SIDE];

pub struct Tensor {
    input: Block,
    total_of_a_block: u64,
}

impl Tensor {
    pub fn new(runtime: &dyn Runtime) -> Result<Tensor, TestError> {
        Ok(Tensor { input: runtime.allocate((4 * SIDE * SIDE / ENTRIES_IN_A_WORD) as u64)?, total_of_a_block: 0 })
    }
}

fn word(entries: &[i8]) -> u64 {
    entries.iter().rev().fold(0, |word, &entry| word << 16 | u64::from(f16::from(entry).to_bits()))
}

impl Workload for Tensor {
    fn renew(&mut self, runtime: &dyn Runtime) -> Result<(), TestError> {
        let mut matrices: [Matrix; 4] = [[[0; SIDE]; SIDE]; 4];
        matrices.as_flattened_mut().as_flattened_mut().fill_with(|| fastrand::i8(-15..=15));
        let (rows, columns) = matrices.as_flattened().split_at(2 * SIDE);
        // Which thread holds which entry differs between GPUs, and does not matter to the total.
        self.total_of_a_block = 0;
        for row in rows {
            for column in columns {
                let product: i32 =
                    row.iter().zip(column).map(|(&left, &right)| i32::from(left) * i32::from(right)).sum();
                self.total_of_a_block += WARPS * u64::from((START + (STEPS * product) as f32).to_bits());
            }
        }
        let input: Vec<u64> = matrices.as_flattened().as_flattened().chunks(ENTRIES_IN_A_WORD).map(word).collect();
        runtime.upload(self.input.address, &input)
    }

    fn next_turn(&mut self, blocks: u32, sums: Block) -> Turn {
        let multiply_adds = WARPS * 4 * SIDE.pow(3) as u64 * STEPS as u64;
        Turn::of_blocks(blocks, [self.input, sums], self.total_of_a_block, 2 * multiply_adds)
    }
}
