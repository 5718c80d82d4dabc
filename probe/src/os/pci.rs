//! The PCI bus, which shows a device whether or not a driver does.

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::sysfs;
use crate::family::{CountingRule, FAMILIES, Family, NVIDIA, is_passthrough};
use crate::model::bus_id::BusId;
use crate::model::sanitize::leading_number;
use crate::model::seen::{Gap, Seen};
use crate::reading::{Bus, BusError, PciDevice, PciLink};

pub const DEVICES: &str = "sys/bus/pci/devices";

/// Disks and network cards; audio; bridges; USB and other serial buses; data movers.
const NEVER_ACCELERATORS: [RangeInclusive<u16>; 5] =
    [0x0100..=0x02ff, 0x0401..=0x0403, 0x0600..=0x06ff, 0x0c00..=0x0cff, 0x1201..=0x1201];

/// "Other bridge".
const NVSWITCH_CLASS: u16 = 0x0680;

/// The accelerators on the bus, without their links.
pub fn scan(host_root: &Path) -> Bus {
    let folder = host_root.join(DEVICES);
    let mut bus = Bus::default();
    let listed =
        sysfs::seen(&folder, File::open(&folder)).and_then(|open| sysfs::names(&folder).map(|names| (open, names)));
    let (open_folder, names) = match listed.get() {
        Ok(listed) => listed,
        // Small virtual machines have buses, but none of this kind.
        Err(Gap::Absent) if host_root.join("sys/bus").is_dir() => return bus,
        Err(gap) => return Bus { error: Some(bus_error(&folder, gap)), ..bus },
    };

    let mut saw_an_id = false;
    for name in names {
        let Ok(bus_id) = name.parse() else { continue };
        let function = folder.join(name);
        // A large host has hundreds of functions, and this file gives all three ids in one read.
        let alias = sysfs::contents_within(open_folder, &Path::new(name).join("modalias")).for_display();
        let ids = alias.and_then(|alias| Ids::from_alias(&alias)).map_or_else(|| Ids::from_files(&function), Ok);
        saw_an_id |= ids.is_ok();
        if ids.as_ref().is_ok_and(|ids| ids.vendor == NVIDIA.vendor_id && ids.class == Some(NVSWITCH_CLASS)) {
            bus.has_nvswitches |= is_nvswitch_in_use(host_root, &function);
        }
        match ids.and_then(|ids| accelerator(bus_id, ids, function.clone())) {
            Ok(device) => bus.devices.extend(device),
            Err(gap) if bus.error.as_ref().is_none_or(|error| error.is_withheld) => {
                bus.error = Some(bus_error(&function.join("vendor"), gap));
            }
            Err(_) => {}
        }
    }
    // A function may have been unplugged meanwhile.
    bus.error.take_if(|error| error.is_withheld && saw_an_id);

    bus.devices.sort_by_key(|device| device.bus_id);
    bus.devices.dedup_by(|later, first| {
        let is_one_chip = later.family == first.family && first.family.counting == CountingRule::OnePerCard;
        is_one_chip && later.bus_id.card() == first.bus_id.card()
    });
    bus
}

fn is_nvswitch_in_use(host_root: &Path, folder: &Path) -> bool {
    let parameters = sysfs::contents(host_root.join("proc/driver/nvidia/params")).for_display().unwrap_or_default();
    !parameters.contains("NvLinkDisable: 1") && !driver(folder).is_some_and(|driver| is_passthrough(&driver))
}

/// The kernel keeps such a device in its list, and each byte of its configuration reads as all ones.
pub fn has_fallen_off(folder: &Path) -> bool {
    let mut header = [0; 16];
    File::open(folder.join("config")).and_then(|mut file| file.read_exact(&mut header)).is_ok() && header == [0xff; 16]
}

/// GB/s of the slowest link between the host and a device's own bridge, if the bridges say.
pub fn slowest_bridge(folder: &Path) -> Option<f64> {
    let path = folder.canonicalize().ok()?;
    let speed_of = |bridge: &Path| {
        let transfers: f64 = leading_number(&sysfs::text(bridge.join("max_link_speed")).for_display()?)?;
        let widths = ["current_link_width", "max_link_width"].map(|file| sysfs::number::<u8>(bridge.join(file)));
        let lanes = widths.into_iter().filter_map(Seen::for_display).filter(|lanes| (1..=32).contains(lanes)).min()?;
        // Up to the second generation, ten bits carry a byte.
        Some(transfers * f64::from(lanes) / if transfers < 8.0 { 10.0 } else { 8.125 })
    };
    path.ancestors().skip(1).filter_map(speed_of).reduce(f64::min)
}

fn bus_error(path: &Path, gap: Gap) -> BusError {
    match gap {
        Gap::Absent => BusError { cause: format!("{} is missing", path.display()), is_withheld: true },
        Gap::Denied => BusError { cause: format!("this user may not read {}", path.display()), is_withheld: true },
        Gap::Unreadable(cause) => BusError { cause, is_withheld: false },
    }
}

/// All that can change the device's status.
pub fn link_faults(folder: &Path) -> PciLink {
    PciLink { fatal_errors: aer_errors(folder, "fatal", "FATAL"), ..PciLink::default() }
}

pub fn whole_link(folder: &Path) -> PciLink {
    PciLink {
        nonfatal_errors: aer_errors(folder, "nonfatal", "NONFATAL"),
        bridge_width: sysfs::number(folder.join("../max_link_width")),
        route: route(folder),
        ..link_faults(folder)
    }
}

/// Adds what only the metrics show.
pub fn add_metrics(root: &Path, device: &mut PciDevice) {
    device.link.correctable_errors = aer_errors(&device.folder, "correctable", "COR");
    // A slot's address has no function. A card with a switch of its own is some way below it.
    let slots = root.join("sys/bus/pci/slots");
    let names = sysfs::names(&slots).for_display().unwrap_or_default();
    let slot_at = |address: &String| {
        let holds_it = |name: &&String| {
            let of_slot = sysfs::text(slots.join(name).join("address")).for_display();
            of_slot.is_some_and(|of_slot| address.starts_with(&format!("{of_slot}.")))
        };
        names.iter().find(holds_it).and_then(|name| crate::model::sanitize::clean(name))
    };
    device.link.slot = slot_at(&device.bus_id.to_string()).or_else(|| device.link.route.iter().rev().find_map(slot_at));
}

/// The CPUs of the device's own socket. The kernel lists them as in `0-15,32-47`.
pub fn near_cpus(folder: &Path) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in sysfs::contents(folder.join("local_cpulist")).for_display()?.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
        cpus.extend(usize::from(first)..=usize::from(last));
    }
    Some(cpus)
}

/// `kind` ends the file's name, and `total` the name of its last line.
fn aer_errors(folder: &Path, kind: &str, total: &str) -> Seen<u64> {
    sysfs::contents(folder.join(format!("aer_dev_{kind}"))).and_then(|counters| {
        let label = format!("TOTAL_ERR_{total} ");
        match counters.lines().find_map(|line| line.strip_prefix(&label)?.trim().parse().ok()) {
            Some(total) => Seen::Value(total),
            None => Seen::Unreadable(format!("aer_dev_{kind} has no total")),
        }
    })
}

/// It is read from a link such as `../../../devices/pci0000:00/0000:00:01.0/0000:01:00.0`.
fn route(folder: &Path) -> Vec<String> {
    let target = folder.read_link().unwrap_or_default();
    let Some(above) = target.parent() else { return Vec::new() };
    let parts = above.iter().map(|part| part.to_string_lossy().into_owned());
    parts.skip_while(|part| !part.starts_with("pci")).collect()
}

pub struct Ids {
    vendor: u16,
    device: Option<u16>,
    class: Option<u16>,
}

impl Ids {
    fn from_files(folder: &Path) -> Result<Ids, Gap> {
        let class = sysfs::hex::<u32>(folder.join("class")).map(|class| (class >> 8) as u16);
        Ok(Ids {
            vendor: *sysfs::hex(folder.join("vendor")).get()?,
            device: sysfs::hex(folder.join("device")).get_if_present()?.copied(),
            // A bound driver tells as well what a function is.
            class: if driver(folder).is_some() { class.for_display() } else { class.get_if_present()?.copied() },
        })
    }

    /// `pci:v000010DEd000015F8sv000010DEsd0000118Fbc03sc02i00`
    pub fn from_alias(alias: &str) -> Option<Ids> {
        let field = |label: &str, digits: usize| {
            let (_, after_label) = alias.split_once(label)?;
            u16::from_str_radix(after_label.get(..digits)?, 16).ok()
        };
        let class = field("bc", 2)? << 8 | field("sc", 2)?;
        Some(Ids { vendor: field("pci:v", 8)?, device: Some(field("d", 8)?), class: Some(class) })
    }
}

/// Nothing, if the function is not one.
fn accelerator(bus_id: BusId, ids: Ids, folder: PathBuf) -> Result<Option<PciDevice>, Gap> {
    let Some(family) = FAMILIES.iter().find(|family| family.vendor_id == ids.vendor) else { return Ok(None) };
    if !is_in_class(family, ids.class, &folder) {
        return Ok(None);
    }
    let mut subsystem_id = None;
    if family.models.iter().any(|model| model.subsystem.is_some()) {
        subsystem_id = sysfs::hex(folder.join("subsystem_device")).get_if_present()?.copied();
    }
    let model = ids.device.and_then(|id| family.model(id, subsystem_id));
    if model.is_none() && (family.is_bystander)(ids.device, bus_id) {
        return Ok(None);
    }
    // With SR-IOV, count either the card or its slices, never both.
    let is_counted_elsewhere = match family.counting {
        CountingRule::Virtual => sysfs::number::<u32>(folder.join("sriov_numvfs")).get_if_present()? > Some(&0),
        _ => folder.join("physfn").symlink_metadata().is_ok(),
    };
    if is_counted_elsewhere {
        return Ok(None);
    }
    let (driver, numa_node) = (driver(&folder), sysfs::number(folder.join("numa_node")).for_display());
    let link = PciLink::default();
    Ok(Some(PciDevice { family, bus_id, folder, device_id: ids.device, subsystem_id, driver, numa_node, link }))
}

/// A device whose driver cannot be told counts as having none, which is a problem unless its driver lists it.
fn driver(folder: &Path) -> Option<String> {
    sysfs::link_name(folder.join("driver")).for_display()
}

fn is_in_class(family: &Family, class: Option<u16>, folder: &Path) -> bool {
    match (class, family.classes) {
        (Some(class), []) => !NEVER_ACCELERATORS.iter().any(|classes| classes.contains(&class)),
        (Some(class), classes) => classes.contains(&class),
        (None, []) => true,
        (None, _) => driver(folder).is_some_and(|driver| family.drivers.contains(&driver.as_str())),
    }
}

pub fn has_kernel_driver(family: &Family, host_root: &Path) -> bool {
    family.drivers.iter().any(|driver| {
        host_root.join("sys/module").join(driver).exists() || host_root.join(format!("dev/{driver}ctl")).exists()
    })
}
