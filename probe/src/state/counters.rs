//! When each counter began. No driver says so, so the host's record notes the last value, and sees when one has fallen.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::file::{self, Lock};
use super::folder::Folder;
use crate::model::clock;
use crate::model::metric::{DeviceMetrics, MetricKind};

#[derive(Default, Serialize, Deserialize)]
struct Notes {
    boot_id: Option<String>,
    /// Of the newest reading, as time since boot.
    read_at: Duration,
    /// The value and its start, by device and metric.
    counters: BTreeMap<String, (f64, Option<u64>)>,
}

/// A counter that was never seen to fall began with the host. `read_at` is time since boot.
pub fn fill_in(devices: &mut [DeviceMetrics], read_at: Duration, folder: Option<&Folder>) {
    let _owner = folder.map(Folder::as_owner);
    let path = folder.map(|folder| folder.of_this_host("counters.json"));
    let locked = path.and_then(|path| Some((Lock::take(&path.with_extension("lock")).ok()?, path)));
    let boot_id = folder.and_then(|folder| folder.boot_id.clone());
    let kept = locked.as_ref().and_then(|(_, path)| file::read::<Notes>(path).ok()?);
    let mut notes = kept.filter(|notes| notes.boot_id == boot_id).unwrap_or(Notes { boot_id, ..Notes::default() });
    // Another caller's reading may have overtaken this one.
    let is_newest = read_at >= notes.read_at;
    let before = notes.counters.clone();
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
    if let Some((lock, path)) = locked.filter(|_| is_newest && notes.counters != before) {
        notes.read_at = read_at;
        // Without the notes, a fall still shows in the values themselves.
        let _ = lock.replace(&path, &notes);
    }
}
