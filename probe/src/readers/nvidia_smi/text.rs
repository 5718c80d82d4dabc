//! nvidia-smi's output that is not XML. Lines that fit no known form are passed over.

use std::collections::BTreeMap;

use crate::bus_id::BusId;
use crate::device::Found;
use crate::family::NVIDIA;
use crate::reading::MAX_DEVICES;
use crate::text::clean;

pub struct ListedGpu {
    pub index: u32,
    pub uuid: String,
    pub line: String,
    pub instances: Vec<ListedInstance>,
}

pub struct ListedInstance {
    pub index: u32,
    pub profile: String,
    pub uuid: String,
    pub line: String,
}

/// `nvidia-smi -L`.
pub fn listed_gpus(output: &str) -> Vec<ListedGpu> {
    let mut gpus: Vec<ListedGpu> = Vec::new();
    for raw in output.lines() {
        let Some(text) = clean(raw) else { continue };
        let Some((head, uuid)) = text.strip_suffix(')').and_then(|text| text.rsplit_once("(UUID: ")) else { continue };
        let Some((label, _)) = head.split_once(':') else { continue };
        let indent = raw.bytes().take(8).take_while(|&byte| byte == b' ').count();
        let (uuid, line) = (uuid.to_string(), format!("{:indent$}{text}", ""));
        let words: Vec<_> = label.split_whitespace().collect();
        match (&words[..], words.last().and_then(|index| index.parse().ok()), gpus.last_mut()) {
            (["GPU", _], Some(index), _) => gpus.push(ListedGpu { index, uuid, line, instances: Vec::new() }),
            (["MIG", profile, "Device", _], Some(index), Some(gpu)) => {
                gpu.instances.push(ListedInstance { index, profile: profile.to_string(), uuid, line });
            }
            _ => {}
        }
    }
    gpus
}

/// `--query-gpu=uuid,compute_cap --format=csv,noheader`, by UUID.
pub fn capabilities(output: &str) -> BTreeMap<String, String> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).trim(csv::Trim::All).from_reader(output.as_bytes());
    let is_version = |text: &str| {
        text.split_once('.').is_some_and(|(major, minor)| major.parse::<u8>().is_ok() && minor.parse::<u8>().is_ok())
    };
    reader.deserialize::<(String, String)>().flatten().filter(|(_, capability)| is_version(capability)).collect()
}

/// `nvidia-smi topo -m`: two GPU indexes and the path between them.
pub fn topology(output: &str) -> Vec<(u32, u32, String)> {
    let index = |label: &str| label.strip_prefix("GPU")?.parse::<u32>().ok();
    // Escapes come off word by word, as the library also takes out tabs.
    let mut rows = output
        .lines()
        .map(|line| line.split_whitespace().map(strip_ansi_escapes::strip_str).filter(|word| !word.is_empty()));
    let header = |row: &mut dyn Iterator<Item = String>| {
        row.map_while(|label| index(&label)).take(MAX_DEVICES).collect::<Vec<_>>()
    };
    let Some(columns) = rows.by_ref().map(|mut row| header(&mut row)).find(|columns| columns.len() > 1) else {
        return Vec::new();
    };
    let is_path = |cell: &str| {
        ["PIX", "PXB", "PHB", "NODE", "SYS"].contains(&cell)
            || cell.strip_prefix("NV").is_some_and(|count| count.parse::<u8>().is_ok())
    };
    let mut links = Vec::new();
    for mut row in rows.take(MAX_DEVICES) {
        let Some(one) = row.next().and_then(|label| index(&label)) else { continue };
        links.extend(
            columns
                .iter()
                .zip(row)
                .filter(|(other, cell)| one < **other && is_path(cell))
                .map(|(&other, cell)| (one, other, cell)),
        );
    }
    links
}

/// The message comes as `GPU 0000:C1:00.0: cause`, `GPU0000:1B:00.0: cause` or `GPU1: 0000:0A:00.0: cause`.
pub fn lost_gpu(line: &str) -> Option<Found> {
    let (_, rest) = line.split_once("Unable to determine the device handle for ")?;
    let (first, after) = rest.get(3..)?.trim_start().split_once(": ")?;
    let index = first.parse().ok();
    let (address, cause) = if index.is_some() { after.split_once(": ").unwrap_or(("", after)) } else { (first, after) };
    let mut found = Found::new(NVIDIA, index);
    found.device.pci_bus_id = address.parse().ok();
    found.lose(cause);
    Some(found)
}

/// `WARNING: infoROM is corrupted at gpu 0000:00:1E.0`
pub fn warning(line: &str) -> Option<(BusId, &str)> {
    let (warning, address) = line.strip_prefix("WARNING:")?.rsplit_once(" at gpu ")?;
    Some((address.parse().ok()?, warning))
}
