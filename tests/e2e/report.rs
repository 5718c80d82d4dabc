//! `gpu-report`, through a server's own psql.

mod bad_input;
mod browser;
mod card;
mod verdict;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use harness::five_hosts::FiveHosts;
use harness::host::{Host, code, finish, gpus, gpus_of_host, uuid, uuid_on_host};
use harness::server::Server;
use harness::workspace::{built, ending_on, eventually, is_alive, new_folder};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::probe::burn_in::linked;

struct Made {
    code: i32,
    said: String,
    folder: PathBuf,
}

impl Made {
    fn by(mut command: Command, arguments: &[&str]) -> Made {
        let folder = new_folder();
        let run = finish(command.current_dir(&folder).args(["-o", "page.html", "--json", "data.json"]).args(arguments));
        Made { code: run.code, said: run.stdout + &run.stderr, folder }
    }

    #[track_caller]
    fn with_status(self, code: i32) -> Made {
        assert_eq!(self.code, code, "{}", self.said);
        self
    }

    fn page(&self) -> String {
        fs::read_to_string(self.folder.join("page.html")).unwrap()
    }

    fn data(&self) -> String {
        fs::read_to_string(self.folder.join("data.json")).unwrap()
    }
}

/// It finds psql on PATH, and connects by the variables.
fn command(server: &Server) -> Command {
    let mut command = server.tool(built("gpu-report").to_str().unwrap());
    command.env("PATH", &server.bin);
    command
}

fn report(server: &Server, arguments: &[&str]) -> Made {
    Made::by(command(server), arguments)
}

fn from_saved(data: &str) -> Made {
    let file = new_folder().join("saved.json");
    fs::write(&file, data).unwrap();
    Made::by(harness::workspace::as_server_user(built("gpu-report")), &["--from", file.to_str().unwrap()])
}

/// Three hosts have a fault that only a burn-in shows, one has a bad card and a fenced one, and one cannot be read.
fn break_hosts(cluster: &FiveHosts) {
    for (number, host) in cluster.hosts.iter().enumerate() {
        host.reset(&linked(gpus_of_host(number, 4)));
    }
    cluster.hosts[0].set("gpus/1/cuda/speed/tensor_speed", 0.5);
    cluster.hosts[1].set("gpus/2/cuda/ignored", json!(["copy_to_3"]));
    cluster.hosts[2].set("gpus/0/processes", json!([[4_000_001, 900]])).set("gpus/0/utilization", 0);
    cluster.hosts[3].set("gpus/0/ecc_errors", 2);
    cluster.hosts[4].set("faults/init", code(18));
    cluster.configure("gpu_config.excluded_devices = '3@phoenix3'");
}

#[apply(case)]
fn every_step_runs_and_every_reason_is_given(cluster: &FiveHosts) {
    cluster.make_even();
    let asked = ["--devices-per-host", "4", "--model", " p100 ", "--min-memory-gib", "15", "--min-driver", "535"];
    let healthy = report(cluster.coordinator(), &[&asked[..], &["--test", "QUICK"]].concat()).with_status(0);
    assert_has!(healthy.page(), "✓ Accepted", "20 of 20 devices", "80 tests passed", uuid_on_host(4, 3));

    break_hosts(cluster);
    let mut db = cluster.db();
    db.rows("CREATE EXTENSION gpu_history");
    db.rows("SELECT gpu_history.take_sample()");
    db.rows("SELECT gpu_history.take_sample()");
    let tables = db.one("SELECT count(*) FROM pg_class");
    let made = report(cluster.coordinator(), &[&asked[..], &["--burn-in", "1s"]].concat()).with_status(1);
    assert_has!(
        made.said,
        "NOT ACCEPTED",
        "phoenix0 0000:1b:00.0: tensor_speed",
        "phoenix1 0000:1c:00.0: peer_copy",
        "phoenix2 0000:1a:00.0: not tested: busy:",
        "uncorrectable ECC",
        "phoenix3: verify_strict: has 3 working devices, not 4",
        "phoenix4: host_unreadable"
    );
    let page = made.page();
    let order = [
        "Not accepted",
        "What is wrong",
        "ecc_uncorrectable",
        "tensor_speed",
        "<h2>Map",
        "<h2>Speeds",
        "The last 7 days",
        "<h2>Inventory",
        "<h2>Fences",
        "What was not checked",
    ];
    assert!(order.map(|part| page.find(part).expect(part)).is_sorted());
    assert_has!(page, "has 3 working devices", "driver mismatch", "<small>50%</small>", "still open");
    assert_eq!(from_saved(&made.data()).with_status(1).page(), page);
    eventually("its table has gone", || db.one("SELECT count(*) FROM pg_class") == tables);

    let of_one = report(cluster.coordinator(), &["--hosts", "PHOENIX2, "]).with_status(0);
    assert!(!of_one.data().contains("phoenix3"));
}

#[apply(case)]
fn ordinary_role_is_told_what_was_kept_from_it_on_real_nodes(cluster: &FiveHosts) {
    cluster.make_even();
    let mut db = cluster.db();
    db.rows("CREATE EXTENSION gpu_history");
    db.rows("DROP ROLE IF EXISTS olga; CREATE USER olga");
    let made = report(cluster.coordinator(), &["-d", "user=olga"]).with_status(0);
    assert_has!(made.page(), "may not read <code>gpu_config.activity</code>", uuid_on_host(0, 0));
    let refused = report(cluster.coordinator(), &["-d", "user=olga", "--burn-in", "1s"]).with_status(2);
    assert_has!(refused.said, "permission denied for function burn_in");
    db.rows("DROP ROLE olga");
}

#[apply(case)]
fn connects_by_a_service_file_a_password_file_and_a_uri() {
    let host = Host::new(&gpus(1));
    let server = Server::on(&host);
    server.db().rows("CREATE USER pat PASSWORD 'open sesame'");
    fs::write(server.data.join("pg_hba.conf"), "local all pat md5\n").unwrap();
    kill(Pid::from_raw(server.pid()), Signal::SIGHUP).unwrap();
    let home = new_folder();
    let files = "umask 077; printf '[gpus]\\nuser=pat\\n' >.pg_service.conf; echo '*:*:*:pat:open sesame' >.pgpass";
    harness::workspace::run(harness::workspace::as_server_user("sh").current_dir(&home).args(["-c", files]));
    for dbname in ["service=gpus", "postgresql://pat@/postgres"] {
        let mut command = command(&server);
        command.env("PGSERVICEFILE", home.join(".pg_service.conf")).env("PGPASSFILE", home.join(".pgpass"));
        assert_has!(Made::by(command, &["-d", dbname]).with_status(0).page(), uuid(0));
    }
}

#[apply(case)]
fn interrupt_cancels_the_work_and_leaves_nothing() {
    let (host, folder) = (Host::new(&gpus(1)), new_folder());
    let server = Server::on(host.set("trace", true));
    let mut db = server.db();
    let tables = db.one("SELECT count(*) FROM pg_class");
    let mut burn_in = command(&server);
    burn_in.current_dir(&folder).args(["--burn-in", "1h", "-o", "page.html"]);
    let mut running = ending_on(Signal::SIGINT, &mut burn_in).spawn().unwrap();
    eventually("the load runs", || !host.calls("memory_speed").is_empty());
    kill(Pid::from_raw(running.id() as i32), Signal::SIGINT).unwrap();
    assert!(!running.wait().unwrap().success());
    eventually("the load has ended", || !host.calls("cuInit").into_iter().any(is_alive));
    eventually("the session has ended", || {
        db.one("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'psql'") == "0"
    });
    assert_eq!((db.one("SELECT count(*) FROM pg_class"), folder.read_dir().unwrap().count()), (tables, 0));
}

#[apply(case)]
fn artificial_devices_are_marked_at_the_top() {
    let host = Host::new(&gpus(0));
    host.configure("gpu_config.artificial_devices = 2");
    let page = report(&Server::on(&host), &[]).with_status(1).page();
    assert!(page.find("These devices are artificial").unwrap() < page.find("<h1>").unwrap());
}

/// Later releases must go on drawing this file.
#[apply(case)]
fn data_of_the_first_format_is_drawn() {
    let saved =
        fs::read_to_string(harness::workspace::repository().join("tests/fixtures/report-format-1.json")).unwrap();
    assert_has!(from_saved(&saved).with_status(1).page(), "ecc_uncorrectable", "<svg");
}
