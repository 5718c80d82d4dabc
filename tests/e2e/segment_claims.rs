//! `claim_segments` on Greenplum. These tests end sessions and servers, so each has a cluster of its own.

mod crowd;
mod ending;

use std::sync::Mutex;
use std::thread;

use harness::db::Db;
use harness::greenplum_cluster::{self, Greenplum, pid_on_segment};
use harness::host::{Host, gpus_of_host, uuid_on_host};
use harness::server::SUPERUSER;
use harness::workspace::eventually;
use serde_json::json;

const RELEASE: &str = "SELECT gpu_config.release_devices()";

/// Two hosts, each with two segments and four cards of 16 GiB.
struct Site {
    hosts: [Host; 2],
    cluster: Greenplum,
}

impl Site {
    fn new() -> Site {
        let hosts = [0, 1].map(|number| Host::new(&gpus_of_host(number, 4)).named(&format!("sdw{number}")));
        let seats = [("sdw0", &hosts[0]), ("sdw0", &hosts[0]), ("sdw1", &hosts[1]), ("sdw1", &hosts[1])];
        let cluster = Greenplum::start(&greenplum_cluster::staged(), &seats, &[]);
        cluster.coordinator.db().rows("CREATE EXTENSION gpu_config");
        Site { hosts, cluster }
    }

    fn db(&self) -> Db {
        self.cluster.coordinator.db()
    }

    fn add_database(&self, name: &str) {
        self.db().rows(&format!("CREATE DATABASE {name} TEMPLATE template0"));
        self.cluster.coordinator.db_as(SUPERUSER, name).rows("CREATE EXTENSION gpu_config");
    }

    fn add_role(&self, role: &str) -> Db {
        self.db().rows(&format!(
            "CREATE USER {role}; GRANT EXECUTE ON FUNCTION gpu_config.claim_segments(text, numeric, interval, text),
                                                           gpu_config.release_devices() TO {role}"
        ));
        self.cluster.coordinator.db_as(role, "postgres")
    }
}

fn call(arguments: &str) -> String {
    format!("DROP TABLE IF EXISTS pg_temp.mine; SELECT gpu_config.claim_segments('pg_temp.mine', {arguments})")
}

/// Gives each segment's devices, as the host's number and the card's index.
#[track_caller]
fn claim(db: &mut Db, arguments: &str) -> String {
    db.rows(&call(arguments));
    let short = |uuid: &str| format!("{}{}", &uuid[11..12], &uuid[5..6]);
    let rows = db.rows("SELECT visible_devices FROM mine ORDER BY content");
    rows.iter().map(|row| row.split(',').map(short).collect::<Vec<_>>().join("+")).collect::<Vec<_>>().join(" ")
}

fn count(db: &mut Db, condition: &str) -> usize {
    db.one(&format!("SELECT count(*) FROM gpu_config.claims WHERE {condition}")).parse().unwrap()
}

#[apply(case)]
fn jobs_of_two_databases_get_other_cards_on_greenplum() {
    let site = Site::new();
    site.add_database("other");
    for optimizer in ["on", "off"] {
        let mut sessions = [site.db(), site.cluster.coordinator.db_as(SUPERUSER, "other"), site.db()];
        sessions.iter_mut().for_each(|db| _ = db.rows(&format!("SET optimizer = {optimizer}")));
        let [first, second, db] = &mut sessions;
        assert_eq!([claim(first, "1"), claim(second, "1")], ["00 01 10 11", "02 03 12 13"]);
        assert_has!(db.fails(&call("0.25"), "53000"), "8 claimed");
        assert_has!(first.fails(&call("1"), "55000"), "already has a claim");
        let pid = second.one("SELECT pg_backend_pid()");
        assert_eq!(
            [count(db, "true"), count(db, &format!("pid = {pid} AND datname = 'other' AND memory_bytes IS NULL"))],
            [8, 4]
        );

        // It is use.
        assert_has!(db.rows("SELECT gpu_config.summary()").concat(), "In use/total: 8/8");
        assert_eq!(db.one(&format!("SELECT count(*) FROM gpu_config.holders WHERE session_pid = {pid}")), "4");
        db.rows("SELECT gpu_config.test_devices('pg_temp.tested'), gpu_config.place_segments('pg_temp.placed')");
        assert_has!(db.warnings().concat(), "a session has claimed it");
        assert_eq!(db.one("SELECT DISTINCT detail FROM tested"), "busy: a session has claimed it");
        assert_has!(site.hosts[0].probe(&["test"]).stdout, "a session has claimed it", "0 passed");

        first.rows(RELEASE);
        db.rows("SELECT gpu_config.place_segments('pg_temp.later', 1)");
        assert_eq!(db.one("SELECT visible_devices FROM later WHERE content = 0"), uuid_on_host(0, 0));
        assert_has!(first.fails(&call("NULL"), "53000"), "4 claimed");
        second.rows(RELEASE);
        assert_eq!((claim(first, "NULL"), count(db, "true")), ("00 01 10 11".into(), 8));
        first.rows(RELEASE);
        assert_eq!((claim(first, "2"), first.warnings()), ("00+01 02+03 10+11 12+13".into(), vec![]));
        first.rows(RELEASE);
    }
}

#[apply(case)]
fn shares_fill_a_card_and_the_history_bills_them_on_greenplum() {
    let site = Site::new();
    let mut db = site.db();
    site.hosts.iter().for_each(|host| host.configure("gpu_config.allowed_devices = '0'"));
    let mut sessions = [site.db(), site.db(), site.add_role("ann")];
    for (session, share) in sessions.iter_mut().zip(["0.25", "0.125", "0.125"]) {
        assert_eq!(claim(session, share), "00 00 10 10");
    }
    assert_eq!(db.rows("SELECT sum(memory_bytes) / 2 ^ 30 FROM gpu_config.claims GROUP BY uuid"), ["16"; 2]);
    db.fails(&call("0.001"), "53000");
    db.rows(
        "CREATE EXTENSION gpu_history; SELECT gpu_history.take_sample(); SELECT pg_sleep(1), gpu_history.take_sample()",
    );
    let shares = "SELECT usename, round((sum(device_seconds) / sum(sum(device_seconds)) OVER ())::numeric, 2) FROM gpu_history.role_usage GROUP BY 1 ORDER BY 1";
    assert_eq!(db.rows(shares), ["ann|0.25", "dba|0.75"]);

    // One host has room again, and the other has not.
    sessions[0].rows(RELEASE);
    site.hosts[1].set("gpus/0/used_mib", 4096).set("gpus/0/processes", json!([[4_000_001, 4096]]));
    db.fails(&call("0.25"), "53000");
    assert_eq!(count(&mut db, "true"), 4);
}

#[apply(case)]
fn bad_cards_are_left_out_and_a_lost_race_is_run_again_on_greenplum() {
    let site = Site::new();
    let mut db = site.db();
    for arguments in ["0", "1.5", "1, '-1s'", "1, NULL", "1, '0', 'cpu'"] {
        db.fails(&call(arguments), "22023");
    }
    assert_has!(db.fails(&call("5, '1 day'"), "53000"), "even on an idle cluster");
    site.hosts[0].set("gpus/0/ecc_errors", 1);

    // The other host's card is fenced after that host has been read.
    site.hosts[0].set("faults/init/sleep_ms", 3000);
    site.hosts[1].forget_calls();
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(claim(&mut db, "1"), "01 02 11 12"));
        eventually("it has been read", || !site.hosts[1].calls("shutdown").is_empty());
        assert_eq!(site.hosts[1].probe(&["fence", &uuid_on_host(1, 0)]).code, 0);
    });
    assert_eq!(count(&mut db, "true"), 4);
}

#[apply(case)]
fn waiters_are_served_in_order_and_a_cancel_ends_the_wait_on_greenplum() {
    let site = Site::new();
    let (mut holder, mut db, served) = (site.db(), site.db(), Mutex::new(Vec::new()));
    claim(&mut holder, "1");
    db.fails(&call("2, '300 ms'"), "53000");
    db.rows("SET statement_timeout = '2s'");
    db.fails(&call("2, '1 hour'"), "57014");
    db.rows("RESET statement_timeout");
    assert_eq!(count(&mut holder, "NOT granted"), 0);
    thread::scope(|scope| {
        for (place, devices) in [2, 1, 2].into_iter().enumerate() {
            let (mut waiter, served) = (site.db(), &served);
            scope.spawn(move || {
                claim(&mut waiter, &format!("{devices}, '2 minutes'"));
                served.lock().unwrap().push(place);
            });
            eventually("it waits", || count(&mut db, "NOT granted AND uuid IS NULL") == place + 1);
        }
        assert_has!(db.fails(&call("1"), "53000"), "3 other sessions were waiting ahead");
        holder.rows(RELEASE);
    });
    assert_eq!(served.into_inner().unwrap(), [0, 1, 2]);
}

#[apply(case)]
fn limit_holds_and_no_role_can_forge_on_greenplum() {
    let site = Site::new();
    let (mut db, mut ann) = (site.db(), site.add_role("ann"));
    db.rows("CREATE RESOURCE QUEUE tight WITH (active_statements = 1, max_cost = 10000)");
    db.rows("ALTER ROLE ann RESOURCE QUEUE tight");
    db.rows("ALTER ROLE ann SET gpu_config.claim_limit = '5'; CREATE USER eve");
    let connect = |role: &str| site.cluster.coordinator.db_as(role, "postgres");
    ann.fails("ALTER ROLE ann RESET gpu_config.claim_limit", "42501");
    ann = connect("ann");
    ann.rows("SET statement_mem = '2MB'; SET gpu_config.claim_limit = 99");
    assert_has!(ann.fails(&call("NULL, '1 day'"), "53400"), "8 devices", "claim_limit is 5");
    claim(&mut ann, "1");
    assert_has!(connect("ann").fails(&call("0.5"), "53400"), "already hold 4");
    claim(&mut connect("ann"), "0.25");

    let mut eve = connect("eve");
    for closed in [
        "claim_segments('t')",
        "release_devices()",
        "claims",
        "_claims_snapshot",
        "_probe_order",
        "_give_orders('{\"0\": \"00\"}')",
    ] {
        eve.fails(&format!("SELECT * FROM gpu_config.{closed}"), "42501");
    }
    for pass in ["statement_timestamp()", "NULL", "(SELECT NULL::gpu_config._claim_pass WHERE false)"] {
        let refusal = eve.try_rows(&format!("SELECT gpu_config._reserve({pass}, 't', 1, '0', 'nvidia')")).unwrap_err();
        assert!(["23514", "42501"].contains(&refusal.code().unwrap().code()), "{refusal:?}");
    }

    eventually("the second claim has ended", || count(&mut db, "true") == 4);
    thread::scope(|scope| {
        scope.spawn(|| claim(&mut connect("ann"), "1, '2 minutes'"));
        eventually("it waits", || count(&mut db, "NOT granted") == 1);
        claim(&mut site.db(), "1");
        drop(ann);
    });
}

#[apply(case)]
fn claim_stays_while_a_process_of_the_session_is_on_a_card_on_greenplum() {
    let site = Site::new();
    let (mut job, mut db) = (site.db(), site.db());
    job.rows(&format!("BEGIN; {}; ROLLBACK", call("1")));
    let pid: u32 = job.one(&pid_on_segment(3)).parse().unwrap();
    site.hosts[1].show_process(pid);
    site.hosts[1].set("gpus/1/processes", json!([[pid, 100]]));
    job.rows(RELEASE);
    assert_has!(job.warnings().concat(), "the claim stays", "sdw1");
    assert_eq!(count(&mut db, "true"), 4);
    site.hosts[1].set("gpus/1/processes", json!([[4_000_001, 100]]));
    job.rows(&format!("{RELEASE}; {RELEASE}"));
    assert_eq!((count(&mut db, "true"), job.warnings()), (0, vec![]));
}
