//! Moves the worker to the device's own socket. Its memory is then taken there, and copies from a far socket
//! can be so much slower that a sound device would fail beside its peers.

use nix::libc;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// With no `cpus`, nothing changes.
pub fn prefer(cpus: &[usize]) {
    let mut wanted = CpuSet::new();
    for &cpu in cpus {
        let _ = wanted.set(cpu);
    }
    // The kernel refuses an empty set.
    if sched_setaffinity(THIS_THREAD, &wanted).is_ok() {
        // A policy that the server has from numactl would outweigh the move.
        // SAFETY: the default policy takes no list of nodes, so the call reads no memory.
        unsafe { libc::syscall(libc::SYS_set_mempolicy, libc::MPOL_DEFAULT, 0_usize, 0_usize) };
    }
}
