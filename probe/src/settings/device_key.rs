//! The ways in which a setting can name a device.

use super::list::Entry;
use crate::model::bus_id::BusId;
use crate::model::inventory::Kind;
use crate::model::record::DeviceRecord;

/// A device that a setting or a burn-in names.
#[derive(Clone, Debug)]
pub struct NamedDevice {
    /// The whole entry, for messages.
    pub typed: String,
    /// This very host should have the device, as when the entry ends in `@host`.
    pub is_for_one_host: bool,
    pub key: DeviceKey,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceKey {
    Index { index: u32, minor: Option<u32> },
    Bus(BusId),
    Uuid(String),
}

impl NamedDevice {
    /// `device` is the part of the entry that names it.
    pub fn parse(entry: &Entry, device: &str, value: &str) -> Result<NamedDevice, String> {
        let typed = entry.typed;
        let key = DeviceKey::parse(device).ok_or_else(|| {
            format!("entry \"{typed}\" is not an index, index:minor, UUID or PCI bus id, in \"{value}\"")
        })?;
        Ok(NamedDevice { typed: typed.into(), is_for_one_host: entry.host.is_some(), key })
    }

    pub fn is_among(&self, records: &[&DeviceRecord]) -> bool {
        records.iter().any(|record| self.key.names(record))
    }
}

impl DeviceKey {
    pub fn parse(typed: &str) -> Option<DeviceKey> {
        let number = |text: &str| text.trim().parse().ok().filter(|_| !text.contains('+'));
        let uuid = bare_uuid(typed);
        if uuid.len() >= 16 && uuid.chars().all(|c| c.is_ascii_hexdigit() || c == '-' || c == '/') {
            Some(DeviceKey::Uuid(uuid))
        } else if let Ok(bus_id) = typed.parse() {
            Some(DeviceKey::Bus(bus_id))
        } else if let Some((index, minor)) = typed.split_once(':') {
            Some(DeviceKey::Index { index: number(index)?, minor: Some(number(minor)?) })
        } else {
            Some(DeviceKey::Index { index: number(typed)?, minor: None })
        }
    }

    pub fn repeats(&self, other: &DeviceKey) -> bool {
        match (self, other) {
            (DeviceKey::Index { index, minor }, DeviceKey::Index { index: other_index, minor: other_minor }) => {
                index == other_index || (minor.is_some() && minor == other_minor)
            }
            _ => self == other,
        }
    }

    /// A device that does not work may lack what the key goes by.
    pub fn may_name(&self, record: &DeviceRecord) -> bool {
        let device = &record.device;
        !record.answers()
            && match self {
                DeviceKey::Uuid(_) => device.uuid.is_none(),
                DeviceKey::Bus(_) => device.pci_bus_id.is_none(),
                DeviceKey::Index { .. } => device.device_index.is_none(),
            }
    }

    pub fn names(&self, record: &DeviceRecord) -> bool {
        let device = &record.device;
        match self {
            DeviceKey::Uuid(uuid) => device.uuid.as_deref().is_some_and(|known| bare_uuid(known) == *uuid),
            _ if device.kind == Kind::Partition => false,
            DeviceKey::Bus(bus_id) => device.pci_bus_id == Some(*bus_id),
            DeviceKey::Index { index, minor } => {
                // A device that is lost, or not yet read, has no minor number to compare.
                let is_unread = !record.answers() || device.name.is_none();
                let minor_fits = minor.is_none() || *minor == device.minor_number || is_unread;
                device.device_index == Some(*index) && minor_fits
            }
        }
    }
}

/// One spelling for each UUID and each bus id, and any other id in lower case.
pub fn normalize(id: &str) -> String {
    id.parse::<BusId>().map_or_else(|_| bare_uuid(id), |bus_id| bus_id.to_string())
}

pub fn bare_uuid(uuid: &str) -> String {
    let uuid = uuid.to_ascii_lowercase();
    uuid.trim_start_matches("mig-").trim_start_matches("gpu-").trim_start_matches("0x").into()
}
