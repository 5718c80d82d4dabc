//! The `gpu_descr` lines. Only a working, allowed device gets one.

use crate::device::{Device, Found};
use crate::visibility::Place;

fn is_listed(device: &Device) -> bool {
    device.works() && device.allowed
}

/// TensorFlow's `physical_device_desc`. `visible` is in CUDA's order, which gives the numbers.
pub fn as_tensorflow(found: &[Found], visible: &[Place]) -> Vec<String> {
    let device = |&(position, inner): &Place| {
        inner.map_or(&found[position].device, |inner| &found[position].partitions[inner].device)
    };
    let line = |(ordinal, device): (usize, &Device)| {
        let mut line = format!("device: {ordinal}");
        line.extend(device.name.as_ref().map(|name| format!(", name: {name}")));
        line.extend(device.pci_bus_id.map(|id| format!(", pci bus id: {id}")));
        line.extend(device.compute_capability.as_ref().map(|version| format!(", compute capability: {version}")));
        line
    };
    visible.iter().map(device).enumerate().filter(|(_, device)| is_listed(device)).map(line).collect()
}

/// The lines of `nvidia-smi -L`, and their like for other families.
pub fn as_list(found: &[Found]) -> Vec<String> {
    let mut lines = Vec::new();
    for found in found.iter().filter(|found| is_listed(&found.device)) {
        lines.push(found.list_line.clone().unwrap_or_else(|| list_line(&found.device)));
        let partitions = found.partitions.iter().filter(|partition| is_listed(&partition.device));
        lines.extend(partitions.filter_map(|partition| partition.list_line.clone()));
    }
    lines
}

fn list_line(device: &Device) -> String {
    let mut line = device.kind.label().to_string();
    line.extend(device.device_index.map(|index| format!(" {index}")));
    line.push(':');
    line.extend(device.name.as_ref().map(|name| format!(" {name}")));
    line.extend(
        device
            .uuid
            .as_ref()
            .map(|uuid| format!(" (UUID: {uuid})"))
            .or(device.pci_bus_id.map(|id| format!(" (PCI: {id})"))),
    );
    line
}
