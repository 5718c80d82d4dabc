//! The table that `gpu-probe` prints for a person.

use comfy_table::{Table, presets};

use crate::model::device::Device;
use crate::model::report::Report;

pub fn render(report: &Report) -> String {
    if report.devices.is_empty() {
        return if report.status.is_healthy() { "No accelerator was found.\n".into() } else { String::new() };
    }
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or_else(|| "-".into(), |value| value.to_string())
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header([
        "FAMILY",
        "DEVICE",
        "NAME",
        "BUS",
        "MIB USED/TOTAL",
        "USE%",
        "TEMP",
        "WATTS",
        "STATUS",
        "UUID",
    ]);
    for device in &report.devices {
        let inventory = &device.inventory;
        let mebibytes = |bytes: Option<u64>| cell(bytes.map(|bytes| bytes >> 20));
        let rounded = |reading: Option<f64>| cell(reading.map(f64::round));
        table.add_row([
            inventory.family.clone(),
            format!("{} {}", inventory.kind.label(), cell(inventory.device_index)),
            cell(inventory.name.as_ref()),
            cell(inventory.pci_bus_id),
            format!("{}/{}", mebibytes(inventory.memory_used_bytes), mebibytes(inventory.memory_total_bytes)),
            rounded(inventory.utilization_percent),
            rounded(inventory.temperature_celsius),
            rounded(inventory.power_watts),
            status(device),
            cell(inventory.uuid.as_ref()),
        ]);
    }
    table.trim_fmt() + "\n"
}

fn status(device: &Device) -> String {
    let status = device.status.to_string();
    if device.is_fenced {
        status + ", fenced"
    } else if !device.allowed {
        status + ", not allowed"
    } else {
        status
    }
}
