//! The columns of the table of families.

use crate::model::bus_id::BusId;
use crate::model::inventory::{Inventory, Kind};
use crate::model::record::DeviceRecord;

pub struct Family {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: Kind,
    pub vendor: &'static str,
    pub vendor_id: u16,
    /// PCI classes that count; empty, where the class is not documented, means any that could be one.
    pub classes: &'static [u16],
    /// Rules out a PCI device whose id is not among `models`.
    pub is_bystander: fn(Option<u16>, BusId) -> bool,
    pub counting: CountingRule,
    pub models: &'static [Model],
    /// Kernel drivers that make it usable; empty means any but those for passthrough.
    pub drivers: &'static [&'static str],
    /// A folder under the host's root in which its driver lists devices that the bus may not show.
    pub driver_folder: Option<&'static str>,
    pub reader: Reader,
    /// How to reset one device, for hints. `{id}` stands for its address.
    pub reset_command: &'static str,
    /// The environment variable that limits which devices its runtime sees.
    pub variable: &'static str,
    /// While that one is unset, the first of these that is set takes its place.
    pub fallbacks: &'static [&'static str],
    pub second_variable: Option<SecondVariable>,
    /// The value of `variable` that leaves no device.
    pub no_device: &'static str,
    pub grammar: Grammar,
    /// What follows `RAY_EXPERIMENTAL_NOSET_`, where that is not `variable`.
    pub noset_suffix: Option<&'static str>,
    /// Ray takes any value of that switch as "on", and not just 1 and true.
    pub noset_takes_any_value: bool,
    pub quantity: Quantity,
}

/// The code in `worker` that reads the family.
#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Nvidia,
    Amd,
    Rebellions,
    Gaudi,
    Ascend,
    Furiosa,
    Tenstorrent,
    Mobilint,
    /// The PCI ids and hwmon are all that there is to read.
    Generic,
}

impl Reader {
    /// NVIDIA's driver is asked whatever the bus shows, as under WSL and in sandboxes it shows nothing.
    pub fn needs_bus(self) -> bool {
        self != Reader::Nvidia
    }
}

/// Which PCI functions are devices.
#[derive(PartialEq)]
pub enum CountingRule {
    Physical,
    /// SR-IOV virtual functions replace their card.
    Virtual,
    /// The functions of one card are one chip.
    OnePerCard,
}

/// How the family's runtime reads the value of its variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Grammar {
    /// Numbers and ranges, as in `0,2-3`.
    Numbers,
    /// Numbers and PCI addresses.
    Addresses,
    /// Numbers that may carry this prefix.
    Prefixed(&'static str),
    /// Plain numbers. The list ends at the first other entry, and a repeat leaves no device.
    List,
    /// Such a list, without blanks and in ascending order.
    Ascending,
    Cuda,
    Hip,
    /// Numbers of stacks or of cards, and `card.stack`.
    Intel,
    /// Numbers and ranges of logical cores.
    Neuron,
}

/// Another variable that the runtime reads.
#[derive(Clone, Copy, PartialEq)]
pub enum SecondVariable {
    /// It wins when it is set.
    Override(&'static str),
    /// It filters first, and the main one counts within what it leaves.
    Beneath(&'static str),
    /// It filters last, and counts within what the main one leaves.
    Above(&'static str),
}

/// Ray's rule for how many devices one worker may ask for.
pub enum Quantity {
    Any,
    Whole,
    OneOf(&'static [u32]),
}

pub struct Model {
    pub ids: &'static [u16],
    pub subsystem: Option<u16>,
    pub name: &'static str,
    /// Ray's accelerator type.
    pub short: Option<&'static str>,
    pub memory_gib: Option<u64>,
    /// The most numbers that it takes up in the visibility variable: its physical cores or stacks.
    pub cores: u32,
}

impl PartialEq for Family {
    fn eq(&self, other: &Family) -> bool {
        self.name == other.name
    }
}

impl Family {
    pub fn new_record(&self, index: Option<u32>) -> DeviceRecord {
        let device =
            Inventory { family: self.name.into(), kind: self.kind, device_index: index, ..Inventory::default() };
        DeviceRecord { device, ..DeviceRecord::default() }
    }

    pub fn model(&self, id: u16, subsystem: Option<u16>) -> Option<&'static Model> {
        let mut with_this_id = self.models.iter().filter(|model| model.ids.contains(&id));
        with_this_id.find(|model| model.subsystem.is_none() || model.subsystem == subsystem)
    }

    /// Fills in what the PCI ids tell.
    pub fn identify(&self, device: &mut Inventory, device_id: Option<u16>, model: Option<&Model>) {
        device.name = Some(match (model, device_id) {
            (Some(model), _) => model.name.into(),
            (None, Some(id)) => format!("{} device {:04x}:{id:04x}", self.vendor, self.vendor_id),
            (None, None) => format!("{} device", self.vendor),
        });
        device.model = model.and_then(|model| model.short).map(String::from);
        device.memory_total_bytes = model.and_then(|model| model.memory_gib).map(|gib| gib << 30);
    }

    pub fn is_driven_by(&self, driver: &str) -> bool {
        if !self.drivers.is_empty() {
            return self.drivers.contains(&driver);
        }
        // Newer TPUs have no kernel driver of their own.
        !is_passthrough(driver) || (self.kind == Kind::Tpu && driver == "vfio-pci")
    }

    /// Every variable that its runtime reads to choose devices.
    pub fn variables(&self) -> Vec<&'static str> {
        use SecondVariable::{Above, Beneath, Override};
        let mut variables = vec![self.variable];
        variables.extend(self.fallbacks);
        if let Some(Override(second) | Beneath(second) | Above(second)) = self.second_variable {
            variables.push(second);
        }
        variables
    }
}

pub fn is_passthrough(driver: &str) -> bool {
    driver.contains("vfio") || matches!(driver, "pci-stub" | "pciback")
}
