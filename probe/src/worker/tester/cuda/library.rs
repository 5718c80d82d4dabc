//! Loads `libcuda.so.1`, and declares the calls that are made into it, as `cuda.h` has them.

use std::error::Error;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;

use super::errors::CallError;
use crate::device_test::result::TestError;

const FILE_NAME: &str = "libcuda.so.1";

const MISSING_HINT: &str = "Install the driver's CUDA library (libcuda1, libnvidia-compute or nvidia-driver-cuda-libs). \
                            In a container, add compute to NVIDIA_DRIVER_CAPABILITIES. \
                            Where gpu_config.nvml_path is set, the library must be in the same folder.";

/// A context, module, function, stream or event.
pub type Handle = *mut c_void;

/// It is never unloaded, as it starts threads that go on running its code.
pub struct Library(ManuallyDrop<libloading::Library>);

impl Library {
    pub fn load(folder: Option<&Path>) -> Result<Library, TestError> {
        let path = folder.unwrap_or(Path::new("")).join(FILE_NAME);
        // SAFETY: this process exists to run the driver's code, and may crash in it.
        match unsafe { libloading::Library::new(path) } {
            Ok(library) => Ok(Library(ManuallyDrop::new(library))),
            Err(error) => {
                let cause = error.source().unwrap_or(&error);
                Err(TestError::failed(format!("{FILE_NAME} could not be loaded: {cause}"), MISSING_HINT))
            }
        }
    }
}

/// Makes a method for each call. A symbol is looked up when it is used, so a missing one costs only the tests
/// that need it.
macro_rules! calls {
    ($($symbol:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Library {$(
            pub unsafe fn $symbol(&self, $($argument: $type),*) -> Result<(), CallError> {
                let call = stringify!($symbol);
                // SAFETY: the type is that of `cuda.h`, and the caller answers for the arguments.
                let function = unsafe { self.0.get::<unsafe extern "C" fn($($type),*) -> c_uint>(call.as_bytes()) };
                let Ok(function) = function else { return Err(CallError::Missing { call }) };
                match unsafe { function($($argument),*) } {
                    0 => Ok(()),
                    code => Err(CallError::Code { call, code }),
                }
            }
        )*}
    };
}

// Where a name has `_v2`, the plain one is an older interface.
calls! {
    cuInit(flags: c_uint);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetUuid(uuid: *mut [u8; 16], device: c_int);
    cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: c_int);
    cuCtxCreate_v2(context: *mut Handle, flags: c_uint, device: c_int);
    cuCtxSetCurrent(context: Handle);
    cuCtxSynchronize();
    cuDeviceCanAccessPeer(can: *mut c_int, device: c_int, peer: c_int);
    cuCtxEnablePeerAccess(peer: Handle, flags: c_uint);
    cuMemcpyPeerAsync(to: u64, to_context: Handle, from: u64, from_context: Handle, bytes: usize, stream: Handle);
    cuCtxDestroy_v2(context: Handle);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemAllocHost_v2(pointer: *mut *mut c_void, bytes: usize);
    cuMemcpyHtoD_v2(to: u64, from: *const c_void, bytes: usize);
    cuMemcpyDtoH_v2(to: *mut c_void, from: u64, bytes: usize);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: Handle);
    cuModuleLoadData(module: *mut Handle, image: *const c_void);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: Handle, parameters: *mut *mut c_void, extra: *mut *mut c_void
    );
    cuEventCreate(event: *mut Handle, flags: c_uint);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);
}
