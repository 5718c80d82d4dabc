//! Brings into the host's record what was remembered elsewhere: in the folder that a server used before, and in the
//! file that 0.3.0 kept in a data directory. The originals stay.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use uuid::Uuid;

use super::folder::{Folder, unreadable};
use super::{cards, file};
use crate::model::failed_test::FailedTest;
use crate::model::remembered::{Concerned, Unreadable, file_of_uuid};

const FAILED_TESTS: &str = "gpu_config.failed_tests.json";

#[derive(Deserialize)]
struct FailedTests {
    failures: Vec<FailedTest>,
}

pub fn from_folder(folder: &Folder, earlier: PathBuf) -> Result<(), Unreadable> {
    let earlier = cards::read(&Folder { path: earlier, ..folder.clone() });
    if let Some(file) = earlier.unreadable.into_iter().find(|file| file.concerns != Concerned::Host) {
        return Err(Unreadable { concerns: Concerned::AllCards, ..file });
    }
    for (name, old) in earlier.cards {
        let merged = cards::change(folder, &name, |card| {
            card.fence = card.fence.take().or(old.fence);
            card.xids = card.xids.take().or(old.xids);
            old.failures.into_iter().for_each(|failure| card.add_failure(failure));
        });
        merged.map_err(|error| unreadable(Concerned::AllCards, &folder.cards(), &error))?;
    }
    Ok(())
}

pub fn from_data_dir(folder: &Folder, data_dir: &Path) -> Result<(), Unreadable> {
    let path = data_dir.join(FAILED_TESTS);
    take_failed_tests(folder, &path).map_err(|error| unreadable(Concerned::AllCards, &path, &error))
}

/// One server speaks for all on its host, and any of them may have the file. Each works in its data directory.
pub fn from_running_servers(folder: &Folder) {
    for process in procfs::process::all_processes().into_iter().flatten().flatten() {
        if let Ok(data_dir) = process.cwd() {
            // A damaged one is reported once its own server speaks.
            let _ = from_data_dir(folder, &data_dir);
        }
    }
}

/// Each file is taken only once, though base backups keep bringing it back, so a card that has passed stays cleared.
fn take_failed_tests(folder: &Folder, path: &Path) -> io::Result<()> {
    let Some(FailedTests { failures }) = cards::read_versioned(path)? else { return Ok(()) };
    let digest = Uuid::new_v5(&Uuid::NAMESPACE_URL, &serde_json::to_vec(&failures)?);
    let receipt = folder.cards().join(format!("{digest}.taken"));
    if receipt.exists() {
        return Ok(());
    }
    for failure in failures {
        cards::change(folder, &file_of_uuid(&failure.uuid), |card| card.add_failure(failure))?;
    }
    file::open_or_create(&receipt).map(drop)
}
