//! The figures of `gpu-probe check`, each as `label=value[unit];warning;critical;minimum;maximum`.
//! No label holds a device's own text.

use crate::model::device::Device;
use crate::model::problem::Severity;
use crate::model::report::Report;

pub fn render(report: &Report, devices: &[&Device]) -> String {
    let mut figures = vec![of_host(report)];
    figures.extend(of_devices(devices));
    figures.join(" ")
}

fn of_host(report: &Report) -> String {
    let count = |severity: Severity| report.problems.iter().filter(|problem| problem.severity == severity).count();
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    // `U` is the guidelines' word for a value that could not be found out.
    let working = if report.status.was_read() { report.counts.working.to_string() } else { "U".into() };
    let seconds = report.probe_ms as f64 / 1000.0;
    format!("working={working};;;0 errors={errors};;0;0 warnings={warnings};0;;0 time={seconds}s;;;0")
}

/// A reading that a device does not give is left out.
fn of_devices(devices: &[&Device]) -> Vec<String> {
    let mut figures = Vec::new();
    for (position, device) in devices.iter().map(|device| &device.inventory).enumerate() {
        // Indexes shift when a card is lost, and RRD keeps only 19 characters of a label, too few for a UUID.
        let place = match device.pci_bus_id {
            Some(bus_id) => bus_id.to_string(),
            None => format!("device{position}"),
        };
        if let Some(percent) = device.utilization_percent {
            figures.push(format!("'{place}_utilization'={percent}%"));
        }
        if let Some(bytes) = device.memory_used_bytes {
            let maximum = device.memory_total_bytes.map(|total| format!(";{total}")).unwrap_or_default();
            figures.push(format!("'{place}_memory'={bytes}B;;;0{maximum}"));
        }
        if let Some(degrees) = device.temperature_celsius {
            figures.push(format!("'{place}_celsius'={degrees}"));
        }
        if let Some(watts) = device.power_watts {
            figures.push(format!("'{place}_watts'={watts};;;0"));
        }
    }
    figures
}
