//! One `<gpu>` of the XML. Elements have been renamed over the years, so some have several paths.

use std::path::Path;

use super::health;
use super::plain_output::{self, ListedGpu};
use super::xml::Element;
use crate::family::NVIDIA;
use crate::model::inventory::Inventory;
use crate::model::limits::{MAX_PARTITIONS, MAX_PROCESSES};
use crate::model::record::{DeviceProcess, DeviceRecord};
use crate::model::sanitize::clean;
use crate::model::seen::Seen;
use crate::model::signals::{Mode, Signals};
use crate::os::mps;
use crate::worker::nvidia::common::{self, NAMELESS};

pub struct Gpu {
    pub record: DeviceRecord,
    /// The XML does not say whether confidential computing is on, but protects no memory while it is off.
    pub may_be_confidential: bool,
    /// Each with the index of its MIG instance, if any. The XML lacks the instances' UUIDs.
    processes: Vec<(Option<u32>, DeviceProcess)>,
}

impl From<DeviceRecord> for Gpu {
    fn from(record: DeviceRecord) -> Gpu {
        Gpu { record, may_be_confidential: false, processes: Vec::new() }
    }
}

impl Gpu {
    pub fn read(element: &Element) -> Gpu {
        let mut gpu = Gpu::from(NVIDIA.new_record(None));
        gpu.record.signals = health::read(element);
        read_device(element, &mut gpu.record);
        read_sensors(element, &mut gpu.record);
        gpu.may_be_confidential = element.number(&["cc_protected_memory_usage", "total"]) != Seen::Value(0);
        gpu.record.is_partitioned = matches!(gpu.record.signals.mig_mode, Seen::Value(Mode { is_on: true, .. }));
        gpu.read_mig_instances(element);
        if !gpu.record.is_partitioned {
            let processes = read_processes(element, None, &mut gpu.record);
            gpu.processes = processes.into_iter().map(|process| (None, process)).collect();
        }
        if gpu.processes.len() > MAX_PROCESSES {
            gpu.record.note_too_many_processes();
            gpu.processes.clear();
        }
        common::set_models(&mut gpu.record);
        if let Some(cause) = cause_of_loss(element) {
            gpu.record.mark_lost(cause, plain_output::hint_for_loss(cause));
        } else if gpu.record.device.name.is_none() && gpu.record.device.uuid.is_none() {
            gpu.record.mark_lost(NAMELESS, None);
        }
        gpu
    }

    /// For when there is no XML.
    pub fn from_listing(listed: &ListedGpu, why_no_xml: &str) -> Gpu {
        let mut record = NVIDIA.new_record(Some(listed.index));
        record.device.name = clean(&listed.name);
        record.device.uuid = Some(listed.uuid.clone());
        record.signals.unread = Some(why_no_xml.into());
        Gpu::from(record)
    }

    fn read_mig_instances(&mut self, element: &Element) {
        let Some(list) = element.at(&["mig_devices"]) else { return };
        self.record.signals.note("its MIG instances", list.seen());
        for (position, instance) in (0..MAX_PARTITIONS).zip(list.children("mig_device")) {
            let mut number = |name: &str| self.record.signals.note("a MIG instance", instance.number(&[name]));
            let (index, gpu_instance) = (number("index").unwrap_or(position), number("gpu_instance_id"));
            let mut partition = common::mig_instance(&self.record, index, None, None);
            partition.device.gpu_instance = gpu_instance;
            read_memory(instance, &mut partition.device, &mut self.record.signals);
            for process in read_processes(element, Some(instance), &mut partition) {
                self.processes.push((Some(index), process));
            }
            self.record.partitions.push(partition);
        }
    }

    /// Adds the index, the tool's own lines, and the profile and UUID of each MIG instance.
    pub fn add_listing(&mut self, listed: &[ListedGpu]) {
        let record = &mut self.record;
        let Some(own) = listed.iter().find(|gpu| Some(&gpu.uuid) == record.device.uuid.as_ref()) else { return };
        if !record.answers() {
            return;
        }
        record.device.device_index = Some(own.index);
        record.list_line = Some(own.line.clone());
        for instance in own.instances.iter().take(MAX_PARTITIONS as usize) {
            let uuid = Some(instance.uuid.clone());
            let mut named = common::mig_instance(record, instance.index, Some(&instance.profile), uuid);
            named.list_line = Some(instance.line.clone());
            match record.partitions.iter_mut().find(|known| known.device.device_index == Some(instance.index)) {
                Some(known) => {
                    known.device.name = named.device.name;
                    known.device.uuid = named.device.uuid;
                    known.device.gpu_instance = known.device.gpu_instance.or(named.device.gpu_instance);
                    known.list_line = named.list_line;
                }
                None => record.partitions.push(named),
            }
            record.is_partitioned = true;
        }
        common::set_models(record);
    }

    pub fn look_for_mps(&mut self, host_root: &Path) {
        let is_partitioned = self.record.is_partitioned;
        for holder in self.record.holders_mut() {
            let own = holder.device.device_index.filter(|_| is_partitioned);
            let on_it = self.processes.iter().filter(|(instance, _)| *instance == own);
            mps::tell_server_from_jobs(host_root, &on_it.map(|(_, process)| process.pid).collect::<Vec<_>>(), holder);
        }
    }

    /// With the UUIDs that are known by now.
    pub fn processes(&self) -> Vec<DeviceProcess> {
        let uuid_of = |instance: Option<u32>| {
            if instance.is_none() {
                return self.record.device.uuid.clone();
            }
            let partition = self.record.partitions.iter().find(|known| known.device.device_index == instance)?;
            partition.device.uuid.clone()
        };
        let named = |(instance, process): &(Option<u32>, DeviceProcess)| DeviceProcess {
            uuid: uuid_of(*instance),
            ..process.clone()
        };
        self.processes.iter().map(named).collect()
    }
}

fn read_device(gpu: &Element, record: &mut DeviceRecord) {
    let DeviceRecord { device, signals, .. } = record;
    device.name = signals.note("its name", gpu.text(&["product_name"]));
    device.uuid = signals.note("its UUID", gpu.text(&["uuid"]));
    let addresses = [gpu.text(&["pci", "pci_bus_id"]).for_display(), gpu.id.clone()];
    device.pci_bus_id = addresses.into_iter().flatten().find_map(|id| id.parse().ok());
    device.minor_number = signals.note("its minor number", gpu.number(&["minor_number"]));
    device.serial = gpu.text(&["serial"]).for_display();
}

fn read_sensors(gpu: &Element, record: &mut DeviceRecord) {
    let DeviceRecord { device, signals, .. } = record;
    read_memory(gpu, device, signals);
    device.utilization_percent = signals.sensor("utilization", gpu.number(&["utilization", "gpu_util"]));
    device.temperature_celsius = signals.sensor("temperature", gpu.number(&["temperature", "gpu_temp"]));
    let power = health::power_reading(gpu, &["power_draw", "average_power_draw", "instant_power_draw"]);
    signals.lacks_power = match &power {
        Seen::Unreadable(cause) if plain_output::blames_power(cause) => Seen::Value(true),
        _ => power.clone().map(|_| false),
    };
    device.power_watts = power.for_display();
}

/// The tool writes the cause in place of any value. A process's name is its owner's to choose.
fn cause_of_loss(gpu: &Element) -> Option<&str> {
    let values = gpu.descendants().filter(|(name, _)| *name != "process_name");
    values.map(|(_, text)| text).find(|text| matches!(*text, "GPU is lost" | "GPU requires reset"))
}

fn mebibytes(element: &Element, path: &[&str]) -> Seen<u64> {
    element.number::<u64>(path).and_then(|mebibytes| mebibytes.checked_mul(1 << 20).into())
}

fn read_memory(element: &Element, device: &mut Inventory, signals: &mut Signals) {
    device.memory_total_bytes = signals.sensor("memory", mebibytes(element, &["fb_memory_usage", "total"]));
    device.memory_used_bytes = signals.sensor("used memory", mebibytes(element, &["fb_memory_usage", "used"]));
}

/// Those of the GPU, or of one of its instances. Also sets the holder's `in_use`.
fn read_processes(gpu: &Element, instance: Option<&Element>, holder: &mut DeviceRecord) -> Vec<DeviceProcess> {
    let Some(list) = gpu.at(&["processes"]) else { return Vec::new() };
    let mig_ids = |element: &Element| ["gpu_instance_id", "compute_instance_id"].map(|id| element.number::<u32>(&[id]));
    let mut processes = Vec::new();
    let mut is_whole = list.seen().map(|_| ());
    for process in list.children("process_info") {
        if instance.is_some_and(|instance| mig_ids(instance) != mig_ids(process)) {
            continue;
        }
        let memory_used_bytes = mebibytes(process, &["used_memory"]).for_display();
        // C and M are compute processes; G alone only draws.
        if process.see(&["type"]) == Seen::Value("G") {
            holder.drawing_bytes =
                Some(holder.drawing_bytes.unwrap_or(0).saturating_add(memory_used_bytes.unwrap_or(0)));
            continue;
        }
        let Seen::Value(pid) = process.number(&["pid"]) else {
            is_whole = Seen::Unreadable("nvidia-smi lists a process with no pid".into());
            continue;
        };
        let name = process.text(&["process_name"]).for_display();
        processes.push(DeviceProcess { uuid: None, pid, name, memory_used_bytes });
    }
    holder.in_use = is_whole.map(|()| !processes.is_empty());
    processes
}
