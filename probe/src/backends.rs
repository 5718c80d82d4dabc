//! Traces a process that holds a device to the database backend that it is, or was started by.
//! Wherever there is doubt it gives no backend, because the wrong query is worse than none.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{SysconfVar, sysconf};
use serde::Serialize;

use crate::reading::{Holder, Reading};
use crate::sysfs;
use crate::text::clean;

/// PROC_PID_INIT_INO, fixed in the kernel.
const FIRST_NAMESPACE: &str = "pid:[4026531836]";
const MAX_ANCESTORS: usize = 32;

#[derive(Serialize)]
pub struct Process {
    pub uuid: Option<String>,
    pub pid: u32,
    pub process_name: Option<String>,
    pub memory_used_bytes: Option<u64>,
    pub backend: Option<Backend>,
}

#[derive(Serialize)]
pub struct Backend {
    /// As its server knows it.
    pub pid: u32,
    /// Tells its server from others on the host.
    pub port: u16,
    /// Greenplum's `sess_id`.
    pub session: Option<u32>,
}

pub fn trace(host_root: &Path, reading: &Reading) -> Vec<Process> {
    let proc = host_root.join("proc");
    let entry = |pid: u32| Entry { proc: &proc, folder: proc.join(pid.to_string()) };
    // Drivers may give the host's pids even inside a container, where they mean other processes.
    let same_pids = is_hosts_own(&proc) || reading.holders.iter().all(|holder| entry(holder.pid).has_device_open());
    let process = |holder: &Holder| {
        // One that started after the reading has only inherited the pid.
        let local = Some(entry(holder.pid))
            .filter(|entry| same_pids && entry.started().is_some_and(|started| started <= reading.ended));
        Process {
            uuid: holder.uuid.clone(),
            pid: holder.pid,
            process_name: local
                .as_ref()
                .and_then(|entry| sysfs::text(entry.folder.join("comm")))
                .or(holder.name.clone()),
            memory_used_bytes: holder.memory_used_bytes,
            backend: local.and_then(Entry::backend),
        }
    };
    reading.holders.iter().map(process).collect()
}

fn own_namespace() -> Option<String> {
    sysfs::link_name("/proc/self/ns/pid")
}

/// Only the host's own /proc shows kernel threads, though `hidepid` may hide them.
fn is_hosts_own(proc: &Path) -> bool {
    sysfs::text(proc.join("2/comm")).as_deref() == Some("kthreadd")
        || sysfs::link_name(proc.join("self/ns/pid")).as_deref() == Some(FIRST_NAMESPACE)
}

struct Entry<'a> {
    proc: &'a Path,
    folder: PathBuf,
}

impl<'a> Entry<'a> {
    /// Fields are numbered as in proc(5). The second, a name, may hold anything.
    fn stat(&self, field: usize) -> Option<u64> {
        sysfs::contents(self.folder.join("stat"))?.rsplit_once(')')?.1.split_whitespace().nth(field - 3)?.parse().ok()
    }

    fn parent(&self) -> Option<Entry<'a>> {
        Some(Entry { proc: self.proc, folder: self.proc.join(self.stat(4)?.to_string()) })
    }

    fn started(&self) -> Option<Duration> {
        let ticks_a_second = sysconf(SysconfVar::CLK_TCK).ok()??;
        Some(Duration::from_millis(self.stat(22)?.checked_mul(1000)? / ticks_a_second.unsigned_abs()))
    }

    fn has_device_open(&self) -> bool {
        let is_device = |target: PathBuf| {
            ["/dev/nvidia", "/dev/kfd", "/dev/rbln", "/dev/rsd"]
                .iter()
                .any(|node| target.to_string_lossy().starts_with(node))
        };
        fs::read_dir(self.folder.join("fd"))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|fd| fd.path().read_link().ok())
            .any(is_device)
    }

    /// Its pid in this process's namespace, if that is also its own.
    fn local_pid(&self) -> Option<u32> {
        (sysfs::link_name(self.folder.join("ns/pid"))? == own_namespace()?).then_some(())?;
        let status = fs::read(self.folder.join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let last_of =
            |key: &str| status.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().last()?.parse().ok();
        // Kernels before 4.1 have no NSpid.
        last_of("NSpid:").or_else(|| last_of("Pid:"))
    }

    /// The port, if this is a postmaster: it runs in a data directory whose lock file names it.
    fn postmaster_port(&self) -> Option<u16> {
        let lock_file = sysfs::contents(self.folder.join("cwd/postmaster.pid"))?;
        let lines: Vec<_> = lock_file.lines().map(str::trim).collect();
        (lines.first()?.parse() == Ok(self.local_pid()?)).then_some(())?;
        lines.get(3)?.parse().ok()
    }

    /// From the title `postgres: 6000, user db host(port) con12 seg0 ...`. Names come first, so the last match is the server's.
    fn session(&self) -> Option<u32> {
        let title = clean(&sysfs::contents(self.folder.join("cmdline"))?.replace('\0', " "))?;
        title.split_whitespace().rev().find_map(|word| word.strip_prefix("con")?.parse().ok())
    }

    fn backend(self) -> Option<Backend> {
        std::iter::successors(Some(self), Entry::parent).take(MAX_ANCESTORS).find_map(|entry| {
            let port = entry.parent()?.postmaster_port()?;
            Some(Backend { pid: entry.local_pid()?, port, session: entry.session() })
        })
    }
}
