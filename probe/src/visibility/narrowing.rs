//! Whether the ids given to `set_visible_devices` stay within what the server was started with.

use super::environment::{Environment, restriction};
use super::units::{Place, Unit};
use super::{cuda, hip, ids, numbers};
use crate::family::{Family, Grammar};
use crate::model::device::Device;
use crate::model::inventory::Kind;

#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// An id goes beyond the server's devices.
    Widens,
    /// This UUID fits no device, or several.
    UnknownUuid(String),
    /// This id names the same device as an earlier one.
    Repeats(String),
}

/// A number and a UUID may name one device, and a list may end early, so for these the text is not enough.
pub fn needs_devices(family: &Family, ids: &[String], server: Environment) -> bool {
    let limit = restriction(family, server);
    match family.grammar {
        Grammar::Cuda | Grammar::Hip => ids.iter().any(|id| limit.is_some() || cuda::is_uuid(id)),
        Grammar::List => !ids.is_empty() && limit.is_some_and(|limit| !numbers::is_plainly_ascending(&limit)),
        _ => false,
    }
}

/// Gives the ids to write. `devices` are the family's in a report, where they are needed.
pub fn check(family: &Family, ids: &[String], server: Environment, devices: &[Device]) -> Result<Vec<String>, Refusal> {
    let mut limit = restriction(family, server);
    if needs_devices(family, ids, server) {
        if family.grammar != Grammar::List {
            return check_devices(family, ids, limit.as_deref(), devices);
        }
        limit = limit.map(|limit| numbers::in_effect_on(family, &units_of(devices), &limit));
    }
    let is_within = limit.is_none_or(|limit| ids::are_within(family, ids, &limit));
    if is_within { Ok(ids.to_vec()) } else { Err(Refusal::Widens) }
}

/// The rows that one id selects. It is empty if the id names none.
pub fn named_by<'a>(family: &Family, id: &str, devices: &'a [Device]) -> Vec<&'a Device> {
    let ranges = if cuda::is_uuid(id) { Vec::new() } else { numbers::parse(family, id) };
    let is_named = |device: &&Device| {
        let mut uuids = [&device.inventory.uuid, &device.inventory.runtime_uuid].into_iter().flatten();
        (cuda::is_uuid(id) && uuids.any(|uuid| uuid.starts_with(id)))
            || device.runtime_numbers.iter().any(|number| ranges.iter().any(|range| range.contains(number)))
            || device.inventory.pci_bus_id.is_some_and(|bus_id| bus_id.to_string() == id)
    };
    devices.iter().filter(is_named).collect()
}

fn check_devices(
    family: &Family,
    ids: &[String],
    limit: Option<&str>,
    devices: &[Device],
) -> Result<Vec<String>, Refusal> {
    let units = units_of(devices);
    let mut chosen: Vec<Place> = Vec::new();
    let mut to_write = Vec::new();
    for id in ids {
        let id = as_runtime_knows_it(id, devices);
        let unit = find(family, &units, &id);
        let is_within = if cuda::is_uuid(&id) {
            let Some(unit) = unit else { return Err(Refusal::UnknownUuid(id)) };
            !row_at(devices, unit.place).is_hidden
        } else {
            limit.is_none_or(|limit| number_is_within(family, &id, &units, limit))
        };
        if !is_within {
            return Err(Refusal::Widens);
        }
        if let Some(unit) = unit {
            if chosen.contains(&unit.place) {
                return Err(Refusal::Repeats(id));
            }
            chosen.push(unit.place);
        }
        to_write.push(id);
    }
    Ok(to_write)
}

/// `is_hidden` would not do here: a number that the server has is within it even if nobody knows which GPU it is.
fn number_is_within(family: &Family, number: &str, units: &[Unit], limit: &str) -> bool {
    if find(family, units, number).is_none() {
        // No device has it. For AMD it is enough that the server's list has it too.
        return family.grammar == Grammar::Hip && limit.split(',').any(|entry| entry == number);
    }
    let mut numbered: Vec<Unit> = units.iter().filter(|unit| !unit.numbers.is_empty()).cloned().collect();
    numbered.sort_by_key(|unit| unit.numbers[0]);
    let left = match family.grammar {
        Grammar::Cuda => cuda::select(&numbered, limit),
        _ => hip::select(&numbered, limit),
    };
    find(family, &left, number).is_some()
}

fn find<'a>(family: &Family, units: &'a [Unit], id: &str) -> Option<&'a Unit> {
    match id.parse::<u32>() {
        Ok(number) => units.iter().find(|unit| unit.numbers.contains(&number)),
        Err(_) if family.grammar == Grammar::Cuda => cuda::by_uuid(units, id),
        Err(_) => hip::by_uuid(units, id),
    }
}

/// An AMD partition with no id of its own is shown as `<the card's UUID>/<index>`, which ROCm does not take.
fn as_runtime_knows_it(id: &str, devices: &[Device]) -> String {
    let has_made_up_uuid = |device: &&Device| {
        device.inventory.runtime_uuid.is_some() && device.inventory.runtime_uuid != device.inventory.uuid
    };
    let partition = devices.iter().filter(has_made_up_uuid).find(|device| device.inventory.uuid.as_deref() == Some(id));
    partition.and_then(|partition| partition.selector.clone()).unwrap_or_else(|| id.into())
}

/// In a report, each whole device is followed by its partitions.
fn with_partitions(rows: &[Device]) -> impl Iterator<Item = &[Device]> {
    rows.chunk_by(|_, next| next.inventory.kind == Kind::Partition)
}

fn row_at(rows: &[Device], place: Place) -> &Device {
    let own_rows = with_partitions(rows).nth(place.device).unwrap_or(rows);
    &own_rows[place.partition.map_or(0, |partition| partition + 1)]
}

/// Partitions stand in for their device.
fn units_of(rows: &[Device]) -> Vec<Unit> {
    let mut units = Vec::new();
    for (device, own_rows) in with_partitions(rows).enumerate() {
        let [whole, partitions @ ..] = own_rows else { continue };
        let unit = |partition: Option<usize>, row: &Device| Unit {
            place: Place { device, partition },
            works: row.works(),
            numbers: row.runtime_numbers.clone(),
            uuid: row.inventory.runtime_uuid.clone().or_else(|| row.inventory.uuid.clone()),
            device_uuid: whole.inventory.uuid.clone(),
            bus_id: row.inventory.pci_bus_id,
        };
        if partitions.is_empty() {
            units.push(unit(None, whole));
        }
        units.extend(partitions.iter().enumerate().map(|(place, row)| unit(Some(place), row)));
    }
    units
}
