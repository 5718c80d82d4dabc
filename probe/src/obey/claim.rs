//! One host's part in a claim on Greenplum. `sql/engines/greenplum/claims.sql` takes all hosts through these steps.
//!
//! A session enters the queue of every host, and the queues have the same order. When it is first, the hosts are read,
//! and the SQL chooses. Each host then grants its part, unless anything has changed there since. The claim lives as long
//! as the session's own process on that host.

use std::io;
use std::time::{Duration, Instant, UNIX_EPOCH};

use uuid::Uuid;

use crate::collect::Context;
use crate::model::claim::{Claim, ClaimedDevice, Life, Obstacle, Stage, granted_tickets};
use crate::model::clock;
use crate::model::device::Device;
use crate::model::report::{Reply, Report};
use crate::model::room::Occupancy;
use crate::model::unit::Room;
use crate::order::Claimant;
use crate::os::lives;
use crate::request::Request;
use crate::settings::{claim_limit, unquote};
use crate::state::cards;
use crate::state::claims::{Book, pause_briefly};
use crate::state::folder::Folder;

const WITH_PROCESSES: Request = Request::Status { links: false, processes: true };
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// The SQL then looks at its deadline. The first waiter reads the host this often, as a process that has no claim ends
/// without a sign.
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// A session keeps its place this long between two orders, while no probe holds it.
const PLACE_IS_KEPT: Duration = Duration::from_secs(3);

/// A catalog may know one machine by several names, and the session then has an entry for each.
fn is_of(claim: &Claim, claimant: &Claimant) -> bool {
    claim
        .session
        .is_some_and(|session| (session.pid, session.sess_id) == (claimant.session.pid, claimant.session.sess_id))
}

/// Takes its entry out of the list.
fn take_own(claims: &mut Vec<Claim>, claimant: &Claimant) -> Option<Claim> {
    claims.extract_if(.., |claim| claim.session == Some(claimant.session)).last()
}

fn of_others(claims: &[Claim], claimant: &Claimant) -> Vec<Claim> {
    claims.iter().filter(|claim| !is_of(claim, claimant)).cloned().collect()
}

/// The error is a refusal.
fn entry(context: &Context, claimant: &Claimant) -> Result<Claim, Reply> {
    let limit = match &claimant.limit {
        Some(typed) => claim_limit(unquote(typed)).map_err(|cause| {
            Reply::refused("22023", format!("invalid gpu_config.claim_limit: {cause}"), "Correct it with ALTER ROLE.")
        })?,
        None => context.settings.claim_limit,
    };
    let stage = if claimant.has_found_no_room { Stage::Waiting } else { Stage::Trying };
    let since = UNIX_EPOCH + Duration::from_micros(claimant.began);
    Ok(Claim { amount: claimant.amount, limit, since, ..Claim::new(&claimant.family, Some(claimant.session), stage) })
}

fn life_of(claimant: &Claimant, until: Option<Duration>) -> io::Result<Life> {
    let id =
        lives::identify(claimant.session.local_pid).ok_or_else(|| io::Error::other("the session is not in /proc"))?;
    Ok(Life::Process { id, until })
}

/// Of all that binds a grant: the record, the fences of the setting, and the other claims and tests.
fn version(context: &Context, folder: &Folder, others: &[Claim]) -> String {
    let all = (cards::read(folder).version, context.settings.excluded_entries(), granted_tickets(others));
    Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("{all:?}").as_bytes()).to_string()
}

/// Waits a little for its turn. If that comes, `report` gets a reading with each device's room, and the reply a version.
pub fn take_turn(
    context: &mut Context,
    folder: &Folder,
    claimant: &Claimant,
    may_wait: bool,
    last_version: Option<String>,
    report: &mut Report,
) -> io::Result<Reply> {
    let own = match entry(context, claimant) {
        Ok(own) => own,
        Err(refusal) => return Ok(refusal),
    };
    let mut book = Book::open(folder)?;
    let has_a_claim = book.write(pause_briefly(), |claims| {
        let earlier = take_own(claims, claimant).filter(|earlier| earlier.is_granted() && !claimant.has_tried_a_grant);
        claims.push(earlier.clone().unwrap_or(own.clone()));
        earlier.is_some()
    })?;
    if has_a_claim {
        return Ok(Reply::refused(
            "55000",
            "this session already has a claim",
            "Call gpu_config.release_devices() first.",
        ));
    }

    let deadline = Instant::now() + LONGEST_TURN;
    let reply = loop {
        let others = of_others(&book.others()?, claimant);
        let is_over = Instant::now() >= deadline;
        let obstacle = own.obstacle(&others);
        match obstacle {
            None => {
                let version = Some(version(context, folder, &others));
                if is_over || !may_wait || version != last_version {
                    *report = read_room(context, claimant);
                    break Reply { version, limit: own.limit, ..Reply::done("it is first") };
                }
            }
            Some(Obstacle::Others) if is_over => break Reply::done("others are claiming"),
            Some(Obstacle::Others) => {}
            Some(obstacle) if is_over || !may_wait => {
                let (sqlstate, why, hint) = obstacle.refusal(&own);
                break Reply::refused(sqlstate, why, hint);
            }
            Some(_) => {}
        }
        std::thread::sleep(if obstacle == Some(Obstacle::Others) { LOOK_EVERY / 5 } else { LOOK_EVERY });
    };
    let life = life_of(claimant, Some(clock::since_boot() + PLACE_IS_KEPT))?;
    book.write(pause_briefly(), |claims| claims.push(Claim { life, ..own }))?;
    Ok(reply)
}

fn read_room(context: &mut Context, claimant: &Claimant) -> Report {
    let mut reading = context.read_and_close(&WITH_PROCESSES);
    reading.claims = of_others(&reading.claims, claimant);
    let mut report = context.report(&context.judge(&reading, &WITH_PROCESSES), &WITH_PROCESSES);
    let occupancy = Occupancy { devices: &report.devices, processes: &report.processes, claims: &reading.claims };
    let room_of = |device: &Device| {
        let (is_free, load) = (occupancy.is_free(device), occupancy.load(device));
        Room {
            is_free,
            free_bytes: device
                .inventory
                .memory_total_bytes
                .zip(load)
                .map_or(0, |(total, load)| total.saturating_sub(load)),
            why_taken: (!is_free || load != Some(0)).then(|| occupancy.why_taken(device).into()),
        }
    };
    let rooms: Vec<Room> = report.devices.iter().map(room_of).collect();
    for (device, room) in report.devices.iter_mut().zip(rooms) {
        device.unit.room = Some(room);
    }
    report
}

pub fn grant(
    context: &Context,
    folder: &Folder,
    claimant: &Claimant,
    seen_version: &str,
    devices: Vec<ClaimedDevice>,
) -> io::Result<Reply> {
    let own = match entry(context, claimant) {
        Ok(own) => own,
        Err(refusal) => return Ok(refusal),
    };
    let life = life_of(claimant, None)?;
    Book::open(folder)?.write(pause_briefly(), |claims| {
        let others = of_others(claims, claimant);
        if own.obstacle(&others).is_some() || version(context, folder, &others) != seen_version {
            return Reply::refused("53000", "its devices kept changing while they were being claimed", "Claim again.");
        }
        take_own(claims, claimant);
        claims.push(Claim { stage: Stage::Granted, devices, since: clock::now(), life, ..own });
        Reply::done("granted")
    })
}

/// Refuses while a process of the session may be on a device that it has claimed here.
pub fn look_for_use(context: &mut Context, folder: &Folder, claimant: &Claimant) -> io::Result<Reply> {
    let Some(own) = take_own(&mut Book::open(folder)?.others()?, claimant) else { return Ok(Reply::done("none")) };
    if own.devices.is_empty() {
        return Ok(Reply::done("unused"));
    }
    let reading = context.read_and_close(&WITH_PROCESSES);
    let host = context.judge(&reading, &WITH_PROCESSES);
    let hint = "It ends when this connection does.";
    let claimed: Vec<_> = host.records().into_iter().filter(|record| own.part_on(&record.device).is_some()).collect();
    if !host.status.was_read() || claimed.iter().any(|record| record.in_use.failure().is_some()) {
        return Ok(Reply::refused("55006", "the processes on its devices could not be read", hint));
    }
    let mut processes = reading.families.iter().flat_map(|family| &family.processes);
    if processes
        .any(|process| process.belongs_to(&own) && claimed.iter().any(|record| record.device.uuid == process.uuid))
    {
        return Ok(Reply::refused("55006", "a process of this session is still on a device", hint));
    }
    Ok(Reply::done("unused"))
}

/// With `keeps_grant`, it only leaves the queue.
pub fn release(folder: &Folder, claimant: &Claimant, keeps_grant: bool) -> io::Result<Reply> {
    Book::open(folder)?.write(pause_briefly(), |claims| {
        let own = take_own(claims, claimant);
        claims.extend(own.filter(|own| keeps_grant && own.is_granted()));
        Reply::done("released")
    })
}
