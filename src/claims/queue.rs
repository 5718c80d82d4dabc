//! Gets devices for a backend that has none, and waits for them in the host's queue.

use std::io;
use std::time::{Duration, Instant};

use gpu_probe::model::claim::{Claim, ClaimedDevice, Obstacle, Session, Stage, granted_tickets};
use gpu_probe::model::clock;
use gpu_probe::model::device::Device;
use gpu_probe::model::problem::HostStatus;
use gpu_probe::state::cards;
use gpu_probe::state::folder::Folder;
use gpu_probe::visibility::Environment;
use pgrx::pg_sys;

use super::offer::{Demand, Offer, selector};
use super::{book, choose, refusals};
use crate::error::Error;
use crate::{settings, wait};

/// How often the first waiter looks at the book. Those behind it look less often.
const LOOK_EVERY: Duration = Duration::from_millis(25);
const MOST_PLACES_THAT_COUNT: u32 = 40;
/// How often the first waiter reads the host, as a process that has no claim ends without a sign.
const READ_EVERY: Duration = Duration::from_secs(1);
/// A driver that crashes once must not end a long wait.
const MOST_BAD_READINGS: u32 = 3;

enum Attempt {
    Granted(Vec<String>),
    /// A fence or a failure may have come since the host was read.
    Outdated,
    /// With the other claims.
    Refused(Vec<Claim>),
}

/// Gives their selectors.
pub fn await_devices(demand: &Demand, deadline: Instant, server: Environment) -> Result<Vec<String>, Error> {
    let mut own = waiter(demand);
    let (mut is_fresh, mut has_waited, mut bad_readings) = (false, false, 0);
    loop {
        settings::bring_up_to_date();
        let offer = Offer::read(demand, server, is_fresh);
        let offer = match offer.and_then(|offer| refusals::require_possible(&offer, demand).map(|()| offer)) {
            Err(error)
                if may_pass(&error, has_waited) && bad_readings < MOST_BAD_READINGS && Instant::now() < deadline =>
            {
                (is_fresh, bad_readings) = (true, bad_readings + 1);
                wait::sleep(READ_EVERY.min(deadline.saturating_duration_since(Instant::now())));
                continue;
            }
            offer => offer?,
        };
        bad_readings = 0;
        let settings = settings::parsed().map_err(Error::ClaimUnread)?;
        let folder = book::folder(&settings).map_err(Error::ClaimUnread)?;
        (own.amount, own.limit) = (offer.least_amount(demand), settings.claim_limit);
        refusals::require_within_limit(&own, demand)?;

        let mut others = match attempt(&folder, &offer, demand, &own, Instant::now() < deadline)? {
            Attempt::Granted(selectors) => return Ok(selectors),
            Attempt::Outdated => continue,
            Attempt::Refused(others) => others,
        };
        // A reading that was shared may show a process that has ended since.
        let is_worth_a_fresh_reading = !is_fresh && own.obstacle(&others).is_none() && offer.has_processes();
        if !is_worth_a_fresh_reading && !await_change(&folder, &own, &mut others, deadline)? {
            return Err(refusals::explain(&offer, demand, &own, &others));
        }
        (is_fresh, has_waited) = (true, true);
    }
}

fn may_pass(error: &Error, has_waited: bool) -> bool {
    match error {
        Error::ClaimUnread(failure) => matches!(failure.status, HostStatus::ProbeFailed | HostStatus::Timeout),
        // A card on which the driver has crashed reads as lost.
        _ => has_waited,
    }
}

fn waiter(demand: &Demand) -> Claim {
    let pid = std::process::id();
    // SAFETY: plain values of this backend.
    let (port, database, role) = unsafe {
        (pg_sys::PostPortNumber as u16, pg_sys::MyDatabaseId.to_u32(), pg_sys::GetAuthenticatedUserId().to_u32())
    };
    let session = Session { pid, local_pid: pid, port, sess_id: None, database, role };
    Claim { memory_bytes: demand.memory_bytes, ..Claim::new(demand.family.name, Some(session), Stage::Waiting) }
}

fn attempt(folder: &Folder, offer: &Offer, demand: &Demand, own: &Claim, may_wait: bool) -> io::Result<Attempt> {
    let pause = || {
        wait::sleep(Duration::from_millis(2));
        Ok(())
    };
    let decide = |claims: &mut Vec<Claim>| {
        let others = claims.clone();
        let chosen =
            if own.obstacle(&others).is_none() { choose::best(offer, demand, own, &others) } else { Vec::new() };
        let is_outdated =
            || settings::is_outdated() || offer.listing.record_version != Some(cards::read(folder).version);
        if chosen.is_empty() || is_outdated() {
            claims.extend(may_wait.then(|| own.clone()));
            return if chosen.is_empty() { Attempt::Refused(others) } else { Attempt::Outdated };
        }
        let part = |device: &&Device| ClaimedDevice::of(&device.inventory, selector(device), demand.memory_bytes);
        claims.push(Claim {
            stage: Stage::Granted,
            devices: chosen.iter().map(part).collect(),
            amount: chosen.iter().map(|device| demand.part_of(device)).sum(),
            since: clock::now(),
            ..own.clone()
        });
        Attempt::Granted(chosen.iter().map(|device| selector(device).into()).collect())
    };
    book::with(folder, |book| book.write(pause, decide))
}

/// Says whether there is reason to try again before the deadline. Only the first waiter ever has one.
fn await_change(folder: &Folder, own: &Claim, others: &mut Vec<Claim>, deadline: Instant) -> io::Result<bool> {
    let (was_first, granted_before, read_at) =
        (own.obstacle(others).is_none(), granted_tickets(others), Instant::now());
    while Instant::now() < deadline {
        let place = if let Some(Obstacle::Waiters(ahead)) = own.obstacle(others) { ahead as u32 } else { 1 };
        wait::sleep(
            (LOOK_EVERY * place.min(MOST_PLACES_THAT_COUNT)).min(deadline.saturating_duration_since(Instant::now())),
        );
        wait::end_if_client_has_gone();
        *others = book::with(folder, |book| book.others())?;
        let has_changed = !was_first || read_at.elapsed() > READ_EVERY || granted_tickets(others) != granted_before;
        if has_changed && own.obstacle(others).is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}
