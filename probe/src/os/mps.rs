//! NVIDIA's Multi-Process Service. Its clients find it through a folder of sockets.

use std::env;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use procfs::process::Process;

use super::sysfs;
use crate::model::record::{DeviceRecord, MpsServer};
use crate::model::seen::Seen;

/// The kernel cuts the name nvidia-cuda-mps-server to this.
const NAME: &str = "nvidia-cuda-mps";

/// For a device that these processes hold.
pub fn tell_server_from_jobs(host_root: &Path, pids: &[u32], holder: &mut DeviceRecord) {
    let name = |pid: u32| sysfs::text(host_root.join(format!("proc/{pid}/comm"))).for_display();
    let Some(&pid) = pids.iter().find(|&&pid| name(pid).as_deref() == Some(NAME)) else { return };
    holder.mps_server = Some(MpsServer { pid, is_reachable: false });
    if pids.len() == 1 && holder.in_use == Seen::Value(true) {
        holder.in_use = Seen::Value(false);
    }
}

/// A server takes only the clients of its own user.
pub fn is_reachable(host_root: &Path, pid: u32) -> bool {
    let folder = env::var_os("CUDA_MPS_PIPE_DIRECTORY").map_or_else(|| host_root.join("tmp/nvidia-mps"), PathBuf::from);
    let status = Process::new_with_root(host_root.join(format!("proc/{pid}"))).and_then(|server| server.status());
    folder.join("control").exists() && status.is_ok_and(|status| status.euid == geteuid().as_raw())
}
