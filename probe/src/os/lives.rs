//! Whether the processes that something depends on still live. These are the probe's own neighbours, so it reads its own
//! /proc, and not the one under `host_root`.

use std::path::Path;

use procfs::process::{Process, Stat};

use super::{host, sysfs};
use crate::model::claim::ProcessId;

fn stat(pid: i32) -> Option<Stat> {
    Process::new(pid).ok()?.stat().ok().filter(|stat| stat.state != 'Z')
}

/// Nothing if it has ended.
pub fn identify(pid: u32) -> Option<ProcessId> {
    let start_ticks = stat(pid.try_into().ok()?)?.starttime;
    Some(ProcessId { pid, start_ticks, boot_id: host::boot_id(Path::new("/"))? })
}

/// The processes from this one up to the server that started it, each with its parent. It is empty for a probe that is
/// run by hand, which may be meant to outlive its shell.
pub struct Lineage(Vec<(i32, i32)>);

impl Lineage {
    pub fn of_this_process(data_dir: Option<&Path>) -> Lineage {
        let lock_file = data_dir.and_then(|data_dir| sysfs::contents(data_dir.join("postmaster.pid")).for_display());
        let postmaster: Option<i32> = lock_file.and_then(|lines| lines.lines().next()?.parse().ok());
        let (mut pid, mut steps) = (std::process::id() as i32, Vec::new());
        while let Some(parent) = postmaster.and_then(|_| stat(pid)).map(|stat| stat.ppid) {
            steps.push((pid, parent));
            if Some(parent) == postmaster {
                return Lineage(steps);
            }
            pid = parent;
        }
        Lineage(Vec::new())
    }

    /// A process gets another parent when its own ends.
    pub fn is_broken(&self) -> bool {
        self.0.iter().any(|&(pid, parent)| stat(pid).is_none_or(|stat| stat.ppid != parent))
    }
}
