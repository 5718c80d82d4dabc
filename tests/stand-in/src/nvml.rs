//! The NVML calls that gpu-probe makes. A handle is a pointer into the scenario.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::LazyLock;

use nvml_wrapper_sys::bindings::{
    nvmlDeviceAttributes_t, nvmlMemory_t, nvmlMemory_v2_t, nvmlPciInfo_t, nvmlUtilization_t,
};

use crate::scenario::{Gpu, Scenario, play};

const INVALID_ARGUMENT: c_uint = 2;
const NOT_SUPPORTED: c_uint = 3;
const NOT_FOUND: c_uint = 6;
const INSUFFICIENT_SIZE: c_uint = 7;

pub static SCENARIO: LazyLock<Scenario> = LazyLock::new(|| {
    // SAFETY: dladdr fills the zeroed struct, and the name lives as long as the library.
    let library = unsafe {
        let mut info = std::mem::zeroed();
        nix::libc::dladdr(nvmlInit_v2 as *const c_void, &mut info);
        CStr::from_ptr(info.dli_fname)
    };
    Scenario::beside(Path::new(library.to_str().expect("a UTF-8 path")))
});

fn copy_text(text: &[u8], buffer: *mut c_char, length: c_uint) {
    let text = [&text[..text.len().min(length as usize - 1)], &[0]].concat();
    // SAFETY: the caller's buffer has `length` bytes.
    unsafe { buffer.copy_from(text.as_ptr().cast(), text.len()) };
}

fn describe_pci(bus_id: &str, info: &mut nvmlPciInfo_t) {
    copy_text(format!("{bus_id:0>16}").to_uppercase().as_bytes(), info.busId.as_mut_ptr(), 32);
}

/// Exports a call on one GPU, which first plays the fault of the given name.
macro_rules! device_calls {
    ($($symbol:ident $call:literal ($gpu:ident $(, $argument:ident: $type:ty)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $symbol($gpu: &'static Gpu $(, $argument: $type)*) -> c_uint {
            let $gpu = $gpu.now();
            if SCENARIO.trace {
                SCENARIO.log($call);
            }
            match play(&$gpu.faults, $call) {
                0 => $body,
                code => return code,
            }
            0
        }
    )*};
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> c_uint {
    SCENARIO.log("init");
    play(&SCENARIO.faults, "init")
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> c_uint {
    SCENARIO.log("shutdown");
    play(&SCENARIO.faults, "shutdown")
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetDriverVersion(buffer: *mut c_char, length: c_uint) -> c_uint {
    copy_text(SCENARIO.driver.as_bytes(), buffer, length);
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetNVMLVersion(buffer: *mut c_char, length: c_uint) -> c_uint {
    copy_text(format!("12.{}", SCENARIO.driver).as_bytes(), buffer, length);
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetCudaDriverVersion_v2(version: &mut c_int) -> c_uint {
    SCENARIO.log("cuda_version");
    *version = 12020;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(count: &mut c_uint) -> c_uint {
    *count = SCENARIO.gpus.len() as c_uint;
    play(&SCENARIO.faults, "count")
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: c_uint, handle: &mut *const Gpu) -> c_uint {
    let Some(gpu) = SCENARIO.gpus.get(index as usize) else { return INVALID_ARGUMENT };
    *handle = gpu;
    play(&gpu.faults, "handle")
}

/// `words` is the size of a record, whose first two words are the pid and the memory.
fn list_processes(processes: &[(u32, u64)], words: usize, count: &mut c_uint, buffer: *mut u64) -> bool {
    let fits = processes.len() <= *count as usize;
    *count = processes.len() as c_uint;
    for (position, &(pid, mib)) in processes.iter().enumerate().filter(|_| fits) {
        // SAFETY: as with the real library, the caller answers for the buffer's size.
        unsafe { buffer.add(position * words).copy_from([pid.into(), mib << 20, u64::MAX, 0].as_ptr(), words) };
    }
    fits
}

fn slices(instance: &Gpu, unit: char) -> Option<c_uint> {
    instance.name.split('.').find_map(|part| part.strip_suffix(unit)?.parse().ok())
}

device_calls! {
    nvmlDeviceGetName "name" (gpu, buffer: *mut c_char, length: c_uint) {
        let parent = SCENARIO.gpus.iter().find(|parent| parent.instances().any(|(_, instance)| std::ptr::eq(instance, gpu)));
        let prefix = parent.map(|parent| format!("{} MIG ", parent.name)).unwrap_or_default();
        copy_text(&[prefix.as_bytes(), &gpu.name_bytes()].concat(), buffer, length)
    }
    nvmlDeviceGetUUID "uuid" (gpu, buffer: *mut c_char, length: c_uint) { copy_text(gpu.uuid.as_bytes(), buffer, length) }
    nvmlDeviceGetSerial "serial" (gpu, buffer: *mut c_char, length: c_uint) { copy_text(gpu.serial.as_bytes(), buffer, length) }
    nvmlDeviceGetPciInfo_v3 "pci" (gpu, info: &mut nvmlPciInfo_t) { describe_pci(&gpu.bus_id, info) }
    nvmlDeviceGetMinorNumber "minor" (gpu, minor: &mut c_uint) { *minor = gpu.minor }
    nvmlDeviceGetCudaComputeCapability "capability" (gpu, major: &mut c_int, minor: &mut c_int) { [*major, *minor] = gpu.capability }
    nvmlDeviceGetMemoryInfo "memory" (gpu, memory: &mut nvmlMemory_t) {
        (memory.total, memory.used) = (gpu.memory_mib << 20, gpu.used_mib << 20)
    }
    nvmlDeviceGetMemoryInfo_v2 "memory" (gpu, memory: &mut nvmlMemory_v2_t) {
        (memory.total, memory.used) = (gpu.memory_mib << 20, gpu.used_mib << 20)
    }
    nvmlDeviceGetUtilizationRates "utilization" (gpu, rates: &mut nvmlUtilization_t) { rates.gpu = gpu.utilization }
    nvmlDeviceGetTemperature "temperature" (gpu, sensor: c_uint, degrees: &mut c_uint) {
        if sensor != 0 {
            return INVALID_ARGUMENT;
        }
        *degrees = gpu.temperature
    }
    nvmlDeviceGetPowerUsage "power" (gpu, milliwatts: &mut c_uint) { *milliwatts = gpu.watts.saturating_mul(1000) }
    nvmlDeviceGetMigMode "mig" (gpu, current: &mut c_uint, pending: &mut c_uint) {
        if gpu.mig.is_none() && !gpu.mig_change_pending {
            return NOT_SUPPORTED;
        }
        *current = gpu.mig.is_some().into();
        *pending = (gpu.mig.is_some() != gpu.mig_change_pending).into()
    }
    nvmlDeviceGetGpuInstanceId "mig" (gpu, id: &mut c_uint) {
        let mut instances = SCENARIO.gpus.iter().flat_map(Gpu::instances);
        let Some((slot, _)) = instances.find(|(_, instance)| std::ptr::eq(*instance, gpu)) else { return NOT_SUPPORTED };
        *id = gpu.gpu_instance.unwrap_or(slot as u32 + 1)
    }
    nvmlDeviceGetMaxMigDeviceCount "mig" (gpu, count: &mut c_uint) { *count = 7 }
    nvmlDeviceGetMigDeviceHandleByIndex "mig" (gpu, slot: c_uint, handle: &mut *const Gpu) {
        let Some((_, instance)) = gpu.instances().find(|(filled, _)| *filled == slot as usize) else { return NOT_FOUND };
        *handle = instance
    }
    nvmlDeviceGetAttributes_v2 "attributes" (gpu, size: &mut nvmlDeviceAttributes_t) {
        size.gpuInstanceSliceCount = slices(gpu, 'g').unwrap_or(0);
        size.computeInstanceSliceCount = slices(gpu, 'c').unwrap_or(size.gpuInstanceSliceCount);
        size.memorySizeMB = gpu.memory_mib
    }
    nvmlDeviceGetComputeRunningProcesses "processes" (gpu, count: &mut c_uint, buffer: *mut u64) {
        if !list_processes(&gpu.processes, 2, count, buffer) {
            return INSUFFICIENT_SIZE;
        }
    }
    nvmlDeviceGetComputeRunningProcesses_v3 "processes" (gpu, count: &mut c_uint, buffer: *mut u64) {
        if !list_processes(&gpu.processes, if SCENARIO.wide_process_records { 4 } else { 3 }, count, buffer) {
            return INSUFFICIENT_SIZE;
        }
    }
    nvmlDeviceGetGraphicsRunningProcesses_v3 "drawing" (gpu, count: &mut c_uint, buffer: *mut u64) {
        if !list_processes(&gpu.drawing, 3, count, buffer) {
            return INSUFFICIENT_SIZE;
        }
    }
    nvmlDeviceGetMPSComputeRunningProcesses_v3 "mps_clients" (gpu, count: &mut c_uint, buffer: *mut u64) {
        if !list_processes(&gpu.mps_clients, 3, count, buffer) {
            return INSUFFICIENT_SIZE;
        }
    }
    nvmlDeviceGetNvLinkState "nvlink" (gpu, link: c_uint, active: &mut c_uint) {
        if gpu.nvlinks.get(link as usize).is_none_or(|end| end == "missing") {
            return INVALID_ARGUMENT;
        }
        *active = (!["down", "asleep"].contains(&gpu.nvlinks[link as usize].as_str())).into()
    }
    nvmlDeviceGetNvLinkRemotePciInfo_v2 "nvlink" (gpu, link: c_uint, info: &mut nvmlPciInfo_t) { describe_pci(&gpu.nvlinks[link as usize], info) }
    nvmlDeviceGetNvLinkRemoteDeviceType "nvlink" (gpu, link: c_uint, kind: &mut c_uint) {
        *kind = if gpu.nvlinks[link as usize] == "switch" { 2 } else { 0 }
    }
    nvmlDeviceGetTopologyCommonAncestor "topology" (gpu, peer: &Gpu, level: &mut c_uint) { *level = gpu.level_to(peer) }
    nvmlDeviceGetP2PStatus "peer_access" (gpu, peer: &Gpu, capability: c_uint, status: &mut c_uint) {
        const OVER_NVLINK: c_uint = 2;
        // Either GPU of a pair may be the one that asks.
        let code = play(&peer.now().faults, "peer_access");
        if code != 0 {
            return code;
        }
        *status = if capability == OVER_NVLINK && (gpu.no_peer_access || peer.no_peer_access) { 5 } else { 0 }
    }
}

mod health;
mod metrics;

/// PyTorch calls it by its first name.
#[unsafe(no_mangle)]
extern "C" fn nvmlInit() -> c_uint {
    nvmlInit_v2()
}
