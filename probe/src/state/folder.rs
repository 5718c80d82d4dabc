//! The folder of a host's record. Every server and probe of one user shares it, and hosts may too.
//!
//! ```text
//! cards/<UUID>.json            a card's fence, failed tests and Xids
//! hosts/<key>.cards.json       the cards that a host has had
//! hosts/<key>.claims.json      its book of claims
//! hosts/<key>.counters.json    when its counters began
//! ```

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, setfsuid};

use crate::model::remembered::{Concerned, Unreadable};

#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    pub host_key: String,
    pub boot_id: Option<String>,
    /// Why some of what it should hold may be missing.
    pub problem: Option<Unreadable>,
    /// The user whose files a probe of root's writes.
    pub(super) owner: Option<Uid>,
}

/// While it lives, root opens and makes files as the record's owner. So it leaves nothing that the server cannot use,
/// and follows no link to where that user could not go.
pub(super) struct AsOwner(Option<Uid>);

impl Drop for AsOwner {
    fn drop(&mut self) {
        self.0.map(setfsuid);
    }
}

impl Folder {
    pub(super) fn as_owner(&self) -> AsOwner {
        AsOwner(self.owner.map(setfsuid))
    }

    pub(super) fn cards(&self) -> PathBuf {
        self.path.join("cards")
    }

    pub(super) fn hosts(&self) -> PathBuf {
        self.path.join("hosts")
    }

    pub(super) fn of_this_host(&self, file_name: &str) -> PathBuf {
        self.hosts().join(format!("{}.{file_name}", self.host_key))
    }
}

pub(super) fn unreadable(concerns: Concerned, path: &Path, error: &io::Error) -> Unreadable {
    let (cause, remedy) = match error.kind() {
        ErrorKind::InvalidData => {
            ("is damaged", "Restore or remove {}. Then test the cards, and fence any bad one again.")
        }
        ErrorKind::Unsupported => ("is of a later release", "Install the release of gpu_config that wrote {}."),
        _ => ("cannot be read", "Let the server's user read {}."),
    };
    let cause = format!("the host's record {cause}: {error}");
    Unreadable { concerns, cause, hint: remedy.replace("{}", &path.display().to_string()) }
}
