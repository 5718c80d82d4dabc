//! Rebellions: count and type from sysfs, details from `rbln-smi` or `rbln-stat` where present.

use std::collections::BTreeMap;
use std::path::Path;

use bytesize::ByteSize;
use serde_json::Value;

use super::driver_files::announce_driver;
use super::{Event, Plan, Sink, tool};
use crate::device::Found;
use crate::family::RBLN;
use crate::problem::{Fault, HostStatus};
use crate::reading::Holder;
use crate::source::Depth;
use crate::sysfs;
use crate::text::{clean, leading_number};

pub const CLASS: &str = "sys/class/rebellions";
const TOOLS: [(&str, &str); 2] = [("rbln-smi", "-j"), ("rbln-stat", "--json")];
const FOLDERS: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/run/rbln/driver/usr/bin"];
/// The class file's code for a fault. A coming driver moves it to 4, today's "finish".
const FAULT: u32 = 3;

pub fn read(plan: &Plan, sink: &Sink) -> Result<(), Fault> {
    // The class also holds rsd entries, which are groups of devices.
    let entries = sysfs::numbered(plan.settings.host_root.join(CLASS), "rbln", "");
    let version = entries.iter().find_map(|(_, entry)| sysfs::text(entry.join("kernel_version")));
    announce_driver(plan, sink, CLASS, version.clone());
    let mut devices: Vec<Found> = match &entries[..] {
        [] => (0..)
            .zip(plan.functions.iter().filter(|function| function.is_driven()))
            .map(|(index, function)| function.found(Some(index)))
            .collect(),
        _ => entries.iter().map(|(number, entry)| from_class(*number, entry)).collect(),
    };
    let send = |devices: &[Found]| sink.each_device(devices.len(), |slot| sink.settle(slot, &devices[slot as usize]));
    send(&devices)?;
    let Some(answer) = ask_tool().map_err(|detail| incomplete(&detail, &devices))? else { return Ok(()) };
    announce_driver(plan, sink, CLASS, text(&answer["KMD_version"]).or(version));
    let listed = answer["devices"].as_array().map_or(&[][..], Vec::as_slice);
    let contexts = answer["contexts"].as_array();
    for entry in listed {
        let mut told = from_tool(entry);
        told.device.in_use = contexts.and_then(|contexts| match sole_device(listed, &entry["npu"]) {
            Some(_) => Some(contexts.iter().any(|context| text(&context["npu"]) == text(&entry["npu"]))),
            None => told.device.memory_used_bytes.map(|bytes| bytes > 0),
        });
        merge(&mut devices, told);
    }
    // Contexts belong to the host's list, so the first device carries them.
    let holders =
        contexts.zip(devices.first_mut()).map(|(contexts, first)| first.within_limit(holders(listed, contexts)));
    send(&devices)?;
    if let Some(holders) = holders.filter(|_| plan.depth == Depth::Processes) {
        sink.send(Event::Holders { slot: 0, holders });
    }
    Ok(())
}

fn from_class(number: u32, entry: &Path) -> Found {
    let mut found = Found::new(RBLN, Some(number));
    found.device.pci_bus_id = sysfs::link_name(entry.join("device")).and_then(|name| name.parse().ok());
    found.device.name = sysfs::text(entry.join("card_name"));
    found.device.model.clone_from(&found.device.name);
    found.device.memory_total_bytes = sysfs::number(entry.join("dram_total"));
    match sysfs::number(entry.join("status")) {
        Some(FAULT) => found.lose("its driver gives the status \"fault\""),
        Some(code @ (2 | 4 | 5)) => found.vitals.complaint = Some(format!("its driver gives status {code}, not ready")),
        _ => {}
    }
    found
}

/// Nothing, if no tool is installed.
fn ask_tool() -> Result<Option<Value>, String> {
    let Some((program, flag)) = TOOLS.iter().find_map(|&(name, flag)| Some((tool::find(name, &FOLDERS)?, flag))) else {
        return Ok(None);
    };
    let output =
        tool::run(&program, &[flag]).map_err(|error| format!("could not use {}: {error}", program.display()))?;
    let answer = serde_json::from_str::<Value>(&output.stdout).ok().filter(|answer| answer["devices"].is_array());
    answer.map(Some).ok_or_else(|| output.failure(&program))
}

fn incomplete(detail: &str, devices: &[Found]) -> Fault {
    let status = if devices.is_empty() { HostStatus::DriverNotLoaded } else { HostStatus::Degraded };
    Fault::new(status, detail, "Run the tool on the host as the server's user, and check that it matches the driver.")
}

/// The tool writes numbers as numbers or as strings, by version.
fn text(value: &Value) -> Option<String> {
    value.as_number().map(ToString::to_string).or_else(|| clean(value.as_str()?))
}

fn number<T: std::str::FromStr>(value: &Value) -> Option<T> {
    leading_number(&text(value)?)
}

fn from_tool(entry: &Value) -> Found {
    let index = text(&entry["device"]).and_then(|node| node.strip_prefix("rbln")?.parse().ok());
    let mut found = Found::new(RBLN, index);
    let device = &mut found.device;
    (device.name, device.model) = (text(&entry["name"]), text(&entry["name"]));
    (device.uuid, device.serial) = (text(&entry["uuid"]), text(&entry["sid"]));
    device.pci_bus_id = text(&entry["pci"]["bus_id"]).and_then(|id| id.parse().ok());
    device.numa_node = number(&entry["pci"]["numa_node"]);
    device.memory_total_bytes = number(&entry["memory"]["total"]);
    device.memory_used_bytes = number(&entry["memory"]["used"]);
    device.utilization_percent = number(&entry["util"]);
    device.temperature_celsius = number(&entry["temperature"]);
    device.power_watts = number::<f64>(&entry["card_power"]).map(|microwatts| microwatts / 1e6);
    let status = text(&entry["status"]).filter(|status| status != "normal");
    found.vitals.complaint = status.map(|status| format!("its tool gives the status \"{status}\""));
    found
}

/// The tool knows more, but the driver has the last word on a fault.
fn merge(devices: &mut Vec<Found>, mut told: Found) {
    let is_same = |known: &&mut Found| match (known.device.pci_bus_id, told.device.pci_bus_id) {
        (Some(known), Some(told)) => known == told,
        _ => known.device.device_index == told.device.device_index,
    };
    let Some(known) = devices.iter_mut().find(is_same) else { return devices.push(told) };
    (told.device.status, told.device.detail) = (known.device.status, known.device.detail.take());
    told.vitals.complaint = told.vitals.complaint.or(known.vitals.complaint.take());
    *known = told;
}

/// `npu` restarts at 0 in each group, and a context does not name its group.
fn sole_device<'a>(listed: &'a [Value], npu: &Value) -> Option<&'a Value> {
    let mut same = listed.iter().filter(|entry| text(&entry["npu"]) == text(npu));
    same.next().filter(|_| same.next().is_none())
}

fn holders(listed: &[Value], contexts: &[Value]) -> Vec<Holder> {
    let mut holders = BTreeMap::new();
    for context in contexts {
        let Some(pid) = number(&context["pid"]) else { continue };
        let uuid = sole_device(listed, &context["npu"]).and_then(|entry| text(&entry["uuid"]));
        let bytes = text(&context["memalloc"]).and_then(|size| size.parse::<ByteSize>().ok()).map(|size| size.as_u64());
        let first = Holder { uuid: uuid.clone(), pid, name: text(&context["process"]), memory_used_bytes: Some(0) };
        let total = &mut holders.entry((uuid, pid)).or_insert(first).memory_used_bytes;
        *total = total.zip(bytes).and_then(|(total, bytes)| total.checked_add(bytes)).filter(|&total| total < 1 << 50);
    }
    holders.into_values().collect()
}
