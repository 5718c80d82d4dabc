//! What the kernel tells without entering a driver. Nothing here writes.

pub mod container;
pub mod host;
pub mod kernel_log;
pub mod lives;
pub mod mps;
pub mod nodes;
pub mod pci;
pub mod processes;
pub mod runtime;
pub mod sysfs;
