//! The PCI bus, the witness that needs no driver. The kernel answers these files from memory, so
//! they are safe to read outside the supervised child.

use std::fs;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::bus_id::BusId;
use crate::device::Found;
use crate::family::{FAMILIES, Family, Functions, Model};
use crate::sysfs;

/// Disks and network cards; audio; bridges; USB and other serial buses; data movers.
const NEVER_ACCELERATORS: [RangeInclusive<u16>; 5] =
    [0x0100..=0x02ff, 0x0401..=0x0403, 0x0600..=0x06ff, 0x0c00..=0x0cff, 0x1201..=0x1201];

/// An accelerator on the bus.
pub struct Function {
    pub family: &'static Family,
    pub bus_id: BusId,
    pub folder: PathBuf,
    pub device_id: Option<u16>,
    pub model: Option<&'static Model>,
    pub driver: Option<String>,
    pub numa_node: Option<u32>,
}

impl Function {
    /// Whether the bound driver is one that makes the device usable on this host.
    pub fn is_driven(&self) -> bool {
        self.driver.as_deref().is_some_and(|driver| self.family.is_driven_by(driver))
    }

    /// What the bus alone says of the device.
    pub fn found(&self, index: Option<u32>) -> Found {
        let mut found = Found::new(self.family, index);
        found.device.pci_bus_id = Some(self.bus_id);
        self.family.identify(&mut found.device, self.device_id, self.model);
        found
    }
}

/// The accelerators on the bus, in address order.
pub fn scan(host_root: &Path) -> io::Result<Vec<Function>> {
    let devices = host_root.join("sys/bus/pci/devices");
    let entries = match fs::read_dir(&devices) {
        // Small virtual machines have buses, but none of this kind.
        Err(error) if error.kind() == ErrorKind::NotFound && host_root.join("sys/bus").is_dir() => return Ok(vec![]),
        entries => entries?,
    };
    let devices = fs::File::open(devices)?;
    let (mut functions, mut listed, mut legible) = (Vec::new(), false, false);
    for entry in entries.flatten() {
        let Ok(bus_id) = entry.file_name().to_string_lossy().parse() else { continue };
        listed = true;
        let folder = entry.path();
        // A large host has hundreds of functions, and this file gives all three ids in one read.
        let alias = sysfs::contents_within(&devices, &Path::new(&entry.file_name()).join("modalias"));
        let Some(ids) = alias.and_then(|alias| Ids::from_alias(&alias)).or_else(|| Ids::from_files(&folder)) else {
            continue;
        };
        legible = true;
        let family = FAMILIES.iter().find(|family| family.vendor_id == ids.vendor);
        functions.extend(family.and_then(|family| accelerator(family, bus_id, ids, folder)));
    }
    if listed && !legible {
        return Err(io::Error::other("no function's vendor id is readable"));
    }
    functions.sort_by_key(|function| function.bus_id);
    functions.dedup_by(|later, first| {
        let same_slot = BusId { function: first.bus_id.function, ..later.bus_id } == first.bus_id;
        same_slot && later.family == first.family && later.family.functions == Functions::OnePerSlot
    });
    Ok(functions)
}

pub struct Ids {
    vendor: u16,
    device: Option<u16>,
    class: Option<u16>,
}

impl Ids {
    fn from_files(folder: &Path) -> Option<Ids> {
        let class = sysfs::hex::<u32>(folder.join("class")).map(|class| (class >> 8) as u16);
        Some(Ids { vendor: sysfs::hex(folder.join("vendor"))?, device: sysfs::hex(folder.join("device")), class })
    }

    /// `pci:v000010DEd000015F8sv000010DEsd0000118Fbc03sc02i00`
    pub fn from_alias(alias: &str) -> Option<Ids> {
        let field =
            |label: &str, digits: usize| u16::from_str_radix(alias.split_once(label)?.1.get(..digits)?, 16).ok();
        let class = field("bc", 2)? << 8 | field("sc", 2)?;
        Some(Ids { vendor: field("pci:v", 8)?, device: Some(field("d", 8)?), class: Some(class) })
    }
}

fn accelerator(family: &'static Family, bus_id: BusId, ids: Ids, folder: PathBuf) -> Option<Function> {
    let Ids { class, device: device_id, .. } = ids;
    let driver = || sysfs::link_name(folder.join("driver"));
    let in_class = match (class, family.classes) {
        (Some(class), []) => !NEVER_ACCELERATORS.iter().any(|classes| classes.contains(&class)),
        (Some(class), classes) => classes.contains(&class),
        (None, []) => true,
        (None, _) => driver().is_some_and(|driver| family.drivers.contains(&driver.as_str())),
    };
    if !in_class {
        return None;
    }
    let model = device_id.and_then(|id| family.model(id, || sysfs::hex(folder.join("subsystem_device"))));
    if model.is_none() && (family.is_bystander)(device_id, bus_id) {
        return None;
    }
    // With SR-IOV, count either the card or its slices, never both.
    let counted_elsewhere = match family.functions {
        Functions::Virtual => sysfs::number::<u32>(folder.join("sriov_numvfs")).is_some_and(|count| count > 0),
        _ => folder.join("physfn").symlink_metadata().is_ok(),
    };
    let (driver, numa_node) = (driver(), sysfs::number(folder.join("numa_node")));
    (!counted_elsewhere).then_some(Function { family, bus_id, folder, device_id, model, driver, numa_node })
}
