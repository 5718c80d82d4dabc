//! Whether a process has started a vendor's runtime, which then keeps the devices that it saw. It is judged from
//! the process itself, as a driver's list lacks a process that has no context yet, and in a container has other pids.

use std::path::Path;

use procfs::process::{FDTarget, MMapPath, Process};

use crate::family::{Family, NVIDIA};

/// How the nodes of the other families' drivers begin.
const OTHER_NODES: [&str; 12] = [
    "kfd",
    "renderD",
    "accel",
    "neuron",
    "rbln",
    "rsd",
    "davinci",
    "vfio",
    "rngd",
    "tenstorrent",
    "cambricon",
    "aries",
];

/// Of this process. Where /proc cannot be read, it may have.
pub fn has_started(family: &Family) -> bool {
    Process::myself().and_then(|own| has_started_in(&own, family, Path::new("/dev"))).unwrap_or(true)
}

/// `dev` is the folder of the nodes.
pub fn has_started_in(process: &Process, family: &Family, dev: &Path) -> procfs::ProcResult<bool> {
    let mut open = Vec::new();
    for descriptor in process.fd()?.flatten() {
        if let FDTarget::Path(path) = descriptor.target {
            open.push(path.to_string_lossy().into_owned());
        }
    }
    let has_open = |node: &str| open.iter().any(|path| path.contains("/dev/") && path.contains(&format!("/{node}")));
    if family != NVIDIA {
        return Ok(OTHER_NODES.into_iter().any(has_open));
    }
    let is_libcuda =
        |path: &MMapPath| matches!(path, MMapPath::Path(path) if path.to_string_lossy().contains("/libcuda.so"));
    let has_libcuda = || process.maps().map(|maps| maps.iter().any(|map| is_libcuda(&map.pathname)));
    if dev.join("nvidiactl").exists() && !dev.join("nvmap").exists() {
        // CUDA opens this node when it starts, and makes it if it must. NVML alone may open it too.
        return Ok(has_open("nvidia-uvm") && has_libcuda()?);
    }
    // WSL and Jetson have no such node. There any sign of the driver must count.
    Ok(has_open("nvidia") || has_libcuda()?)
}
