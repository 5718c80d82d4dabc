//! An open context: its memory, its copies and its clock.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use super::errors::{CallError, HELD_EXCLUSIVELY, OUT_OF_MEMORY};
use super::library::{Handle, Library};
use super::start;
use crate::device_test::job::TestJob;
use crate::device_test::result::TestError;
use crate::model::inventory::Inventory;
use crate::worker::tester::runtime::{Block, Direction, Kernels, Memory, NONSENSE_HINT, Runtime, WORD_BYTES};

/// The `.target` of every kernel but that of the tensor cores.
const OLDEST_CAPABILITY: (u32, u32) = (3, 5);
pub const DEFAULT_STREAM: Handle = null_mut();
/// CU_CTX_SCHED_BLOCKING_SYNC: wait for the device asleep, and leave the CPU to the database.
const BLOCKING_SYNC: c_uint = 4;
const IS_INTEGRATED: c_uint = 18;

pub struct Context {
    pub library: Rc<Library>,
    pub capability: Option<(u32, u32)>,
    /// By their text. Each is loaded when first used, so that a driver which cannot compile it fails only that test.
    pub modules: RefCell<HashMap<&'static str, Handle>>,
    /// The word in which a kernel counts. It is allocated at the first launch, while the device still has room.
    pub counter: Cell<u64>,
    device: c_int,
    handle: Handle,
    /// Before and after the work that is timed.
    events: Cell<Option<[Handle; 2]>>,
}

/// For a call that succeeded, and so should have given something.
pub fn require(call: &str, has_given: bool) -> Result<(), TestError> {
    if has_given {
        Ok(())
    } else {
        Err(TestError::failed(format!("{call} reported success, but gave nothing"), NONSENSE_HINT))
    }
}

fn capability(device: &Inventory) -> Option<(u32, u32)> {
    let (major, minor) = device.compute_capability.as_ref()?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

// SAFETY, for every call below: each pointer is to a live value of the size that the call is told or expects,
// and each handle came from this library. The device checks its own addresses.
impl Context {
    /// A process may call this once. The last context is the current one.
    pub fn open<const N: usize>(jobs: [&TestJob; N]) -> Result<[Context; N], TestError> {
        let (library, devices) = start::on_devices(&jobs)?;
        let library = Rc::new(library);
        let mut handles = [null_mut(); N];
        for (position, job) in jobs.iter().enumerate() {
            match unsafe { library.cuCtxCreate_v2(&mut handles[position], BLOCKING_SYNC, devices[position]) } {
                Err(CallError::Code { code, .. }) if job.is_exclusive && HELD_EXCLUSIVELY.contains(&code) => {
                    return Err(TestError::busy("another process holds it exclusively"));
                }
                outcome => outcome?,
            }
            require("cuCtxCreate_v2", !handles[position].is_null())?;
        }
        Ok(std::array::from_fn(|position| Context {
            library: library.clone(),
            capability: capability(&jobs[position].device),
            modules: RefCell::default(),
            counter: Cell::new(0),
            device: devices[position],
            handle: handles[position],
            events: Cell::new(None),
        }))
    }

    /// Where a process has two, the calls that follow go to this one.
    pub fn make_current(&self) -> Result<(), TestError> {
        Ok(unsafe { self.library.cuCtxSetCurrent(self.handle) }?)
    }

    pub fn can_reach(&self, peer: &Context) -> Result<bool, TestError> {
        let mut can = 0;
        unsafe { self.library.cuDeviceCanAccessPeer(&mut can, self.device, peer.device)? };
        Ok(can != 0)
    }

    /// Without this, the driver would copy through the host's memory.
    pub fn open_path_to(&self, peer: &Context) -> Result<(), TestError> {
        Ok(unsafe { self.library.cuCtxEnablePeerAccess(peer.handle, 0) }?)
    }

    /// Gives the seconds that one of the copies took.
    pub fn time_copies_to(&self, peer: &Context, from: Block, to: Block, copies: u32) -> Result<f64, TestError> {
        let bytes = (from.words * WORD_BYTES) as usize;
        let copy = |_| unsafe {
            self.library.cuMemcpyPeerAsync(to.address, peer.handle, from.address, self.handle, bytes, DEFAULT_STREAM)
        };
        Ok(self.time(|| (0..copies).try_for_each(copy))? / f64::from(copies))
    }

    /// In seconds, by the device's own clock, which a busy CPU does not slow.
    pub fn time(&self, start_work: impl FnOnce() -> Result<(), CallError>) -> Result<f64, TestError> {
        let [start, end] = match self.events.get() {
            Some(events) => events,
            None => [self.new_event()?, self.new_event()?],
        };
        self.events.set(Some([start, end]));
        let mut milliseconds = 0.0;
        unsafe {
            self.library.cuEventRecord(start, DEFAULT_STREAM)?;
            start_work()?;
            self.library.cuEventRecord(end, DEFAULT_STREAM)?;
            self.library.cuCtxSynchronize()?;
            self.library.cuEventElapsedTime(&mut milliseconds, start, end)?;
        }
        Ok(f64::from(milliseconds) / 1000.0)
    }

    pub fn attribute(&self, attribute: c_uint) -> Result<c_int, TestError> {
        let mut value = 0;
        unsafe { self.library.cuDeviceGetAttribute(&mut value, attribute, self.device)? };
        Ok(value)
    }

    /// `what_needs` starts the sentence that says why a test is skipped.
    pub fn require_capability(&self, (major, minor): (u32, u32), what_needs: &str) -> Result<(), TestError> {
        if self.capability.is_some_and(|own| own < (major, minor)) {
            return Err(TestError::skipped(format!("{what_needs} compute capability {major}.{minor}")));
        }
        Ok(())
    }

    fn pin(&self, bytes: usize) -> Result<*mut c_void, TestError> {
        let mut pinned = null_mut();
        match unsafe { self.library.cuMemAllocHost_v2(&mut pinned, bytes) } {
            // Here it is the host that has no room, so the device is not busy.
            Err(CallError::Code { code: OUT_OF_MEMORY, .. }) => {
                let hint = "Free some of the host's memory, and look at the server's ulimit -l and ulimit -v.";
                Err(TestError::failed(format!("{bytes} bytes of host memory could not be pinned"), hint))
            }
            Err(error) => Err(error.into()),
            Ok(()) => require("cuMemAllocHost_v2", !pinned.is_null()).map(|()| pinned),
        }
    }

    fn new_event(&self) -> Result<Handle, TestError> {
        let mut event = null_mut();
        unsafe { self.library.cuEventCreate(&mut event, 0)? };
        require("cuEventCreate", !event.is_null())?;
        Ok(event)
    }
}

impl Runtime for Context {
    fn memory(&self) -> Result<Memory, TestError> {
        let (mut free, mut total) = (0, 0);
        unsafe { self.library.cuMemGetInfo_v2(&mut free, &mut total)? };
        let is_the_hosts = self.attribute(IS_INTEGRATED)? != 0;
        Ok(Memory { free_bytes: free as u64, total_bytes: total as u64, is_the_hosts })
    }

    fn allocate(&self, words: u64) -> Result<Block, TestError> {
        let mut address = 0;
        unsafe { self.library.cuMemAlloc_v2(&mut address, (words * WORD_BYTES) as usize)? };
        require("cuMemAlloc_v2", address != 0)?;
        Ok(Block { address, words })
    }

    fn free(&self, block: Block) -> Result<(), TestError> {
        Ok(unsafe { self.library.cuMemFree_v2(block.address) }?)
    }

    fn upload(&self, address: u64, words: &[u64]) -> Result<(), TestError> {
        Ok(unsafe { self.library.cuMemcpyHtoD_v2(address, words.as_ptr().cast(), size_of_val(words)) }?)
    }

    fn download(&self, address: u64, words: &mut [u64]) -> Result<(), TestError> {
        Ok(unsafe { self.library.cuMemcpyDtoH_v2(words.as_mut_ptr().cast(), address, size_of_val(words)) }?)
    }

    /// The pinned memory is freed with the context.
    fn time_copies(
        &self,
        way: Direction,
        block: Block,
        words: &mut [u64],
        rounds: usize,
    ) -> Result<Vec<f64>, TestError> {
        let (library, bytes) = (&self.library, size_of_val(words));
        let pinned = self.pin(bytes)?;
        let mut timings = Vec::new();
        unsafe { pinned.copy_from(words.as_ptr().cast(), bytes) };
        for _ in 0..rounds {
            timings.push(self.time(|| match way {
                Direction::ToDevice => unsafe {
                    library.cuMemcpyHtoDAsync_v2(block.address, pinned, bytes, DEFAULT_STREAM)
                },
                Direction::ToHost => unsafe {
                    library.cuMemcpyDtoHAsync_v2(pinned, block.address, bytes, DEFAULT_STREAM)
                },
            })?);
        }
        unsafe { pinned.copy_to(words.as_mut_ptr().cast(), bytes) };
        Ok(timings)
    }

    /// After a fault on the device, CUDA gives its error for every call.
    fn is_broken(&self) -> bool {
        matches!(unsafe { self.library.cuCtxSynchronize() }, Err(CallError::Code { .. }))
    }

    fn close(&self) -> Result<(), TestError> {
        match unsafe { self.library.cuCtxDestroy_v2(self.handle) } {
            // The context then ends with this process.
            Err(CallError::Missing { .. }) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn kernels(&self) -> Result<&dyn Kernels, TestError> {
        self.require_capability(OLDEST_CAPABILITY, "the test's kernels need")?;
        Ok(self)
    }
}
