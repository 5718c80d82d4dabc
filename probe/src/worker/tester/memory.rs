//! The test `memory`: patterns that depend on the address are written and read back.

use super::runtime::{Block, Kernels, MIB, Memory, Runtime, SCRAMBLER, WORD_BYTES, usable_memory};
use crate::device_test::job::{TestJob, TestLevel};
use crate::device_test::result::{Pass, TestError};

/// Larger than any GPU's cache, which would otherwise answer in the memory's place.
const SAMPLE_BYTES: u64 = 256 * MIB;
/// Free memory need not be in one piece.
const BLOCKS: u64 = 16;
/// So many words of each block are checked by the CPU, even where kernels check them all.
const WITNESS_WORDS: u64 = 512;
/// The most that the host holds at a time.
const PIECE_WORDS: u64 = 4 * MIB / WORD_BYTES;

const WRONG_HINT: &str = "Fence the device with gpu_config.fence, and reset it so that bad rows are \
                          retired. If it fails again, replace it.";

/// Without kernels, the CPU makes and checks the patterns, and they are copied.
pub fn run(runtime: &dyn Runtime, kernels: Option<&dyn Kernels>, job: &TestJob) -> Result<Pass, TestError> {
    let memory = usable_memory(runtime, job)?;
    let blocks = allocate(runtime, bytes_to_test(&memory, job))?;
    // With a key and its opposite, each bit is once 0 and once 1.
    let key = fastrand::u64(..);
    let checked = check(runtime, kernels, &blocks, key).and_then(|()| check(runtime, kernels, &blocks, !key));
    let freed = free(runtime, &blocks);
    checked.and(freed)?;

    let tested_mib = words_in(&blocks) * WORD_BYTES / MIB;
    let detail = format!("{tested_mib} of {} MiB held two patterns", memory.total_bytes / MIB);
    Ok(Pass { value: tested_mib as f64, unit: "MiB", detail })
}

fn bytes_to_test(memory: &Memory, job: &TestJob) -> u64 {
    // Filling memory that is the host's would starve the database.
    if job.thoroughness.level == TestLevel::Quick || memory.is_the_hosts {
        return SAMPLE_BYTES.min(memory.free_bytes / 16);
    }
    let own_bytes = memory.free_bytes.min(memory.total_bytes / job.memory_sharers);
    // The driver needs some to launch kernels.
    own_bytes - own_bytes / 32
}

/// Makes do with fewer blocks where the last ones find no room.
fn allocate(runtime: &dyn Runtime, bytes: u64) -> Result<Vec<Block>, TestError> {
    let mut blocks = Vec::new();
    for number in 0..BLOCKS {
        match runtime.allocate(bytes / BLOCKS / WORD_BYTES) {
            Ok(block) => blocks.push(block),
            Err(error) if error.is_busy() && number >= BLOCKS * 3 / 4 => break,
            Err(error) => return free(runtime, &blocks).and(Err(error)),
        }
    }
    Ok(blocks)
}

fn free(runtime: &dyn Runtime, blocks: &[Block]) -> Result<(), TestError> {
    blocks.iter().try_for_each(|&block| runtime.free(block))
}

fn check(runtime: &dyn Runtime, kernels: Option<&dyn Kernels>, blocks: &[Block], key: u64) -> Result<(), TestError> {
    // All is written before any is read, so that two addresses of one cell show even if they are far apart.
    for &block in blocks {
        match kernels {
            Some(kernels) => kernels.fill(block, key)?,
            None => fill_by_copies(runtime, block, key)?,
        }
    }
    let mut wrong = 0_u64;
    for &block in blocks {
        wrong += match kernels {
            Some(kernels) => wrong_words_by_kernel(runtime, kernels, block, key)?,
            None => wrong_words_by_copies(runtime, block, key)?,
        };
    }
    if wrong > 0 {
        let detail = format!("{wrong} of {} words did not read back as they were written", words_in(blocks));
        return Err(TestError::wrong(detail, WRONG_HINT));
    }
    Ok(())
}

fn wrong_words_by_kernel(
    runtime: &dyn Runtime,
    kernels: &dyn Kernels,
    block: Block,
    key: u64,
) -> Result<u64, TestError> {
    // A count that cannot be true clears no word.
    let by_device = block.words.checked_sub(kernels.count_right_words(block, key)?).unwrap_or(block.words);
    // So that a pass does not rest on the device's own word alone.
    let witnesses = Block { words: WITNESS_WORDS.min(block.words), ..block };
    Ok(by_device.max(wrong_words_by_copies(runtime, witnesses, key)?))
}

fn fill_by_copies(runtime: &dyn Runtime, block: Block, key: u64) -> Result<(), TestError> {
    for piece in pieces(block) {
        let words: Vec<u64> = patterns(piece, key).collect();
        runtime.upload(piece.address, &words)?;
    }
    Ok(())
}

fn wrong_words_by_copies(runtime: &dyn Runtime, block: Block, key: u64) -> Result<u64, TestError> {
    let mut wrong = 0;
    for piece in pieces(block) {
        let mut words = vec![0; piece.words as usize];
        runtime.download(piece.address, &mut words)?;
        for (word, expected) in words.into_iter().zip(patterns(piece, key)) {
            if word != expected {
                wrong += 1;
            }
        }
    }
    Ok(wrong)
}

fn pieces(block: Block) -> impl Iterator<Item = Block> {
    let piece = move |first| Block { address: block.address_of(first), words: PIECE_WORDS.min(block.words - first) };
    (0..block.words).step_by(PIECE_WORDS as usize).map(piece)
}

pub fn patterns(block: Block, key: u64) -> impl Iterator<Item = u64> {
    (0..block.words).map(move |position| pattern(block.address_of(position), key))
}

fn pattern(address: u64, key: u64) -> u64 {
    address.wrapping_mul(SCRAMBLER) ^ key
}

fn words_in(blocks: &[Block]) -> u64 {
    blocks.iter().map(|block| block.words).sum()
}
