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
}

impl Accepted {
    /// Entries for other hosts are checked too, so that a mistake shows wherever it is read.
    pub fn resolve(entries: &[AcceptedEntry]) -> Result<Accepted, Failure> {
        let mut accepted = Accepted::default();
        for entry in entries {
            let check = acceptable_check(entry).map_err(|cause| ACCEPTED_PROBLEMS.refuse(&cause))?;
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

fn acceptable_check(entry: &AcceptedEntry) -> Result<&'static Check, String> {
    let typed = &entry.check_id;
    let is_named = |check: &&Check| check.id.eq_ignore_ascii_case(typed);
    let of_device = DEVICE_CHECKS.iter().find(is_named);
    let Some(check) = of_device.or_else(|| HOST_CHECKS.iter().find(is_named)) else {
        return Err(format!("\"{typed}\" is not the id of a check; gpu_config.problems shows each one's check_id"));
    };
    let id = check.id;
    match check.effect {
        Effect::NoWork => {
            Err(format!("{id} cannot be accepted, as no work can run on such a device; fence it with gpu_config.fence"))
        }
        Effect::Unread => Err(format!("{id} cannot be accepted, as nothing is known of a host that was not read")),
        _ if entry.device.is_some() && of_device.is_none() => {
            Err(format!("{id} is a check of a host, not of a device; write {id}@HOST"))
        }
        _ => Ok(check),
    }
}
