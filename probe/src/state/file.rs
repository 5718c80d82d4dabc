//! The one way to lock, read and replace a file of the state. Such a file is JSON. A reader needs no lock, as it sees
//! the old contents or the new.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::O_NOFOLLOW;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// For what need not outlast the server. No backup copies this folder.
pub fn temporary_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("pg_stat_tmp")
}

/// Nothing if there is no such file. The error of a damaged one is `InvalidData`.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    serde_json::from_slice(&bytes).map(Some).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}

/// With those above it.
pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync_folder_of(path)
}

/// Only its owner may open a file that this makes.
pub fn open_or_create(path: &Path) -> io::Result<File> {
    match create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            OpenOptions::new().read(true).write(true).custom_flags(O_NOFOLLOW).open(path)
        }
        created => created,
    }
}

fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)
}

/// The right to write the files that a lock file stands for. It lasts until it is dropped, and a forked child shares it.
pub struct Lock {
    file: File,
    /// Each lock has its own, so no two writers share one, and crashes leave at most one behind.
    draft_path: PathBuf,
}

impl Lock {
    fn open(path: &Path) -> io::Result<Lock> {
        Ok(Lock { file: open_or_create(path)?, draft_path: path.with_extension("draft") })
    }

    /// Waits for another holder.
    pub fn take(path: &Path) -> io::Result<Lock> {
        let lock = Lock::open(path)?;
        lock.file.lock()?;
        Ok(lock)
    }

    /// Nothing if it has another holder.
    pub fn try_take(path: &Path) -> io::Result<Option<Lock>> {
        let lock = Lock::open(path)?;
        match lock.file.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// A crash of the host may leave anything in the file.
    pub fn replace(&self, path: &Path, value: &impl Serialize) -> io::Result<()> {
        self.write_draft(&serde_json::to_vec(value)?)?;
        fs::rename(&self.draft_path, path)
    }

    /// For a file that must outlast a crash, and that a person may read.
    pub fn replace_durably(&self, path: &Path, value: &impl Serialize) -> io::Result<()> {
        self.write_draft(&serde_json::to_vec_pretty(value)?)?.sync_all()?;
        fs::rename(&self.draft_path, path)?;
        sync_folder_of(path)
    }

    pub fn remove_durably(&self, path: &Path) -> io::Result<()> {
        match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| sync_folder_of(path)),
        }
    }

    fn write_draft(&self, contents: &[u8]) -> io::Result<File> {
        let _ = fs::remove_file(&self.draft_path);
        let mut draft = create(&self.draft_path)?;
        draft.write_all(contents).inspect_err(|_| _ = fs::remove_file(&self.draft_path))?;
        Ok(draft)
    }

    /// Those who find the lock taken can `read` this from the lock file itself.
    pub fn leave_note(&self, note: &impl Serialize) -> io::Result<()> {
        self.file.write_all_at(&serde_json::to_vec(note)?, 0)
    }

    pub fn clear_note(&self) -> io::Result<()> {
        if self.file.metadata()?.len() > 0 { self.file.set_len(0) } else { Ok(()) }
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(path.with_file_name("."))?.sync_all()
}
