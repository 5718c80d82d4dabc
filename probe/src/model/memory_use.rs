//! What a device's used memory tells. A container is not shown the processes of others, but their memory gives them
//! away. The limits differ, as a mistake costs each caller something else.

use super::inventory::Inventory;

/// An idle driver shows a few MiB as used. Beyond this, they count against a claim of some of the memory.
pub const IDLE_BYTES: u64 = 64 << 20;

/// For the device test, which would take the memory that a job needs.
pub fn may_show_a_job(device: &Inventory) -> bool {
    is_more_used_than_one_in(10, device)
}

/// For claims and placement, where a false alarm keeps a free device from work.
pub fn shows_a_job(device: &Inventory) -> bool {
    is_more_used_than_one_in(4, device)
}

fn is_more_used_than_one_in(parts: u64, device: &Inventory) -> bool {
    device.known_memory_bytes().is_some_and(|total| device.memory_used_bytes > Some(total / parts))
}
