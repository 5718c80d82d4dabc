//! Holds a host's cards against those that it has had, so that one which vanishes is noticed with no setting.

use super::judged_host::{Caller, JudgedHost};
use crate::family::Family;
use crate::model::remembered::{CardsHad, Concerned, KnownCard};

/// Whether this reading shows all cards that the host has, and the record those that it has had.
pub fn can_be_compared(host: &JudgedHost, caller: &Caller) -> bool {
    let reading = host.reading;
    let is_covered = |card: &KnownCard| Family::named(&card.family).is_some_and(|family| caller.request.covers(family));
    let is_narrowed = reading.is_container || reading.families.iter().any(|family| family.has_neighbours);
    reading.remembered.has_folder
        && reading.remembered.unreadable.iter().all(|file| matches!(file.concerns, Concerned::Card(_)))
        && caller.settings.artificial_devices == 0
        && !is_narrowed
        && reading.bus.error.is_none()
        && host.saw_every_family(caller)
        && reading.remembered.had.cards.iter().all(is_covered)
}

/// Those that have left their place, and are nowhere else.
pub fn missing<'a>(host: &'a JudgedHost) -> impl Iterator<Item = &'a KnownCard> {
    host.reading.remembered.had.cards.iter().filter(|known| {
        !host
            .devices()
            .map(|device| &device.record.device)
            .any(|device| (known.uuid.is_some() && known.uuid == device.uuid) || known.place == device.pci_bus_id)
    })
}

/// A processor's display counts only while the server can use it, and is not missed when it cannot.
pub fn is_now_a_display(host: &JudgedHost, card: &KnownCard) -> bool {
    host.reading.families.iter().any(|family| card.place.is_some_and(|place| family.left_out.contains(&place)))
}

/// What the record should say after this reading, if that is anything new.
pub fn updated(host: &JudgedHost, caller: &Caller) -> Option<CardsHad> {
    if !host.status.was_read() || !can_be_compared(host, caller) {
        return None;
    }
    let had = &host.reading.remembered.had;
    let mut cards = Vec::new();
    for device in host.devices().map(|device| &device.record.device) {
        // A lost card cannot tell what it is called.
        let earlier = had.cards.iter().find(|known| device.uuid.is_none() && known.place == device.pci_bus_id);
        cards.push(earlier.cloned().unwrap_or_else(|| KnownCard::of(device)));
    }
    // The setting can only lower the count, so one caller's mistake raises no lasting alarm.
    let expected = caller.settings.expected_devices.map_or(usize::MAX, |count| count as usize);
    let count = had.count.min(expected).max(cards.len());
    if cards.len() < count {
        cards.extend(missing(host).cloned());
    }
    Some(CardsHad { count, cards }).filter(|now| now != had)
}
