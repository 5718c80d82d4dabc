//! What has become of each fenced card, and which cards and fences an id names.

use std::collections::BTreeSet;

use super::judged_host::JudgedHost;
use crate::checks::Verdict;
use crate::checks::host_rows::FENCE_OUTDATED;
use crate::model::judged::JudgedDevice;
use crate::model::policy::{Fence, FenceState};
use crate::model::problem::{CheckResult, HostStatus};
use crate::model::remembered::KnownCard;
use crate::settings::Settings;
use crate::settings::device_key::{DeviceKey, normalize};
use crate::settings::excluded::FenceEntry;

/// An entry for the whole cluster, or another host's fence, is left out on a host that lacks its card.
pub fn list(host: &JudgedHost, settings: &Settings, status: HostStatus) -> Vec<Fence> {
    let mut fences = Vec::new();
    for entry in &settings.fences.0 {
        let mut fence = follow(entry, host);
        if fence.state == Some(FenceState::Absent) && !is_for_this_host(entry, settings) {
            continue;
        }
        if !status.was_read() {
            (fence.state, fence.in_use) = (None, None);
        }
        fences.push(fence);
    }
    fences
}

fn is_for_this_host(entry: &FenceEntry, settings: &Settings) -> bool {
    entry.device.is_for_one_host || (settings.machine.is_alone && entry.stored.is_none())
}

/// A card that a fence can name.
pub struct Nameable<'a> {
    pub card: KnownCard,
    /// None for one that is only remembered.
    pub device: Option<&'a JudgedDevice<'a>>,
    pub ids: Vec<String>,
    pub fences: Vec<&'a FenceEntry>,
}

impl Nameable<'_> {
    pub fn is_called(&self, id: &str) -> bool {
        self.ids.iter().any(|own| normalize(own) == normalize(id))
    }
}

/// The host's cards, then those that are not there and that the record or a fence knows.
pub fn nameable<'a>(host: &'a JudgedHost, settings: &'a Settings) -> Vec<Nameable<'a>> {
    let describe = |card: KnownCard, device: Option<&'a JudgedDevice>, fences| {
        let mut ids: Vec<String> = card.uuid.iter().chain(&card.serial).cloned().collect();
        ids.extend(card.place.map(|place| place.to_string()));
        ids.extend(
            device.iter().flat_map(|device| &device.record.partitions).filter_map(|part| part.device.uuid.clone()),
        );
        Nameable { card, device, ids, fences }
    };
    let entries = &settings.fences.0;
    let names =
        |entry: &FenceEntry, device: &JudgedDevice| device.record.with_partitions().any(|part| entry.names(part));
    let mut all = Vec::new();
    for device in host.devices() {
        let fences = entries.iter().filter(|entry| names(entry, device)).collect();
        all.push(describe(KnownCard::of(&device.record.device), Some(device), fences));
    }
    for entry in entries.iter().filter(|entry| is_for_this_host(entry, settings)) {
        let Fence { uuid, pci_bus_id: place, .. } = follow(entry, host);
        let of_setting = KnownCard { family: "fenced".into(), uuid, place, serial: None };
        let card = entry.stored.as_ref().map_or(of_setting, |stored| stored.card.clone());
        if !all.iter().any(|known: &Nameable| {
            known.card.uuid == card.uuid && known.device.is_some_and(|device| names(entry, device))
        }) {
            all.push(describe(card, None, vec![entry]));
        }
    }
    for card in &host.reading.remembered.had.cards {
        if !all
            .iter()
            .any(|known| known.card.uuid == card.uuid && (card.uuid.is_some() || known.card.place == card.place))
        {
            all.push(describe(card.clone(), None, Vec::new()));
        }
    }
    all
}

pub fn count_absent(host: &JudgedHost, settings: &Settings) -> usize {
    let is_absent = |entry: &&FenceEntry| follow(entry, host).state == Some(FenceState::Absent);
    let places = settings.fences.0.iter().filter(is_absent).filter_map(|entry| entry.place);
    BTreeSet::from_iter(places).len()
}

/// A lost card had no UUID to be known by, so whatever works in its place stays fenced, and that must be said.
pub fn outdated(host: &JudgedHost, settings: &Settings) -> Vec<CheckResult> {
    let mut results = Vec::new();
    for entry in settings.fences.0.iter().filter(|entry| entry.is_for_a_lost_card()) {
        if follow(entry, host).state == Some(FenceState::Replaced) {
            let cause =
                format!("a working card is in the place of the lost one, and \"{}\" still fences it", entry.spelled);
            results.push(FENCE_OUTDATED.result(Verdict::failed(cause)));
        }
    }
    results
}

fn follow(entry: &FenceEntry, host: &JudgedHost) -> Fence {
    let named = host.devices().flat_map(JudgedDevice::with_partitions).find(|device| entry.names(device.record));
    let is_place_taken =
        entry.place.is_some() && host.devices().any(|other| other.record.device.pci_bus_id == entry.place);
    let state = match named {
        Some(device) if entry.is_for_a_lost_card() && device.works() => FenceState::Replaced,
        Some(device) if device.record.is_lost() => FenceState::Lost,
        Some(_) => FenceState::Present,
        None if is_place_taken => FenceState::Replaced,
        None => FenceState::Absent,
    };
    let (uuid_in_entry, address_in_entry) = match entry.device.key {
        DeviceKey::Uuid(_) => (entry.spelled.split(['=', '@']).next().map(String::from), entry.place),
        DeviceKey::Bus(bus_id) => (None, Some(bus_id)),
        DeviceKey::Index { .. } => (None, None),
    };
    Fence {
        entry: entry.spelled.clone(),
        uuid: named.and_then(|device| device.record.device.uuid.clone()).or(uuid_in_entry),
        pci_bus_id: named.and_then(|device| device.record.device.pci_bus_id).or(address_in_entry),
        state: Some(state),
        in_use: named.and_then(JudgedDevice::in_use),
        reason: entry.stored.as_ref().and_then(|stored| stored.reason.clone()),
        fenced_at: entry.stored.as_ref().map(|stored| stored.fenced_at.clone()),
        fenced_by: entry.stored.as_ref().map(|stored| stored.fenced_by.clone()),
    }
}
