//! AMD, from the KFD topology and each card's PCI folder. No ROCm library is loaded.

use std::path::Path;

use super::driver_files::{announce_driver, is_awake, read_hwmon};
use super::kfd::{self, Node};
use super::{Event, Plan, Sink};
use crate::bus_id::BusId;
use crate::device::{Device, Found};
use crate::family::AMD;
use crate::pci::Function;
use crate::problem::Fault;
use crate::reading::{DriverLink, Holder, MAX_PARTITIONS};
use crate::source::Depth;
use crate::sysfs;

struct Card<'a> {
    function: Option<&'a Function>,
    nodes: Vec<Node>,
}

impl Card<'_> {
    fn bus_id(&self) -> Option<BusId> {
        self.function.map(|function| function.bus_id).or_else(|| self.nodes.first()?.bus_id)
    }
}

pub fn read(plan: &Plan, sink: &Sink) -> Result<(), Fault> {
    announce_driver(plan, sink, kfd::NODES, None);
    let cards = cards(plan);
    sink.each_device(cards.len(), |slot| {
        let card = &cards[slot as usize];
        let mut found = identify(card, slot);
        sink.introduce(slot, &found);
        if let Some(function) = card.function {
            read_card_files(&function.folder, plan.depth, &mut found.device);
        }
        add_partitions(card, &mut found);
        if plan.depth >= Depth::Status {
            let holders = read_holders(&plan.settings.host_root, card, &mut found);
            if plan.depth == Depth::Processes {
                sink.send(Event::Holders { slot, holders });
            }
            xgmi_links(card, &cards).for_each(|link| sink.send(Event::Link(link)));
        }
        sink.settle(slot, &found);
    })
}

fn cards<'a>(plan: &Plan<'a>) -> Vec<Card<'a>> {
    let mut cards: Vec<Card> = Vec::new();
    for node in kfd::gpu_nodes(&plan.settings.host_root) {
        match cards.iter_mut().find(|card| node.bus_id.is_some() && card.nodes[0].bus_id == node.bus_id) {
            Some(card) => card.nodes.push(node),
            None => {
                let in_slot = |function: &&Function| Some(BusId { function: 0, ..function.bus_id }) == node.bus_id;
                cards.push(Card { function: plan.functions.iter().copied().find(in_slot), nodes: vec![node] });
            }
        }
    }
    // With no compute driver to ask, the graphics driver's cards are the answer.
    if !plan.settings.host_root.join(kfd::NODES).exists() {
        let driven = plan.functions.iter().filter(|function| function.is_driven());
        cards.extend(driven.map(|function| Card { function: Some(function), nodes: Vec::new() }));
    }
    cards
}

/// As `rocminfo` prints it and `ROCR_VISIBLE_DEVICES` takes it.
fn uuid(unique_id: u64) -> String {
    format!("GPU-{unique_id:016x}")
}

fn identify(card: &Card, slot: u32) -> Found {
    let mut found = Found::new(AMD, Some(slot));
    let (device, node) = (&mut found.device, card.nodes.first());
    let device_id = node.and_then(|node| node.device_id).or(card.function.and_then(|function| function.device_id));
    AMD.identify(device, device_id, device_id.and_then(|id| AMD.model(id, || None)));
    device.pci_bus_id = card.bus_id();
    device.uuid = node.and_then(|node| node.unique_id).map(uuid);
    device.minor_number = node.and_then(|node| node.render_minor);
    device.selector = Some(node.map_or(slot as usize, |node| node.ordinal).to_string());
    device.memory_total_bytes = node.and_then(Node::memory_bytes).filter(|_| card.nodes.len() == 1);
    found
}

fn read_card_files(folder: &Path, depth: Depth, device: &mut Device) {
    if !is_awake(folder) {
        device.memory_total_bytes = sysfs::number(folder.join("mem_info_vram_total")).or(device.memory_total_bytes);
        return;
    }
    if device.model.is_none() {
        device.name = sysfs::text(folder.join("product_name")).or(device.name.take());
    }
    device.uuid = device.uuid.take().or_else(|| sysfs::hex(folder.join("unique_id")).filter(|&id| id != 0).map(uuid));
    if depth >= Depth::Status {
        device.serial = sysfs::text(folder.join("serial_number"));
        device.memory_total_bytes = sysfs::number(folder.join("mem_info_vram_total")).or(device.memory_total_bytes);
        device.memory_used_bytes = sysfs::number(folder.join("mem_info_vram_used"));
        device.utilization_percent = sysfs::number(folder.join("gpu_busy_percent"));
        read_hwmon(folder, device);
    }
}

fn add_partitions(card: &Card, found: &mut Found) {
    found.partitioned = card.nodes.len() > 1;
    for (index, node) in (0..MAX_PARTITIONS).zip(&card.nodes).filter(|_| card.nodes.len() > 1) {
        let mut partition = found.partition(index);
        let device = &mut partition.device;
        // Partitions share their card's unique id.
        device.uuid = found.device.uuid.as_ref().map(|parent| format!("{parent}/{index}"));
        device.name = found.device.name.as_ref().map(|parent| format!("{parent} partition"));
        device.model.clone_from(&found.device.model);
        device.minor_number = node.render_minor;
        device.memory_total_bytes = node.memory_bytes();
        device.selector = Some(node.ordinal.to_string());
        found.partitions.push(partition);
    }
}

/// Also sets `in_use`, which stays unknown where the driver has no list.
fn read_holders(root: &Path, card: &Card, found: &mut Found) -> Vec<Holder> {
    let mut holders = Vec::new();
    let parent = usize::from(found.partitioned);
    for (node, device) in card.nodes.iter().zip(found.devices_mut().skip(parent)) {
        let Some(held) = node.holders(root) else { continue };
        device.in_use = Some(!held.is_empty());
        holders.extend(held.into_iter().map(|(pid, bytes)| Holder {
            uuid: device.uuid.clone(),
            pid,
            name: None,
            memory_used_bytes: Some(bytes),
        }));
    }
    found.within_limit(holders)
}

fn xgmi_links<'a>(card: &'a Card, cards: &'a [Card]) -> impl Iterator<Item = DriverLink> + 'a {
    let peers = card.nodes.first().map(Node::xgmi_peers).unwrap_or_default();
    let is_peer = move |other: &&Card| {
        other.bus_id() != card.bus_id() && other.nodes.iter().any(|node| peers.contains(&node.number.into()))
    };
    cards
        .iter()
        .filter(is_peer)
        .filter_map(|other| Some(DriverLink { ends: [card.bus_id()?, other.bus_id()?], link: "XGMI".into() }))
}
