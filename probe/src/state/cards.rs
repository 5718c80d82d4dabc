//! What a host's record knows of cards. Each has a file of its own, so that damage to one bars only that card.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::file::{self, Lock};
use super::folder::{Folder, unreadable};
use crate::model::remembered::{Card, CardsHad, Concerned, Remembered};

/// Rises only when a reader of the old format would misread the new one.
const FORMAT: u64 = 1;
const HAD: &str = "cards.json";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u64,
    #[serde(flatten)]
    contents: T,
}

pub(super) fn read_versioned<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let Some(Versioned::<serde_json::Value> { format, contents }) = file::read(path)? else { return Ok(None) };
    if format != FORMAT {
        return Err(io::Error::new(ErrorKind::Unsupported, format!("it has the format {format}")));
    }
    T::deserialize(contents).map(Some).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}

pub fn read(folder: &Folder) -> Remembered {
    let _owner = folder.as_owner();
    let mut remembered = Remembered {
        has_folder: true,
        host_key: folder.host_key.clone(),
        boot_id: folder.boot_id.clone(),
        unreadable: Vec::from_iter(folder.problem.clone()),
        ..Remembered::default()
    };
    if let Err(error) = read_cards(folder, &mut remembered) {
        remembered.unreadable.push(unreadable(Concerned::AllCards, &folder.cards(), &error));
    }
    let known = serde_json::to_vec(&(&remembered.cards, remembered.unreadable.len())).unwrap_or_default();
    remembered.version = Uuid::new_v5(&Uuid::NAMESPACE_URL, &known).to_string();
    match read_versioned(&folder.of_this_host(HAD)) {
        Ok(had) => remembered.had = had.unwrap_or_default(),
        Err(error) => remembered.unreadable.push(unreadable(Concerned::Host, &folder.of_this_host(HAD), &error)),
    }
    remembered
}

fn read_cards(folder: &Folder, remembered: &mut Remembered) -> io::Result<()> {
    let entries = match fs::read_dir(folder.cards()) {
        // If it has gone, that is the folder's own problem.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let name = path.file_prefix().unwrap_or_default().to_string_lossy().into_owned();
        match read_versioned(&path) {
            Ok(card) => remembered.cards.extend(card.map(|card| (name, card))),
            Err(error) => remembered.unreadable.push(unreadable(Concerned::Card(name), &path, &error)),
        }
    }
    Ok(())
}

pub fn path_of(folder: &Folder, name: &str) -> PathBuf {
    folder.cards().join(format!("{name}.json"))
}

/// Writes only what has changed. A file that cannot be read is left as it is.
pub fn change(folder: &Folder, name: &str, edit: impl FnOnce(&mut Card)) -> io::Result<()> {
    let _owner = folder.as_owner();
    let (lock, path) = (Lock::take(&folder.cards().join("writer.lock"))?, path_of(folder, name));
    let before: Card = read_versioned(&path)?.unwrap_or_default();
    let mut card = before.clone();
    edit(&mut card);
    if card == before {
        Ok(())
    } else if card == Card::default() {
        lock.remove_durably(&path)
    } else {
        lock.replace_durably(&path, &Versioned { format: FORMAT, contents: card })
    }
}

/// For a card whose wrong results could not be written. An empty file fits on a full disk, and cannot be read as a
/// record, so the card gets no work.
pub fn bar(folder: &Folder, name: &str) -> io::Result<()> {
    let _owner = folder.as_owner();
    file::open_or_create(&path_of(folder, &format!("{name}.unwritten"))).map(drop)
}

pub fn write_had(folder: &Folder, had: CardsHad) -> io::Result<()> {
    let _owner = folder.as_owner();
    let path = folder.of_this_host(HAD);
    Lock::take(&path.with_extension("lock"))?.replace_durably(&path, &Versioned { format: FORMAT, contents: had })
}
