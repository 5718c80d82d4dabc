//! Which devices a family's runtime would see under this process's environment.
//! Unset means all, and empty means none.

use std::ops::RangeInclusive;

use crate::device::{Device, DeviceStatus, Found};
use crate::family::{Family, Syntax};

/// Something that work can be put on: a device, or one of its partitions.
struct Unit<'a> {
    place: Place,
    device: &'a Device,
    parent: &'a Device,
}

/// A device's position among those found, and a partition's position within it.
pub type Place = (usize, Option<usize>);

/// The places of the visible units, in the order in which the runtime numbers them.
pub fn select(family: &Family, found: &[Found], environment: impl Fn(&str) -> Option<String>) -> Vec<Place> {
    let units = units(family, found);
    let all = || (0..units.len()).collect();
    let value = family.restriction(&environment);
    let chosen: Vec<usize> = match family.syntax {
        Syntax::Cuda => value.map_or_else(all, |value| cuda(&units, &value)),
        Syntax::Hip(lower) => {
            let left = environment(lower).map_or_else(all, |value| rocm(&units, &all(), &value));
            value.map_or_else(|| left.clone(), |value| rocm(&units, &left, &value))
        }
        _ => value.map_or_else(all, |value| selected(family, &units, &value)),
    };
    chosen.into_iter().map(|position| units[position].place).collect()
}

/// Gives each unit the text that selects it, and takes it from whatever is no unit.
pub fn assign_selectors(family: &Family, found: &mut Found) {
    let is_unit = found.device.works() && !found.partitioned;
    for (position, device) in found.devices_mut().enumerate() {
        let number = device.selector.take().or_else(|| device.device_index.map(|index| index.to_string()));
        device.selector = match family.syntax {
            _ if position == 0 && !is_unit => None,
            // CUDA's numbers depend on CUDA_DEVICE_ORDER; a UUID means the same to everyone.
            Syntax::Cuda => device.uuid.clone().or(number.filter(|_| position == 0)),
            Syntax::Prefixed(prefix) => number.map(|number| format!("{prefix}{number}")),
            _ => number,
        };
    }
}

/// HIP numbers only the devices that its lower layer's variable leaves.
pub fn renumber_selectors(family: &Family, found: &mut [Found], environment: impl Fn(&str) -> Option<String>) {
    let Syntax::Hip(lower) = family.syntax else { return };
    let Some(value) = environment(lower) else { return };
    let units = units(family, found);
    let left = rocm(&units, &(0..units.len()).collect::<Vec<_>>(), &value);
    for (unit, (position, inner)) in units.iter().map(|unit| unit.place).collect::<Vec<_>>().into_iter().enumerate() {
        let found = &mut found[position];
        let device = match inner {
            Some(inner) => &mut found.partitions[inner].device,
            None => &mut found.device,
        };
        let number = left.iter().position(|&kept| kept == unit);
        device.selector = device.selector.take().and(number).map(|number| number.to_string());
    }
}

/// A lost device keeps its number, so that it costs no other device its own. One that the process may not open has none.
fn units<'a>(family: &Family, found: &'a [Found]) -> Vec<Unit<'a>> {
    let is_numbered = |device: &Device| device.device_index.is_some() && device.status != DeviceStatus::Unavailable;
    let mut listed: Vec<_> = found.iter().enumerate().filter(|(_, found)| is_numbered(&found.device)).collect();
    if family.syntax == Syntax::Cuda && listed.iter().all(|(_, found)| found.device.pci_bus_id.is_some()) {
        listed.sort_by_key(|(_, found)| found.device.pci_bus_id);
    }
    let mut units = Vec::new();
    for (position, found) in listed {
        let parent = &found.device;
        if found.partitioned && parent.works() {
            let partitions = found.partitions.iter().enumerate();
            units.extend(partitions.map(|(inner, partition)| Unit {
                place: (position, Some(inner)),
                device: &partition.device,
                parent,
            }));
        } else {
            units.push(Unit { place: (position, None), device: parent, parent });
        }
    }
    units
}

/// CUDA's rules, as measured on driver 580: the list ends at the first entry that names nothing or
/// is of the other form than the first, and naming a device twice hides all of them.
fn cuda(units: &[Unit], value: &str) -> Vec<usize> {
    let is_uuid = |entry: &str| entry.starts_with("GPU-") || entry.starts_with("MIG-");
    let mut chosen = Vec::new();
    for entry in value.split(',') {
        let unit = if is_uuid(value) {
            is_uuid(entry).then(|| by_uuid_prefix(units, &entry[4..])).flatten()
        } else {
            cuda_index(entry)
        };
        match unit.filter(|&unit| unit < units.len()) {
            Some(unit) if chosen.contains(&unit) => return Vec::new(),
            Some(unit) => chosen.push(unit),
            None => break,
        }
    }
    chosen
}

/// As C's strtol reads it.
fn cuda_index(entry: &str) -> Option<usize> {
    let entry = entry.trim_start();
    let digits = entry.strip_prefix('+').unwrap_or(entry);
    digits[..digits.find(|c: char| !c.is_ascii_digit()).unwrap_or(digits.len())].parse().ok()
}

/// The UUID of a GPU under MIG stands for its first instance.
fn by_uuid_prefix(units: &[Unit], typed: &str) -> Option<usize> {
    const UUID_DIGITS: usize = 32;
    let digits =
        |uuid: &str| uuid.trim_start_matches("MIG-").trim_start_matches("GPU-").replace('-', "").to_ascii_lowercase();
    let mut wanted = digits(typed.trim_end());
    if !wanted.contains('/') {
        wanted = wanted.chars().take(UUID_DIGITS).collect();
    }
    let fits = |device: &Device| {
        !wanted.is_empty() && device.uuid.as_deref().is_some_and(|uuid| digits(uuid).starts_with(&wanted))
    };
    let fitting =
        |unit: &Unit| if fits(unit.parent) { unit.place.1.is_none_or(|inner| inner == 0) } else { fits(unit.device) };
    let mut matches = units.iter().enumerate().filter(|(_, unit)| fitting(unit));
    matches.next().filter(|_| matches.next().is_none()).map(|(position, _)| position)
}

/// Numbers within `among`, or UUIDs, up to the first entry that names nothing new.
fn rocm(units: &[Unit], among: &[usize], value: &str) -> Vec<usize> {
    let named = |entry: &str| -> Vec<usize> {
        let has_uuid =
            |unit: &usize| units[*unit].parent.uuid.as_deref().is_some_and(|uuid| uuid.eq_ignore_ascii_case(entry));
        match entry.parse::<usize>() {
            Ok(number) => among.get(number).copied().into_iter().collect(),
            Err(_) => among.iter().copied().filter(has_uuid).collect(),
        }
    };
    let mut chosen = Vec::new();
    for units in value.split(',').map(|entry| named(entry.trim())) {
        if units.is_empty() || units.iter().any(|unit| chosen.contains(unit)) {
            break;
        }
        chosen.extend(units);
    }
    chosen
}

fn selected(family: &Family, units: &[Unit], value: &str) -> Vec<usize> {
    let wanted = numbers(family, value);
    let is_wanted = |unit: &Unit| {
        let own = numbers(family, unit.device.selector.as_deref().unwrap_or_default());
        own.iter().any(|own| wanted.iter().any(|wanted| wanted.contains(own.start())))
    };
    (0..units.len()).filter(|&position| is_wanted(&units[position])).collect()
}

/// The numbers in a list such as `0,2-3`, `npu:0:0-3`, `level_zero:0,1` or `0.1`. What follows a
/// number names a part of that device.
pub fn numbers(family: &Family, value: &str) -> Vec<RangeInclusive<u32>> {
    let prefix = match family.syntax {
        Syntax::Prefixed(prefix) => prefix,
        _ => "level_zero:",
    };
    let range = |entry: &str| {
        let entry = entry.trim().to_ascii_lowercase();
        let entry = entry.strip_prefix(prefix).unwrap_or(&entry);
        if matches!(family.syntax, Syntax::OrElse(_)) && matches!(entry, "*" | "gpu" | "*:*" | "*:gpu") {
            return Some(0..=u32::MAX);
        }
        let device = entry.split([':', '.']).next()?;
        let (first, last) = device.split_once('-').unwrap_or((device, device));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
    };
    value.split([',', ';']).filter_map(range).collect()
}
