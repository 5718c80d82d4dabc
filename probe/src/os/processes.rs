//! Traces a process that holds a device to the database backend that it is, or was started by.
//! Wherever there is doubt it gives no backend, because the wrong query is worse than none.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{Uid, User};
use procfs::process::{FDTarget, Process as ProcEntry};

use crate::model::report::{DbBackend, Process};
use crate::model::sanitize::clean;
use crate::model::scan::FamilyScan;
use crate::os::sysfs;

/// PROC_PID_INIT_INO, fixed in the kernel.
const FIRST_NAMESPACE: &str = "pid:[4026531836]";
const DEVICE_NODES: [&str; 4] = ["/dev/nvidia", "/dev/kfd", "/dev/rbln", "/dev/rsd"];
const MAX_ANCESTORS: usize = 32;

pub fn trace(host_root: &Path, scan: &FamilyScan) -> Vec<Process> {
    let proc = Proc(host_root.join("proc"));
    // Drivers may give the host's pids even inside a container, where they mean other processes.
    let are_pids_ours = are_the_hosts(host_root) || scan.processes.iter().all(|held| proc.has_a_device_open(held.pid));
    let mut processes = Vec::new();
    for held in &scan.processes {
        let mut process = Process {
            uuid: held.uuid.clone(),
            pid: held.pid,
            process_name: held.name.clone(),
            memory_used_bytes: held.memory_used_bytes,
            backend: None,
            os_user: None,
            claim: None,
        };
        // One that started after the scan has only inherited the pid.
        if are_pids_ours && let Some(name) = proc.name_if_started_by(held.pid, scan.ended) {
            process.process_name = Some(name);
            process.backend = proc.backend_of(held.pid);
            process.os_user = proc.user_of(held.pid);
        }
        processes.push(process);
    }
    processes
}

/// Only the host's own /proc shows kernel threads, though `hidepid` may hide them.
pub fn are_the_hosts(host_root: &Path) -> bool {
    sysfs::text(host_root.join("proc/2/comm")).for_display().as_deref() == Some("kthreadd")
        || sysfs::link_name(host_root.join("proc/self/ns/pid")).for_display().as_deref() == Some(FIRST_NAMESPACE)
}

/// The /proc under the host's root.
struct Proc(PathBuf);

impl Proc {
    fn folder(&self, pid: u32) -> PathBuf {
        self.0.join(pid.to_string())
    }

    fn entry(&self, pid: u32) -> Option<ProcEntry> {
        ProcEntry::new_with_root(self.folder(pid)).ok()
    }

    fn has_a_device_open(&self, pid: u32) -> bool {
        let Some(descriptors) = self.entry(pid).and_then(|entry| entry.fd().ok()) else { return false };
        descriptors.flatten().any(|descriptor| match descriptor.target {
            FDTarget::Path(path) => DEVICE_NODES.iter().any(|node| path.to_string_lossy().starts_with(node)),
            _ => false,
        })
    }

    fn name_if_started_by(&self, pid: u32, since_boot: Duration) -> Option<String> {
        let stat = self.entry(pid)?.stat().ok()?;
        let started = Duration::from_millis(stat.starttime.checked_mul(1000)? / procfs::ticks_per_second());
        if started <= since_boot { clean(&stat.comm) } else { None }
    }

    fn user_of(&self, pid: u32) -> Option<String> {
        let uid = Uid::from_raw(self.entry(pid)?.status().ok()?.euid);
        clean(&User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name))
    }

    /// A backend is a child of a postmaster.
    fn backend_of(&self, mut pid: u32) -> Option<DbBackend> {
        for _ in 0..MAX_ANCESTORS {
            let parent = self.entry(pid)?.stat().ok()?.ppid.try_into().ok()?;
            if let Some(port) = self.postmaster_port(parent) {
                let title = self.title(pid).unwrap_or_default();
                let (session, leader_pid) = (greenplum_session(&title), parallel_leader(&title));
                return Some(DbBackend { pid: self.local_pid(pid)?, port, session, leader_pid });
            }
            pid = parent;
        }
        None
    }

    /// The port, if this is a postmaster: it runs in a data directory whose lock file names it.
    fn postmaster_port(&self, pid: u32) -> Option<u16> {
        let lock_file = sysfs::contents(self.folder(pid).join("cwd/postmaster.pid")).for_display()?;
        let lines: Vec<&str> = lock_file.lines().map(str::trim).collect();
        let [owner, _data_dir, _start_time, port, ..] = lines[..] else { return None };
        if owner.parse() == Ok(self.local_pid(pid)?) { port.parse().ok() } else { None }
    }

    /// Its pid in this process's namespace, if that is also its own.
    fn local_pid(&self, pid: u32) -> Option<u32> {
        let namespace = sysfs::link_name(self.folder(pid).join("ns/pid")).for_display()?;
        if namespace != sysfs::link_name("/proc/self/ns/pid").for_display()? {
            return None;
        }
        let status = self.entry(pid)?.status().ok()?;
        // Kernels before 4.1 have no NSpid.
        let innermost = status.nspid.and_then(|pids| pids.last().copied()).unwrap_or(status.pid);
        innermost.try_into().ok()
    }

    fn title(&self, pid: u32) -> Option<String> {
        let mut title = Vec::new();
        self.entry(pid)?.open_relative("cmdline").ok()?.read_to_end(&mut title).ok()?;
        Some(String::from_utf8_lossy(&title).replace('\0', " "))
    }
}

/// From `postgres: 6000, user db host(port) con12 seg0 ...`. Names come first, and may be in any encoding, so the last
/// match is the server's.
fn greenplum_session(title: &str) -> Option<u32> {
    title.rsplit(' ').find_map(|word| word.strip_prefix("con")?.parse().ok())
}

/// From `postgres: parallel worker for PID 123`.
fn parallel_leader(title: &str) -> Option<u32> {
    title.rsplit_once(": parallel worker for PID ")?.1.trim().parse().ok()
}
