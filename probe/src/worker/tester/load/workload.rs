//! The CPU's side of a kernel that loads a device.

use crate::device_test::result::TestError;
use crate::worker::tester::runtime::{Block, Runtime, THREADS_PER_BLOCK};

/// One for each thread of a block, so that the threads do not queue at one word.
pub const SUMS: usize = THREADS_PER_BLOCK as usize;
/// Several times what the fastest GPU does in one turn.
const MOST_BLOCKS: u32 = 1 << 22;

pub struct Turn {
    pub blocks: u32,
    /// The arguments of each.
    pub launches: Vec<Vec<u64>>,
    /// What the sums must add up to.
    pub right_total: u64,
    /// In operations or bytes.
    pub work: f64,
}

impl Turn {
    /// For a kernel whose blocks all do the same work, on the same input.
    pub fn of_blocks(blocks: u32, [input, sums]: [Block; 2], total_of_one: u64, work_of_one: u64) -> Turn {
        Turn {
            blocks,
            launches: vec![vec![input.address, sums.address]],
            right_total: total_of_one.wrapping_mul(blocks.into()),
            work: work_of_one as f64 * f64::from(blocks),
        }
    }
}

pub trait Workload {
    /// Gives the device new random input, and works out the answer.
    fn renew(&mut self, runtime: &dyn Runtime) -> Result<(), TestError>;
    fn next_turn(&mut self, amount: u32, sums: Block) -> Turn;

    fn most_amount(&self) -> u32 {
        MOST_BLOCKS
    }
}
