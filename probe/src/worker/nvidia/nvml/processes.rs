//! The compute processes on a GPU. nvml-wrapper's own listing needs R510 and can overrun its buffer.

use std::ffi::c_uint;
use std::path::Path;

use nvml_wrapper::Device as Handle;
use nvml_wrapper::error::{NvmlError, nvml_try};
use nvml_wrapper_sys::bindings::{nvmlDevice_t, nvmlProcessInfo_t};

use super::gpu::Gpu;
use crate::model::limits::{MAX_MEMORY_BYTES, MAX_PROCESSES};
use crate::model::memory_use::IDLE_BYTES;
use crate::model::record::{DeviceProcess, DeviceRecord};
use crate::model::seen::Seen;
use crate::os::mps;

/// Record sizes in 8-byte words. Every layout starts with the pid and the memory used.
const FIRST_LAYOUT: usize = 2;
const USUAL_LAYOUT: usize = 3;
/// Drivers 535.43 to 535.86 write this one under the usual symbol.
const LARGEST_LAYOUT: usize = 4;
/// Fills the buffer, to show how much of it the driver wrote.
const UNWRITTEN: u64 = 0xa5a5_a5a5_a5a5_a5a5;

type ListCall = unsafe extern "C" fn(nvmlDevice_t, *mut c_uint, *mut nvmlProcessInfo_t) -> c_uint;

enum Listed {
    /// Each pid, and the memory that it uses.
    All(Vec<(u32, Option<u64>)>),
    TooMany,
}

/// Also sets `in_use`.
pub fn read(gpu: &Gpu, instances: &[Handle], record: &mut DeviceRecord, host_root: &Path) -> Vec<DeviceProcess> {
    // Under MIG the GPU's own list needs privileges, and the instances' lists do not.
    let handles = if record.is_partitioned { instances } else { std::slice::from_ref(&gpu.handle) };
    let mut processes = Vec::new();
    let mut has_too_many = false;
    for (handle, holder) in handles.iter().zip(record.holders_mut()) {
        let mut listed = Vec::new();
        holder.in_use = list(gpu, handle).map(|found| {
            has_too_many |= matches!(found, Listed::TooMany);
            let Listed::All(all) = found else { return true };
            listed = all;
            !listed.is_empty()
        });
        mps::tell_server_from_jobs(host_root, &listed.iter().map(|(pid, _)| *pid).collect::<Vec<_>>(), holder);
        if holder.mps_server.is_some() {
            let mut clients = other_list(handle, &gpu.symbols().nvmlDeviceGetMPSComputeRunningProcesses_v3);
            clients.retain(|(client, _)| listed.iter().all(|(pid, _)| pid != client));
            if !clients.is_empty() {
                holder.in_use = Seen::Value(true);
            }
            listed.extend(clients);
        }
        if holder.in_use == Seen::Value(false) && holder.device.memory_used_bytes > Some(IDLE_BYTES) {
            let drawing = other_list(handle, &gpu.symbols().nvmlDeviceGetGraphicsRunningProcesses_v3);
            holder.drawing_bytes = drawing.iter().map(|(_, bytes)| bytes.unwrap_or(0)).reduce(u64::saturating_add);
        }
        for (pid, memory_used_bytes) in listed {
            processes.push(DeviceProcess { uuid: holder.device.uuid.clone(), pid, name: None, memory_used_bytes });
        }
    }
    if has_too_many {
        record.note_too_many_processes();
        return Vec::new();
    }
    record.limit_processes(processes)
}

/// Through the newest call that the driver has.
fn list(gpu: &Gpu, handle: &Handle) -> Seen<Listed> {
    let symbols = gpu.symbols();
    for symbol in [&symbols.nvmlDeviceGetComputeRunningProcesses_v3, &symbols.nvmlDeviceGetComputeRunningProcesses_v2] {
        let Ok(get) = symbol else { continue };
        // SAFETY: the handle is live, and the buffer holds `count` records of the largest layout.
        let listed =
            gpu.see(records(USUAL_LAYOUT, |count, buffer| unsafe { get(handle.handle(), count, buffer.cast()) }));
        if !listed.is_absent() {
            return listed;
        }
    }
    let Ok(get) = &symbols.nvmlDeviceGetComputeRunningProcesses else { return Seen::Absent };
    // SAFETY: as above.
    gpu.see(records(FIRST_LAYOUT, |count, buffer| unsafe { get(handle.handle(), count, buffer.cast()) }))
}

/// Empty where the driver does not give it. The rule for a device's memory then errs towards "in use".
fn other_list<E>(handle: &Handle, symbol: &Result<ListCall, E>) -> Vec<(u32, Option<u64>)> {
    let Ok(get) = symbol else { return Vec::new() };
    // SAFETY: as in `list`.
    match records(USUAL_LAYOUT, |count, buffer| unsafe { get(handle.handle(), count, buffer.cast()) }) {
        Ok(Listed::All(listed)) => listed,
        _ => Vec::new(),
    }
}

/// One call with room for the limit, so no process that starts meanwhile can fail it.
fn records(layout: usize, call: impl FnOnce(&mut c_uint, *mut u64) -> c_uint) -> Result<Listed, NvmlError> {
    let mut buffer = vec![UNWRITTEN; MAX_PROCESSES * LARGEST_LAYOUT];
    let mut count = MAX_PROCESSES as c_uint;
    match nvml_try(call(&mut count, buffer.as_mut_ptr())) {
        Ok(()) => {}
        Err(NvmlError::InsufficientSize(_)) => return Ok(Listed::TooMany),
        Err(error) => return Err(error),
    }
    let count = (count as usize).min(MAX_PROCESSES);
    if count == 0 {
        return Ok(Listed::All(Vec::new()));
    }
    let written = buffer.iter().rposition(|&word| word != UNWRITTEN).map_or(0, |last| last + 1);
    let is_enlarged = written > count * layout && written <= count * LARGEST_LAYOUT;
    let layout = if is_enlarged { LARGEST_LAYOUT } else { layout };
    let record = |words: &[u64]| (words[0] as u32, Some(words[1]).filter(|&bytes| bytes < MAX_MEMORY_BYTES));
    Ok(Listed::All(buffer.chunks(layout).take(count).map(record).collect()))
}
