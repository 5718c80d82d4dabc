//! Twelve sessions of two databases claim, cancel, release and are killed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::thread;

use fastrand::Rng;
use harness::workspace::eventually;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::ending::connect_after_a_crash;
use super::{RELEASE, Site, call, count};

/// By session: its pid, and the part of each card that its table gives it.
type Promises = HashMap<u64, (i32, Vec<(String, f64)>)>;

const PARTS: &str = "SELECT unnest(uuids), memory_fraction / 0.9 FROM mine";

/// The test keeps books of its own. A session is in them from after its grant until before its claim may end.
fn run_session(site: &Site, promises: &Mutex<Promises>, seed: u64) -> usize {
    let (mut random, database) = (Rng::with_seed(seed), ["postgres", "other"][seed as usize % 2]);
    let (mut db, mut grants) = (connect_after_a_crash(&site.cluster, database), 0);
    for round in 0..std::env::var("SOAK_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap()) {
        let quantity = random.choice(["NULL", "2", "1", "1", "0.5", "0.5", "0.25"]).unwrap();
        let is_cancelled = random.u8(..4) == 0;
        let patience = if is_cancelled { random.u32(10..1500) } else { 0 };
        let _ = db.try_rows(&format!("SET statement_timeout = {patience}"));
        let claimed = db.try_rows(&call(&format!("{quantity}, '5 minutes'")));
        while db
            .try_rows("RESET statement_timeout")
            .is_err_and(|error| error.code().is_some_and(|code| code.code() == "57014"))
        {}
        let rows = claimed.and_then(|_| db.try_rows(&format!("SELECT pg_backend_pid(); {PARTS}")));
        match rows {
            Ok(rows) => {
                let parts = rows[1..]
                    .iter()
                    .map(|row| row.split_once('|').map(|(uuid, part)| (uuid.into(), part.parse().unwrap())).unwrap());
                let mut promises = promises.lock().unwrap();
                promises.insert(seed, (rows[0].parse().unwrap(), parts.collect()));
                // After a crash, others may not yet have noticed that their sessions have ended.
                promises.retain(|_, (pid, _)| harness::workspace::is_alive(*pid));
                let mut loads: HashMap<&str, f64> = HashMap::new();
                for (uuid, part) in promises.values().flat_map(|(_, parts)| parts) {
                    *loads.entry(uuid).or_default() += part;
                }
                assert!(loads.values().all(|&load| load < 1.0001), "{promises:?}");
                grants += 1;
            }
            // A waiter that starved would end in 53000.
            Err(error) => assert!(
                error.code().is_none_or(|code| !["53000", "55000", "XX000"].contains(&code.code())),
                "{error:?}"
            ),
        }
        let _ = db.try_rows(&format!("SELECT pg_sleep({})", random.f32() / 5.0));
        let pid = promises.lock().unwrap().remove(&seed).map(|(pid, _)| Pid::from_raw(pid));
        let ending = if seed == 0 && round == 2 {
            Some(Signal::SIGKILL)
        } else {
            (random.u8(..4) == 0).then_some(Signal::SIGTERM)
        };
        let is_ended = pid.zip(ending).is_some_and(|(pid, signal)| kill(pid, signal).is_ok());
        if is_ended || db.try_rows(RELEASE).is_err() {
            drop(db);
            db = connect_after_a_crash(&site.cluster, database);
        }
    }
    grants
}

#[apply(case)]
fn no_card_is_promised_twice_no_waiter_starves_and_no_claim_is_left_on_greenplum() {
    let mut site = Site::new();
    site.add_database("other");
    let promises = Mutex::default();
    let grants: Vec<usize> = thread::scope(|scope| {
        let (site, promises) = (&site, &promises);
        let sessions: Vec<_> = (0..12).map(|seed| scope.spawn(move || run_session(site, promises, seed))).collect();
        sessions.into_iter().map(|session| session.join().unwrap()).collect()
    });
    assert!(grants.iter().all(|&times| times > 0) && grants.iter().sum::<usize>() > 24, "{grants:?}");
    let mut db = connect_after_a_crash(&site.cluster, "postgres");
    eventually("no claim is left", || count(&mut db, "true") == 0);
    site.cluster.coordinator.stop(Signal::SIGQUIT);
}
