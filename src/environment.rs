//! `visible_devices` and `set_visible_devices`, for code in this backend such as PL/Python.

use std::collections::HashMap;
use std::ffi::OsString;

use gpu_probe::family::Family;
use gpu_probe::model::device::{Device, DeviceStatus};
use gpu_probe::os::runtime;
use gpu_probe::state::{cards, locate};
use gpu_probe::visibility::narrowing::{self, Refusal};
use gpu_probe::visibility::{self, Environment, choice, ids, own_environment};
use pgrx::pg_sys;
use procfs::process::Process;

use crate::error::{Error, warn};
use crate::listing::{self, ascii};
use crate::{probe, session_variables, settings};

/// The claim that this backend holds.
#[derive(Clone)]
pub struct Held {
    pub family: &'static Family,
    pub selectors: Vec<String>,
    pub memory_bytes: Option<u64>,
}

pub fn family_named(name: &str) -> Result<&'static Family, Error> {
    Family::named(name).ok_or_else(|| Error::UnknownFamily(name.into()))
}

/// Nothing where there is no restriction.
pub fn visible_devices(family: &str) -> Result<Option<Vec<String>>, Error> {
    Ok(visibility::restriction(family_named(family)?, &own_environment).map(|value| ids::split(&value)))
}

/// With no ids at all, goes back to the claim, or with none to what the server was started with.
pub fn set_visible_devices(family: &str, typed: Option<Vec<Option<String>>>, held: Option<Held>) -> Result<(), Error> {
    let family = family_named(family)?;
    let ids = typed.map(|typed| ids::spell_all(family, &typed)).transpose();
    let ids = ids.map_err(|id| Error::BadId { variable: family.variable, id })?;
    if visibility::noset_is_on(family, &own_environment) {
        return Ok(());
    }
    let starting = starting_environment()?;
    let server = |name: &str| starting.get(name).cloned();
    let (mut ids, devices) = match ids {
        Some(ids) => checked(family, &ids, &server).map(|(ids, devices)| (Some(ids), devices))?,
        None => (None, Vec::new()),
    };
    if let Some(held) = held.filter(|held| held.family.variable == family.variable) {
        ids = Some(within_claim(&held, ids, &devices)?);
    }
    match ids {
        Some(ids) => choose(family, &ids, &server),
        None => session_variables::choose(family.variable, Vec::new(), &server),
    }
    Ok(())
}

pub fn choose(family: &Family, ids: &[String], server: Environment) {
    session_variables::choose(family.variable, choice::assignments(family, ids, server), server);
}

/// Whether the family's variable has just these values.
pub fn shows(family: &Family, selectors: &[String]) -> bool {
    own_environment(family.variable) == Some(selectors.join(","))
}

/// Gives selectors, as the claim has them. A number could mean another device to the runtime.
fn within_claim(held: &Held, ids: Option<Vec<String>>, devices: &[Device]) -> Result<Vec<String>, Error> {
    let mut selectors = Vec::new();
    for id in ids.as_ref().unwrap_or(&held.selectors) {
        let selector = match narrowing::named_by(held.family, id, devices)[..] {
            [device] if !held.selectors.contains(id) => device.selector.as_ref().unwrap_or(id),
            _ => id,
        };
        if !held.selectors.contains(selector) {
            return Err(Error::BeyondClaim { id: id.clone(), claimed: held.selectors.join(",") });
        }
        if !selectors.contains(selector) {
            selectors.push(selector.clone());
        }
    }
    if runtime::has_started(held.family) && !shows(held.family, &selectors) {
        return Err(Error::RuntimeStarted);
    }
    Ok(selectors)
}

/// The postmaster's, as code in this backend may already have changed the backend's own.
pub fn starting_environment() -> Result<HashMap<String, String>, Error> {
    // SAFETY: set once, before any backend starts.
    let postmaster = unsafe { pg_sys::PostmasterPid };
    let variables =
        Process::new(postmaster).and_then(|process| process.environ()).map_err(Error::NoStartingEnvironment)?;
    let text = |bytes: OsString| bytes.to_string_lossy().into_owned();
    Ok(variables.into_iter().map(|(name, value)| (text(name), text(value))).collect())
}

/// The ids to write, if they narrow what the server was started with and name no fenced device. Also gives the
/// family's devices, if they could be read.
fn checked(family: &Family, ids: &[String], server: Environment) -> Result<(Vec<String>, Vec<Device>), Error> {
    let variable = family.variable;
    if ids.is_empty() {
        return Ok(Default::default());
    }
    let read = listing::read(family, server, probe::Call { arguments: &["--", family.name], ..Default::default() });
    let devices = match read {
        Ok(listing) => Some(listing.devices),
        Err(failure) if may_have_fences() => return Err(Error::HostUnread { variable, failure }),
        Err(_) if !narrowing::needs_devices(family, ids, server) => None,
        // With nothing to stay within, a job need not wait for the host to be readable.
        Err(_) if visibility::restriction(family, server).is_none() => return Ok((ids.to_vec(), Vec::new())),
        Err(failure) => return Err(Error::HostUnread { variable, failure }),
    };
    let ids =
        narrowing::check(family, ids, server, devices.as_deref().unwrap_or_default()).map_err(
            |refusal| match refusal {
                Refusal::Widens => {
                    Error::Widens { variable, wanted: ids.join(","), started_with: limits(family, server) }
                }
                Refusal::UnknownUuid(id) => Error::UnknownUuid { variable, id },
                Refusal::Repeats(id) => Error::BadId { variable, id: Some(id) },
            },
        )?;
    if let Some(devices) = &devices {
        ids.iter().try_for_each(|id| refuse_or_warn(family, id, devices))?;
    }
    Ok((ids, devices.unwrap_or_default()))
}

/// Without the devices, nothing tells whether an id names a fenced one.
fn may_have_fences() -> bool {
    let Ok(mut settings) = settings::parsed() else { return true };
    let Ok(Some(folder)) = locate::folder(&settings) else { return true };
    let remembered = cards::read(&folder);
    settings.fences.take_from(&remembered);
    !settings.fences.is_empty() || !remembered.unreadable.is_empty()
}

fn refuse_or_warn(family: &Family, id: &str, devices: &[Device]) -> Result<(), Error> {
    let named = narrowing::named_by(family, id, devices);
    if let Some(fenced) = named.iter().find(|device| device.is_fenced) {
        return Err(Error::Fenced(ascii(&fenced.inventory.label())));
    }
    if named.is_empty() {
        let message = format!("id \"{id}\" for {} names no device of this host", family.variable);
        warn(message, "Take the id from gpu_config.devices.selector.");
    }
    for device in named {
        let label = ascii(&device.inventory.label());
        if !device.allowed {
            warn(format!("{label} is not allowed by gpu_config.allowed_devices"), "Choose another device.");
        } else if device.status != DeviceStatus::Ok {
            let cause = ascii(device.cause.as_deref().unwrap_or_default());
            warn(
                format!("{label} is {}: {cause}", device.status),
                "Choose another device, and see gpu_config.problems.",
            );
        }
    }
    Ok(())
}

/// Those of the family's variables that the server has.
fn limits(family: &Family, server: Environment) -> Vec<(&'static str, String)> {
    family.variables().into_iter().filter_map(|name| Some((name, ascii(&server(name)?)))).collect()
}
