//! Facts about the host itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
use uuid::Uuid;

use super::sysfs;
use crate::model::clock;
use crate::model::sanitize::{clean, leading_number};
use crate::reading::HostFacts;

pub fn facts(host_root: &Path) -> HostFacts {
    let wanted =
        RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()).with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted);
    let mut cores = BTreeMap::new();
    for cpu in system.cpus() {
        *cores.entry(clean(cpu.brand()).unwrap_or_else(|| std::env::consts::ARCH.into())).or_insert(0) += 1;
    }
    let models: Vec<_> = cores.iter().map(|(model, count)| format!("{model} x {count} cores")).collect();
    let memory_bytes = Some(system.total_memory()).filter(|&bytes| bytes > 0);
    HostFacts { cpu: clean(&models.join(", ")), memory_bytes, uptime: uptime(host_root) }
}

pub fn uptime(host_root: &Path) -> Duration {
    let told = sysfs::contents(host_root.join("proc/uptime")).for_display();
    told.and_then(|text| Duration::try_from_secs_f64(leading_number(&text)?).ok()).unwrap_or_else(clock::since_boot)
}

/// Tells this machine from another that a server knows by the same name. It is a digest, as systemd asks that the
/// machine's id is never shown.
pub fn key(host_root: &Path) -> String {
    let machine_id = sysfs::text(host_root.join("etc/machine-id")).for_display();
    // An image that has not yet booted has an empty file, or the word "uninitialized".
    let id_or_name = machine_id.filter(|id| Uuid::try_parse(id).is_ok()).unwrap_or_else(|| name(host_root));
    Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("gpu_config:{id_or_name}").as_bytes()).to_string()
}

/// Whichever /proc this is read from, Linux gives the reader's own name: in a container, the container's.
pub fn name(host_root: &Path) -> String {
    let in_proc = sysfs::text(host_root.join("proc/sys/kernel/hostname")).for_display();
    in_proc.or_else(System::host_name).unwrap_or_default()
}

/// It is new after each boot.
pub fn boot_id(host_root: &Path) -> Option<String> {
    sysfs::text(host_root.join("proc/sys/kernel/random/boot_id")).for_display()
}
