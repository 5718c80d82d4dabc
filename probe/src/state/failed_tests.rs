//! The record of failed tests, in a server's data directory.

use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::file::{self, Lock};
use crate::model::failed_test::FailedTest;
use crate::model::seen::Seen;
use crate::os::host;

const FILE_NAME: &str = "gpu_config.failed_tests.json";
const LOCK_NAME: &str = "gpu_config.failed_tests.lock";
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    format: u64,
    failures: Vec<FailedTest>,
}

pub fn read(data_dir: Option<&Path>, host_root: &Path) -> Seen<Vec<FailedTest>> {
    match data_dir.map(|data_dir| load(data_dir, host_root)) {
        None => Seen::Absent,
        Some(Ok(failures)) => Seen::Value(failures),
        Some(Err(error)) => Seen::Unreadable(error.to_string()),
    }
}

/// A file that cannot be read is left as it is.
pub fn change(data_dir: &Path, host_root: &Path, edit: impl FnOnce(&mut Vec<FailedTest>)) -> io::Result<()> {
    let lock = Lock::take(&data_dir.join(LOCK_NAME))?;
    let (mut failures, path) = (load(data_dir, host_root)?, data_dir.join(FILE_NAME));
    edit(&mut failures);
    if failures.is_empty() {
        lock.remove_durably(&path)
    } else {
        lock.replace_durably(&path, &Record { format: FORMAT, failures })
    }
}

/// Only wrong results count beyond a reboot.
fn load(data_dir: &Path, host_root: &Path) -> io::Result<Vec<FailedTest>> {
    let refuse = |why: String| io::Error::other(format!("{FILE_NAME} in the data directory {why}"));
    let explain = |error: io::Error| match error.kind() {
        ErrorKind::InvalidData => refuse(format!("is damaged ({error}); remove it, and test the GPUs again")),
        _ => refuse(format!("cannot be read: {error}")),
    };
    let Some(json) = file::read::<serde_json::Value>(&data_dir.join(FILE_NAME)).map_err(explain)? else {
        return Ok(Vec::new());
    };
    if let Some(format) = json["format"].as_u64().filter(|&format| format != FORMAT) {
        return Err(refuse(format!("has the format {format}; install the release of gpu_config that wrote it")));
    }
    let mut failures = Record::deserialize(json).map_err(|error| explain(error.into()))?.failures;
    let boot_id = host::boot_id(host_root);
    failures.retain(|failure| failure.is_wrong || failure.boot_id == boot_id);
    Ok(failures)
}
