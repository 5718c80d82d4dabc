//! Holds the entries of `gpu_config.accepted_problems` against the table of checks.

use super::definition::Check;
use super::device_rows::DEVICE_CHECKS;
use super::host_rows::HOST_CHECKS;
use crate::model::problem::{Effect, Failure};
use crate::model::record::DeviceRecord;
use crate::settings::accepted::AcceptedEntry;
use crate::settings::definitions::ACCEPTED_PROBLEMS;
use crate::settings::device_key::NamedDevice;

#[derive(Debug, Default)]
pub struct Accepted {
    /// The checks that are accepted for the host and all of its devices.
    pub for_host: Vec<&'static str>,
    pub for_devices: Vec<(&'static str, NamedDevice)>,
    /// As they were typed. They accept nothing, so they are only worth a warning.
    pub unknown_checks: Vec<String>,
}

impl Accepted {
    /// Entries for other hosts are checked too, so that a mistake shows wherever it is read.
    pub fn resolve(entries: &[AcceptedEntry]) -> Result<Accepted, Failure> {
        let mut accepted = Accepted::default();
        for entry in entries {
            let is_named = |check: &&Check| check.id.eq_ignore_ascii_case(&entry.check_id);
            let Some(check) = DEVICE_CHECKS.iter().chain(HOST_CHECKS.iter()).find(is_named) else {
                accepted.unknown_checks.push(entry.check_id.clone());
                continue;
            };
            require_acceptable(check, entry).map_err(|cause| ACCEPTED_PROBLEMS.refuse(&cause))?;
            match &entry.device {
                _ if !entry.holds_here => {}
                Some(device) => accepted.for_devices.push((check.id, device.clone())),
                None => accepted.for_host.push(check.id),
            }
        }
        Ok(accepted)
    }

    pub fn covers(&self, check_id: &str, record: &DeviceRecord) -> bool {
        self.for_host.contains(&check_id)
            || self.for_devices.iter().any(|(id, named)| *id == check_id && named.key.names(record))
    }
}

fn require_acceptable(check: &Check, entry: &AcceptedEntry) -> Result<(), String> {
    let id = check.id;
    match check.effect {
        Effect::NoWork => {
            Err(format!("{id} cannot be accepted, as no work can run on such a device; fence it with gpu_config.fence"))
        }
        Effect::Unread => Err(format!("{id} cannot be accepted, as nothing is known of a host that was not read")),
        _ if entry.device.is_some() && DEVICE_CHECKS.iter().all(|of_device| of_device.id != id) => {
            Err(format!("{id} is a check of a host, not of a device; write {id}@HOST"))
        }
        _ => Ok(()),
    }
}
