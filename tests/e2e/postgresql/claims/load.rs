//! Many sessions at once.

use std::collections::HashMap;
use std::thread;

use fastrand::Rng;
use harness::db::Db;
use harness::server::{SUPERUSER, Server};
use harness::workspace::{eventually, is_alive};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::jobs::{add_parallel_job, seen_by_workers};
use super::limit::add_role;
use super::{call, count, server};

const GIB_OF_A_DEVICE: u32 = 16;
/// Of the role `ann` on each server, which is one and a half devices.
const LIMIT_IN_GIB: u32 = 24;

/// The test keeps books of its own, from what each call returned. The even sessions are on one server and the odd ones on
/// another, and the first six are of a role with a limit.
#[apply(case)]
fn no_device_is_promised_beyond_its_memory_or_a_limit_and_no_room_is_withheld() {
    let (host, first) = server(4);
    let mut second = Server::prepare(&first.bin, &host);
    second.port = 5433;
    second.start();
    second.db().rows("CREATE EXTENSION gpu_config");
    let servers = [first, second];
    for server in &servers {
        add_role(server, "ann", "1.5");
        add_parallel_job(server);
    }
    let is_limited = |number: usize| number < 6;
    let connect =
        |number: usize| servers[number % 2].db_as(if is_limited(number) { "ann" } else { SUPERUSER }, "postgres");
    let mut rng = Rng::with_seed(22);
    let mut sessions: Vec<Db> = (0..10).map(connect).collect();
    let mut promised: HashMap<usize, (String, u32)> = HashMap::new();
    let mut outcomes: HashMap<&str, usize> = HashMap::new();
    for _ in 0..200 {
        let number = rng.usize(..sessions.len());
        if promised.remove(&number).is_some() {
            if rng.bool() {
                sessions[number].rows("SELECT gpu_config.release_devices()");
            } else {
                let pid = sessions[number].one("SELECT pg_backend_pid()").parse().unwrap();
                servers[number % 2].db().rows(&format!("SELECT pg_terminate_backend({pid})"));
                eventually("the backend has ended", || !is_alive(pid));
                sessions[number] = connect(number);
            }
            continue;
        }
        let (devices, gib) = (rng.usize(1..=2), rng.u32(2..=GIB_OF_A_DEVICE));
        let load =
            |uuid: &str| promised.values().filter(|(given, _)| given.contains(uuid)).map(|(_, gib)| gib).sum::<u32>();
        let with_room: Vec<String> =
            (0..4).map(harness::host::uuid).filter(|uuid| load(uuid) + gib <= GIB_OF_A_DEVICE).collect();
        let of_role = promised.iter().filter(|(other, _)| is_limited(**other) && **other % 2 == number % 2);
        let held: u32 = of_role.map(|(_, (given, gib))| given.split(',').count() as u32 * gib).sum();
        let expected = if is_limited(number) && held + devices as u32 * gib > LIMIT_IN_GIB {
            "53400"
        } else if with_room.len() < devices {
            "53000"
        } else {
            "granted"
        };
        *outcomes.entry(expected).or_default() += 1;
        let size = if gib == GIB_OF_A_DEVICE { "NULL".into() } else { gib.to_string() };
        let sql = call(&format!("{devices}, {size}"));
        if expected != "granted" {
            sessions[number].fails(&sql, expected);
            continue;
        }
        let given = sessions[number].one(&sql);
        assert_eq!(with_room.iter().filter(|uuid| given.contains(*uuid)).count(), devices, "{given}: {promised:?}");
        if rng.u8(..5) == 0 {
            assert_eq!(seen_by_workers(&mut sessions[number]), given);
        }
        promised.insert(number, (given, gib));
    }
    assert!(outcomes.len() == 3 && outcomes.values().all(|&times| times > 10), "{outcomes:?}");
}

#[apply(case)]
fn two_hundred_sessions_and_a_crash_leave_no_claim() {
    let (_host, mut server) = server(8);
    server.stop(Signal::SIGINT);
    server.configure("max_connections = 220\ngpu_config.max_age = '1s'\ngpu_config.timeout = '80s'");
    server.start();
    let mut db = server.db();
    let of_waiters = "FROM (SELECT pid FROM gpu_config.claims WHERE NOT granted LIMIT 30) chosen";
    thread::scope(|scope| {
        for _ in 0..200 {
            let mut session = server.db();
            scope.spawn(move || {
                session.try_rows(&format!("{}; SELECT pg_sleep(600)", call("1, 4, '10 minutes'"))).unwrap_err()
            });
        }
        let await_waiters = |db: &mut Db, waiters: usize| {
            eventually("each has its place", || [count(db, "granted"), count(db, "NOT granted")] == [32, waiters]);
            assert_eq!(db.rows("SELECT count(*) FROM gpu_config.claims WHERE granted GROUP BY uuid"), ["4"; 8]);
        };
        await_waiters(&mut db, 168);
        db.rows(&format!("SELECT pg_cancel_backend(pid) {of_waiters}"));
        await_waiters(&mut db, 138);
        db.rows(&format!("SELECT pg_terminate_backend(pid) {of_waiters}"));
        await_waiters(&mut db, 108);
        db.rows("SELECT pg_terminate_backend(pid) FROM gpu_config.claims WHERE granted");
        await_waiters(&mut db, 76);
        let victim = db.one("SELECT min(pid) FROM gpu_config.claims").parse().unwrap();
        kill(Pid::from_raw(victim), Signal::SIGKILL).unwrap();
    });
    let mut db = server.await_connections("");
    assert_eq!(count(&mut db, "true"), 0);
    db.rows(&call("8"));
    server.stop(Signal::SIGQUIT);
}
