//! What is known of a card binds at the moment that it is handed out.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};
use std::thread;

use fastrand::Rng;
use harness::db::Db;
use harness::host::uuid;
use harness::server::{SUPERUSER, Server};
use harness::workspace::eventually;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{call, claim, count, server};

/// The waiter's reading is under way while the card is fenced.
#[apply(case)]
fn waiter_never_gets_the_card_that_was_just_fenced() {
    for is_in_setting in [false, true] {
        let (host, server) = server(1);
        host.reload_on_configure(server.pid());
        let (mut holder, mut db) = (server.db(), server.db());
        claim(&mut holder, "");
        thread::scope(|scope| {
            scope.spawn(|| assert_has!(server.db().fails(&call("wait := '1 minute'"), "53000"), "1 fenced"));
            eventually("it waits", || count(&mut db, "NOT granted") == 1);
            host.set("faults/init/sleep_ms", 2000).forget_calls();
            eventually("it reads the host", || !host.calls("init").is_empty());
            host.set("faults", serde_json::json!({}));
            if is_in_setting {
                host.configure("gpu_config.excluded_devices = '0'");
            } else {
                assert_eq!(host.probe(&["fence", &uuid(0)]).code, 0);
            }
            holder.rows("SELECT gpu_config.release_devices()");
        });
    }
}

#[apply(case)]
fn claim_never_gets_the_card_that_failed_while_it_read_the_host() {
    let (host, server) = server(1);
    host.set("gpus/0/cuda/wrong_result", true).set("faults/init/sleep_ms", 3000);
    thread::scope(|scope| {
        scope.spawn(|| assert_has!(server.db().fails(&call(""), "53000"), "1 faulty"));
        eventually("it reads the host", || !host.calls("init").is_empty());
        assert_eq!(host.set("faults", serde_json::json!({})).probe(&["test"]).code, 1);
    });
}

#[apply(case)]
fn no_session_role_or_database_moves_the_record() {
    let (host, server) = server(1);
    let mut db = server.db();
    db.rows("CREATE DATABASE other");
    db.rows("ALTER DATABASE other SET gpu_config.state_dir = '/tmp/elsewhere'");
    db.rows(&format!("SET gpu_config.state_dir = '/tmp/elsewhere'; SELECT gpu_config.fence('{}')", uuid(0)));
    db.fails("SET gpu_config.state_dir = '/tmp/elsewhere'", "55P02");
    let mut other = server.db_as(SUPERUSER, "other");
    other.rows("CREATE EXTENSION gpu_config");
    for db in [&mut db, &mut other] {
        let folder = db.one("SELECT value FROM gpu_config.host_settings WHERE name = 'state_dir'");
        assert_eq!(folder, host.state().to_str().unwrap());
        db.fails(&call(""), "53000");
    }
    let options = "-c gpu_config.state_dir=/tmp/elsewhere";
    let mut with_option = Db::try_connect(server.folder(), server.port, SUPERUSER, "postgres", options).unwrap();
    assert_has!(with_option.fails(&call(""), "22023"), "only the server's configuration");
}

fn connect(server: &Server) -> Db {
    let mut db = None;
    eventually("the server takes connections", || {
        db = Db::try_connect(server.folder(), server.port, SUPERUSER, "postgres", "").ok();
        db.is_some()
    });
    db.unwrap()
}

/// A card is in `barred` from after the call that bars it until before the call that frees it. A claim holds a read
/// lock on `freeing`, so no card is freed during it.
#[apply(case)]
fn soak_never_hands_out_a_card_that_was_barred_before_the_call() {
    let (host, mut server) = server(4);
    let (barred, freeing, is_over) = (Mutex::new(HashSet::new()), RwLock::new(()), AtomicBool::new(false));
    let claim_until_over = |seed: u64| {
        let (mut random, mut grants) = (Rng::with_seed(seed), 0);
        while !is_over.load(Relaxed) {
            let mut db = connect(&server);
            let _no_card_is_freed = freeing.read().unwrap();
            let before: HashSet<String> = barred.lock().unwrap().clone();
            let arguments = format!("{}, 4, '200 ms'", random.usize(1..=2));
            if let Ok(rows) =
                db.try_rows(&format!("SET statement_timeout = {}; {}", random.u32(5..400), call(&arguments)))
            {
                assert!(rows[0].split(',').all(|given| !before.contains(given)), "{rows:?} of {before:?}");
                grants += 1;
            }
        }
        grants
    };
    let (mut random, mut tests_that_failed) = (Rng::with_seed(31), 0);
    thread::scope(|scope| {
        let claimers = [1, 2, 3].map(|seed| scope.spawn(move || claim_until_over(seed)));
        for round in 0..std::env::var("SOAK_ROUNDS").map_or(40, |rounds| rounds.parse().unwrap()) {
            let (mut db, index) = (connect(&server), random.usize(..4));
            let (card, wrong) = (uuid(index), format!("gpus/{index}/cuda/wrong_result"));
            if barred.lock().unwrap().contains(&card) {
                let _no_claim_runs = freeing.write().unwrap();
                barred.lock().unwrap().remove(&card);
                host.set(&wrong, false).probe(&["unfence", &card]);
                host.probe(&["test"]);
            } else if round % 10 == 9 {
                let victim = db.one("SELECT pg_backend_pid()").parse().unwrap();
                kill(Pid::from_raw(victim), Signal::SIGKILL).unwrap();
                eventually("the server has restarted", || db.try_rows("SELECT 1").is_err());
            } else if random.bool() {
                if db.try_rows(&format!("SELECT gpu_config.fence('{card}')")).is_ok() {
                    barred.lock().unwrap().insert(card);
                }
            } else {
                host.set(&wrong, true);
                let test = "SELECT gpu_config.test_devices('pg_temp.tested'); SELECT uuid FROM tested WHERE test = 'kernel' AND outcome = 'failed'";
                let pause = if tests_that_failed == 0 { Some(freeing.write().unwrap()) } else { None };
                let patience = if pause.is_some() { 0 } else { random.u32(20..600) };
                let failed = db.try_rows(&format!("SET statement_timeout = {patience}; {test}")).unwrap_or_default();
                tests_that_failed += failed.len().saturating_sub(1);
                barred.lock().unwrap().extend(failed.into_iter().skip(1));
            }
        }
        is_over.store(true, Relaxed);
        assert!(claimers.map(|claimer| claimer.join().unwrap()).iter().sum::<usize>() > 10);
    });
    assert!(tests_that_failed > 0);
    server.stop(Signal::SIGQUIT);
}
