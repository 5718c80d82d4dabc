//! The runbook of `docs/repair.md`, from its own text, in its hard cases.

use std::fs;

use harness::citus_cluster::{self, Citus};
use harness::db::Db;
use harness::greenplum_cluster::{self, Greenplum, pid_on_segment};
use harness::host::{Host, code, gpus_of_host, instance, mig_uuid, uuid_on_host};
use harness::server::Server;
use harness::workspace::eventually;
use serde_json::json;

use crate::manual;

/// The places of the second and third cards.
const BAD: &str = "0000:1b:00.0";
const OTHER: &str = "0000:1c:00.0";

struct Site<'a> {
    coordinator: &'a Server,
    host: &'a Host,
    /// The host's name in SQL, which is never the machine's own.
    name: &'a str,
    /// Gives a session, and the pid of its process on the host.
    start_job: &'a dyn Fn() -> (Db, u32),
    /// What that session calls to claim all of the host's cards.
    claim: &'a str,
    /// What `pg_terminate_backend` takes.
    session_column: &'a str,
}

impl Site<'_> {
    fn step(&self, heading: &str, device: &str) -> String {
        manual::recipe_on("repair.md", heading, "sql")[0].replace(BAD, device).replace("sdw3", self.name)
    }

    fn rows(&self, heading: &str) -> Vec<String> {
        let sql = self.step(heading, BAD).replace("session_pid", self.session_column);
        self.coordinator.db().rows(&sql)
    }

    fn fence(&self, device: &str) {
        self.coordinator.db().rows(&self.step("Fence it", device));
    }

    fn lift(&self, device: &str) {
        self.coordinator.db().rows(&self.step("Lift the fence", device));
    }

    #[track_caller]
    fn assert_fences(&self, expected: &[(&str, &str)]) {
        let row = |(place, state): &(&str, &str)| format!("{}|{place}|{state}", self.name);
        assert_eq!(self.rows("Mend it"), expected.iter().map(row).collect::<Vec<_>>());
    }

    fn problems(&self) -> Vec<String> {
        self.coordinator.db().rows("SELECT hostname, check_id FROM gpu_config.problems")
    }

    fn usable_cards(&self) -> usize {
        let of_host = format!("{}|", self.name);
        self.coordinator.db().listing("nvidia").iter().filter(|row| row.starts_with(&of_host)).count()
    }

    fn restore(&self) {
        self.host.play(&gpus_of_host(0, 4));
        self.host.add_pci(BAD, [0x10de, 0x15f8, 0x0302], Some("nvidia"));
    }

    fn put_in_a_new_card(&self) {
        self.restore();
        self.host.set("gpus/1/uuid", uuid_on_host(7, 1));
    }

    fn run_all(&self) {
        for case in [
            lost_pulled_and_replaced,
            lost_before_the_fence,
            two_fences,
            mig_card_with_an_idle_holder,
            claimed_card_on_a_busy_host,
        ] {
            self.restore();
            case(self);
            self.assert_fences(&[]);
            let verify = format!("SELECT gpu_config.verify_strict(4, hosts := ARRAY['{}'])", self.name);
            assert_eq!(self.coordinator.db().one(&verify), "verified: hosts 1, devices 4");
        }
    }
}

fn lost_pulled_and_replaced(site: &Site) {
    site.host.set("gpus/1/ecc_errors", 1);
    let found = format!("{}|{BAD}|{}|ecc_uncorrectable", site.name, uuid_on_host(0, 1));
    assert_has!(site.rows("Find the card").concat(), found);
    site.fence(BAD);
    let assert_quiet = |state: &str, usable: usize| {
        site.assert_fences(&[(BAD, state)]);
        assert_eq!((site.problems(), site.usable_cards()), (vec![], usable), "{state}");
    };
    assert_quiet("present|f", 3);

    site.host.set("gpus/1/faults/handle", code(15));
    assert_quiet("lost|null", 3);

    let mut without_it = gpus_of_host(0, 4);
    without_it["gpus"].as_array_mut().unwrap().remove(1);
    site.host.play(&without_it);
    fs::remove_dir_all(site.host.root().join("sys/bus/pci/devices").join(BAD)).unwrap();
    assert_quiet("absent|null", 3);

    site.put_in_a_new_card();
    assert_quiet("replaced|null", 4);
    site.lift(BAD);
}

fn lost_before_the_fence(site: &Site) {
    site.host.set("gpus/1/faults/handle", code(15));
    assert_has!(site.rows("Find the card").concat(), format!("{}|{BAD}|null|device_lost", site.name));
    site.fence(BAD);
    site.assert_fences(&[(BAD, "lost|null")]);
    assert_eq!(site.problems(), [""; 0]);
    site.put_in_a_new_card();
    assert_eq!((site.problems(), site.usable_cards()), (vec![format!("{}|fence_outdated", site.name)], 3));
    site.lift(BAD);
}

fn two_fences(site: &Site) {
    site.fence(&format!(" {} ", uuid_on_host(0, 1).to_uppercase()));
    site.fence(OTHER);
    site.fence(OTHER);
    site.assert_fences(&[(BAD, "present|f"), (OTHER, "present|f")]);
    site.lift(BAD);
    site.assert_fences(&[(OTHER, "present|f")]);
    site.lift(&uuid_on_host(0, 2));
}

fn mig_card_with_an_idle_holder(site: &Site) {
    let (mut job, pid) = (site.start_job)();
    site.host.show_process(pid);
    site.host.set("gpus/1/mig", json!([instance("1g.5gb", 0), instance("1g.5gb", 1)]));
    site.host.set("gpus/1/mig/1/processes", json!([[pid, 100]]));
    job.fails("SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)", "57014");

    site.fence(&mig_uuid(0));
    site.assert_fences(&[(BAD, "present|t")]);
    let holder = site.rows("Drain it").concat();
    assert!(holder.starts_with(&format!("{pid}|")) && holder.ends_with("|dba|idle|t"), "{holder}");
    eventually("the holder has ended", || job.try_rows("SELECT 1").is_err());

    site.restore();
    site.assert_fences(&[(BAD, "present|f")]);
    site.lift(BAD);
}

fn claimed_card_on_a_busy_host(site: &Site) {
    let (mut job, pid) = (site.start_job)();
    job.rows(site.claim);
    site.host.set("gpus/1/ecc_errors", 1).set("gpus/2/processes", json!([[4_000_001, 1]]));
    site.fence(BAD);
    site.assert_fences(&[(BAD, "present|t")]);
    let holder = site.rows("Drain it").concat();
    assert!(holder.starts_with(&format!("{pid}|")) && holder.ends_with("|dba|idle|t"), "{holder}");
    eventually("the card is free", || site.rows("Mend it").concat().ends_with("|f"));

    site.host.set("gpus/1/uuid", uuid_on_host(7, 1)).set("gpus/1/ecc_errors", 0);
    site.fence(BAD);
    let burn_in = site.step("Burn it in", BAD).replace("5 minutes", "1 second");
    assert_has!(site.coordinator.db().one(&burn_in), " 0 failed");
    assert_eq!(site.usable_cards(), 3);
    site.lift(BAD);
}

fn two_hosts() -> [Host; 2] {
    [0, 1].map(|number| Host::new(&gpus_of_host(number, 4)).named(&format!("rack{number}.example.com")))
}

fn job_on(server: &Server, pid_query: &str) -> (Db, u32) {
    let mut db = server.db();
    let pid = db.one(pid_query).parse().unwrap();
    (db, pid)
}

#[apply(case)]
fn on_postgresql() {
    let [host, _] = two_hosts();
    let server = Server::on(&host);
    let site = Site {
        coordinator: &server,
        host: &host,
        name: "localhost",
        claim: "SELECT gpu_config.claim_devices(4, 1)",
        start_job: &|| job_on(&server, "SELECT pg_backend_pid()"),
        session_column: "session_pid",
    };
    site.run_all();
}

#[apply(case)]
fn on_citus() {
    let hosts = two_hosts();
    let cluster = Citus::start(&citus_cluster::staged(), &[("w0", &hosts[0]), ("w1", &hosts[1])]);
    cluster.coordinator.db().rows("CREATE EXTENSION gpu_config");
    let site = Site {
        coordinator: &cluster.coordinator,
        host: &hosts[0],
        name: "w0",
        claim: "SELECT gpu_config.claim_devices(4, 1)",
        start_job: &|| job_on(&cluster.workers[0], "SELECT pg_backend_pid()"),
        session_column: "global_pid",
    };
    site.run_all();
}

#[apply(case)]
fn on_greenplum() {
    let hosts = two_hosts();
    let cluster = Greenplum::start(&greenplum_cluster::staged(), &[("sdw1", &hosts[0]), ("sdw2", &hosts[1])], &[]);
    cluster.coordinator.db().rows("CREATE EXTENSION gpu_config");
    let site = Site {
        coordinator: &cluster.coordinator,
        host: &hosts[0],
        name: "sdw1",
        claim: "SELECT gpu_config.claim_segments('pg_temp.mine')",
        start_job: &|| job_on(&cluster.coordinator, &pid_on_segment(0)),
        session_column: "session_pid",
    };
    site.run_all();
}
