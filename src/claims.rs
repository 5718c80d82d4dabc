//! A backend's claim on devices: getting it, asking for it again, and giving it back.
//!
//! A backend has at most one claim, and waits only while it has none, so waits cannot form a circle.

mod book;
mod choose;
mod offer;
mod queue;
mod refusals;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use gpu_probe::model::claim::{Claim, ClaimRow};
use gpu_probe::os::runtime;
use gpu_probe::state::claims::Book;
use gpu_probe::visibility::Environment;
pub use offer::Demand;
use offer::{Offer, selector};
use serde_json::json;

use crate::environment::{self, Held};
use crate::error::{Error, warn};
use crate::listing::ascii;
use crate::{session_variables, settings};

thread_local! {
    static HELD: RefCell<Option<Held>> = const { RefCell::new(None) };
}

pub fn held() -> Option<Held> {
    HELD.with_borrow(Clone::clone)
}

/// Takes this backend out of the book unless it holds a claim, also where an error or a cancel ends its wait.
struct Visit;

impl Drop for Visit {
    fn drop(&mut self) {
        if held().is_none() {
            book::close();
        }
    }
}

/// Gives the selectors, which it has also put in the family's variable.
pub fn claim(demand: &Demand, wait: Duration) -> Result<Vec<String>, Error> {
    let starting = environment::starting_environment()?;
    let server = |name: &str| starting.get(name).cloned();
    let selectors = match held() {
        Some(held) => same_again(held, demand, &server)?,
        None if runtime::has_started(demand.family) => return Err(Error::RuntimeStarted),
        None => {
            let _visit = Visit;
            let selectors = queue::await_devices(demand, Instant::now() + wait, &server)?;
            HELD.set(Some(Held {
                family: demand.family,
                selectors: selectors.clone(),
                memory_bytes: demand.memory_bytes,
            }));
            selectors
        }
    };
    environment::choose(demand.family, &selectors, &server);
    Ok(selectors)
}

/// For the next client of a pooled backend, or a function that claims each time that it is called.
fn same_again(held: Held, demand: &Demand, server: Environment) -> Result<Vec<String>, Error> {
    settings::bring_up_to_date();
    let offer = Offer::read(&Demand { family: held.family, ..*demand }, server, false)?;
    let claimed = held.selectors.join(",");
    let refuse = |why| Err(Error::AlreadyClaimed { claimed: claimed.clone(), why });
    if !held.selectors.iter().all(|own| offer.usable().any(|device| selector(device) == own)) {
        if runtime::has_started(held.family) {
            return Err(Error::BoundToBadDevice(claimed));
        }
        return refuse("which is now fenced or faulty");
    }
    let has_room = held.memory_bytes.is_none_or(|bytes| demand.memory_bytes.is_some_and(|wanted| wanted <= bytes))
        && held.selectors.iter().all(|own| offer.large_enough(demand).any(|device| selector(device) == own));
    if held.family != demand.family || held.selectors.len() != demand.devices || !has_room {
        return refuse("which is not what was asked for");
    }
    if runtime::has_started(held.family) && !environment::shows(held.family, &held.selectors) {
        return refuse("and has started CUDA with another value");
    }
    Ok(held.selectors)
}

pub fn release() {
    let Some(held) = held() else { return };
    if runtime::has_started(held.family) {
        let message = format!(
            "the claim of \"{}\" stays, as this backend has started CUDA or another runtime",
            held.selectors.join(",")
        );
        return warn(message, "It ends when this connection does.");
    }
    HELD.take();
    book::close();
    session_variables::restore(held.family.variable);
}

/// The rows of this server's sessions, as JSON.
pub fn list() -> Result<String, Error> {
    let folder = settings::parsed().and_then(|settings| book::folder(&settings)).map_err(Error::ClaimUnread)?;
    let mut rows: Vec<ClaimRow> = Book::open(&folder)?.others()?.iter().flat_map(Claim::rows).collect();
    // SAFETY: set once, before any backend starts.
    rows.retain(|row| i32::from(row.session.port) == unsafe { pgrx::pg_sys::PostPortNumber });
    Ok(ascii(&json!(rows).to_string()))
}
