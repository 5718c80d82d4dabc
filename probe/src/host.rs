//! Facts about the host itself, and the artificial devices that can stand in for its real ones.

use std::collections::BTreeMap;

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
use uuid::Uuid;

use crate::device::Found;
use crate::family::NVIDIA;
use crate::reading::Reading;
use crate::settings::Settings;
use crate::text::clean;

#[derive(Default)]
pub struct Facts {
    /// `<model> x <n> cores` for each model, counting logical processors.
    pub cpu: Option<String>,
    pub memory_bytes: Option<u64>,
}

pub fn facts() -> Facts {
    let wanted =
        RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()).with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(system) = System::new_with_specifics(wanted) else { return Facts::default() };
    let mut cores = BTreeMap::new();
    for cpu in system.cpus() {
        *cores.entry(clean(cpu.brand()).unwrap_or_else(|| std::env::consts::ARCH.into())).or_insert(0) += 1;
    }
    let models: Vec<_> = cores.iter().map(|(model, count)| format!("{model} x {count} cores")).collect();
    Facts { cpu: clean(&models.join(", ")), memory_bytes: Some(system.total_memory()).filter(|&bytes| bytes > 0) }
}

/// They count as NVIDIA's, so that trials need no change to a query. The data directory tells
/// apart test hosts on one machine.
pub fn artificial_reading(settings: &Settings) -> Reading {
    let folder = settings.data_dir.as_ref().unwrap_or(&settings.host_root);
    let seed = format!("{}:{}", System::host_name().unwrap_or_default(), folder.display());
    let device = |index| {
        let mut found = Found::new(NVIDIA, Some(index));
        found.device.uuid = Some(format!(
            "GPU-{}",
            Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("gpu_config:{seed}:{index}").as_bytes())
        ));
        (found.device.name, found.device.model) = (Some("Artificial".into()), Some("Artificial".into()));
        found.device.in_use = Some(false);
        found
    };
    Reading { devices: (0..settings.artificial_devices).map(device).collect(), ..Reading::begin() }
}
