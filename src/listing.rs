//! The module's own reading of this host, under the variables that the server was started with.

use gpu_probe::family::Family;
use gpu_probe::model::device::Device;
use gpu_probe::model::problem::{Failure, HostStatus};
use gpu_probe::model::report::{FORMAT, Link, Process, VERSION};
use gpu_probe::visibility::{self, Environment, SERVER_VALUES};
use serde::Deserialize;

use crate::{probe, session_variables};

/// The parts of a report that the module uses.
#[derive(Deserialize)]
pub struct Listing {
    status: HostStatus,
    problems: Vec<Cause>,
    pub devices: Vec<Device>,
    pub processes: Vec<Process>,
    pub links: Vec<Link>,
    pub record_version: Option<String>,
}

#[derive(Deserialize)]
struct Cause {
    detail: String,
    hint: String,
}

pub fn read(family: &Family, server: Environment, call: probe::Call) -> Result<Listing, Failure> {
    let server_values = visibility::server_values(&session_variables::with_changed(family.variables()), server);
    let json = probe::Call { variable: Some((SERVER_VALUES, &server_values)), ..call }.report();
    let listing = parse(&json)?;
    // Another family's driver may be what has failed.
    let has_family = listing.devices.iter().any(|device| device.inventory.family == family.name && device.works());
    let is_only_another_missing = listing.status == HostStatus::DriverNotLoaded && has_family;
    if listing.status.was_read() || is_only_another_missing {
        return Ok(listing);
    }
    let Some(cause) = listing.problems.first() else { return Err(Failure::probe_failed("the probe gave no cause")) };
    Err(Failure::new(listing.status, ascii(&cause.detail), &ascii(&cause.hint)))
}

/// As in the SQL, a probe of another format or of an earlier version fails its host.
fn parse(json: &str) -> Result<Listing, Failure> {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
        probe_version: String,
    }
    let malformed = |error: serde_json::Error| Failure::probe_failed(error.to_string());
    let numbers = |version: &str| Vec::from_iter(version.split('.').map_while(|part| part.parse::<u64>().ok()));
    let Head { format, probe_version } = serde_json::from_str(json).map_err(malformed)?;
    if format != FORMAT || numbers(&probe_version) < numbers(VERSION) {
        let detail = format!("gpu-probe {} does not go with gpu_config {VERSION}", ascii(&probe_version));
        return Err(Failure::new(HostStatus::ProbeFailed, detail, probe::INSTALL_HINT));
    }
    serde_json::from_str(json).map_err(malformed)
}

/// The text is not in the database's encoding.
pub fn ascii(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii(), "?")
}
