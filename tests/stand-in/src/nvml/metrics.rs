//! The calls that only the metrics and a burn-in make.

use std::ffi::{c_char, c_uint};

use nvml_wrapper_sys::bindings::nvmlEventData_t;

use super::{INVALID_ARGUMENT, NOT_SUPPORTED, SCENARIO, copy_text};
use crate::scenario::{Gpu, play};

const TIMEOUT: c_uint = 10;
const XID_EVENT: u64 = 8;
/// Of the graphics, the multiprocessors and the memory.
const MEGAHERTZ: [c_uint; 3] = [1320, 1328, 715];

#[derive(Default)]
struct EventSet {
    gpu: Option<&'static Gpu>,
    sent: usize,
}

#[unsafe(no_mangle)]
extern "C" fn nvmlEventSetCreate(set: &mut *mut EventSet) -> c_uint {
    *set = Box::into_raw(Box::default());
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlEventSetWait_v2(set: &mut EventSet, event: &mut nvmlEventData_t, _timeout_ms: c_uint) -> c_uint {
    let Some(&xid) = set.gpu.and_then(|gpu| gpu.now().xids.get(set.sent)) else { return TIMEOUT };
    (event.eventType, event.eventData) = (XID_EVENT, xid);
    set.sent += 1;
    0
}

device_calls! {
    nvmlDeviceRegisterEvents "events" (gpu, kinds: u64, set: &mut EventSet) { set.gpu = (kinds & XID_EVENT != 0).then_some(gpu) }
    nvmlDeviceGetClockInfo "clock" (gpu, kind: c_uint, megahertz: &mut c_uint) {
        let Some(&known) = MEGAHERTZ.get(kind as usize) else { return INVALID_ARGUMENT };
        *megahertz = gpu.megahertz.filter(|_| kind < 2).unwrap_or(known)
    }
    nvmlDeviceGetDefaultApplicationsClock "default_clock" (gpu, kind: c_uint, megahertz: &mut c_uint) {
        *megahertz = if kind < 2 { 1189 } else { MEGAHERTZ[2] }
    }
    nvmlDeviceGetFanSpeed_v2 "fan" (gpu, number: c_uint, percent: &mut c_uint) {
        let Some(speed) = gpu.fan.filter(|_| number == 0) else { return NOT_SUPPORTED };
        *percent = speed
    }
    nvmlDeviceGetTotalEnergyConsumption "energy" (gpu, millijoules: &mut u64) { *millijoules = gpu.energy }
    nvmlDeviceGetPcieReplayCounter "replays" (gpu, count: &mut c_uint) { *count = gpu.pcie_replays }
    nvmlDeviceGetBoardPartNumber "part_number" (gpu, buffer: *mut c_char, length: c_uint) {
        copy_text(b"900-2H400-0000-000", buffer, length)
    }
}
