//! What a host's record holds. `state` reads and writes it. The keys of `Card` and `CardsHad` are a stored format.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::bus_id::BusId;
use super::failed_test::FailedTest;
use super::inventory::Inventory;
use super::seen::Gap;

/// The record at one moment. The default is that of a probe which has no folder for one.
#[derive(Default, Serialize, Deserialize)]
pub struct Remembered {
    pub has_folder: bool,
    pub host_key: String,
    pub boot_id: Option<String>,
    /// By the name of each one's file. Hosts that share the folder have their cards here too.
    pub cards: BTreeMap<String, Card>,
    pub had: CardsHad,
    pub unreadable: Vec<Unreadable>,
    /// It changes whenever a card's file does.
    pub version: String,
}

/// A card has a file only while there is something to remember.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub fence: Option<StoredFence>,
    pub failures: Vec<FailedTest>,
    pub xids: Option<Xids>,
    /// When it last passed a burn-in.
    pub burned_in_at: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredFence {
    /// It has no UUID if it was lost when it was fenced.
    pub card: KnownCard,
    /// Of the host that has the card's place.
    pub host_key: String,
    pub reason: Option<String>,
    pub fenced_by: String,
    pub fenced_at: String,
}

/// Those of one boot that call for a reset. The kernel's log forgets them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Xids {
    pub boot_id: Option<String>,
    /// When each code was logged.
    pub codes: BTreeMap<u32, String>,
    /// The card has passed a test since those that were logged up to this time since boot.
    pub cleared_until: Option<Duration>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CardsHad {
    pub count: usize,
    /// Those that were last seen. While the host is short of cards, the missing ones stay.
    pub cards: Vec<KnownCard>,
}

/// All that a whole card can be named by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownCard {
    pub family: String,
    pub uuid: Option<String>,
    pub place: Option<BusId>,
    pub serial: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Unreadable {
    pub concerns: Concerned,
    pub cause: String,
    pub hint: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Concerned {
    /// With the name of its file.
    Card(String),
    AllCards,
    Host,
}

/// A driver chooses the UUID, so only a plain one becomes the name of a file.
pub fn file_of_uuid(uuid: &str) -> String {
    let is_plain = uuid.len() <= 100 && uuid.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if is_plain { uuid.into() } else { Uuid::new_v5(&Uuid::NAMESPACE_URL, uuid.as_bytes()).to_string() }
}

fn file_of_place(host_key: &str, place: BusId) -> String {
    format!("{host_key}-{}", place.to_string().replace([':', '.'], "-"))
}

impl KnownCard {
    pub fn of(device: &Inventory) -> KnownCard {
        let Inventory { family, uuid, pci_bus_id: place, serial, .. } = device.clone();
        KnownCard { family, uuid, place, serial }
    }

    pub fn label(&self) -> String {
        let place = self.place.map(|place| format!(" at {place}")).unwrap_or_default();
        let uuid = self.uuid.as_ref().map(|uuid| format!(" ({uuid})")).unwrap_or_default();
        format!("the {} card{place}{uuid}", self.family)
    }
}

impl StoredFence {
    pub fn file(&self) -> Option<String> {
        let of_place = self.card.place.map(|place| file_of_place(&self.host_key, place));
        self.card.uuid.as_deref().map(file_of_uuid).or(of_place)
    }
}

impl Remembered {
    /// A file of the record that may speak of this device.
    pub fn unreadable_of(&self, device: &Inventory) -> Option<&Unreadable> {
        let own_files = [
            device.uuid.as_deref().map(file_of_uuid),
            device.pci_bus_id.map(|place| file_of_place(&self.host_key, place)),
        ];
        self.unreadable.iter().find(|file| match &file.concerns {
            Concerned::Card(name) => own_files.iter().flatten().any(|own| own == name),
            Concerned::AllCards => true,
            Concerned::Host => false,
        })
    }

    pub fn card(&self, device: &Inventory) -> Result<Option<&Card>, Gap> {
        match self.unreadable_of(device) {
            Some(file) => Err(Gap::Unreadable(file.cause.clone())),
            None => Ok(device.uuid.as_deref().and_then(|uuid| self.cards.get(&file_of_uuid(uuid)))),
        }
    }

    /// Those that still count.
    pub fn failures(&self, device: &Inventory) -> Result<Vec<&FailedTest>, Gap> {
        let all = self.card(device)?.into_iter().flat_map(|card| &card.failures);
        Ok(all.filter(|failure| failure.outlasts_a_reboot() || failure.boot_id == self.boot_id).collect())
    }

    pub fn burned_in_at(&self, device: &Inventory) -> Option<String> {
        let card = self.card(device).ok()??;
        card.burned_in_at.clone().filter(|_| self.failures(device).is_ok_and(|failures| failures.is_empty()))
    }

    pub fn xids(&self, device: &Inventory) -> Option<&Xids> {
        self.card(device).ok()??.xids.as_ref().filter(|xids| xids.boot_id == self.boot_id)
    }
}

impl Card {
    /// A lighter test that fails must not make a card easier to clear, and nor must a lower limit.
    pub fn add_failure(&mut self, new: FailedTest) {
        match self.failures.iter_mut().find(|old| old.is_of_the_same_kind(&new)) {
            Some(old) if old.is_wrong && !new.thoroughness.is_at_least(old.thoroughness) => {}
            Some(old) if old.limit() > new.limit() => {}
            Some(old) => *old = new,
            None => self.failures.push(new),
        }
    }

    /// Those of this boot.
    pub fn xids_mut(&mut self, boot_id: &Option<String>) -> &mut Xids {
        self.xids.take_if(|xids| xids.boot_id != *boot_id);
        self.xids.get_or_insert_with(|| Xids { boot_id: boot_id.clone(), ..Xids::default() })
    }
}
