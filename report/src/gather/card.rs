//! Finds the card that `--device` names, and gathers what its vendor asks for.

use anyhow::{Result, bail};
use gpu_probe::settings::device_key::normalize;
use serde::Deserialize;

use super::history::SOURCES;
use super::session::{Name, Session, sql_text};
use crate::data::{Card, Check, Counter};

const PRESENT: &str = "
    SELECT hostname, CASE WHEN kind = 'partition' THEN parent_uuid ELSE uuid END AS uuid, pci_bus_id, serial,
           CASE WHEN kind <> 'partition' THEN name END AS name, uuid AS own_uuid
    FROM gpu_config.devices WHERE {hosts} ORDER BY kind = 'partition'";
const PAST: &str = "
    SELECT hostname, uuid, pci_bus_id, serial, model AS name, uuid AS own_uuid FROM gpu_history.cards
    WHERE {hosts} ORDER BY last_seen DESC";
const LABEL: &str = "
    SELECT extra ->> 'part_number' AS part_number, extra ->> 'slot' AS slot FROM gpu_config.metrics WHERE name = 'up' AND {here}";
const FIRMWARE: &str = "SELECT vbios_version FROM gpu_config.device_details WHERE {here}";
const IS_AN_ERROR_COUNT: &str = "name ~ '^(ecc|remapped|retired|pcie|nvlink)_.*_total$'";

#[derive(Deserialize)]
struct Known {
    #[serde(flatten)]
    card: Card,
    /// For a MIG instance, it is not the card's.
    own_uuid: Option<String>,
}

fn is_in_the_place_of(one: &Card, other: &Card) -> bool {
    (&one.hostname, &one.pci_bus_id) == (&other.hostname, &other.pci_bus_id)
}

pub fn find(session: &mut Session, typed: &str) -> Result<Card> {
    let present: Vec<Known> = session.read("gpu_config.devices", PRESENT)?;
    let mut past: Vec<Known> = Vec::new();
    if session.has_history {
        past = session.read(&format!("{SOURCES} gpu_history.cards"), PAST)?;
    }
    let is_named = |known: &&Known| {
        [&known.own_uuid, &known.card.pci_bus_id, &known.card.serial]
            .into_iter()
            .flatten()
            .any(|id| normalize(id) == normalize(typed))
    };
    let named: Vec<&Card> = present.iter().filter(is_named).map(|known| &known.card).collect();
    let Some(&first) = named.first() else { return departed(past.iter().find(is_named), &present, typed) };
    if let Some(other) = named.iter().find(|other| !is_in_the_place_of(other, first)) {
        bail!(
            "device \"{typed}\" is ambiguous, as it is on {} and on {}: give its UUID, or --hosts",
            first.hostname,
            other.hostname
        );
    }
    // The whole card, and if that is lost, the last one that was seen in its place.
    let mut in_its_place =
        present.iter().chain(&past).map(|known| &known.card).filter(|card| is_in_the_place_of(card, first));
    Ok(in_its_place.find(|card| card.uuid.is_some()).unwrap_or(first).clone())
}

/// A card that only the history knows. If another has taken its place, nothing of that one may go on its page.
fn departed(known: Option<&Known>, present: &[Known], typed: &str) -> Result<Card> {
    let Some(Known { card, .. }) = known else {
        bail!("no host has the device \"{typed}\": give a UUID, a bus id or a serial number from gpu_config.devices");
    };
    let is_replaced = present.iter().any(|other| is_in_the_place_of(&other.card, card) && other.card.uuid.is_some());
    Ok(Card { pci_bus_id: card.pci_bus_id.clone().filter(|_| !is_replaced), ..card.clone() })
}

pub fn complete(session: &mut Session, card: &mut Card) -> Result<()> {
    #[derive(Default, Deserialize)]
    struct Facts {
        part_number: Option<String>,
        slot: Option<String>,
        vbios_version: Option<String>,
    }
    let label: Facts = session.read("gpu_config.metrics", LABEL)?.pop().unwrap_or_default();
    let firmware: Facts = session.read("gpu_config.device_details", FIRMWARE)?.pop().unwrap_or_default();
    (card.part_number, card.slot, card.vbios_version) = (label.part_number, label.slot, firmware.vbios_version);
    let counters =
        format!("SELECT name, value FROM gpu_config.metrics WHERE {IS_AN_ERROR_COUNT} AND {{here}} ORDER BY 1");
    card.counters = session.read("gpu_config.metrics", &counters)?;
    if !session.has_history {
        return Ok(());
    }

    let uuid = sql_text(card.uuid.as_ref());
    let places = format!("SELECT * FROM gpu_history.cards WHERE uuid = {uuid} ORDER BY first_seen");
    card.places = session.read(&format!("{SOURCES} gpu_history.cards"), &places)?;
    let last_known = format!(
        "SELECT DISTINCT ON (name) name, value, taken FROM gpu_history.samples
         WHERE {IS_AN_ERROR_COUNT} AND uuid = {uuid} ORDER BY name, taken DESC"
    );
    for counter in session.read::<Counter>(&format!("{SOURCES} gpu_history.samples"), &last_known)? {
        if !card.counters.iter().any(|live| live.name == counter.name) {
            card.counters.push(counter);
        }
    }
    Ok(())
}

/// The views call every failure of a fenced card "accepted". On its own page only those of `accepted_problems` are.
pub fn count_what_its_fence_excuses(session: &mut Session, card: &Card, checks: &mut [Check]) -> Result<()> {
    let query = "SELECT regexp_split_to_table(value, ',') AS name FROM gpu_config.host_settings WHERE name = 'accepted_problems' AND {hosts}";
    let entries: Vec<Name> = session.read("gpu_config.host_settings", query)?;
    // The list has only the entries that hold on its host. One that names a card by its index is left to count.
    let covers = |Name { name }: &Name, check: &Check| {
        let entry = name.split('@').next().unwrap_or_default();
        let (id, device) = entry.split_once(':').map_or((entry, None), |(id, device)| (id, Some(normalize(device))));
        let is_its_own = |own: &String| device.as_ref().is_none_or(|device| *device == normalize(own));
        normalize(id) == normalize(&check.check_id)
            && [&card.uuid, &card.pci_bus_id].into_iter().flatten().any(is_its_own)
    };
    let out_of_use = "SELECT hostname AS name FROM gpu_config.devices WHERE NOT allowed AND {here}";
    if !session.read::<Name>("gpu_config.devices", out_of_use)?.is_empty() {
        for check in checks.iter_mut().filter(|check| check.outcome == "accepted") {
            if !entries.iter().any(|entry| covers(entry, check)) {
                check.outcome = "failed".into();
            }
        }
    }
    Ok(())
}
