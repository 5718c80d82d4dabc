//! Finds the folder of the host's record, and makes it on first use.
//!
//! A folder that is not there may be new, or may be on a disk that has gone. So a server notes in its data directory
//! which folder it has used, and never takes that one for new.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User, geteuid};
use serde::{Deserialize, Serialize};

use super::file::{self, Lock};
use super::folder::Folder;
use super::take_over;
use crate::model::problem::Failure;
use crate::model::remembered::{Concerned, Unreadable};
use crate::os::{container, host};
use crate::settings::Settings;
use crate::settings::definitions::STATE_DIR;

const IN_HOME: &str = ".local/state/gpu_config";
const IN_DATA_DIR: &str = "gpu_config.state";
const FOR_ARTIFICIAL_DEVICES: &str = "gpu_config.artificial";
const NOTE: &str = "gpu_config.state_dir.json";

/// A data directory is copied with its note, so that says whose it is.
#[derive(PartialEq, Serialize, Deserialize)]
struct Note {
    host_key: String,
    data_dir_inode: u64,
    folder: PathBuf,
}

/// Nothing for a probe that has nowhere to remember anything.
pub fn folder(settings: &Settings) -> Result<Option<Folder>, Failure> {
    if settings.artificial_devices > 0 {
        return Ok(in_data_dir(settings, FOR_ARTIFICIAL_DEVICES).map(|(folder, _)| folder));
    }
    let wanted = settings.state_dir.clone().or_else(|| in_home(settings));
    let (mut folder, is_first_use) = match wanted.map(|path| open(path, settings)).transpose() {
        Ok(Some(opened)) => opened,
        Err(error) if settings.state_dir.is_some() => return Err(STATE_DIR.refuse(&error.to_string())),
        Ok(None) | Err(_) => match in_data_dir(settings, IN_DATA_DIR) {
            Some(opened) => opened,
            None => return Ok(None),
        },
    };
    if let Some(data_dir) = settings.data_dir.as_ref().filter(|_| folder.problem.is_none()) {
        let _owner = folder.as_owner();
        if is_first_use && !settings.machine.is_alone {
            take_over::from_running_servers(&folder);
        }
        folder.problem = take_over::from_data_dir(&folder, data_dir).err();
    }
    Ok(Some(folder))
}

/// A container's home does not last, and under `host_root` is another machine than the home's.
fn in_home(settings: &Settings) -> Option<PathBuf> {
    if settings.host_root != Path::new("/") || container::is_container(&settings.host_root) {
        return None;
    }
    let user = if geteuid().is_root() { owner_of(settings.data_dir.as_ref()?)? } else { geteuid() };
    Some(User::from_uid(user).ok()??.dir.join(IN_HOME))
}

/// Unless it is root.
fn owner_of(path: &Path) -> Option<Uid> {
    Some(Uid::from_raw(path.metadata().ok()?.uid())).filter(|owner| !owner.is_root())
}

fn at(path: PathBuf, settings: &Settings) -> Folder {
    let (host_key, boot_id) = (host::key(&settings.host_root), host::boot_id(&settings.host_root));
    let mut folder = Folder { path, host_key, boot_id, problem: None, owner: None };
    if geteuid().is_root() {
        let of_the_server = [settings.data_dir.clone(), Some(folder.cards()), Some(folder.path.clone())];
        folder.owner = of_the_server.iter().flatten().find_map(|path| owner_of(path));
    }
    folder
}

/// Also says whether it is new.
fn in_data_dir(settings: &Settings, name: &str) -> Option<(Folder, bool)> {
    let folder = at(settings.data_dir.as_ref().filter(|data_dir| data_dir.is_dir())?.join(name), settings);
    let _owner = folder.as_owner();
    // If it cannot be made, nothing has been remembered, and each write will say why it fails.
    let is_new = look_at(&folder).is_err() && make(&folder).is_ok();
    Some((folder, is_new))
}

/// Also says whether this server uses it for the first time. It fails only for a folder that has never been usable.
fn open(path: PathBuf, settings: &Settings) -> io::Result<(Folder, bool)> {
    let mut folder = at(path, settings);
    let _owner = folder.as_owner();
    let noted = settings.data_dir.as_ref().and_then(|data_dir| noted_folder(data_dir, &folder));
    let is_noted = noted.as_ref() == Some(&folder.path);
    if let Err(error) = look_at(&folder) {
        let is_new = match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => !is_noted,
            ErrorKind::PermissionDenied => !is_noted && !folder.path.exists(),
            _ => false,
        };
        if !is_new {
            folder.problem = Some(gone(&folder, &error));
            return Ok((folder, false));
        }
        let cannot_be_made = |error| io::Error::other(format!("\"{}\" cannot be made: {error}", folder.path.display()));
        make(&folder).map_err(cannot_be_made)?;
    }
    let Some(data_dir) = settings.data_dir.as_ref().filter(|_| !is_noted) else { return Ok((folder, false)) };
    let earlier = noted.unwrap_or_else(|| data_dir.join(IN_DATA_DIR));
    folder.problem = take_over::from_folder(&folder, earlier).err();
    if folder.problem.is_none() {
        // The record itself works without the note.
        let _ = write_note(data_dir, &folder);
    }
    Ok((folder, true))
}

fn look_at(folder: &Folder) -> io::Result<()> {
    folder.cards().metadata().and(folder.hosts().metadata()).map(drop)
}

fn make(folder: &Folder) -> io::Result<()> {
    if geteuid().is_root() && folder.owner.is_none() && !folder.path.exists() {
        return Err(io::Error::other("it would be root's, so make it as the server's user"));
    }
    file::make_folder(&folder.cards())?;
    file::make_folder(&folder.hosts())
}

fn gone(folder: &Folder, error: &io::Error) -> Unreadable {
    let hint = format!(
        "Mount {} again, and let the server's user read it. If it is lost for good, make the empty folders cards and \
         hosts in it, test the cards, and fence any bad one again.",
        folder.path.display()
    );
    Unreadable { concerns: Concerned::AllCards, cause: format!("the host's record cannot be read: {error}"), hint }
}

fn note_of(data_dir: &Path, folder: &Folder) -> io::Result<Note> {
    let data_dir_inode = data_dir.metadata()?.ino();
    Ok(Note { host_key: folder.host_key.clone(), data_dir_inode, folder: folder.path.clone() })
}

fn noted_folder(data_dir: &Path, folder: &Folder) -> Option<PathBuf> {
    let (found, own): (Note, Note) = (file::read(&data_dir.join(NOTE)).ok()??, note_of(data_dir, folder).ok()?);
    (found.host_key == own.host_key && found.data_dir_inode == own.data_dir_inode).then_some(found.folder)
}

fn write_note(data_dir: &Path, folder: &Folder) -> io::Result<()> {
    let path = data_dir.join(NOTE);
    Lock::take(&path.with_extension("lock"))?.replace_durably(&path, &note_of(data_dir, folder)?)
}
