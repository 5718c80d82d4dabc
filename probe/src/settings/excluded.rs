//! The fences that hold on this host: the entries of `gpu_config.excluded_devices`, and those of the host's record.

use super::device_key::{self, DeviceKey, NamedDevice};
use super::list::{self, Entry, Machine};
use crate::model::bus_id::BusId;
use crate::model::inventory::Kind;
use crate::model::record::DeviceRecord;
use crate::model::remembered::{Remembered, StoredFence};

/// In `lost=0000:3b:00.0`, it stands for the UUID of a card that could not tell its own.
const LOST: &str = "lost";

#[derive(Debug)]
pub struct Fences(pub Vec<FenceEntry>);

#[derive(Debug)]
pub struct FenceEntry {
    pub device: NamedDevice,
    /// What follows the `=`.
    pub place: Option<BusId>,
    pub spelled: String,
    /// None for an entry of the setting.
    pub stored: Option<StoredFence>,
}

/// The entry without the blanks and quotes that it may have been typed with.
pub fn spell(entry: &Entry) -> String {
    let body = entry.body.replace(|c: char| c.is_whitespace() || c == '\'' || c == '"', "");
    entry.host.as_ref().map_or(body.clone(), |host| format!("{body}@{host}"))
}

pub fn entries(value: &str) -> Result<Vec<Entry<'_>>, String> {
    let mut entries = list::split(value)?;
    entries.retain(|entry| !entry.body.eq_ignore_ascii_case("none"));
    Ok(entries)
}

impl FenceEntry {
    fn parse(entry: &Entry, value: &str) -> Result<FenceEntry, String> {
        let spelled = spell(entry);
        let Some((card, address)) = entry.body.split_once('=') else {
            return Ok(FenceEntry {
                device: NamedDevice::parse(entry, entry.body, value)?,
                place: None,
                spelled,
                stored: None,
            });
        };
        let (card, address) = (card.trim(), address.trim());
        let is_lost = card.eq_ignore_ascii_case(LOST);
        match (NamedDevice::parse(entry, if is_lost { address } else { card }, value), address.parse()) {
            (Ok(device), Ok(place)) if is_lost || matches!(device.key, DeviceKey::Uuid(_)) => {
                Ok(FenceEntry { device, place: Some(place), spelled, stored: None })
            }
            _ => Err(format!("entry \"{}\" is not UUID=BUS_ID or {LOST}=BUS_ID, in \"{value}\"", entry.typed)),
        }
    }

    /// It is as the entry `UUID=BUS_ID` or `lost=BUS_ID`. Of another host's fence, only the UUID counts here.
    fn of_record(stored: &StoredFence, host_key: &str) -> Option<FenceEntry> {
        let is_for_one_host = stored.host_key == host_key;
        let place = stored.card.place.filter(|_| is_for_one_host);
        let key = match &stored.card.uuid {
            Some(uuid) => DeviceKey::Uuid(device_key::bare_uuid(uuid)),
            None => DeviceKey::Bus(place?),
        };
        let card = stored.card.uuid.as_deref().unwrap_or(LOST);
        let spelled = place.map_or_else(|| card.into(), |place| format!("{card}={place}"));
        let device = NamedDevice { typed: spelled.clone(), is_for_one_host, key };
        Some(FenceEntry { device, place, spelled, stored: Some(stored.clone()) })
    }

    pub fn is_for_a_lost_card(&self) -> bool {
        self.place.is_some() && matches!(self.device.key, DeviceKey::Bus(_))
    }

    /// A card that cannot tell its UUID is known by its place.
    pub fn names(&self, record: &DeviceRecord) -> bool {
        let is_nameless = record.device.uuid.is_none() && record.device.kind != Kind::Partition;
        self.device.key.names(record) || (is_nameless && self.place.is_some() && self.place == record.device.pci_bus_id)
    }
}

impl Fences {
    pub fn parse(value: &str, machine: &Machine) -> Result<Fences, String> {
        let mut fences = Vec::new();
        for entry in &entries(value)? {
            let fence = FenceEntry::parse(entry, value)?;
            // It would excuse a card that is lost or missing in that place on any host.
            if fence.place.is_some() && entry.host.is_none() && !machine.is_alone {
                return Err(format!("entry \"{}\" names a place, so in a cluster it must end in @host", entry.typed));
            }
            if entry.holds_on(machine) {
                fences.push(fence);
            }
        }
        Ok(Fences(fences))
    }

    /// In place of those of an earlier reading of the record.
    pub fn take_from(&mut self, remembered: &Remembered) {
        self.0.retain(|entry| entry.stored.is_none());
        let stored = remembered.cards.values().filter_map(|card| card.fence.as_ref());
        self.0.extend(stored.filter_map(|fence| FenceEntry::of_record(fence, &remembered.host_key)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self, record: &DeviceRecord) -> bool {
        self.0.iter().any(|entry| entry.names(record))
    }

    /// Whether or not a device is there.
    pub fn addresses(&self) -> Vec<BusId> {
        let address = |entry: &FenceEntry| match entry.device.key {
            DeviceKey::Bus(bus_id) => Some(bus_id),
            _ => entry.place,
        };
        self.0.iter().filter_map(address).collect()
    }
}
