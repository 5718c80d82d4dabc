//! What PostgreSQL's SQL cannot do: hold settings, run `gpu-probe` so that the wait can be
//! cancelled, hold a claim, and reach the backend's environment. No driver code runs here.
//!
//! `sql/engines/postgresql/` declares these functions. The SQL of earlier releases calls them too, so their
//! names and arguments stay.

mod child;
mod claims;
mod discard;
mod environment;
mod error;
mod listing;
mod parallel;
mod private_requests;
mod privileges;
mod probe;
mod python;
mod session_variables;
mod settings;
mod silent_servers;
mod wait;

use std::time::Duration;

use gpu_probe::request::{Privacy, Request};
use pgrx::prelude::*;

pgrx::pg_module_magic!(name, version);

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    settings::define();
}

/// Anyone may call this, so any other argument can only ever be a source: it follows `--`.
#[pg_extern]
fn report(argument: String) -> String {
    let may_see_paths = privileges::may_see_paths();
    let arguments: &[&str] = match Request::from_argument(&argument).map(|request| request.privacy()) {
        _ if argument.is_empty() => &[],
        Some(Privacy::Paths) if !may_see_paths => &[&argument, "--no-paths"],
        Some(Privacy::Authors) if !privileges::may_see_authors() => &["--fences"],
        Some(Privacy::Public | Privacy::Paths | Privacy::Authors) => &[&argument],
        _ => &["--", &argument],
    };
    probe::Call { arguments, may_see_paths, ..Default::default() }.report()
}

#[pg_extern]
fn process_report() -> String {
    private_report("--processes".into())
}

#[pg_extern]
fn private_report(argument: String) -> String {
    private_requests::report(&argument).unwrap_or_else(|error| error.raise())
}

/// Only the SQL of 0.2.0 and 0.3.0 calls this.
#[pg_extern]
fn test_report(argument: String) -> String {
    match Request::from_argument(&argument) {
        Some(Request::Test { .. }) => private_report(argument),
        _ => error::Error::UnknownRequest(argument).raise(),
    }
}

/// Anyone may call this.
#[pg_extern]
fn ask_if_granted(argument: String) -> String {
    private_requests::ask_if_granted(&argument).unwrap_or_else(|error| error.raise())
}

#[pg_extern]
fn timeout_ms() -> i64 {
    settings::timeout().as_millis() as i64
}

/// `_silent_servers` in the SQL. The SQL of 0.3.0 knows the symbol by this name.
#[pg_extern]
fn knock(ids: Vec<i32>, hosts: Vec<String>, ports: Vec<i32>, wait_ms: i32) -> Vec<i32> {
    let mut servers = Vec::new();
    for ((id, host), port) in ids.into_iter().zip(hosts).zip(ports) {
        servers.push(silent_servers::Server { id, host, port: port as u16 });
    }
    silent_servers::find(&servers, Duration::from_millis(wait_ms.unsigned_abs().into()))
}

/// Only the SQL of 0.2.0 calls this.
#[pg_extern]
fn patience_ms() -> i64 {
    probe::patience().as_millis() as i64
}

#[pg_extern]
fn visible_devices(family: String) -> Option<Vec<String>> {
    environment::visible_devices(&family).unwrap_or_else(|error| error.raise())
}

#[pg_extern]
fn set_visible_devices(family: String, ids: Option<Vec<Option<String>>>) {
    environment::set_visible_devices(&family, ids, claims::held()).unwrap_or_else(|error| error.raise());
    discard::watch();
}

/// The SQL has checked the numbers.
#[pg_extern]
fn claim_devices(family: String, devices: i32, memory_bytes: Option<i64>, wait_ms: i64) -> Vec<String> {
    let claim = || {
        let family = environment::family_named(&family)?;
        let memory_bytes = memory_bytes.map(i64::unsigned_abs);
        let demand = claims::Demand { family, devices: devices.unsigned_abs() as usize, memory_bytes };
        let selectors = claims::claim(&demand, Duration::from_millis(wait_ms.unsigned_abs()))?;
        discard::watch();
        Ok(selectors)
    };
    claim().unwrap_or_else(|error: error::Error| error.raise())
}

#[pg_extern]
fn release_devices() {
    claims::release();
}

/// As JSON. Only the SQL of 0.3.0 calls this.
#[pg_extern]
fn own_claims() -> String {
    claims::list().unwrap_or_else(|error| error.raise())
}
