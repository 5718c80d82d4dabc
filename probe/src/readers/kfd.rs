//! The topology of AMD's compute driver. A GPU is one node, or one node for each of its partitions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::bus_id::BusId;
use crate::sysfs;

pub const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
const PROCESSES: &str = "sys/class/kfd/kfd/proc";
const XGMI: u64 = 11;

pub struct Node {
    pub number: u32,
    /// Its place among the GPU nodes, which is how HIP numbers devices.
    pub ordinal: usize,
    pub bus_id: Option<BusId>,
    pub device_id: Option<u16>,
    pub unique_id: Option<u64>,
    pub render_minor: Option<u32>,
    folder: PathBuf,
}

/// `key value` lines, in decimal.
fn properties(folder: &Path) -> BTreeMap<String, u64> {
    let pair =
        |line: &str| line.split_once(' ').and_then(|(key, value)| Some((key.into(), value.trim().parse().ok()?)));
    sysfs::contents(folder.join("properties")).unwrap_or_default().lines().filter_map(pair).collect()
}

/// A container can read only the nodes of the GPUs that it was given.
pub fn gpu_nodes(root: &Path) -> Vec<Node> {
    let all = sysfs::numbered(root.join(NODES), "", "")
        .into_iter()
        .map(|(number, folder)| (number, properties(&folder), folder));
    let gpus =
        all.filter(|(_, facts, _)| ["simd_count", "gfx_target_version"].iter().any(|key| facts.get(*key) > Some(&0)));
    let node = |(ordinal, (number, facts, folder)): (usize, (u32, BTreeMap<String, u64>, PathBuf))| {
        let small = |key: &str| facts.get(key).and_then(|&value| u32::try_from(value).ok());
        // The low three bits number the partition, not a PCI function.
        let address = |location: u32| BusId {
            domain: small("domain").unwrap_or(0),
            bus: (location >> 8) as u8,
            device: (location as u8) >> 3,
            function: 0,
        };
        Node {
            number,
            ordinal,
            bus_id: small("location_id").map(address),
            device_id: small("device_id").and_then(|id| id.try_into().ok()),
            unique_id: facts.get("unique_id").copied().filter(|&id| id != 0),
            render_minor: small("drm_render_minor"),
            folder,
        }
    };
    gpus.enumerate().map(node).collect()
}

impl Node {
    pub fn memory_bytes(&self) -> Option<u64> {
        properties(&self.folder.join("mem_banks/0")).get("size_in_bytes").copied()
    }

    pub fn xgmi_peers(&self) -> Vec<u64> {
        let links =
            sysfs::numbered(self.folder.join("io_links"), "", "").into_iter().map(|(_, link)| properties(&link));
        links.filter(|link| link.get("type") == Some(&XGMI)).filter_map(|link| link.get("node_to").copied()).collect()
    }

    /// Each process with memory on the node, and how much.
    pub fn holders(&self, root: &Path) -> Option<Vec<(u32, u64)>> {
        let gpu_id: u64 = sysfs::number(self.folder.join("gpu_id"))?;
        root.join(PROCESSES).read_dir().ok()?;
        let held = |(pid, folder): (u32, PathBuf)| Some((pid, sysfs::number(folder.join(format!("vram_{gpu_id}")))?));
        Some(
            sysfs::numbered(root.join(PROCESSES), "", "")
                .into_iter()
                .filter_map(held)
                .filter(|&(_, bytes)| bytes > 0)
                .collect(),
        )
    }
}
