//! Families that are only a row in the table: each PCI function with a driver is a device.

use std::fs;
use std::path::Path;

use super::{Event, Plan, Sink};
use crate::device::{Device, Found};
use crate::pci::Function;
use crate::problem::Fault;
use crate::reading::Driver;
use crate::source::Depth;
use crate::sysfs;

pub(super) fn read(plan: &Plan, sink: &Sink) -> Result<(), Fault> {
    let driven: Vec<_> = plan.functions.iter().copied().filter(|function| function.is_driven()).collect();
    announce_driver(plan, sink, "sys/bus/pci/devices", None);
    sink.each_device(driven.len(), |slot| {
        let function = driven[slot as usize];
        let mut found = function.found(Some(slot));
        let cores = |function: &&Function| function.model.map_or(1, |model| model.cores);
        let first: u32 = driven.iter().take(slot as usize).map(cores).sum();
        let numbers: Vec<_> = (first..first + cores(&function)).map(|number| number.to_string()).collect();
        found.device.selector = Some(numbers.join(","));
        sink.introduce(slot, &found);
        (plan.family.read_details)(&plan.settings.host_root, &function.folder, &mut found);
        if plan.depth >= Depth::Status && is_awake(&function.folder) {
            read_hwmon(&function.folder, &mut found.device);
        }
        sink.settle(slot, &found);
    })
}

/// Without a version from elsewhere, the module's own is used. One built into the kernel has none.
pub(super) fn announce_driver(plan: &Plan, sink: &Sink, folder: &str, version: Option<String>) {
    let root = &plan.settings.host_root;
    let of_module = |name: &&str| sysfs::text(root.join("sys/module").join(name).join("version"));
    let of_function = |function: &&Function| sysfs::text(function.folder.join("driver/module/version"));
    let version = version
        .or_else(|| plan.functions.iter().filter(|function| function.is_driven()).find_map(of_function))
        .or_else(|| plan.family.drivers.iter().find_map(of_module));
    sink.send(Event::Driver(Driver { version, read_from: root.join(folder).display().to_string() }));
}

/// Reading a sensor would wake a suspended card.
pub(super) fn is_awake(folder: &Path) -> bool {
    sysfs::text(folder.join("power/runtime_status")).is_none_or(|status| !status.starts_with("suspend"))
}

pub(super) fn read_hwmon(folder: &Path, device: &mut Device) {
    for (_, hwmon) in sysfs::numbered(folder.join("hwmon"), "hwmon", "") {
        // The lowest-numbered sensor is the chip's; memory and ports come after it.
        let millidegrees =
            sysfs::numbered(&hwmon, "temp", "_input").into_iter().find_map(|(_, file)| sysfs::number::<f64>(file));
        let microwatts =
            ["power1_average", "power1_input"].iter().find_map(|name| sysfs::number::<f64>(hwmon.join(name)));
        device.temperature_celsius = device.temperature_celsius.or(millidegrees.map(|value| value / 1e3));
        device.power_watts = device.power_watts.or(microwatts.map(|value| value / 1e6));
    }
}

pub fn gaudi(_: &Path, function: &Path, found: &mut Found) {
    if let Some(module) = sysfs::number::<u32>(function.join("module_id")) {
        found.device.selector = Some(module.to_string());
    }
    let status = sysfs::text(function.join("status")).unwrap_or_default().to_ascii_lowercase();
    if ["in reset", "disabled", "needs reset", "in device creation"].contains(&status.as_str()) {
        found.lose(&format!("its driver gives the status \"{status}\""));
    }
}

pub fn furiosa(root: &Path, _: &Path, found: &mut Found) {
    let rngd = sysfs::numbered(root.join("sys/class/rngd_mgmt"), "rngd!npu", "mgmt");
    let warboy = sysfs::numbered(root.join("sys/class/npu_mgmt"), "npu", "_mgmt");
    let device = &mut found.device;
    let is_this = |folder: &Path| sysfs::number(folder.join("busname")) == device.pci_bus_id;
    if let Some((number, folder)) = rngd.into_iter().chain(warboy).find(|(_, folder)| is_this(folder)) {
        (device.device_index, device.selector) = (Some(number), Some(number.to_string()));
        device.uuid = sysfs::text(folder.join("device_uuid"));
        device.serial = sysfs::text(folder.join("device_sn"));
    }
}

pub fn tenstorrent(_: &Path, function: &Path, found: &mut Found) {
    if let Some((number, folder)) = sysfs::numbered(function.join("tenstorrent"), "tenstorrent!", "").pop() {
        found.device.minor_number = Some(number);
        found.device.serial = sysfs::text(folder.join("tt_serial"));
    }
}

/// No table of its ids is known, so the type comes from the device nodes, as in Ray.
pub fn mobilint(root: &Path, _: &Path, found: &mut Found) {
    let is_regulus = |node: fs::DirEntry| node.file_name().to_string_lossy().starts_with("regulus-npu");
    let (name, model) = if !sysfs::numbered(root.join("dev"), "aries", "").is_empty() {
        ("Mobilint ARIES", "MOBILINT_ARIES")
    } else if fs::read_dir(root.join("dev")).into_iter().flatten().flatten().any(is_regulus) {
        ("Mobilint REGULUS", "MOBILINT_REGULUS")
    } else {
        return;
    };
    (found.device.name, found.device.model) = (Some(name.into()), Some(model.into()));
}
