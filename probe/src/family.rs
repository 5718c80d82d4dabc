//! What sets one family of accelerators apart from another. The rows are in [`FAMILIES`].

mod table;

use std::path::Path;

pub use table::{AMD, FAMILIES, NVIDIA, RBLN};

use crate::bus_id::BusId;
use crate::device::{Device, Found, Kind};

pub struct Family {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: Kind,
    pub vendor: &'static str,
    pub vendor_id: u16,
    /// PCI classes that count; empty, where the class is not documented, means any that could be one.
    pub classes: &'static [u16],
    /// Rules out a function whose device id is not among `models`.
    pub is_bystander: fn(Option<u16>, BusId) -> bool,
    pub functions: Functions,
    pub models: &'static [Model],
    /// Kernel drivers that make it usable; empty means any but those for passthrough.
    pub drivers: &'static [&'static str],
    /// Adds what the driver's own files say, given the host's root and the PCI function's folder.
    pub read_details: fn(&Path, &Path, &mut Found),
    pub variable: &'static str,
    /// What follows `RAY_EXPERIMENTAL_NOSET_`, where that is not `variable`.
    pub noset_suffix: Option<&'static str>,
    pub syntax: Syntax,
    pub quantity: Quantity,
}

/// Which PCI functions are devices.
#[derive(PartialEq)]
pub enum Functions {
    Physical,
    /// SR-IOV virtual functions replace their card.
    Virtual,
    /// The functions of one slot are one chip.
    OnePerSlot,
}

/// How the family's runtime reads its visibility variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Numbers,
    Cuda,
    /// Numbers count within the devices that this lower layer's variable leaves.
    Hip(&'static str),
    /// Numbers that may carry this prefix.
    Prefixed(&'static str),
    /// Numbers, from this other variable when the main one is unset.
    OrElse(&'static str),
    /// Numbers, from this newer variable when it is set.
    Superseded(&'static str),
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
    /// How many numbers it takes up in the visibility variable.
    pub cores: u32,
}

impl PartialEq for Family {
    fn eq(&self, other: &Family) -> bool {
        self.name == other.name
    }
}

impl Family {
    pub fn named(name: &str) -> Option<&'static Family> {
        FAMILIES.iter().find(|family| family.name == name)
    }

    pub fn model(&self, id: u16, subsystem: impl Fn() -> Option<u16>) -> Option<&'static Model> {
        let fits =
            |model: &&Model| model.ids.contains(&id) && (model.subsystem.is_none() || model.subsystem == subsystem());
        self.models.iter().find(fits)
    }

    /// Fills in what the PCI ids tell.
    pub fn identify(&self, device: &mut Device, device_id: Option<u16>, model: Option<&Model>) {
        device.name = Some(match (model, device_id) {
            (Some(model), _) => model.name.into(),
            (None, Some(id)) => format!("{} device {:04x}:{id:04x}", self.vendor, self.vendor_id),
            (None, None) => format!("{} device", self.vendor),
        });
        device.model = model.and_then(|model| model.short).map(String::from);
        device.memory_total_bytes = model.and_then(|model| model.memory_gib).map(|gib| gib << 30);
    }

    pub fn is_driven_by(&self, driver: &str) -> bool {
        match self.drivers {
            [] => !is_passthrough(driver) || (self.kind == Kind::Tpu && driver == "vfio-pci"),
            drivers => drivers.contains(&driver),
        }
    }

    /// Every variable that its runtime reads to choose devices.
    pub fn variables(&self) -> impl Iterator<Item = &'static str> {
        let second = match self.syntax {
            Syntax::Hip(second) | Syntax::OrElse(second) | Syntax::Superseded(second) => Some(second),
            _ => None,
        };
        std::iter::once(self.variable).chain(second)
    }

    /// The value that limits which devices its runtime sees, if any does.
    pub fn restriction(&self, environment: impl Fn(&str) -> Option<String>) -> Option<String> {
        match self.syntax {
            Syntax::OrElse(other) => environment(self.variable).or_else(|| environment(other)),
            Syntax::Superseded(newer) => environment(newer).or_else(|| environment(self.variable)),
            _ => environment(self.variable),
        }
    }

    /// Whether the user has told Ray, and so us, never to write the variable.
    pub fn noset_is_on(&self, environment: impl Fn(&str) -> Option<String>) -> bool {
        let name = format!("RAY_EXPERIMENTAL_NOSET_{}", self.noset_suffix.unwrap_or(self.variable));
        environment(&name).is_some_and(|value| match self.name {
            "metax" => !value.is_empty(),
            _ => matches!(value.trim().to_ascii_lowercase().as_str(), "1" | "true"),
        })
    }
}

pub fn is_passthrough(driver: &str) -> bool {
    driver.contains("vfio") || matches!(driver, "pci-stub" | "pciback")
}
