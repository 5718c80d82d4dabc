//! Seeded properties of what people type: bus ids, the allowed list and visibility lists.

use std::collections::BTreeMap;

use fastrand::Rng;
use gpu_probe::assess::permissions::allow;
use gpu_probe::family::{AMD, FAMILIES, Family, Grammar, NVIDIA};
use gpu_probe::model::bus_id::BusId;
use gpu_probe::model::device::Device;
use gpu_probe::model::judged::JudgedDevice;
use gpu_probe::model::record::DeviceRecord;
use gpu_probe::settings::Machine;
use gpu_probe::settings::allowed::Allowed;
use gpu_probe::visibility::{self, choice, ids, narrowing};

fn for_each_seed(property: impl Fn(&mut Rng)) {
    (0..500).for_each(|seed| property(&mut Rng::with_seed(seed)));
}

fn any_bus_id(random: &mut Rng) -> BusId {
    let domain = random.u32(..) >> random.u32(..32);
    BusId { domain, bus: random.u8(..), device: random.u8(..32), function: random.u8(..8) }
}

/// In any letter case, between any blanks.
fn sloppy(random: &mut Rng, text: &str) -> String {
    let cased: String =
        text.chars().map(|c| if random.bool() { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() }).collect();
    let mut blank = || ["", " ", "\t", "\r\n"][random.usize(..4)];
    format!("{}{cased}{}", blank(), blank())
}

fn records(family: &Family, count: u32) -> Vec<DeviceRecord> {
    let device = |index: u32| {
        let mut record = family.new_record(Some(index));
        record.device.uuid = Some(format!("GPU-{index:02x}abcdef-2501-f6ee-4754-069dda256fb2"));
        record.device.minor_number = Some(count - index);
        record.device.pci_bus_id = Some(BusId { domain: 0, bus: 0xa0 + index as u8, device: 0, function: 0 });
        record
    };
    (0..count).map(device).collect()
}

fn not_yet_judged(records: &[DeviceRecord]) -> Vec<JudgedDevice<'_>> {
    records.iter().map(|record| JudgedDevice::new(record, None)).collect()
}

/// Some of the positions, in any order.
fn any_choice(random: &mut Rng, count: usize) -> Vec<usize> {
    let mut positions: Vec<_> = (0..count).collect();
    random.shuffle(&mut positions);
    positions.truncate(random.usize(1..=count));
    positions
}

fn visible(family: &Family, records: &[DeviceRecord], value: &str) -> Vec<usize> {
    let environment = |name: &str| (name == family.variable).then(|| value.into());
    visibility::apply(family, &mut not_yet_judged(records), &environment).iter().map(|place| place.device).collect()
}

#[test]
fn a_bus_id_is_the_same_in_every_spelling() {
    for_each_seed(|random| {
        let id @ BusId { domain, bus, device, function } = any_bus_id(random);
        assert_eq!(sloppy(random, &id.to_string()).parse(), Ok(id));
        assert_eq!(format!("{domain:08X}:{bus:02X}:{device:02X}.{function}").parse(), Ok(id));
        assert!(format!("{domain:x}:{bus:x}:{:x}.{function}", device + 32).parse::<BusId>().is_err());
    });
}

#[test]
fn the_allowed_list_allows_exactly_what_it_names() {
    for_each_seed(|random| {
        let records = records(NVIDIA, 8);
        let chosen = any_choice(random, 8);
        let entry = |&position: &usize| {
            let device = &records[position].device;
            let forms = [
                position.to_string(),
                format!("{position}:{}", device.minor_number.unwrap()),
                device.uuid.clone().unwrap(),
                device.pci_bus_id.unwrap().to_string(),
            ];
            let form = &forms[random.usize(..4)];
            sloppy(random, form)
        };
        let entries: Vec<_> = chosen.iter().map(entry).collect();
        let machine = Machine { name: "sdw1".into(), is_alone: false };
        let allowed = Allowed::parse(&entries.join(","), &machine).unwrap();
        for (position, device) in not_yet_judged(&records).iter_mut().enumerate() {
            allow(device, &allowed);
            assert_eq!(device.is_allowed(), chosen.contains(&position), "{entries:?}");
        }
        let repeated = format!("{},{}", entries.join(","), sloppy(random, &entries[0]));
        assert!(Allowed::parse(&repeated, &machine).unwrap_err().contains("repeats"));
    });
}

#[test]
fn selectors_make_exactly_their_devices_visible() {
    for_each_seed(|random| {
        for family in FAMILIES {
            let (rows, mut chosen) = (some_devices_under(family, 8, &Variables::new()), any_choice(random, 8));
            let selectors: Vec<_> = chosen.iter().map(|&position| rows[position].selector.clone()).collect();
            let value = ids::spell_all(family, &selectors).unwrap().join(",");
            if !matches!(family.grammar, Grammar::Cuda | Grammar::Hip) {
                chosen.sort();
            }
            assert_eq!(visible(family, &records(family, 8), &value), chosen, "{}", family.name);
        }
    });
}

type Variables = BTreeMap<&'static str, String>;

/// Some of the family's variables, with lists that are often faulty.
fn any_variables(family: &Family, random: &mut Rng) -> Variables {
    let mut variables = Variables::new();
    for name in family.variables() {
        let entries: Vec<String> = (0..random.usize(..5)).map(|_| any_entry(random)).collect();
        let backend = if name == "ONEAPI_DEVICE_SELECTOR" { "level_zero:" } else { "" };
        if random.bool() {
            variables.insert(name, format!("{backend}{}", entries.join(",")));
        }
    }
    variables
}

fn any_entry(random: &mut Rng) -> String {
    let number = random.usize(..7);
    match random.usize(..16) {
        0 => "-1".into(),
        1 => format!(" {number}"),
        2 => format!("{number}-{}", number + 2),
        3 => format!("{number}.0"),
        4 | 5 => format!("GPU-{number:02x}"),
        6 => format!("0000:a{number}:00.0"),
        7 => format!("{number};{}", number + 1),
        _ => number.to_string(),
    }
}

/// They are often the server's own words, which its runtime may have passed over.
fn any_ids(server: &Variables, random: &mut Rng) -> Vec<Option<String>> {
    let mut entries: Vec<String> = server.values().flat_map(|value| ids::split(value)).collect();
    entries.extend([any_entry(random), any_entry(random)]);
    random.shuffle(&mut entries);
    entries.into_iter().take(random.usize(..3)).map(Some).collect()
}

fn devices_under(family: &Family, variables: &Variables) -> Vec<Device> {
    some_devices_under(family, 6, variables)
}

fn some_devices_under(family: &Family, count: u32, variables: &Variables) -> Vec<Device> {
    let records = records(family, count);
    let mut devices = not_yet_judged(&records);
    visibility::apply(family, &mut devices, &|name| variables.get(name).cloned());
    devices.iter().map(|device| device.row(None)).collect()
}

/// The session's variables after `set_visible_devices`, unless it refuses the ids.
fn after_setting(family: &Family, server: &Variables, typed: &[Option<String>]) -> Option<Variables> {
    let environment = |name: &str| server.get(name).cloned();
    let spelled = ids::spell_all(family, typed).ok()?;
    let checked = narrowing::check(family, &spelled, &environment, &devices_under(family, server)).ok()?;
    let mut session = server.clone();
    session.extend(choice::assignments(family, &checked, &environment));
    Some(session)
}

#[test]
fn no_accepted_ids_open_a_device() {
    for family in FAMILIES {
        let (mut random, mut accepted) = (Rng::with_seed(1), 0);
        for _ in 0..1500 {
            let server = any_variables(family, &mut random);
            let typed = any_ids(&server, &mut random);
            let Some(session) = after_setting(family, &server, &typed) else { continue };
            for (before, after) in devices_under(family, &server).iter().zip(devices_under(family, &session)) {
                assert!(before.visible || !after.visible, "{}: {server:?} became {session:?}", family.name);
                assert!(!typed.is_empty() || !after.visible, "{}: {session:?} is not empty", family.name);
            }
            accepted += usize::from(!typed.is_empty());
        }
        assert!(accepted > 100, "{}: only {accepted} accepted", family.name);
    }
}

/// NVIDIA and MetaX write the variable that AMD and Cambricon fall back on.
#[test]
fn no_accepted_ids_open_a_device_of_another_family() {
    for family in [NVIDIA, Family::named("metax").unwrap()] {
        let (mut random, mut accepted) = (Rng::with_seed(2), 0);
        for _ in 0..1500 {
            let server = any_variables(family, &mut random);
            let typed = any_ids(&server, &mut random);
            let Some(session) = after_setting(family, &server, &typed) else { continue };
            for other in [AMD, Family::named("cambricon").unwrap()] {
                let count = random.u32(1..8);
                let (before, after) =
                    (some_devices_under(other, count, &server), some_devices_under(other, count, &session));
                for (before, after) in before.iter().zip(after) {
                    assert!(before.visible || !after.visible, "{count} {}: {server:?} became {session:?}", other.name);
                }
            }
            accepted += usize::from(!typed.is_empty());
        }
        assert!(accepted > 100, "{}: only {accepted} accepted", family.name);
    }
}

#[test]
fn a_selector_is_refused_exactly_if_its_device_is_hidden() {
    for_each_seed(|random| {
        for family in FAMILIES {
            let server = any_variables(family, random);
            for device in devices_under(family, &server).into_iter().filter(|device| device.selector.is_some()) {
                let context = format!("{}: {:?} under {server:?}", family.name, device.selector);
                let session = after_setting(family, &server, std::slice::from_ref(&device.selector));
                assert_eq!(session.is_none(), device.is_hidden, "{context}");
                let Some(session) = session else { continue };
                let seen = devices_under(family, &session).into_iter().filter(|device| device.visible);
                assert_eq!(
                    seen.map(|device| device.inventory.uuid).collect::<Vec<_>>(),
                    [device.inventory.uuid],
                    "{context}"
                );
            }
        }
    });
}

#[test]
fn cudas_list_ends_at_its_first_invalid_entry() {
    for_each_seed(|random| {
        let chosen = any_choice(random, 8);
        let (mut entries, end) =
            (chosen.iter().map(usize::to_string).collect::<Vec<_>>(), random.usize(..=chosen.len()));
        entries.insert(end, ["-1", "8", "", "x", "99999999999999999999"][random.usize(..5)].into());
        assert_eq!(visible(NVIDIA, &records(NVIDIA, 8), &entries.join(",")), chosen[..end]);
    });
}

/// Found by the fuzzer.
#[test]
fn a_repeated_amd_device_is_visible_once() {
    assert_eq!(visible(AMD, &records(AMD, 2), "0,1,00"), [0, 1]);
}

#[test]
fn numbers_after_a_missing_device_are_refused() {
    for name in ["nvidia", "amd", "cambricon", "metax"] {
        let family = Family::named(name).unwrap();
        let server = Variables::from([(family.variable, "2,9,1".into())]);
        assert_eq!(after_setting(family, &server, &[Some("1".into())]), None, "{name}");
        assert_eq!(after_setting(family, &server, &[Some("2".into())]).unwrap()[family.variable], "2", "{name}");
    }
}

#[test]
fn a_semicolon_does_not_divide_a_tenstorrent_list() {
    let family = FAMILIES.iter().find(|family| family.name == "tenstorrent").unwrap();
    let server = Variables::from([(family.variable, "0;1,2".into())]);
    assert_eq!(after_setting(family, &server, &[Some("1".into())]), None);
    assert_eq!(after_setting(family, &server, &[Some("2".into())]).unwrap()[family.variable], "2");
}
