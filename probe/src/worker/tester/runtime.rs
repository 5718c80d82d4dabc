//! What the tests need of a vendor's runtime, and of their supervisor.

use crate::device_test::job::TestJob;
use crate::device_test::result::{Test, TestError, TestEvent, TestResult};
use crate::model::limits::MAX_MEMORY_BYTES;

pub const MIB: u64 = 1 << 20;
pub const WORD_BYTES: u64 = 8;
pub const THREADS_PER_BLOCK: u32 = 128;
/// It is odd, so no two words have the same product with it. `cuda/kernels.ptx` has it too.
pub const SCRAMBLER: u64 = 0x9e37_79b9_7f4a_7c15;
/// With less, a device is too full to test.
const LEAST_FREE_BYTES: u64 = 32 * MIB;
/// More than the test's own context takes.
const CONTEXT_BYTES: u64 = 1024 * MIB;

pub const WRONG_HINT: &str = "Fence the device with gpu_config.fence, and distrust what it has computed. \
                              If it still fails after a reset, replace it.";
pub const NONSENSE_HINT: &str = "Make sure that the library is the driver's own, and not a stub or a shim. \
                                 If it is, reinstall the driver and read the kernel log.";

pub trait Supervisor {
    fn send(&self, event: TestEvent);
    /// Returns when the next step may begin, and says whether the test is still wanted.
    fn await_turn(&self) -> bool;
    /// False after a cancel.
    fn is_waiting(&self) -> bool;

    fn send_row(&self, row: TestResult) {
        self.send(TestEvent::Row(Box::new(row)));
    }
}

/// Some of a device's memory.
#[derive(Clone, Copy)]
pub struct Block {
    pub address: u64,
    pub words: u64,
}

impl Block {
    pub fn address_of(self, position: u64) -> u64 {
        self.address.wrapping_add(position * WORD_BYTES)
    }
}

#[derive(Clone, Copy)]
pub enum Direction {
    ToDevice,
    ToHost,
}

pub struct Memory {
    pub free_bytes: u64,
    pub total_bytes: u64,
    /// The device has no memory of its own, and takes the host's.
    pub is_the_hosts: bool,
}

/// An open context on one device. Each call returns when its work is done.
pub trait Runtime {
    fn memory(&self) -> Result<Memory, TestError>;
    /// A device that has no room is busy, and has not failed.
    fn allocate(&self, words: u64) -> Result<Block, TestError>;
    fn free(&self, block: Block) -> Result<(), TestError>;
    fn upload(&self, address: u64, words: &[u64]) -> Result<(), TestError>;
    fn download(&self, address: u64, words: &mut [u64]) -> Result<(), TestError>;
    /// Copies `words` between the block and pinned host memory, `rounds` times. Gives the seconds that each took.
    fn time_copies(
        &self,
        way: Direction,
        block: Block,
        words: &mut [u64],
        rounds: usize,
    ) -> Result<Vec<f64>, TestError>;
    /// Whether a fault has spoiled the context, so that every later call would only repeat it.
    fn is_broken(&self) -> bool;
    /// Frees all that was allocated. No other call may follow.
    fn close(&self) -> Result<(), TestError>;
    /// Or why the test `kernel` is skipped.
    fn kernels(&self) -> Result<&dyn Kernels, TestError>;
}

/// The programs that run on the device.
pub trait Kernels {
    /// Replaces each word by what `kernel::expected` gives for it.
    fn compute(&self, block: Block) -> Result<(), TestError>;
    /// Writes to each word what `memory::pattern` gives for its address.
    fn fill(&self, block: Block, key: u64) -> Result<(), TestError>;
    /// How many words hold that pattern. Right words are counted, so that doing nothing cannot pass.
    fn count_right_words(&self, block: Block, key: u64) -> Result<u64, TestError>;

    /// Fails, or is skipped, unless the device can run this test's kernel.
    fn load(&self, test: Test) -> Result<(), TestError>;
    /// Launches that kernel with so many blocks of `THREADS_PER_BLOCK`, once for each list of arguments. Gives the
    /// seconds that all took.
    fn time_launches(&self, test: Test, blocks: u32, arguments: &[Vec<u64>]) -> Result<f64, TestError>;
    /// What the device's attributes allow, in operations or bytes for each second.
    fn peak(&self, test: Test) -> Option<f64>;
}

/// The device's memory, if its sizes can be true and no job holds much of it.
pub fn usable_memory(runtime: &dyn Runtime, job: &TestJob) -> Result<Memory, TestError> {
    let memory = runtime.memory()?;
    let Memory { free_bytes, total_bytes, is_the_hosts } = memory;
    // The runtime and the driver's monitor count a little differently.
    let most_bytes = job.device.known_memory_bytes().map_or(MAX_MEMORY_BYTES, |bytes| bytes * 2);
    if free_bytes > total_bytes || !(LEAST_FREE_BYTES..most_bytes).contains(&total_bytes) {
        let detail = format!("the library says that {free_bytes} of {total_bytes} bytes are free, which cannot be");
        return Err(TestError::failed(detail, NONSENSE_HINT));
    }
    // The host's programs, and the tests of other partitions, are no sign of a job on this device.
    let is_its_own = !is_the_hosts && !job.holds_the_hosts_pages && job.memory_sharers == 1;
    let is_taken = is_its_own && total_bytes - free_bytes > CONTEXT_BYTES + total_bytes / 4;
    if is_taken || free_bytes < LEAST_FREE_BYTES {
        return Err(TestError::busy(&format!("only {} of its {} MiB are free", free_bytes / MIB, total_bytes / MIB)));
    }
    Ok(memory)
}
