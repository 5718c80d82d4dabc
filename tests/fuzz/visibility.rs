//! The runtimes' variables, and the ids that `set_visible_devices` takes.

use std::collections::BTreeMap;

use gpu_probe::family::{FAMILIES, Family, Grammar};
use gpu_probe::model::device::Device;
use gpu_probe::model::judged::JudgedDevice;
use gpu_probe::model::record::DeviceRecord;
use gpu_probe::visibility::{self, Place, choice, ids, narrowing};

type Variables = BTreeMap<String, String>;

/// The first line has a session's ids, apart by blanks. Then come the values that the server has for the family's main
/// and last variable, and then any other variables as `NAME=value`. A line `-` leaves its variable unset.
pub fn variables(input: &str) {
    let mut lines = input.split('\n');
    let typed: Vec<Option<String>> = lines.next().unwrap_or_default().split(' ').map(|id| Some(id.into())).collect();
    let own_values = [lines.next(), lines.next()];
    let others: Variables =
        lines.filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect();
    for family in FAMILIES {
        let mut server = others.clone();
        let last_variable = family.variables().pop().unwrap_or(family.variable);
        for (name, value) in [family.variable, last_variable].into_iter().zip(own_values) {
            if let Some(value) = value.filter(|&value| value != "-") {
                server.entry(name.into()).or_insert(value.into());
            }
        }
        narrow(family, &typed, &server);
    }
}

/// A session that is given its ids must see no device that the server did not.
fn narrow(family: &Family, typed: &[Option<String>], variables: &Variables) {
    let (before, devices) = seen_under(family, variables);
    let server = |name: &str| variables.get(name).cloned();
    let Ok(spelled) = ids::spell_all(family, typed) else { return };
    let Ok(chosen) = narrowing::check(family, &spelled, &server, &devices) else { return };

    let mut session = variables.clone();
    for (name, value) in choice::assignments(family, &chosen, &server) {
        session.insert(name.into(), value);
    }
    let (after, _) = seen_under(family, &session);
    assert!(
        after.iter().all(|place| before.contains(place)),
        "{} widens from {variables:?} to {session:?}",
        family.name
    );
}

fn seen_under(family: &Family, variables: &Variables) -> (Vec<Place>, Vec<Device>) {
    let records = three_devices(family);
    let mut devices: Vec<JudgedDevice> = records.iter().map(|record| JudgedDevice::new(record, None)).collect();
    let places = visibility::apply(family, &mut devices, &|name| variables.get(name).cloned());
    for (position, place) in places.iter().enumerate() {
        assert!(!places[..position].contains(place), "{}: a device is visible twice", family.name);
    }
    (places, devices.iter().flat_map(JudgedDevice::with_partitions).map(|device| device.row(None)).collect())
}

/// NVIDIA's last has two MIG instances.
fn three_devices(family: &Family) -> Vec<DeviceRecord> {
    let mut records = Vec::new();
    for index in 0..3 {
        let mut record = family.new_record(Some(index));
        record.device.uuid = Some(format!("GPU-a{index}"));
        record.device.pci_bus_id = format!("0000:0{index}:00.0").parse().ok();
        if family.grammar == Grammar::Cuda && index == 2 {
            record.is_partitioned = true;
            for number in 0..2 {
                let mut instance = record.partition(number);
                instance.device.uuid = Some(format!("MIG-b{number}"));
                record.partitions.push(instance);
            }
        }
        records.push(record);
    }
    records
}
