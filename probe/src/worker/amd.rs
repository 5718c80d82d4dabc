//! AMD, from the KFD topology and each card's PCI folder. No ROCm library is loaded.

mod kfd;
mod metrics;
pub mod ras;

use std::path::Path;

use kfd::Node;

use super::driver_files::{announce_driver, is_awake, read_hwmon};
use super::parallel::each_device;
use super::protocol::{Event, Plan, Sink};
use crate::family::AMD;
use crate::model::bus_id::BusId;
use crate::model::limits::MAX_PARTITIONS;
use crate::model::problem::{Failure, HostStatus};
use crate::model::record::{DeviceProcess, DeviceRecord};
use crate::model::scan::DriverLink;
use crate::model::seen::Seen;
use crate::model::signals::{Barrier, ClosedNode};
use crate::os::nodes;
use crate::os::sysfs;
use crate::reading::PciDevice;

struct Card<'a> {
    on_bus: Option<&'a PciDevice>,
    nodes: Vec<Node>,
}

impl Card<'_> {
    fn bus_id(&self) -> Option<BusId> {
        match self.on_bus {
            Some(device) => Some(device.bus_id),
            None => self.nodes.first()?.bus_id,
        }
    }

    /// Older kernels give each partition the card's id.
    fn has_partitions_with_own_ids(&self) -> bool {
        self.nodes.iter().any(|node| node.unique_id != self.nodes[0].unique_id)
    }
}

pub fn read(plan: &Plan, sink: &Sink) -> Result<(), Failure> {
    announce_driver(plan, sink, None);
    let (cards, unread_node) = find_cards(plan);
    each_device(plan, sink, cards.len(), |position, must_wait| {
        let card = &cards[position as usize];
        let mut record = identify(card, position);
        sink.introduce(position, &record);
        if let Some(device) = card.on_bus {
            read_label(card, &device.folder, &mut record);
            sink.introduce(position, &record);
        }
        if !must_wait(&record) {
            read_card(plan, sink, position, &cards, &mut record);
        }
    })?;
    // It may have been a partition, which nothing else would miss.
    let Some(cause) = unread_node else { return Ok(()) };
    let detail = format!("a node of AMD's compute driver could not be read: {cause}");
    Err(Failure { status: HostStatus::Degraded, ..Failure::probe_failed(detail) })
}

fn read_card(plan: &Plan, sink: &Sink, position: u32, cards: &[Card], record: &mut DeviceRecord) {
    let (root, card) = (&plan.settings.host_root, &cards[position as usize]);
    let mut is_asleep = false;
    if let Some(PciDevice { folder, .. }) = card.on_bus {
        read_memory(folder, record);
        is_asleep = !is_awake(folder, &mut record.signals);
        if !is_asleep {
            read_card_files(folder, record);
        }
    }
    if card.nodes.len() > 1 {
        add_partitions(card, record);
    }
    record.signals.closed_node = closed_node(root, card, cards);
    record.is_unnumbered = nodes::barrier(&record.signals.closed_node).is_some();
    if let Some(PciDevice { folder, .. }) = card.on_bus {
        // These files ask the firmware, which can hang.
        sink.settle_without_health(position, record);
        ras::read(root, folder, is_asleep, record);
    }
    if let Some(PciDevice { folder, .. }) = card.on_bus.filter(|_| plan.request.has_metrics()) {
        record.signals.part_number = sysfs::text(folder.join("product_number")).for_display();
        if !is_asleep {
            record.signals.numbers = metrics::read(folder);
        }
    }
    if plan.request.has_status() {
        let processes = read_processes(root, card, record);
        if plan.request.has_processes() {
            sink.send(Event::Processes { position, processes });
        }
        for link in xgmi_links(card, cards) {
            sink.send(Event::Link(link));
        }
    }
    sink.settle(position, record);
}

/// Also says why a node of the compute driver could not be read.
fn find_cards<'a>(plan: &'a Plan) -> (Vec<Card<'a>>, Option<String>) {
    let root = &plan.settings.host_root;
    // With no compute driver to ask, the graphics driver's cards are the answer.
    if !root.join(kfd::NODES).exists() {
        let without_nodes = |device| Card { on_bus: Some(device), nodes: Vec::new() };
        return (plan.driven_devices().into_iter().map(without_nodes).collect(), None);
    }
    let mut cards: Vec<Card> = Vec::new();
    let (nodes, failure) = kfd::gpu_nodes(root);
    for node in nodes {
        let same_card = cards.iter_mut().find(|card| node.bus_id.is_some() && card.nodes[0].bus_id == node.bus_id);
        if let Some(card) = same_card {
            card.nodes.push(node);
        } else {
            let on_bus = plan.on_bus.iter().copied().find(|device| Some(device.bus_id.card()) == node.bus_id);
            cards.push(Card { on_bus, nodes: vec![node] });
        }
    }
    (cards, failure)
}

/// As `rocminfo` prints it and `ROCR_VISIBLE_DEVICES` takes it.
fn uuid(unique_id: u64) -> String {
    format!("GPU-{unique_id:016x}")
}

fn identify(card: &Card, position: u32) -> DeviceRecord {
    let mut record = AMD.new_record(Some(position));
    let node = card.nodes.first();
    let device_id = node.and_then(|node| node.device_id).or(card.on_bus.and_then(|device| device.device_id));
    record.runtime_numbers = Vec::from_iter(node.and_then(|node| node.ordinal));
    let device = &mut record.device;
    AMD.identify(device, device_id, device_id.and_then(|id| AMD.model(id, None)));
    device.pci_bus_id = card.bus_id();
    device.uuid = node.and_then(|node| node.unique_id).map(uuid);
    device.minor_number = node.and_then(|node| node.render_minor);
    if let [node] = &card.nodes[..] {
        device.memory_total_bytes = record.signals.sensor("memory", node.memory_bytes());
    }
    record
}

/// The driver answers these from memory, so they wake no card.
fn read_memory(folder: &Path, record: &mut DeviceRecord) {
    let DeviceRecord { device, signals, .. } = record;
    let mut bytes =
        |name: &str| signals.sensor("memory", sysfs::number::<u64>(folder.join(format!("mem_info_{name}"))));
    let dedicated = bytes("vram_total");
    // An APU's firmware sets a little memory aside, and the compute driver offers a larger pool of the system's.
    let is_pooled = dedicated.is_some() && device.memory_total_bytes > dedicated;
    if is_pooled {
        device.memory_used_bytes = bytes("gtt_used");
    } else {
        device.memory_total_bytes = dedicated.or(device.memory_total_bytes);
        device.memory_used_bytes = bytes("vram_used");
    }
}

/// The driver keeps these too in memory, so a card is the same one asleep and awake.
fn read_label(card: &Card, folder: &Path, record: &mut DeviceRecord) {
    let DeviceRecord { device, signals, .. } = record;
    if device.uuid.is_none() || card.has_partitions_with_own_ids() {
        // A card that has no id gives an empty file.
        let file = folder.join("unique_id");
        let own_id = signals.note("its UUID", sysfs::text(&file).and_then(|_| sysfs::hex(&file)));
        device.uuid = own_id.filter(|&id| id != 0).map(uuid).or(device.uuid.take());
    }
    if device.model.is_none() {
        device.name = signals.note("its name", sysfs::text(folder.join("product_name"))).or(device.name.take());
    }
    device.serial = sysfs::text(folder.join("serial_number")).for_display();
}

fn read_card_files(folder: &Path, record: &mut DeviceRecord) {
    let busy_percent = record.signals.sensor("utilization", sysfs::sensor(&folder.join("gpu_busy_percent")));
    record.device.utilization_percent = busy_percent.map(|percent| percent as f64);
    record.signals.vbios_version = record.signals.note("its VBIOS", sysfs::text(folder.join("vbios_version")));
    read_hwmon(folder, record);
}

/// What keeps ROCm from this card. It does not start at all if any GPU's render node has the wrong owner or mode.
fn closed_node(root: &Path, card: &Card, cards: &[Card]) -> Seen<Option<ClosedNode>> {
    if card.nodes.is_empty() {
        return Seen::Absent;
    }
    let compute_node = nodes::closed(root, "kfd");
    if compute_node != Seen::Value(None) {
        return compute_node;
    }
    let left_out = card.nodes.first().filter(|_| card.nodes.iter().all(|node| node.ordinal.is_none()));
    let mut all_nodes = cards.iter().flat_map(|card| &card.nodes);
    let denied = all_nodes.find(|node| nodes::barrier(&node.closed) == Some(Barrier::Mode));
    let unreadable = card.nodes.iter().find(|node| node.closed.failure().is_some());
    left_out.or(denied).or(unreadable).map_or(compute_node, |node| node.closed.clone())
}

fn add_partitions(card: &Card, record: &mut DeviceRecord) {
    record.is_partitioned = true;
    for (index, node) in (0..MAX_PARTITIONS).zip(&card.nodes) {
        let mut partition = record.partition(index);
        // A container may have been given only some of them.
        partition.is_unnumbered = node.ordinal.is_none();
        partition.runtime_numbers.extend(node.ordinal);
        let device = &mut partition.device;
        device.runtime_uuid = node.unique_id.map(uuid);
        device.uuid = if device.runtime_uuid.is_some() && device.runtime_uuid != record.device.uuid {
            device.runtime_uuid.clone()
        } else {
            record.device.uuid.as_ref().map(|parent| format!("{parent}/{index}"))
        };
        device.name = record.device.name.as_ref().map(|parent| format!("{parent} partition"));
        device.model.clone_from(&record.device.model);
        device.minor_number = node.render_minor;
        device.memory_total_bytes = record.signals.sensor("memory", node.memory_bytes());
        record.partitions.push(partition);
    }
}

/// Also sets `in_use`.
fn read_processes(root: &Path, card: &Card, record: &mut DeviceRecord) -> Vec<DeviceProcess> {
    let mut processes = Vec::new();
    for (node, holder) in card.nodes.iter().zip(record.holders_mut()) {
        holder.in_use = node.processes(root).map(|on_node| {
            for &(pid, bytes) in &on_node {
                let uuid = holder.device.uuid.clone();
                processes.push(DeviceProcess { uuid, pid, name: None, memory_used_bytes: Some(bytes) });
            }
            !on_node.is_empty()
        });
    }
    record.limit_processes(processes)
}

fn xgmi_links(card: &Card, cards: &[Card]) -> Vec<DriverLink> {
    let peers = card.nodes.first().map(Node::xgmi_peers).unwrap_or_default();
    let mut links = Vec::new();
    for other in cards {
        let (Some(here), Some(there)) = (card.bus_id(), other.bus_id()) else { continue };
        if here != there && other.nodes.iter().any(|node| peers.contains(&node.number)) {
            links.push(DriverLink { ends: [here, there], link: "XGMI".into(), has_peer_access: Seen::Absent });
        }
    }
    links
}
