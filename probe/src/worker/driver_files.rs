//! Files that most kernel drivers have: a version, a power state and hwmon sensors.

use std::path::Path;

use super::protocol::{Event, Plan, Sink};
use crate::model::metric::{Metric, Numbers};
use crate::model::record::DeviceRecord;
use crate::model::scan::Driver;
use crate::model::seen::Seen;
use crate::model::signals::Signals;
use crate::os::{pci, sysfs};

/// Without a version from elsewhere, the module's own is used. One built into the kernel has none.
pub fn announce_driver(plan: &Plan, sink: &Sink, version: Option<String>) {
    let root = &plan.settings.host_root;
    let of_devices = plan.driven_devices().into_iter().map(|device| device.folder.join("driver/module/version"));
    let of_modules = plan.family.drivers.iter().map(|name| root.join("sys/module").join(name).join("version"));
    // A demand for a driver version fails where there is none.
    let version = version.or_else(|| of_devices.chain(of_modules).find_map(|file| sysfs::text(file).for_display()));
    let folder = root.join(plan.family.driver_folder.unwrap_or(pci::DEVICES));
    sink.send(Event::Driver(Driver { version, cuda_version: None, read_from: folder.display().to_string() }));
}

/// Reading a sensor would wake a suspended card.
pub fn is_awake(pci_folder: &Path, signals: &mut Signals) -> bool {
    let status = signals.note("its power state", sysfs::text(pci_folder.join("power/runtime_status")));
    status.is_none_or(|status| !status.starts_with("suspend"))
}

pub fn read_hwmon(pci_folder: &Path, record: &mut DeviceRecord) {
    let DeviceRecord { device, signals, .. } = record;
    let mut power = Seen::Absent;
    let mut temperature = Seen::Absent;
    for (_, hwmon) in
        signals.sensor("hwmon", sysfs::numbered(pci_folder.join("hwmon"), "hwmon", "")).unwrap_or_default()
    {
        read_temperatures(&hwmon, &mut temperature, signals);
        let watts = |name: &str| sysfs::sensor(&hwmon.join(name)).map(|microwatts| microwatts as f64 / 1e6);
        power = power.or_if_absent(|| watts("power1_average")).or_if_absent(|| watts("power1_input"));
        let limit = watts("power1_cap");
        if !limit.is_absent() && limit != Seen::Value(0.0) {
            signals.power_limit_watts = limit;
            signals.default_power_limit_watts = watts("power1_cap_default");
        }
    }
    device.power_watts = signals.sensor("power", power);
    device.temperature_celsius = signals.sensor("temperature", temperature);
}

/// Only the metrics show it. The xe driver has no other measure of power.
pub fn read_energy(pci_folder: &Path, numbers: &mut Numbers) {
    for (_, hwmon) in sysfs::numbered(pci_folder.join("hwmon"), "hwmon", "").for_display().unwrap_or_default() {
        let microjoules = sysfs::sensor(&hwmon.join("energy1_input"));
        numbers.put(Metric::EnergyJoulesTotal, microjoules.map(|microjoules| microjoules as f64 / 1e6));
    }
}

/// The lowest-numbered sensor is the chip's; memory and ports come after it.
fn read_temperatures(hwmon: &Path, of_chip: &mut Seen<f64>, signals: &mut Signals) {
    for (sensor, _) in signals.sensor("hwmon", sysfs::numbered(hwmon, "temp", "_input")).unwrap_or_default() {
        let file = |suffix: &str| hwmon.join(format!("temp{sensor}_{suffix}"));
        let degrees = |suffix: &str| sysfs::sensor(&file(suffix)).map(|millidegrees| millidegrees as f64 / 1e3);
        if of_chip.is_absent() {
            *of_chip = degrees("input");
            signals.max_temperature = degrees("crit");
        } else if let Some("mem" | "vram") = signals.sensor("label", sysfs::text(file("label"))).as_deref() {
            signals.memory_temperature = degrees("input");
            signals.max_memory_temperature = degrees("crit");
        }
    }
}
