//! Loads and launches the kernels.

use std::ffi::{CStr, c_uint, c_void};
use std::ptr::null_mut;

use super::context::{Context, DEFAULT_STREAM, require};
use super::errors::CallError;
use super::library::Handle;
use crate::device_test::result::{Test, TestError};
use crate::worker::tester::runtime::{Block, Kernels, Runtime, THREADS_PER_BLOCK};

const KERNELS: &str = concat!(include_str!("kernels.ptx"), "\0");
const LOAD_KERNELS: &str = concat!(include_str!("load.ptx"), "\0");
const TENSOR_KERNEL: &str = concat!(include_str!("tensor.ptx"), "\0");
/// The `.target` of that last text.
const FIRST_WITH_TENSOR_CORES: (u32, u32) = (7, 0);
const GRID_BLOCKS: c_uint = 1024;

/// Attributes of a device. Clocks are in kHz, and the bus in bits.
const CLOCK_RATE: c_uint = 13;
const MULTIPROCESSOR_COUNT: c_uint = 16;
const MEMORY_CLOCK_RATE: c_uint = 36;
const GLOBAL_MEMORY_BUS_WIDTH: c_uint = 37;

// SAFETY, for every call below: as in `context`.
impl Context {
    fn function(&self, text: &'static str, name: &CStr) -> Result<Handle, TestError> {
        let mut modules = self.modules.borrow_mut();
        let module = modules.entry(text).or_insert(null_mut());
        if module.is_null() {
            unsafe { self.library.cuModuleLoadData(module, text.as_ptr().cast())? };
            require("cuModuleLoadData", !module.is_null())?;
        }
        let mut function = null_mut();
        unsafe { self.library.cuModuleGetFunction(&mut function, *module, name.as_ptr())? };
        require("cuModuleGetFunction", !function.is_null())?;
        Ok(function)
    }

    fn function_of(&self, test: Test) -> Result<Handle, TestError> {
        match test {
            Test::ComputeSpeed => self.function(LOAD_KERNELS, c"compute_speed"),
            Test::MemorySpeed => self.function(LOAD_KERNELS, c"memory_speed"),
            _ => {
                self.require_capability(FIRST_WITH_TENSOR_CORES, "tensor cores came with")?;
                self.function(TENSOR_KERNEL, c"tensor_speed")
            }
        }
    }

    /// The arguments must be those that the kernel declares. It returns before the kernel has ended.
    fn start(&self, function: Handle, blocks: c_uint, arguments: &[u64]) -> Result<(), CallError> {
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|word| std::ptr::from_ref(word).cast_mut().cast()).collect();
        let (threads, parameters) = (THREADS_PER_BLOCK, pointers.as_mut_ptr());
        unsafe {
            self.library.cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                DEFAULT_STREAM,
                parameters,
                null_mut(),
            )
        }
    }

    fn launch(&self, name: &CStr, arguments: &[u64]) -> Result<(), TestError> {
        let function = self.function(KERNELS, name)?;
        self.counter()?;
        self.start(function, GRID_BLOCKS, arguments)?;
        Ok(unsafe { self.library.cuCtxSynchronize() }?)
    }

    fn counter(&self) -> Result<u64, TestError> {
        if self.counter.get() == 0 {
            self.counter.set(self.allocate(1)?.address);
        }
        Ok(self.counter.get())
    }
}

/// The single-precision units of one multiprocessor.
fn lanes(capability: (u32, u32)) -> f64 {
    match capability {
        (3, _) => 192.0,
        (6, 0) | (7, _) | (8, 0) => 64.0,
        _ => 128.0,
    }
}

impl Kernels for Context {
    fn compute(&self, block: Block) -> Result<(), TestError> {
        self.launch(c"compute", &[block.address, block.words])
    }

    fn fill(&self, block: Block, key: u64) -> Result<(), TestError> {
        self.launch(c"fill", &[block.address, block.words, key])
    }

    fn count_right_words(&self, block: Block, key: u64) -> Result<u64, TestError> {
        let (counter, mut count) = (self.counter()?, [0]);
        self.upload(counter, &count)?;
        self.launch(c"count_right_words", &[block.address, block.words, key, counter])?;
        self.download(counter, &mut count)?;
        Ok(count[0])
    }

    fn load(&self, test: Test) -> Result<(), TestError> {
        self.function_of(test).map(|_| ())
    }

    fn time_launches(&self, test: Test, blocks: u32, arguments: &[Vec<u64>]) -> Result<f64, TestError> {
        let function = self.function_of(test)?;
        self.time(|| arguments.iter().try_for_each(|arguments| self.start(function, blocks, arguments)))
    }

    fn peak(&self, test: Test) -> Option<f64> {
        let attribute = |number| self.attribute(number).ok().filter(|&value| value > 0).map(f64::from);
        // A multiply-add counts as two operations, and memory moves data twice in each cycle.
        let in_a_millisecond = match test {
            Test::ComputeSpeed => attribute(MULTIPROCESSOR_COUNT)? * lanes(self.capability?) * attribute(CLOCK_RATE)?,
            Test::MemorySpeed => attribute(GLOBAL_MEMORY_BUS_WIDTH)? / 8.0 * attribute(MEMORY_CLOCK_RATE)?,
            _ => return None,
        };
        Some(2.0 * 1000.0 * in_a_millisecond)
    }
}
