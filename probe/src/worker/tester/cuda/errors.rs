//! What CUDA's error codes usually mean, and what to do about each.

use std::ffi::c_uint;

use crate::device_test::result::TestError;

pub const OUT_OF_MEMORY: c_uint = 2;
/// What a device in exclusive mode answers while another process has it. Older drivers give the second.
pub const HELD_EXCLUSIVELY: [c_uint; 2] = [46, 101];

/// Why a call into the library did not succeed.
pub enum CallError {
    Missing { call: &'static str },
    Code { call: &'static str, code: c_uint },
}

pub const NO_DEVICE_HINT: &str = "Make sure that the driver is loaded, and that the server's user can open \
                                  /dev/nvidiactl, /dev/nvidia-uvm and the device's own node, or for MIG those in \
                                  /dev/nvidia-caps.";
const UVM_HINT: &str = "Load nvidia_uvm and make its node with \"nvidia-modprobe -u -c 0\". If it is loaded \
                        already, unload it and load it again, and read the kernel log. If the open kernel module \
                        still fails, load nvidia_uvm with uvm_disable_hmm=1, or use the proprietary module.";
const RESET_HINT: &str = "Look for an Xid in the kernel log, and reset the device. If it fails again, replace it.";
const OLD_HINT: &str = "Update the NVIDIA driver, and make sure that libcuda.so.1 is the driver's own.";
const OTHER_HINT: &str = "Look the code up in CUDA's list of CUresult values, and read the kernel log.";

struct Explanation {
    code: c_uint,
    name: &'static str,
    cause: &'static str,
    hint: &'static str,
}

const fn row(code: c_uint, name: &'static str, cause: &'static str, hint: &'static str) -> Explanation {
    Explanation { code, name, cause, hint }
}

#[rustfmt::skip]
const EXPLANATIONS: &[Explanation] = &[
    row(2, "CUDA_ERROR_OUT_OF_MEMORY", "CUDA could not start, for lack of the host's memory or address space",
        "Look at the server's ulimit -v and at vm.overcommit_memory, and read the kernel log."),
    row(3, "CUDA_ERROR_NOT_INITIALIZED", "the driver could not start, often because nvidia_uvm did not", UVM_HINT),
    row(34, "CUDA_ERROR_STUB_LIBRARY", "this libcuda.so.1 is the toolkit's stub",
        "Take the toolkit's stubs folder out of the server's LD_LIBRARY_PATH and out of /etc/ld.so.conf.d."),
    row(46, "CUDA_ERROR_DEVICE_UNAVAILABLE", "the device takes no new context",
        "Look in gpu_config.checks for a compute mode that prohibits work, a vGPU with no licence, or a reset that is due."),
    row(100, "CUDA_ERROR_NO_DEVICE", "CUDA does not see the device", NO_DEVICE_HINT),
    row(101, "CUDA_ERROR_INVALID_DEVICE", "CUDA does not know the device that the driver listed", NO_DEVICE_HINT),
    row(102, "CUDA_ERROR_DEVICE_NOT_LICENSED", "the vGPU has no licence",
        "Make sure that nvidia-gridd runs and reaches its licence server."),
    row(209, "CUDA_ERROR_NO_BINARY_FOR_GPU", "the driver cannot build the test's kernels for this GPU", OLD_HINT),
    row(214, "CUDA_ERROR_ECC_UNCORRECTABLE", "the device's memory has an error that ECC could not correct", RESET_HINT),
    row(218, "CUDA_ERROR_INVALID_PTX", "the driver could not compile the test's kernels",
        "Make sure that libnvidia-ptxjitcompiler.so.1 has the driver's version."),
    row(221, "CUDA_ERROR_JIT_COMPILER_NOT_FOUND", "the driver's PTX compiler is missing",
        "Install libnvidia-ptxjitcompiler.so.1, in the driver's version."),
    row(222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the driver's compiler does not take the test's PTX",
        "Update the driver, with its libnvidia-ptxjitcompiler.so.1."),
    row(223, "CUDA_ERROR_JIT_COMPILATION_DISABLED", "compiling PTX is turned off",
        "Take CUDA_DISABLE_PTX_JIT out of the server's environment."),
    row(304, "CUDA_ERROR_OPERATING_SYSTEM", "the operating system refused a call",
        "Look for a seccomp, SELinux or systemd rule that confines the server, and make sure that /proc is mounted."),
    row(700, "CUDA_ERROR_ILLEGAL_ADDRESS", "the device faulted while it ran a kernel", RESET_HINT),
    row(702, "CUDA_ERROR_LAUNCH_TIMEOUT", "a kernel did not end in time", RESET_HINT),
    row(719, "CUDA_ERROR_LAUNCH_FAILED", "the device faulted while it ran a kernel", RESET_HINT),
    row(801, "CUDA_ERROR_NOT_SUPPORTED", "the device offers no compute, as with some vGPU profiles",
        "Give the machine a vGPU profile that has compute."),
    row(802, "CUDA_ERROR_SYSTEM_NOT_READY", "the NVLink fabric has not started, or a confidential GPU is not ready",
        "Start nvidia-fabricmanager, in the driver's version. With confidential computing, attest the GPU and set \
         it ready."),
    row(803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "libcuda.so.1 does not match the loaded driver",
        "Reboot if the driver was updated. Otherwise take a stale cuda-compat out of the library path."),
    row(804, "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE", "this libcuda.so.1 is from cuda-compat, which the card cannot use",
        "Remove cuda-compat, or take it out of the library path."),
    row(999, "CUDA_ERROR_UNKNOWN", "most often nvidia_uvm is not loaded, or is stale after a suspend", UVM_HINT),
];

impl From<CallError> for TestError {
    fn from(error: CallError) -> TestError {
        match error {
            CallError::Missing { call } => TestError::failed(format!("libcuda.so.1 lacks {call}"), OLD_HINT),
            CallError::Code { call, code } => explain(call, code),
        }
    }
}

fn explain(call: &str, code: c_uint) -> TestError {
    // cuInit takes nothing of the device's memory, so there the error cannot mean another job.
    if code == OUT_OF_MEMORY && call != "cuInit" {
        let hint = "Run the test again when the device is idle. If it is idle, the server's own memory is \
                    limited: look at ulimit -v and vm.overcommit_memory.";
        return TestError::busy(&format!("{call} gave error {code} (CUDA_ERROR_OUT_OF_MEMORY)")).with_hint(hint);
    }
    match EXPLANATIONS.iter().find(|known| known.code == code) {
        Some(Explanation { name, cause, hint, .. }) => {
            TestError::failed(format!("{call} gave error {code} ({name}): {cause}"), hint)
        }
        None => TestError::failed(format!("{call} gave error {code}"), OTHER_HINT),
    }
}
