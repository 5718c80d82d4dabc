//! The lock and the last scan that a server's callers share, in its `pg_stat_tmp`.
//! State that is missing, damaged or cannot be written costs only a fresh scan.
//!
//! A family has one lock, so that one worker at a time is in its driver. A worker that is stuck keeps that lock. If
//! all the devices that it is stuck in are fenced, the next caller goes on to a second lock, and leaves them alone.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use super::file::{self, Lock};
use crate::model::clock::since_boot;
use crate::model::problem::{Failure, HostStatus};
use crate::model::record::DeviceRecord;
use crate::model::report::VERSION;
use crate::model::scan::FamilyScan;
use crate::os::sysfs;
use crate::worker::protocol::Plan;

const RETRY_AFTER_MAX_ERRORS: Duration = Duration::from_secs(60);

/// The last scan of one kind.
#[derive(Serialize, Deserialize)]
struct Stored {
    key: String,
    /// They are read last and given less time, so they shape a scan.
    fences: String,
    failures_in_a_row: u32,
    scan: FamilyScan,
}

/// What a lock's file contains while its holder's worker is stuck.
#[derive(Serialize, Deserialize)]
struct Stuck {
    key: String,
    scan: FamilyScan,
    /// Of the devices that the worker is stuck in. It is empty if the worker hangs elsewhere.
    positions: Vec<u32>,
}

pub enum CacheDecision {
    Use(Box<FamilyScan>),
    /// Another caller's scan is under way.
    Wait,
    /// With the fenced devices in which earlier workers are stuck.
    Scan(BTreeMap<u32, DeviceRecord>),
}

pub struct ScanCache<'a> {
    plan: &'a Plan<'a>,
    asked_at: Duration,
    key: String,
    /// None, if this caller shares nothing.
    folder: Option<PathBuf>,
    lock: Option<Lock>,
}

fn shared_folder(plan: &Plan) -> Option<PathBuf> {
    let folder = file::temporary_folder(plan.settings.data_dir.as_ref()?);
    // Root would leave files that the server cannot open, and sees more than the server's user does.
    if geteuid().is_root() && folder.metadata().ok()?.uid() != 0 { None } else { Some(folder) }
}

/// The failure fails `verify`, whatever the scan says of the devices.
fn marked_as_old(mut scan: FamilyScan, why: &str) -> CacheDecision {
    let age = humantime::format_duration(Duration::from_secs(since_boot().saturating_sub(scan.ended).as_secs()));
    let remark = format!("{why}, so this is an old answer, from {age} ago");
    match &mut scan.failure {
        Some(failure) => failure.detail += &format!("; {remark}"),
        None => scan.failure = Some(Failure { status: HostStatus::Degraded, ..Failure::timeout(remark) }),
    }
    scan.is_old = true;
    CacheDecision::Use(Box::new(scan))
}

impl<'a> ScanCache<'a> {
    pub fn open(plan: &'a Plan) -> ScanCache<'a> {
        let folder = shared_folder(plan);
        let key = folder.as_ref().map(|_| key(plan)).unwrap_or_default();
        ScanCache { plan, asked_at: since_boot(), key, folder, lock: None }
    }

    /// `kind` is what follows the family's name.
    fn path(&self, kind: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("gpu_config.{}.{kind}", self.plan.family.name)))
    }

    /// Requests that read the same of the driver share their scans.
    fn scan_path(&self) -> Option<PathBuf> {
        let request = self.plan.request;
        let mut kind = String::from(if request.has_status() { "status" } else { "listing" });
        for (part, is_read) in [
            (".cuda", request.has_cuda_version()),
            (".processes", request.has_processes()),
            (".metrics", request.has_metrics()),
        ] {
            if is_read {
                kind += part;
            }
        }
        self.path(&format!("{kind}.{:?}.json", self.plan.interface).to_lowercase())
    }

    fn fences(&self) -> String {
        self.plan.settings.fences.0.iter().map(|entry| entry.spelled.as_str()).collect::<Vec<_>>().join(",")
    }

    fn last(&self) -> Option<Stored> {
        let last: Stored = file::read(&self.scan_path()?).ok()??;
        (last.key == self.key && last.fences == self.fences()).then_some(last)
    }

    /// Takes a lock if one is free.
    pub fn decide(&mut self) -> CacheDecision {
        let by_the_locks = self.take_lock();
        self.last().and_then(|last| self.reuse(last)).unwrap_or(by_the_locks)
    }

    fn take_lock(&mut self) -> CacheDecision {
        let mut left_alone = BTreeMap::new();
        for number in 0.. {
            let Some(path) = self.path(&if number == 0 { "lock".into() } else { format!("{number}.lock") }) else {
                break;
            };
            let Ok(taken) = try_lock(&path) else { break };
            if taken.is_some() {
                self.lock = taken;
                self.clear_stuck();
                break;
            }
            let Ok(Some(Stuck { key, scan, positions })) = file::read(&path) else { return CacheDecision::Wait };
            let record = |position: u32| scan.records.get(position as usize);
            if !positions.is_empty()
                && positions.iter().all(|&position| self.plan.is_fenced(position, scan.records.len(), record(position)))
            {
                left_alone.extend(positions.iter().filter_map(|&position| Some((position, record(position)?.clone()))));
            } else if key == self.key {
                return marked_as_old(scan, &format!("a probe is stuck in the {} driver", self.plan.family.vendor));
            } else {
                return CacheDecision::Wait;
            }
        }
        CacheDecision::Scan(left_alone)
    }

    fn reuse(&self, last: Stored) -> Option<CacheDecision> {
        if last.scan.ended > since_boot() {
            return None;
        }
        let age = self.asked_at.saturating_sub(last.scan.ended);
        let has_given_up = self.plan.settings.max_errors.is_some_and(|limit| last.failures_in_a_row >= limit);
        if age <= self.plan.max_age {
            Some(CacheDecision::Use(Box::new(last.scan)))
        } else if has_given_up && age <= RETRY_AFTER_MAX_ERRORS {
            let (vendor, count) = (self.plan.family.vendor, last.failures_in_a_row);
            let why =
                format!("the {vendor} driver has hung or crashed {count} times in a row, and is tried once a minute");
            Some(marked_as_old(last.scan, &why))
        } else {
            None
        }
    }

    pub fn lock_descriptor(&self) -> Option<RawFd> {
        self.lock.as_ref().map(Lock::descriptor)
    }

    pub fn store(&self, scan: &FamilyScan, is_failure: bool) {
        let (Some(path), Some(lock)) = (self.scan_path(), &self.lock) else { return };
        let mut failures_in_a_row = 0;
        if is_failure {
            failures_in_a_row = self.last().map_or(0, |last| last.failures_in_a_row).saturating_add(1);
        }
        let stored = Stored { key: self.key.clone(), fences: self.fences(), failures_in_a_row, scan: scan.clone() };
        let _ = lock.replace(&path, &stored);
    }

    /// Lets later callers answer at once, whatever they ask, for as long as the worker lives.
    pub fn mark_stuck(&self, scan: &FamilyScan, positions: Vec<u32>) {
        let Some(lock) = &self.lock else { return };
        // Processes are private, and any caller may get this scan.
        let scan = FamilyScan { processes: Vec::new(), ..scan.clone() };
        let _ = lock.leave_note(&Stuck { key: self.key.clone(), scan, positions });
    }

    pub fn clear_stuck(&self) {
        if let Some(lock) = &self.lock {
            let _ = lock.clear_note();
        }
    }
}

fn try_lock(path: &Path) -> io::Result<Option<Lock>> {
    match Lock::try_take(path) {
        // Another user has left it in the server's folder.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            fs::remove_file(path).and_then(|()| Lock::try_take(path))
        }
        outcome => outcome,
    }
}

/// All that shapes a scan, but for the fences. The files outlive a crash, hence the boot id.
fn key(plan: &Plan) -> String {
    let settings = plan.settings;
    let boot = sysfs::text("/proc/sys/kernel/random/boot_id");
    let search_paths = ["PATH", "LD_LIBRARY_PATH"].map(std::env::var_os);
    let paths = (&settings.nvml_path, &settings.nvidia_smi_path, &settings.host_root);
    format!("{:?}", (VERSION, boot, plan.interface, settings.timeout, paths, search_paths))
}
