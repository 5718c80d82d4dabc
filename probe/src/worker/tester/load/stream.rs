//! The device's memory. Each launch reads one block, and writes each word, plus one, to the other. The next launch goes
//! the other way, and so checks what was written.

use super::workload::{Turn, Workload};
use crate::device_test::job::TestJob;
use crate::device_test::result::TestError;
use crate::worker::tester::memory::patterns;
use crate::worker::tester::runtime::{Block, MIB, Runtime, WORD_BYTES, usable_memory};

/// Of each block. Far more than any GPU's cache.
const MOST_BYTES: u64 = 1024 * MIB;
const MOST_BYTES_OF_THE_HOST: u64 = 64 * MIB;
/// Enough threads to keep the fastest memory busy.
const GRID_BLOCKS: u32 = 8192;
const MOST_LAUNCHES: u32 = 31;

pub struct Stream {
    /// The one to read, and the one to write.
    blocks: [Block; 2],
    /// Of the words of the first.
    total: u64,
}

impl Stream {
    pub fn new(runtime: &dyn Runtime, job: &TestJob) -> Result<Stream, TestError> {
        let memory = usable_memory(runtime, job)?;
        let most = if memory.is_the_hosts { MOST_BYTES_OF_THE_HOST } else { MOST_BYTES };
        // The kernel takes two words at a time.
        let words = most.min(memory.free_bytes / 16 / job.memory_sharers) / (2 * WORD_BYTES) * 2;
        Ok(Stream { blocks: [runtime.allocate(words)?, runtime.allocate(words)?], total: 0 })
    }
}

impl Workload for Stream {
    fn renew(&mut self, runtime: &dyn Runtime) -> Result<(), TestError> {
        let key = fastrand::u64(..);
        self.total = patterns(self.blocks[0], key).fold(0, u64::wrapping_add);
        runtime.kernels()?.fill(self.blocks[0], key)
    }

    fn next_turn(&mut self, launches: u32, sums: Block) -> Turn {
        let mut turn = Turn { blocks: GRID_BLOCKS, launches: Vec::new(), right_total: 0, work: 0.0 };
        // A wrong word is added once in each launch. An even count could carry a wrong top bit out of the sum.
        for _ in 0..launches | 1 {
            let [from, to] = self.blocks;
            turn.launches.push(vec![from.address, from.words, to.address, sums.address]);
            turn.right_total = turn.right_total.wrapping_add(self.total);
            turn.work += (2 * from.words * WORD_BYTES) as f64;
            (self.blocks, self.total) = ([to, from], self.total.wrapping_add(from.words));
        }
        turn
    }

    fn most_amount(&self) -> u32 {
        MOST_LAUNCHES
    }
}
