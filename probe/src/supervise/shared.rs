//! The lock and last reading that a server's callers share, in its `pg_stat_tmp`.
//! State that is missing, damaged or cannot be written costs only a fresh probe.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::process::json_line;
use crate::problem::{Fault, HostStatus};
use crate::readers::Plan;
use crate::reading::{Reading, since_boot};
use crate::sysfs;

const RETRY_AFTER_MAX_ERRORS: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Stored {
    key: String,
    failures_in_a_row: u32,
    reading: Reading,
}

pub enum Turn {
    Use(Box<Reading>),
    Wait,
    Probe,
}

pub struct Shared<'a> {
    plan: &'a Plan<'a>,
    asked: Duration,
    key: String,
    /// One for all of a family's requests, as each of them enters the driver. While its holder's
    /// worker is stuck, it contains what that worker read.
    lock: Option<(File, PathBuf)>,
}

impl<'a> Shared<'a> {
    pub fn new(plan: &'a Plan, asked: Duration) -> Shared<'a> {
        let lock = plan.settings.data_dir.as_ref().and_then(|data_dir| {
            let path = data_dir.join(format!("pg_stat_tmp/gpu_config.{}.lock", plan.family.name));
            Some((private_file(&path).ok()?, path))
        });
        Shared { plan, asked, key: if lock.is_some() { key(plan) } else { String::new() }, lock }
    }

    pub fn turn(&self) -> Turn {
        let Some((lock, lock_path)) = &self.lock else { return Turn::Probe };
        let taken = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        if !taken {
            self.clear_stuck();
        }
        if let Some(stored) = self.last().filter(|stored| self.is_usable(stored)) {
            return Turn::Use(Box::new(stored.reading));
        }
        if !taken {
            return Turn::Probe;
        }
        self.load(lock_path).map_or(Turn::Wait, |stuck| Turn::Use(Box::new(stuck.reading)))
    }

    fn is_usable(&self, stored: &Stored) -> bool {
        let settings = self.plan.settings;
        let gave_up = settings.max_errors.is_some_and(|limit| stored.failures_in_a_row >= limit);
        let max_age = if gave_up { RETRY_AFTER_MAX_ERRORS.max(settings.max_age) } else { settings.max_age };
        stored.reading.ended <= since_boot() && self.asked.saturating_sub(stored.reading.ended) <= max_age
    }

    pub fn lock_descriptor(&self) -> Option<RawFd> {
        self.lock.as_ref().map(|(lock, _)| lock.as_raw_fd())
    }

    pub fn store(&self, reading: &Reading, is_failure: bool) {
        let Some(path) = self.reading_path() else { return };
        let earlier = self.last().map_or(0, |stored| stored.failures_in_a_row);
        let failures_in_a_row = if is_failure { earlier.saturating_add(1) } else { 0 };
        let stored = Stored { key: self.key.clone(), failures_in_a_row, reading: reading.clone() };
        let draft = path.with_extension("tmp");
        let written =
            private_file(&draft).and_then(|mut file| file.set_len(0).and(file.write_all(&json_line(&stored))));
        if written.and_then(|()| fs::rename(&draft, &path)).is_err() {
            let _ = fs::remove_file(draft);
        }
    }

    /// Lets later callers answer at once, at any depth, for as long as the worker lives.
    pub fn mark_stuck(&self, reading: &Reading) {
        let mut reading = Reading { holders: Vec::new(), ..reading.clone() };
        reading.fault.get_or_insert_with(|| {
            let vendor = self.plan.family.vendor;
            let detail = format!("a probe is stuck in the {vendor} driver, so this is what it had read");
            Fault { status: HostStatus::Degraded, ..Fault::timeout(detail) }
        });
        if let Some((lock, _)) = &self.lock {
            let _ = (&*lock).write_all(&json_line(&Stored { key: self.key.clone(), failures_in_a_row: 0, reading }));
        }
    }

    pub fn clear_stuck(&self) {
        if let Some((lock, _)) = &self.lock {
            let _ = lock.set_len(0);
        }
    }

    fn reading_path(&self) -> Option<PathBuf> {
        let request = format!("{:?}.{:?}.json", self.plan.depth, self.plan.backend).to_lowercase();
        self.lock.as_ref().map(|(_, lock_path)| lock_path.with_extension(request))
    }

    fn last(&self) -> Option<Stored> {
        self.load(&self.reading_path()?)
    }

    fn load(&self, path: &Path) -> Option<Stored> {
        serde_json::from_slice(&fs::read(path).ok()?).ok().filter(|stored: &Stored| stored.key == self.key)
    }
}

fn private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// All that shapes a reading. The files outlive a crash, hence the boot id.
fn key(plan: &Plan) -> String {
    let settings = plan.settings;
    let boot = sysfs::text("/proc/sys/kernel/random/boot_id");
    let search_paths = ["PATH", "LD_LIBRARY_PATH"].map(std::env::var_os);
    let paths = (&settings.nvml_path, &settings.nvidia_smi_path, &settings.host_root);
    format!("{:?}", (env!("CARGO_PKG_VERSION"), boot, plan.backend, settings.timeout, paths, search_paths))
}
