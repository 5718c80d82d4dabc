//! What a device's used memory tells. A container is not shown the processes of others, but their memory gives them away.

use super::record::DeviceRecord;
use super::seen::Seen;

/// An idle driver shows a few MiB as used.
pub const IDLE_BYTES: u64 = 64 << 20;
/// A desktop that is not in the list of processes seldom takes more memory, or keeps the card busier, than this.
const DESKTOP_BYTES: u64 = 1 << 30;
const DESKTOP_PERCENT: f64 = 25.0;

/// Whether there is a job that the list of processes lacks. The utilization alone proves nothing, as the driver's own
/// start can make it 100%.
pub fn shows_a_job(record: &DeviceRecord) -> bool {
    let device = record.believable();
    let (Some(used), Some(total)) = (device.memory_used_bytes, device.memory_total_bytes) else { return false };
    // Other drivers list the processes of all containers.
    if device.family != "nvidia" && record.in_use == Seen::Value(false) {
        return false;
    }
    let is_at_work = used > IDLE_BYTES && device.utilization_percent > Some(DESKTOP_PERCENT);
    let unexplained = used.saturating_sub(record.drawing_bytes.unwrap_or(0));
    // Where the GPU's memory is also the system's, the file cache fills it.
    let holds_much = unexplained > DESKTOP_BYTES.max(total / 10) && !record.signals.is_integrated;
    holds_much || (is_at_work && record.drawing_bytes.is_none())
}
