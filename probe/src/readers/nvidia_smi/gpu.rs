//! One `<gpu>` of the XML. Elements have been renamed over the years, so some have several paths.

use super::text::ListedGpu;
use super::xml::Element;
use crate::device::{Device, Found, Vitals};
use crate::family::NVIDIA;
use crate::readers::nvidia;
use crate::reading::{Holder, MAX_PARTITIONS};

pub fn read(gpu: &Element) -> (Found, Vec<Holder>) {
    let mut found = Found::new(NVIDIA, None);
    let device = &mut found.device;
    device.name = gpu.text(&["product_name"]);
    device.uuid = gpu.text(&["uuid"]);
    device.pci_bus_id =
        [gpu.text(&["pci", "pci_bus_id"]), gpu.id.clone()].into_iter().flatten().find_map(|id| id.parse().ok());
    device.minor_number = gpu.number(&["minor_number"]);
    device.serial = gpu.text(&["serial"]);
    device.utilization_percent = gpu.number(&["utilization", "gpu_util"]);
    device.temperature_celsius = gpu.number(&["temperature", "gpu_temp"]);
    device.power_watts = ["gpu_power_readings", "power_readings"].into_iter().find_map(|section| {
        ["power_draw", "average_power_draw", "instant_power_draw"]
            .into_iter()
            .find_map(|name| gpu.number(&[section, name]))
    });
    read_memory(gpu, device);
    found.vitals = vitals(gpu);
    found.partitioned = gpu.text(&["mig_mode", "current_mig"]).as_deref() == Some("Enabled");
    let mut holders = Vec::new();
    let instances = gpu.at(&["mig_devices"]).into_iter().flat_map(|list| list.children("mig_device"));
    for (position, instance) in (0..MAX_PARTITIONS).zip(instances) {
        let index = instance.number(&["index"]).unwrap_or(position);
        let mut partition = nvidia::mig_instance(&found, index, None, None);
        read_memory(instance, &mut partition.device);
        holders.extend(read_holders(gpu, Some(instance), &mut partition.device));
        found.partitions.push(partition);
    }
    if !found.partitioned {
        holders = read_holders(gpu, None, &mut found.device);
    }
    let holders = found.within_limit(holders);
    nvidia::complete(&mut found);
    let is_loss =
        |(name, text): &(&str, &str)| *name != "process_name" && matches!(*text, "GPU is lost" | "GPU requires reset");
    if let Some((_, cause)) = gpu.descendants().find(is_loss) {
        found.lose(cause);
    } else if found.device.name.is_none() && found.device.uuid.is_none() {
        found.lose("the driver gives neither its name nor its UUID");
    }
    (found, holders)
}

fn mebibytes(element: &Element, path: &[&str]) -> Option<u64> {
    element.number::<u64>(path)?.checked_mul(1 << 20)
}

fn read_memory(element: &Element, device: &mut Device) {
    device.memory_total_bytes = mebibytes(element, &["fb_memory_usage", "total"]);
    device.memory_used_bytes = mebibytes(element, &["fb_memory_usage", "used"]);
}

/// Stands for a MIG instance's UUID, which the XML lacks, until `-L` gives it.
fn placeholder(instance: &Device) -> Option<String> {
    instance
        .device_index
        .map(|index| format!("instance {index} of {}", instance.parent_uuid.as_deref().unwrap_or("a GPU")))
}

/// Also sets `in_use`, which stays unknown where there is no list.
fn read_holders(gpu: &Element, instance: Option<&Element>, device: &mut Device) -> Vec<Holder> {
    let Some(list) = gpu.at(&["processes"]) else { return Vec::new() };
    let ids = |element: &Element| ["gpu_instance_id", "compute_instance_id"].map(|id| element.number::<u32>(&[id]));
    // C and M are compute processes; G alone only draws.
    let computes = |process: &Element| process.text(&["type"]).is_none_or(|kind| kind != "G");
    let uuid = if instance.is_some() { placeholder(device) } else { device.uuid.clone() };
    let holder = |process: &Element| {
        let (name, memory_used_bytes) = (process.text(&["process_name"]), mebibytes(process, &["used_memory"]));
        Some(Holder { uuid: uuid.clone(), pid: process.number(&["pid"])?, name, memory_used_bytes })
    };
    let is_here =
        |process: &&Element| computes(process) && instance.is_none_or(|instance| ids(instance) == ids(process));
    let holders: Vec<_> = list.children("process_info").filter(is_here).filter_map(holder).collect();
    device.in_use = (!list.is_reason()).then_some(!holders.is_empty());
    holders
}

fn vitals(gpu: &Element) -> Vitals {
    let says = |suffixes: &[&str], value: &str| {
        gpu.descendants().any(|(name, text)| text == value && suffixes.iter().any(|suffix| name.ends_with(suffix)))
    };
    let volatile = gpu.at(&["ecc_errors", "volatile"]);
    let uncorrectable =
        volatile.into_iter().flat_map(Element::descendants).filter(|(name, _)| name.contains("_uncorrectable"));
    let double_bit = volatile.and_then(|errors| errors.number(&["double_bit", "total"]));
    let width = |name| gpu.number(&["pci", "pci_gpu_link_info", "link_widths", name]);
    Vitals {
        uncorrectable_ecc_errors: uncorrectable
            .filter_map(|(_, count)| count.parse().ok())
            .chain(double_bit)
            .fold(0, u64::saturating_add),
        retirement_pending: says(&["pending_retirement", "pending_blacklist"], "Yes"),
        remapping_pending: says(&["remapped_row_pending"], "Yes"),
        remapping_failed: says(&["remapped_row_failure"], "Yes"),
        thermal_slowdown: says(&["_thermal_slowdown"], "Active"),
        power_brake: says(&["_power_brake_slowdown"], "Active"),
        link_width: width("current_link_width"),
        max_link_width: width("max_link_width"),
        persistence_off: gpu.text(&["persistence_mode"]).as_deref() == Some("Disabled"),
        ..Vitals::default()
    }
}

/// Adds the index, the tool's own lines, and the profile and UUID of each MIG instance.
pub fn add_listing(found: &mut Found, holders: &mut [Holder], listed: &[ListedGpu]) {
    let Some(gpu) = listed.iter().find(|gpu| found.device.works() && Some(&gpu.uuid) == found.device.uuid.as_ref())
    else {
        return;
    };
    found.device.device_index = Some(gpu.index);
    found.list_line = Some(gpu.line.clone());
    for instance in gpu.instances.iter().take(MAX_PARTITIONS as usize) {
        let mut named =
            nvidia::mig_instance(found, instance.index, Some(&instance.profile), Some(instance.uuid.clone()));
        named.list_line = Some(instance.line.clone());
        let unnamed = placeholder(&named.device);
        holders
            .iter_mut()
            .filter(|holder| holder.uuid == unnamed)
            .for_each(|holder| holder.uuid.clone_from(&named.device.uuid));
        match found.partitions.iter_mut().find(|known| known.device.device_index == Some(instance.index)) {
            Some(known) => {
                (known.device.name, known.device.uuid, known.list_line) =
                    (named.device.name, named.device.uuid, named.list_line)
            }
            None => found.partitions.push(named),
        }
        found.partitioned = true;
    }
    nvidia::complete(found);
}
