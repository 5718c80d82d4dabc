//! Gathers each device's numbers from wherever the reading has them.

use super::judged_host::JudgedHost;
use crate::model::judged::JudgedDevice;
use crate::model::metric::{Card, DeviceMetrics, Metric, MetricValue, Numbers};
use crate::reading::{PciLink, Reading};

/// An old reading has none, as its numbers would pass for those of now.
pub fn of_host(host: &JudgedHost) -> Vec<DeviceMetrics> {
    let mut all = Vec::new();
    for device in host.families.iter().filter(|family| !family.read.scan.is_old).flat_map(|family| &family.devices) {
        let inventory = device.record.device.clone();
        let link = host.reading.bus.at(inventory.pci_bus_id).map(|on_bus| &on_bus.link);
        let value = |(name, value)| MetricValue { name, value, since: None };
        all.push(DeviceMetrics {
            uuid: inventory.uuid,
            pci_bus_id: inventory.pci_bus_id,
            card: Card {
                name: inventory.name,
                model: inventory.model,
                serial: inventory.serial,
                part_number: device.record.signals.part_number.clone(),
                slot: link.and_then(|link| link.slot.clone()),
                burned_in_at: host.reading.remembered.burned_in_at(&device.record.device),
            },
            values: numbers(device, link, host.reading).0.into_iter().map(value).collect(),
        });
    }
    all
}

fn numbers(device: &JudgedDevice, link: Option<&PciLink>, reading: &Reading) -> Numbers {
    let signals = &device.record.signals;
    let mut numbers = Numbers::default();
    if device.record.answers() {
        let (sensors, details) = (device.record.believable(), super::details::of(signals, None));
        let claimed = device.with_partitions().flat_map(|part| part.claimed_bytes.clone()).sum::<Option<u64>>();
        numbers = signals.numbers.clone();
        // The driver counts from its own start. A container may be shown a shorter uptime, so this is generous.
        let longest_time = reading.host.uptime.as_secs_f64() + 86_400.0;
        numbers.0.retain(|metric, value| !metric.is_a_time() || *value <= longest_time);
        for (metric, value) in [
            (Metric::InUse, device.in_use().map(f64::from)),
            (Metric::UtilizationRatio, sensors.utilization_percent.map(|percent| percent / 100.0)),
            (Metric::MemoryUsedBytes, sensors.memory_used_bytes.map(|bytes| bytes as f64)),
            (Metric::MemoryClaimedBytes, claimed.filter(|_| reading.remembered.has_folder).map(|bytes| bytes as f64)),
            (Metric::MemoryTotalBytes, sensors.memory_total_bytes.map(|bytes| bytes as f64)),
            (Metric::TemperatureCelsius, sensors.temperature_celsius),
            (Metric::MemoryTemperatureCelsius, details.memory_temperature_celsius),
            (Metric::PowerWatts, sensors.power_watts),
            (Metric::PowerLimitWatts, details.power_limit_watts),
            (Metric::PcieLinkWidth, details.pcie_width.map(f64::from)),
            (Metric::PcieLinkGeneration, details.pcie_generation.map(f64::from)),
        ] {
            numbers.put(metric, value.into());
        }
        numbers.0.extend(signals.memory_errors().0);
    }
    if let Some(link) = link {
        for (metric, count) in [
            (Metric::PcieCorrectableErrorsTotal, &link.correctable_errors),
            (Metric::PcieNonfatalErrorsTotal, &link.nonfatal_errors),
            (Metric::PcieFatalErrorsTotal, &link.fatal_errors),
        ] {
            numbers.put(metric, count.clone().map(|count| count as f64));
        }
    }
    numbers.0.insert(Metric::Up, device.record.answers().into());
    numbers
}
