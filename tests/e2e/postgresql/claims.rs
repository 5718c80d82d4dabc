//! `claim_devices`, `release_devices` and `claims`.

mod binding;
mod fences;
mod gone;
mod jobs;
mod limit;
mod load;
mod mps;
mod pool;
mod waiting;

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use harness::db::Db;
use harness::host::{code, instance, mig_uuid, uuid};
use harness::server::{SUPERUSER, Server};
use harness::workspace::eventually;
use serde_json::json;

use super::server;
use crate::manual;

fn call(arguments: &str) -> String {
    format!("SELECT array_to_string(gpu_config.claim_devices({arguments}), ',')")
}

#[track_caller]
fn claim(db: &mut Db, arguments: &str) -> String {
    db.one(&call(arguments))
}

fn count(db: &mut Db, condition: &str) -> usize {
    db.one(&format!("SELECT count(*) FROM gpu_config.claims WHERE {condition}")).parse().unwrap()
}

#[apply(case)]
fn recipe_of_the_manual() {
    let (_host, server) = server(2);
    let mut db = server.db();
    let rows = db.rows(&manual::recipe("Claim", "sql")[0]);
    assert_eq!(rows[..2], [format!("{{{}}}", uuid(0)), format!("{}|dba|10737418240|t", uuid(0))]);
    assert_eq!((count(&mut db, "true"), db.one("SELECT gpu_config.visible_devices('nvidia')")), (0, "null".into()));
}

#[apply(case)]
fn twelve_sessions_of_two_databases_spread_evenly() {
    let (_host, server) = server(4);
    server.db().rows("CREATE DATABASE other");
    server.db_as(SUPERUSER, "other").rows("CREATE EXTENSION gpu_config");
    let mut sessions: Vec<Db> =
        (0..12).map(|number| server.db_as(SUPERUSER, ["postgres", "other"][number % 2])).collect();
    std::thread::scope(|scope| {
        for session in &mut sessions {
            scope.spawn(|| claim(session, "1, 5"));
        }
    });
    let mut db = server.db();
    assert_eq!(db.rows("SELECT count(*) FROM gpu_config.claims GROUP BY uuid"), ["3"; 4]);
    assert_eq!(count(&mut db, "datname = 'other'"), 6);
    assert_has!(db.fails(&call("1, 5"), "53000"), "0 of this host's 4 suitable devices had room");
    db.fails(&call(""), "53000");
    claim(&mut db, "1, 1");
}

#[apply(case)]
fn memory_counts_once_whether_claimed_or_held() {
    let (host, server) = server(1);
    let (mut job, mut db) = (server.db(), server.db());
    let pid: u32 = job.one("SELECT pg_backend_pid()").parse().unwrap();
    host.show_process(pid);
    claim(&mut job, "1, 6");
    let hold = |own_gib: u64, foreign_gib: u64| {
        host.set("gpus/0/used_mib", (own_gib + foreign_gib) << 10);
        host.set("gpus/0/processes", json!([[pid, own_gib << 10], [4_000_001, foreign_gib << 10]]));
    };
    for (own_gib, foreign_gib, room) in [(4, 0, 10.0), (4, 3, 7.0), (9, 3, 4.0)] {
        hold(own_gib, foreign_gib);
        db.fails(&call(&format!("1, {}", room + 0.1)), "53000");
        claim(&mut db, &format!("1, {room}"));
        db.rows("SELECT gpu_config.release_devices()");
    }
}

#[apply(case)]
fn follows_the_rules_of_placement() {
    let (host, server) = server(6);
    host.set("gpus/0/ecc_errors", 1).set("gpus/1/thermal_slowdown", true).set("gpus/2/compute_mode", 3);
    host.set("gpus/3/mig", json!([instance("1g.5gb", 0), instance("1g.5gb", 1)]));
    host.set("gpus/4/faults/handle", code(15));
    host.reload_on_configure(server.pid());
    host.configure("gpu_config.excluded_devices = '5'");
    assert_has!(server.db().fails(&call("3, wait := '1 day'"), "53000"), "4 usable devices", "2 faulty", "1 fenced");
    let mut sessions: Vec<Db> = (0..4).map(|_| server.db()).collect();
    let given: Vec<String> = sessions.iter_mut().map(|db| claim(db, "1, 4")).collect();
    assert_eq!(given, [uuid(2), mig_uuid(0), mig_uuid(1), uuid(1)]);
    // The card in exclusive mode has room, and takes no second process.
    assert_eq!(claim(&mut server.db(), "1, 4"), uuid(1));
}

#[apply(case)]
fn several_come_all_or_none_and_well_linked() {
    let (host, server) = server(4);
    host.set("gpus/1/nvlinks", json!(["0000:1d:00.0"])).set("gpus/3/nvlinks", json!(["0000:1b:00.0"]));
    let (mut first, mut second) = (server.db(), server.db());
    assert_eq!(claim(&mut first, "2"), format!("{},{}", uuid(1), uuid(3)));
    second.fails(&call("3"), "53000");
    assert_eq!(count(&mut second, "true"), 2);
    assert_eq!(claim(&mut second, "2"), format!("{},{}", uuid(0), uuid(2)));
}

#[apply(case)]
fn ends_with_its_backend_and_no_child_keeps_it() {
    let (_host, server) = server(1);
    let (mut job, mut db) = (server.db(), server.db());
    claim(&mut job, "");
    job.rows("BEGIN; SELECT 1; ROLLBACK");
    assert_eq!(count(&mut db, "granted"), 1);
    job.rows("DISCARD ALL");
    assert_eq!(count(&mut db, "granted"), 0);

    claim(&mut job, "");
    let sign = server.folder().join("child");
    let child =
        format!("touch {0}; (while [ -e {0} ]; do sleep 0.1; done) >/dev/null 2>&1 & cat >/dev/null", sign.display());
    job.rows(&format!("COPY (SELECT 1) TO PROGRAM '{child}'"));
    drop(job);
    eventually("the claim has ended", || count(&mut db, "true") == 0);
    std::fs::remove_file(sign).unwrap();
    assert_eq!(claim(&mut db, ""), uuid(0));
}

#[apply(case)]
fn only_a_grant_lets_a_role_claim_and_no_other_user_can_open_the_book() {
    let (host, server) = server(1);
    server.db().rows("CREATE USER ann");
    let mut ann = server.db_as("ann", "postgres");
    for closed in
        ["claim_devices()", "release_devices()", "claims", "_run_private_probe('--claims')", "_release_devices()"]
    {
        ann.fails(&format!("SELECT * FROM gpu_config.{closed}"), "42501");
    }
    ann.fails("SELECT gpu_config._claim_devices('nvidia', 1, NULL, 0)", "42501");
    server.db().rows("GRANT EXECUTE ON FUNCTION gpu_config.claim_devices TO ann");
    claim(&mut ann, "");
    assert_eq!(count(&mut server.db(), "usename = 'ann'"), 1);
    assert_eq!(host.state().join("hosts").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[apply(case)]
fn bad_input_fails_at_once() {
    let (host, server) = server(2);
    let mut db = server.db();
    for arguments in [
        "0",
        "-1",
        "NULL",
        "257",
        "1, 0",
        "1, -2",
        "1, 'NaN'",
        "1, 1e9",
        "wait := '-1s'",
        "wait := '100 years'",
        "wait := NULL",
        "family := 'cpu'",
    ] {
        assert_has!(db.fails(&call(arguments), "22023"), "HINT");
    }
    assert!(host.calls("init").is_empty());
    for arguments in ["3, wait := '1 day'", "1, 17, '1 day'"] {
        assert_has!(db.fails(&call(arguments), "53000"), "2 usable devices, the largest with 16.0 GiB");
    }
    assert_eq!(claim(&mut db, "family := ' CUDA '"), uuid(0));
}

#[apply(case)]
fn session_can_only_narrow_its_claim() {
    let (_host, server) = server(3);
    let mut db = server.db();
    let claimed = claim(&mut db, "2");
    assert_eq!(claim(&mut db, "2"), claimed);
    db.fails(&call("1"), "55000");
    db.fails("SELECT gpu_config.set_visible_devices('nvidia', '{2}')", "42501");
    let mut visible_after = |ids: &str| {
        db.rows(&format!("SELECT gpu_config.set_visible_devices('nvidia', {ids})"));
        db.one("SELECT array_to_string(gpu_config.visible_devices('nvidia'), ',')")
    };
    assert_eq!([visible_after("'{1}'"), visible_after("NULL")], [uuid(1), claimed]);
}

#[apply(case)]
fn claims_and_tests_keep_apart() {
    let (host, server) = server(2);
    let (mut job, mut db) = (server.db(), server.db());
    claim(&mut job, "1, 1");
    db.rows("SELECT gpu_config.test_devices('tested')");
    let details = db.rows(&format!("SELECT detail FROM tested WHERE uuid = '{}'", uuid(0)));
    assert_eq!(BTreeSet::from_iter(details), BTreeSet::from(["busy: a session has claimed it".into()]));

    host.set("gpus/1/faults/cuCtxCreate", "hang").set("trace", true).forget_calls();
    let cancel = db.canceller();
    std::thread::scope(|scope| {
        scope.spawn(|| db.fails("SELECT gpu_config.test_devices('again')", "57014"));
        eventually("the test has begun", || !host.calls("cuInit").is_empty());
        let outcome = server.db().try_rows(&call(""));
        cancel();
        assert_has!(outcome.unwrap_err().as_db_error().unwrap(), "0 of this host's 2", "1 claimed; 1 under test");
    });
    assert_eq!(claim(&mut db, "wait := '1 minute'"), uuid(1));
}

#[apply(case)]
fn card_that_computed_wrongly_is_never_claimed_even_after_a_restart() {
    let (host, mut server) = server(2);
    host.set("gpus/0/cuda/wrong_result", true);
    server.db().rows("SELECT gpu_config.test_devices('tested')");
    server.stop(nix::sys::signal::Signal::SIGQUIT);
    server.start();
    let mut db = server.db();
    assert_has!(db.fails(&call("2"), "53000"), "1 faulty");
    assert_eq!(claim(&mut db, ""), uuid(1));
}

#[apply(case)]
fn claim_is_use_everywhere() {
    let (host, server) = server(3);
    host.set("gpus/2/mig", json!([instance("3g.20gb", 0), instance("3g.20gb", 1)]));
    let (mut whole, mut share, mut of_instance, mut db) = (server.db(), server.db(), server.db(), server.db());
    assert_eq!(
        [claim(&mut whole, ""), claim(&mut share, "1, 10"), claim(&mut of_instance, "")],
        [uuid(0), uuid(1), mig_uuid(0)]
    );
    assert_eq!(db.rows("SELECT in_use FROM gpu_config.devices"), ["t", "t", "t", "t", "f"]);
    assert_has!(db.rows("SELECT gpu_config.summary()").concat(), "In use/total: 2.5/3");
    let claimed = "SELECT value / 2 ^ 20 FROM gpu_config.metrics WHERE name = 'memory_claimed_bytes'";
    assert_eq!(db.rows(claimed), ["16384", "10240", "4864"]);
    assert_has!(db.one(&format!("SELECT gpu_config.fence('{}')", uuid(0))), "still in use");
    assert_eq!(db.one("SELECT in_use FROM gpu_config.fences"), "t");

    // Once the session has a process there, that is its row.
    let pid: u32 = share.one("SELECT pg_backend_pid()").parse().unwrap();
    let holder =
        "SELECT session_pid, usename, memory_used_bytes FROM gpu_config.holders WHERE pci_bus_id = '0000:1b:00.0'";
    assert_eq!(db.one(holder), format!("{pid}|dba|null"));
    host.show_process(pid);
    host.set("gpus/1/processes", json!([[pid, 1]]));
    assert_eq!(db.one(holder), format!("{pid}|dba|1048576"));
}

#[apply(case)]
fn two_servers_on_one_host_share_the_book() {
    let (host, server) = server(2);
    let mut other = Server::prepare(&server.bin, &host);
    other.port = 5433;
    other.start();
    let (mut here, mut there) = (server.db(), other.db());
    there.rows("CREATE EXTENSION gpu_config");
    assert_eq!([claim(&mut here, ""), claim(&mut there, "")], [uuid(0), uuid(1)]);
    server.db().fails(&call(""), "53000");
    assert_eq!(
        here.rows("SELECT usename, extra ->> 'port' FROM gpu_config.claims ORDER BY 2"),
        ["dba|5432", "null|5433"]
    );
    other.stop(nix::sys::signal::Signal::SIGQUIT);
    assert_eq!(claim(&mut server.db(), "wait := '1 minute'"), uuid(1));
}

#[apply(case)]
fn reading_the_books_files_frees_no_claim_and_removing_them_grants_none() {
    let (host, server) = server(2);
    let (mut job, mut db) = (server.db(), server.db());
    claim(&mut job, "");
    let folder = host.state().join("hosts");
    let files = || std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    job.rows(&format!("SELECT pg_ls_dir('{}')", folder.display()));
    for file in files() {
        job.rows(&format!("SELECT pg_read_binary_file('{}')", file.display()));
    }
    db.fails(&call("2"), "53000");

    files().for_each(|file| std::fs::remove_file(file).unwrap());
    assert_has!(db.fails(&call(""), "58030"), "a claim is still held");
    db.rows("SELECT gpu_config.test_devices('tested')");
    assert_eq!(db.rows("SELECT DISTINCT outcome FROM tested"), ["skipped"]);
    db.fails("SELECT gpu_config.verify()", "55000");
    job.rows("SELECT gpu_config.release_devices()");
    claim(&mut db, "2");
}
