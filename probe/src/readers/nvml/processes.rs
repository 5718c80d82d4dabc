//! The compute processes on a GPU. nvml-wrapper's own listing needs R510 and can overrun its buffer.

use std::ffi::c_uint;

use nvml_wrapper::error::{NvmlError, nvml_try};
use nvml_wrapper::{Device as Handle, Nvml};

use super::device::Handles;
use crate::device::{Device, Found};
use crate::reading::{Holder, MAX_PROCESSES};

/// Record sizes in 8-byte words. Every layout starts with the pid and the memory used.
const FIRST_LAYOUT: usize = 2;
const USUAL_LAYOUT: usize = 3;
/// Drivers 535.43 to 535.86 write this one under the usual symbol.
const LARGEST_LAYOUT: usize = 4;
/// Fills the buffer, to show how much of it the driver wrote.
const UNWRITTEN: u64 = 0xa5a5_a5a5_a5a5_a5a5;

enum Listed {
    /// Each pid, and the memory that it uses.
    All(Vec<(u32, Option<u64>)>),
    TooMany,
}

/// Also sets `in_use`, which stays unknown where the list cannot be had.
pub fn read(nvml: &Nvml, handles: &Handles, found: &mut Found) -> Vec<Holder> {
    let (mut holders, mut is_crowded) = (Vec::new(), false);
    let mut read_into = |handle: &Handle, device: &mut Device| {
        let listed = list(nvml, handle);
        is_crowded |= matches!(listed, Some(Listed::TooMany));
        device.in_use = listed.as_ref().map(|listed| !matches!(listed, Listed::All(held) if held.is_empty()));
        let Some(Listed::All(held)) = listed else { return };
        let holder =
            |(pid, memory_used_bytes)| Holder { uuid: device.uuid.clone(), pid, name: None, memory_used_bytes };
        holders.extend(held.into_iter().map(holder));
    };
    if found.partitioned {
        // The parent's list needs privileges, and the instances' lists do not.
        for (instance, partition) in handles.instances.iter().zip(&mut found.partitions) {
            read_into(instance, &mut partition.device);
        }
    } else {
        read_into(&handles.gpu, &mut found.device);
    }
    found.vitals.is_crowded = is_crowded;
    found.within_limit(holders)
}

fn list(nvml: &Nvml, handle: &Handle) -> Option<Listed> {
    let library = nvml.lib();
    // SAFETY (each call): the handle is live, and the buffer holds `count` records of the largest layout.
    let usual = [&library.nvmlDeviceGetComputeRunningProcesses_v3, &library.nvmlDeviceGetComputeRunningProcesses_v2];
    let listed = usual
        .into_iter()
        .flatten()
        .find_map(|get| records(USUAL_LAYOUT, |count, buffer| unsafe { get(handle.handle(), count, buffer.cast()) }));
    listed.or_else(|| {
        let get = library.nvmlDeviceGetComputeRunningProcesses.as_ref().ok()?;
        records(FIRST_LAYOUT, |count, buffer| unsafe { get(handle.handle(), count, buffer.cast()) })
    })
}

/// One call with room for the limit, so no process that starts meanwhile can fail it.
fn records(layout: usize, call: impl FnOnce(&mut c_uint, *mut u64) -> c_uint) -> Option<Listed> {
    let mut buffer = vec![UNWRITTEN; MAX_PROCESSES * LARGEST_LAYOUT];
    let mut count = MAX_PROCESSES as c_uint;
    match nvml_try(call(&mut count, buffer.as_mut_ptr())) {
        Err(NvmlError::InsufficientSize(_)) => return Some(Listed::TooMany),
        outcome => outcome.ok()?,
    }
    let count = (count as usize).min(MAX_PROCESSES);
    let written = buffer.iter().rposition(|&word| word != UNWRITTEN).map_or(0, |last| last + 1);
    let is_enlarged = written > count * layout && written <= count * LARGEST_LAYOUT;
    let record = |words: &[u64]| (words[0] as u32, Some(words[1]).filter(|&bytes| bytes < 1 << 50));
    Some(Listed::All(
        buffer.chunks(if is_enlarged { LARGEST_LAYOUT } else { layout }).take(count).map(record).collect(),
    ))
}
