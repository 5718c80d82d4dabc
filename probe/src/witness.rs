//! Checks a driver's list of devices against the PCI bus.

use crate::device::{DeviceStatus, Found};
use crate::family::is_passthrough;
use crate::pci::Function;
use crate::problem::{Fault, HostStatus};
use crate::readers::Plan;
use crate::reading::Reading;

/// Adds what only the bus knows, the devices that the driver does not list among it.
pub fn cross_check(plan: &Plan, reading: &mut Reading) {
    let is_listed =
        |function: &&Function| reading.devices.iter().any(|found| found.device.pci_bus_id == Some(function.bus_id));
    let mut unlisted: Vec<&Function> = plan.functions.iter().copied().filter(|function| !is_listed(function)).collect();
    // A lost device cannot say where it is, but drivers number devices in bus order.
    let placeless: Vec<_> = reading.devices.iter_mut().filter(|found| found.device.pci_bus_id.is_none()).collect();
    if placeless.len() == unlisted.iter().filter(|function| function.is_driven()).count() {
        for (found, function) in
            placeless.into_iter().zip(unlisted.extract_if(.., |function| function.is_driven()).collect::<Vec<_>>())
        {
            found.device.pci_bus_id = Some(function.bus_id);
        }
    }
    if reading.devices.is_empty()
        && reading.fault.is_none()
        && !unlisted.is_empty()
        && !unlisted.iter().any(|function| function.is_driven())
    {
        let detail = format!("the {} driver is bound to none of its devices", plan.family.vendor);
        reading.fault = Some(Fault::new(HostStatus::DriverNotLoaded, detail, remedy(unlisted[0])));
    }
    reading.devices.extend(unlisted.into_iter().map(unavailable));
    for found in &mut reading.devices {
        let Some(function) = plan.functions.iter().find(|function| found.device.pci_bus_id == Some(function.bus_id))
        else {
            continue;
        };
        found.devices_mut().for_each(|device| device.numa_node = function.numa_node.or(device.numa_node));
        if found.device.name.is_none() && function.model.is_some() {
            let known = function.found(None).device;
            (found.device.name, found.device.model) = (known.name, known.model);
        }
    }
}

/// Whether "driver not loaded" only means that the host has no such hardware.
pub fn is_absent(plan: &Plan, reading: &Reading) -> bool {
    let has_kernel_driver = || {
        plan.family.drivers.iter().any(|driver| {
            [format!("sys/module/{driver}"), format!("dev/{driver}ctl")]
                .iter()
                .any(|path| plan.settings.host_root.join(path).exists())
        })
    };
    let not_loaded = reading.fault.as_ref().is_some_and(|fault| fault.status == HostStatus::DriverNotLoaded);
    // Devices that the DBA has not allowed, such as a console card, need no driver.
    not_loaded
        && !reading.devices.iter().any(|found| found.device.allowed)
        && (!reading.devices.is_empty() || !has_kernel_driver())
}

fn unavailable(function: &Function) -> Found {
    let mut found = function.found(None);
    let cause = match &function.driver {
        None => "it is on the PCI bus with no driver bound".into(),
        Some(driver) if function.is_driven() => {
            format!("it is on the PCI bus and bound to {driver}, which did not list it")
        }
        Some(driver) => format!("it is on the PCI bus but bound to {driver}"),
    };
    found.device.status = DeviceStatus::Unavailable;
    found.device.detail = Some(cause);
    found.remedy = Some(remedy(function).into());
    found
}

fn remedy(function: &Function) -> &'static str {
    match function.driver.as_deref() {
        None => "Install and load the vendor's kernel driver.",
        Some(_) if function.is_driven() => {
            "Look for driver errors in the kernel log. In a container, grant the device or leave it out of gpu_config.allowed_devices."
        }
        Some(driver) if is_passthrough(driver) => {
            "It is set aside for a virtual machine. Bind it to the vendor's driver, or leave it out of gpu_config.allowed_devices."
        }
        Some(_) => "Blacklist that driver, install the vendor's compute driver and reboot.",
    }
}
