//! A backend's claim on devices: getting it, waiting for it, and giving it back.
//!
//! A backend has at most one claim, and waits only while it has none, so waits cannot form a circle.

mod choose;
mod offer;

use std::cell::RefCell;
use std::io;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use gpu_probe::model::claim::{Claim, ClaimedDevice, Session};
use gpu_probe::state::claims::Book;
use gpu_probe::visibility::Environment;
pub use offer::Demand;
use offer::{Offer, selector};
use pgrx::{check_for_interrupts, pg_sys};
use serde_json::json;

use crate::environment::{self, Held};
use crate::error::{Error, warn};
use crate::listing::ascii;
use crate::{probe, runtime, session_variables};

/// How often a waiter looks at the book.
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// How often the first waiter reads the host, as a process that has no claim ends without a sign.
const READ_EVERY: Duration = Duration::from_secs(1);

thread_local! {
    static BOOK: RefCell<Option<Book>> = const { RefCell::new(None) };
    static HELD: RefCell<Option<Held>> = const { RefCell::new(None) };
}

fn with_book<T>(use_it: impl FnOnce(&mut Book) -> io::Result<T>) -> io::Result<T> {
    BOOK.with_borrow_mut(|book| match book {
        Some(book) => use_it(book),
        None => use_it(book.insert(Book::open(&probe::data_dir())?)),
    })
}

pub fn held() -> Option<Held> {
    HELD.with_borrow(Clone::clone)
}

/// Takes this backend out of the book unless it holds a claim, also where an error or a cancel ends its wait.
struct Visit;

impl Drop for Visit {
    fn drop(&mut self) {
        if held().is_none() {
            // Closing the file ends the locks. The next claim opens whatever file is there by then.
            BOOK.take();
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
            let selectors = await_devices(demand, Instant::now() + wait, &server)?;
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
    let refuse = |why| Err(Error::AlreadyClaimed { claimed: held.selectors.join(","), why });
    let has_room = held.memory_bytes.is_none_or(|bytes| demand.memory_bytes.is_some_and(|wanted| wanted <= bytes));
    if held.family != demand.family || held.selectors.len() != demand.devices || !has_room {
        return refuse("which is not what was asked for");
    }
    if runtime::has_started(held.family) && !environment::shows(held.family, &held.selectors) {
        return refuse("and has started CUDA with another value");
    }
    let offer = Offer::read(demand, server, false)?;
    if !held.selectors.iter().all(|own| offer.large_enough(demand).any(|device| selector(device) == own)) {
        return refuse("which is now fenced or faulty, or is too small");
    }
    Ok(held.selectors)
}

fn await_devices(demand: &Demand, deadline: Instant, server: Environment) -> Result<Vec<String>, Error> {
    let began = SystemTime::now();
    let mut is_fresh = false;
    loop {
        let offer = Offer::read(demand, server, is_fresh)?;
        choose::require_possible(&offer, demand)?;
        let attempt = attempt(&offer, demand, began, Instant::now() < deadline)?;
        if !attempt.selectors.is_empty() {
            return Ok(attempt.selectors);
        }
        // A reading that was shared may show a process that has ended since.
        let is_worth_a_fresh_reading = !is_fresh && attempt.is_first && offer.has_processes();
        if !is_worth_a_fresh_reading && !await_change(demand, &attempt, deadline)? {
            return Err(choose::no_room(&offer, demand, &attempt.others));
        }
        is_fresh = true;
    }
}

#[derive(Default)]
struct Attempt {
    /// Empty unless it was granted.
    selectors: Vec<String>,
    /// Nobody was waiting ahead of it.
    is_first: bool,
    others: Vec<Claim>,
}

fn attempt(offer: &Offer, demand: &Demand, began: SystemTime, may_wait: bool) -> io::Result<Attempt> {
    // SAFETY: plain values of this backend.
    let session =
        unsafe { Session { database: pg_sys::MyDatabaseId.to_u32(), role: pg_sys::GetSessionUserId().to_u32() } };
    let mut attempt = Attempt::default();
    let decide = |book: &Book, others: &[Claim]| {
        attempt.is_first = !book.is_anyone_ahead(demand.family.name)?;
        attempt.others = others.to_vec();
        let chosen = if attempt.is_first { choose::best(offer, demand, others) } else { Vec::new() };
        attempt.selectors = chosen.iter().map(|device| selector(device).into()).collect();
        let own = Claim {
            ticket: 0,
            family: demand.family.name.into(),
            pid: std::process::id(),
            session: Some(session),
            devices: chosen
                .iter()
                .map(|device| ClaimedDevice { selector: selector(device).into(), uuid: device.inventory.uuid.clone() })
                .collect(),
            memory_bytes: demand.memory_bytes,
            since: if chosen.is_empty() { began } else { SystemTime::now() },
        };
        Ok((may_wait || !own.is_waiting()).then_some(own))
    };
    let pause = || {
        sleep(Duration::from_millis(2));
        Ok(())
    };
    with_book(|book| book.write(pause, decide))?;
    Ok(attempt)
}

/// Says whether there is reason to try again before the deadline. Only the first waiter ever has one.
fn await_change(demand: &Demand, attempt: &Attempt, deadline: Instant) -> io::Result<bool> {
    let granted =
        |claims: &[Claim]| Vec::from_iter(claims.iter().filter(|claim| !claim.is_waiting()).map(|claim| claim.ticket));
    let (granted_before, read_at) = (granted(&attempt.others), Instant::now());
    while Instant::now() < deadline {
        sleep(LOOK_EVERY.min(deadline.saturating_duration_since(Instant::now())));
        if with_book(|book| book.is_anyone_ahead(demand.family.name))? {
            continue;
        }
        if !attempt.is_first
            || read_at.elapsed() > READ_EVERY
            || granted(&with_book(|book| book.claims())?) != granted_before
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A cancel or a timeout ends it.
fn sleep(time: Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: the backend's own latch, used as the server's own wait loops use it.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, time.as_millis() as _, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    check_for_interrupts!();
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
    BOOK.take();
    session_variables::restore(held.family.variable);
}

/// A row for each claimed device and each waiter, as JSON.
pub fn list() -> Result<String, Error> {
    let _visit = Visit;
    let mut rows = Vec::new();
    for claim in with_book(|book| book.claims())? {
        let Some(Session { database, role }) = claim.session else { continue };
        let seconds = claim.since.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let mut devices: Vec<Option<&ClaimedDevice>> = claim.devices.iter().map(Some).collect();
        devices.resize(devices.len().max(1), None);
        for device in devices {
            rows.push(json!({
                "uuid": device.and_then(|device| device.uuid.as_deref()).map(ascii),
                "family": claim.family, "selector": device.map(|device| ascii(&device.selector)),
                "pid": claim.pid, "database": database, "role": role,
                "memory_bytes": claim.memory_bytes, "seconds": seconds, "granted": !claim.is_waiting(),
            }));
        }
    }
    Ok(json!(rows).to_string())
}
