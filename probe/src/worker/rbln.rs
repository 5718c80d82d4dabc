//! Rebellions: count and type from sysfs, details from `rbln-smi` or `rbln-stat` where present.

use std::collections::BTreeMap;
use std::path::Path;

use bytesize::ByteSize;
use serde_json::Value;

use super::driver_files::announce_driver;
use super::parallel::send_all;
use super::protocol::{Event, Plan, Sink};
use super::tool;
use crate::family::RBLN;
use crate::model::inventory::Inventory;
use crate::model::limits::MAX_MEMORY_BYTES;
use crate::model::problem::{Failure, HostStatus};
use crate::model::record::{DeviceProcess, DeviceRecord};
use crate::model::sanitize::{clean, leading_number};
use crate::model::seen::Seen;
use crate::model::signals::Signals;
use crate::os::sysfs;

const CLASS: &str = "sys/class/rebellions";
const TOOLS: [(&str, &str); 2] = [("rbln-smi", "-j"), ("rbln-stat", "--json")];
const FOLDERS: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/run/rbln/driver/usr/bin"];
/// The class file's code for a fault. A coming driver moves it to 4, today's "finish".
const FAULT: u32 = 3;

pub fn read(plan: &Plan, sink: &Sink) -> Result<(), Failure> {
    // The class also holds rsd entries, which are groups of devices.
    let entries = sysfs::numbered(plan.settings.host_root.join(CLASS), "rbln", "");
    if let Some(cause) = entries.failure() {
        return Err(Failure::probe_failed(cause));
    }
    let entries = entries.for_display().unwrap_or_default();
    let version = entries.iter().find_map(|(_, entry)| sysfs::text(entry.join("kernel_version")).for_display());
    announce_driver(plan, sink, version.clone());
    let mut records: Vec<DeviceRecord> = if entries.is_empty() {
        (0..).zip(plan.driven_devices()).map(|(index, device)| device.record(Some(index))).collect()
    } else {
        entries.iter().map(|(number, entry)| from_class(*number, entry)).collect()
    };
    send(sink, &records)?;

    let answer = match ask_tool() {
        Ok(Some(answer)) => answer,
        Ok(None) => return Ok(()),
        Err(cause) => return Err(tool_failure(&cause, &records)),
    };
    announce_driver(plan, sink, text(&answer["KMD_version"]).or(version));
    let listed = answer["devices"].as_array().map_or(&[][..], Vec::as_slice);
    let contexts = answer["contexts"].as_array();
    for entry in listed {
        let mut told = from_tool(entry);
        if let Some(contexts) = contexts {
            told.in_use = match sole_device(listed, &entry["npu"]) {
                Some(_) => Seen::Value(contexts.iter().any(|context| text(&context["npu"]) == text(&entry["npu"]))),
                None => told.device.memory_used_bytes.map(|bytes| bytes > 0).into(),
            };
        }
        merge(&mut records, told);
    }
    // Contexts belong to the host's list, so the first device carries them.
    if let (Some(contexts), Some(first)) = (contexts, records.first_mut()) {
        let processes = first.limit_processes(processes(listed, contexts));
        if plan.request.has_processes() {
            sink.send(Event::Processes { position: 0, processes });
        }
    }
    send(sink, &records)
}

fn send(sink: &Sink, records: &[DeviceRecord]) -> Result<(), Failure> {
    send_all(sink, &Vec::from_iter(records))
}

fn from_class(number: u32, entry: &Path) -> DeviceRecord {
    let mut record = RBLN.new_record(Some(number));
    let DeviceRecord { device, signals, .. } = &mut record;
    device.pci_bus_id =
        signals.note("its address", sysfs::link_name(entry.join("device"))).and_then(|name| name.parse().ok());
    device.name = signals.note("its name", sysfs::text(entry.join("card_name")));
    device.model.clone_from(&device.name);
    device.memory_total_bytes = signals.sensor("memory", sysfs::number(entry.join("dram_total")));
    record.signals.status_file = sysfs::number(entry.join("status")).map(|status| match status {
        FAULT => record.mark_lost("its driver gives the status \"fault\"", None),
        2 | 4 | 5 => record.signals.complain(format!("its driver gives status {status}, not ready")),
        _ => {}
    });
    record
}

/// Nothing, if no tool is installed.
fn ask_tool() -> Result<Option<Value>, String> {
    for (name, flag) in TOOLS {
        let Some(program) = tool::find(name, &FOLDERS) else { continue };
        let output =
            tool::run(&program, &[flag]).map_err(|error| format!("could not use {}: {error}", program.display()))?;
        return match serde_json::from_str::<Value>(&output.stdout) {
            Ok(answer) if answer["devices"].is_array() => Ok(Some(answer)),
            _ => Err(output.describe_failure(&program)),
        };
    }
    Ok(None)
}

fn tool_failure(cause: &str, records: &[DeviceRecord]) -> Failure {
    let status = if records.is_empty() { HostStatus::DriverNotLoaded } else { HostStatus::Degraded };
    Failure::new(status, cause, "Run the tool on the host as the server's user, and check that it matches the driver.")
}

/// The tool writes numbers as numbers or as strings, by version.
fn text(value: &Value) -> Option<String> {
    value.as_number().map(ToString::to_string).or_else(|| clean(value.as_str()?))
}

fn number<T: std::str::FromStr>(value: &Value) -> Option<T> {
    leading_number(&text(value)?)
}

fn from_tool(entry: &Value) -> DeviceRecord {
    let index = text(&entry["device"]).and_then(|node| node.strip_prefix("rbln")?.parse().ok());
    let mut record = RBLN.new_record(index);
    let device = &mut record.device;
    device.name = text(&entry["name"]);
    device.model = text(&entry["name"]);
    device.uuid = text(&entry["uuid"]);
    device.serial = text(&entry["sid"]);
    device.pci_bus_id = text(&entry["pci"]["bus_id"]).and_then(|id| id.parse().ok());
    device.numa_node = number(&entry["pci"]["numa_node"]);
    device.memory_total_bytes = number(&entry["memory"]["total"]);
    device.memory_used_bytes = number(&entry["memory"]["used"]);
    device.utilization_percent = number(&entry["util"]);
    device.temperature_celsius = number(&entry["temperature"]);
    device.power_watts = number::<f64>(&entry["card_power"]).map(|microwatts| microwatts / 1e6);
    if let Some(status) = text(&entry["status"]).filter(|status| status != "normal") {
        record.signals.complain(format!("its tool gives the status \"{status}\""));
    }
    record
}

/// The tool knows more, but the driver has the last word on a fault.
fn merge(records: &mut Vec<DeviceRecord>, mut told: DeviceRecord) {
    let is_same = |known: &&mut DeviceRecord| match (known.device.pci_bus_id, told.device.pci_bus_id) {
        (Some(known), Some(told)) => known == told,
        _ => known.device.device_index == told.device.device_index,
    };
    let Some(known) = records.iter_mut().find(is_same) else {
        records.push(told);
        return;
    };
    keep_what_the_tool_left_out(&mut told.device, &known.device);
    told.outage = known.outage.take();
    let mut complaints = std::mem::take(&mut told.signals.complaints);
    complaints.append(&mut known.signals.complaints);
    told.signals = Signals { complaints, ..std::mem::take(&mut known.signals) };
    *known = told;
}

fn keep_what_the_tool_left_out(told: &mut Inventory, known: &Inventory) {
    told.device_index = told.device_index.or(known.device_index);
    told.pci_bus_id = told.pci_bus_id.or(known.pci_bus_id);
    told.memory_total_bytes = told.memory_total_bytes.or(known.memory_total_bytes);
    if told.name.is_none() {
        told.name.clone_from(&known.name);
        told.model.clone_from(&known.model);
    }
}

/// `npu` restarts at 0 in each group, and a context does not name its group.
fn sole_device<'a>(listed: &'a [Value], npu: &Value) -> Option<&'a Value> {
    let same: Vec<&Value> = listed.iter().filter(|entry| text(&entry["npu"]) == text(npu)).collect();
    if same.len() == 1 { Some(same[0]) } else { None }
}

/// A process may have several contexts on one device.
fn processes(listed: &[Value], contexts: &[Value]) -> Vec<DeviceProcess> {
    let mut processes = BTreeMap::new();
    for context in contexts {
        let Some(pid) = number(&context["pid"]) else { continue };
        let uuid = sole_device(listed, &context["npu"]).and_then(|entry| text(&entry["uuid"]));
        let name = text(&context["process"]);
        let process = processes.entry((uuid.clone(), pid));
        let process = process.or_insert(DeviceProcess { uuid, pid, name, memory_used_bytes: Some(0) });
        let size = text(&context["memalloc"]).and_then(|size| size.parse::<ByteSize>().ok());
        let total = process.memory_used_bytes.zip(size).map(|(total, size)| total.saturating_add(size.as_u64()));
        process.memory_used_bytes = total.filter(|&total| total < MAX_MEMORY_BYTES);
    }
    processes.into_values().collect()
}
