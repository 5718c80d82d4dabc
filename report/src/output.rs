//! Writes a file whole, or not at all.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::{Builder, NamedTempFile};

/// Fails if the file could not be written, and leaves it as it is.
pub fn check(path: &Path) -> Result<()> {
    let try_it = || -> io::Result<()> {
        // To open and close a pipe would end its reader.
        if path.metadata().is_ok_and(|found| !found.file_type().is_fifo()) {
            OpenOptions::new().write(true).open(path)?;
        }
        if is_special(path) { Ok(()) } else { draft_beside(path).map(drop) }
    };
    try_it().with_context(|| format!("{} cannot be written", path.display()))
}

pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let try_it = || -> io::Result<()> {
        if is_special(path) {
            return fs::write(path, contents);
        }
        let mut draft = draft_beside(path)?;
        if let Ok(earlier) = path.metadata() {
            draft.as_file().set_permissions(earlier.permissions())?;
        }
        draft.write_all(contents)?;
        Ok(draft.persist(path).map(drop)?)
    };
    try_it().with_context(|| format!("{} could not be written", path.display()))
}

/// Neither need exist yet. A thing such as /dev/null can take both.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let resolved = |path: &Path| -> io::Result<PathBuf> {
        let in_its_folder = || {
            Ok(std::path::absolute(path)?.with_file_name("").canonicalize()?.join(path.file_name().unwrap_or_default()))
        };
        path.canonicalize().or_else(|_| in_its_folder())
    };
    matches!((resolved(one), resolved(other)), (Ok(one), Ok(other)) if one == other && (one.is_file() || !one.exists()))
}

/// A link, or a thing such as /dev/null, must not be replaced by a file.
fn is_special(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_file())
}

fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    // The umask then takes from these.
    Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(std::path::absolute(path)?.with_file_name(""))
}
