//! When each counter began. No driver says so, so a server notes the last value, and sees when one has fallen.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::file::{self, Lock};
use crate::model::clock;
use crate::model::metric::{DeviceMetrics, MetricKind};
use crate::os::host;

const FILE_NAME: &str = "gpu_config.counters.json";
const LOCK_NAME: &str = "gpu_config.counters.lock";

#[derive(Default, Serialize, Deserialize)]
struct Notes {
    boot_id: Option<String>,
    /// Of the newest reading, as time since boot.
    read_at: Duration,
    /// The value and its start, by device and metric.
    counters: BTreeMap<String, (f64, Option<u64>)>,
}

/// A counter that was never seen to fall began with the host. `read_at` is time since boot.
pub fn fill_in(devices: &mut [DeviceMetrics], read_at: Duration, data_dir: Option<&Path>, host_root: &Path) {
    let folder = data_dir.map(file::temporary_folder);
    let locked = folder.and_then(|folder| Some((Lock::take(&folder.join(LOCK_NAME)).ok()?, folder.join(FILE_NAME))));
    let boot_id = host::boot_id(host_root);
    let kept = locked.as_ref().and_then(|(_, path)| file::read::<Notes>(path).ok()?);
    let mut notes = kept.filter(|notes| notes.boot_id == boot_id).unwrap_or(Notes { boot_id, ..Notes::default() });
    // Another caller's reading may have overtaken this one.
    let is_newest = read_at >= notes.read_at;
    let now = clock::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let booted = now.saturating_sub(clock::since_boot()).as_secs();

    for device in devices {
        let name = device.uuid.clone().or(device.pci_bus_id.map(|bus_id| bus_id.to_string())).unwrap_or_default();
        for counter in device.values.iter_mut().filter(|value| value.name.kind() != MetricKind::Gauge) {
            let first_start = (counter.name.kind() == MetricKind::Counter).then_some(booted);
            let (last, since) = notes.counters.entry(format!("{name} {}", counter.name)).or_insert((0.0, first_start));
            if is_newest && counter.value < *last {
                *since = Some(now.as_secs().max(since.unwrap_or(0) + 1));
            }
            (*last, counter.since) = (counter.value, *since);
        }
    }
    if let Some((lock, path)) = locked.filter(|_| is_newest) {
        notes.read_at = read_at;
        // Without the notes, a fall still shows in the values themselves.
        let _ = lock.replace(&path, &notes);
    }
}
