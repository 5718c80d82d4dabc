//! The visibility variables of this backend, which code such as PL/Python reads.

use std::collections::HashMap;

use gpu_probe::device::Device;
use gpu_probe::family::{Family, Syntax};
use gpu_probe::visibility::numbers;
use pgrx::pg_sys;

use crate::error::Error;
use crate::probe;

const MAX_IDS: usize = 4096;

fn family_named(name: &str) -> Result<&'static Family, Error> {
    Family::named(name).ok_or_else(|| Error::UnknownFamily(name.into()))
}

fn current(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into())
}

/// Nothing where there is no restriction.
pub fn visible_devices(family: &str) -> Result<Option<Vec<String>>, Error> {
    Ok(family_named(family)?.restriction(current).map(|value| entries(&value)))
}

fn entries(value: &str) -> Vec<String> {
    // The variable is not in the database's encoding, and no id goes beyond ASCII.
    let ascii = |entry: &str| entry.replace(|c: char| !c.is_ascii(), "?");
    value.split(',').map(str::trim).filter(|entry| !matches!(*entry, "" | "NoDevFiles")).map(ascii).collect()
}

/// With no ids at all, goes back to what the server was started with.
pub fn set_visible_devices(family: &str, ids: Option<Vec<Option<String>>>) -> Result<(), Error> {
    let family = family_named(family)?;
    let ids = ids.map(|ids| spell(family, ids)).transpose()?;
    if family.noset_is_on(current) {
        return Ok(());
    }
    let starting = starting_environment()?;
    if let (Some(ids), Some(started_with)) = (&ids, family.restriction(|name| starting.get(name).cloned()))
        && !narrows(family, ids, &started_with)
    {
        return Err(Error::Widens { variable: family.variable, wanted: ids.join(","), started_with });
    }
    // A newer variable, where the server has one, would override ours.
    let newer = match family.syntax {
        Syntax::Superseded(newer) if starting.contains_key(newer) => Some(newer),
        _ => None,
    };
    for variable in std::iter::once(family.variable).chain(newer) {
        // SAFETY: the server itself calls setenv in backends, which run SQL on one thread.
        match ids.as_ref().map(|ids| ids.join(",")).or_else(|| starting.get(variable).cloned()) {
            Some(value) => unsafe { std::env::set_var(variable, value) },
            None => unsafe { std::env::remove_var(variable) },
        }
    }
    Ok(())
}

/// Each id as the family's runtime wants it.
fn spell(family: &Family, ids: Vec<Option<String>>) -> Result<Vec<String>, Error> {
    let mut spelled = Vec::new();
    for id in ids {
        let refuse = || Error::BadId { variable: family.variable, id: id.clone() };
        let typed = id.as_deref().ok_or_else(refuse)?.trim().to_ascii_lowercase();
        let is_plain = typed.len() <= 96 && typed.chars().all(|c| c.is_ascii_alphanumeric() || "-/:.".contains(c));
        let is_uuid = typed.len() > 4 && (typed.starts_with("gpu-") || typed.starts_with("mig-"));
        let id = match family.syntax {
            _ if !is_plain || spelled.len() == MAX_IDS => return Err(refuse()),
            Syntax::Cuda | Syntax::Hip(_) if is_uuid => typed.replace("gpu-", "GPU-").replace("mig-", "MIG-"),
            Syntax::Cuda | Syntax::Hip(_) => typed.parse::<u32>().map_err(|_| refuse())?.to_string(),
            _ if numbers(family, &typed).is_empty() => return Err(refuse()),
            Syntax::Prefixed(prefix) if !typed.starts_with(prefix) => format!("{prefix}{typed}"),
            _ => typed,
        };
        if spelled.contains(&id) {
            return Err(refuse());
        }
        spelled.push(id);
    }
    Ok(spelled)
}

/// The postmaster's, as code in this backend may already have changed the backend's own.
fn starting_environment() -> Result<HashMap<String, String>, Error> {
    // SAFETY: set once, before any backend starts.
    let postmaster = unsafe { pg_sys::PostmasterPid };
    let bytes = std::fs::read(format!("/proc/{postmaster}/environ")).map_err(Error::NoStartingEnvironment)?;
    let pair = |entry: &str| entry.split_once('=').map(|(name, value)| (name.into(), value.into()));
    Ok(String::from_utf8_lossy(&bytes).split('\0').filter_map(pair).collect())
}

fn narrows(family: &Family, ids: &[String], started_with: &str) -> bool {
    match family.syntax {
        _ if ids.is_empty() => true,
        // An index and a UUID may name one device, and entries may be void; only the hardware can say.
        Syntax::Cuda => {
            let before = visible_under(family, started_with);
            let after = visible_under(family, &ids.join(","));
            after.len() == ids.len() && after.iter().all(|device| before.contains(device))
        }
        Syntax::Hip(_) => ids.iter().all(|id| entries(started_with).iter().any(|entry| entry.eq_ignore_ascii_case(id))),
        _ => {
            // `0.1` and `npu:0:0-3` give a part of a device, which only the same words can keep.
            let is_part =
                |entry: &String| entry.as_bytes().windows(2).any(|pair| matches!(pair, [b'0'..=b'9', b'.' | b':']));
            let (parts, whole): (Vec<_>, Vec<_>) =
                entries(&started_with.to_ascii_lowercase()).into_iter().partition(is_part);
            let before = numbers(family, &whole.join(","));
            let is_within = |number: u32| before.iter().any(|range| range.contains(&number));
            ids.iter()
                .filter(|id| !parts.contains(id))
                .flat_map(|id| numbers(family, id))
                .all(|mut range| range.clone().count() <= MAX_IDS && range.all(is_within))
        }
    }
}

fn visible_under(family: &Family, value: &str) -> Vec<String> {
    let report = probe::report(&["--", family.name], Some((family.variable, value)));
    let mut report: serde_json::Value = serde_json::from_str(&report).unwrap_or_default();
    let devices: Vec<Device> = serde_json::from_value(report["devices"].take()).unwrap_or_default();
    devices.into_iter().filter(|device| device.visible).filter_map(|device| device.selector).collect()
}
