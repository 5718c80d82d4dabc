//! What is gone holds nothing.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::thread;

use harness::host::{Host, uuid};
use harness::processes::descendants;
use harness::server::Server;
use harness::workspace::{built, ending_on, eventually, is_alive, new_folder};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::json;

use super::{call, claim, count, server};

const BURN_IN: &str = "SELECT gpu_config.burn_in('burnt', '1 hour')";

fn psql(server: &Server, sql: &str) -> Child {
    server.tool("psql").args(["-Xc", sql]).stderr(Stdio::null()).spawn().unwrap()
}

fn await_load(host: &Host) {
    eventually("the load runs", || !host.calls("memory_speed").is_empty());
}

fn await_its_end(host: &Host) {
    eventually("the workers have ended", || !host.calls("cuInit").into_iter().any(is_alive));
}

#[apply(case)]
fn burn_in_holds_no_socket_and_ends_with_a_killed_backend() {
    let (host, mut server) = server(1);
    host.set("trace", true);
    let mut db = server.db();
    let backend = db.one("SELECT pg_backend_pid()").parse().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| db.try_rows(BURN_IN).unwrap_err());
        await_load(&host);
        let sockets_of = |pid: i32| -> Vec<_> {
            let links =
                std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flat_map(|file| file.unwrap().path().read_link());
            links.filter(|target| target.to_string_lossy().starts_with("socket:")).collect()
        };
        let of_server = sockets_of(backend);
        assert!(
            !of_server.is_empty()
                && !descendants(backend).into_iter().flat_map(sockets_of).any(|own| of_server.contains(&own))
        );
        kill(Pid::from_raw(backend), Signal::SIGKILL).unwrap();
    });
    await_its_end(&host);
    eventually("the card is claimed", || server.await_connections("").try_rows(&call("")).is_ok());
    server.stop(Signal::SIGQUIT);
}

#[apply(case)]
fn burn_in_ends_with_a_killed_client() {
    let (host, server) = server(1);
    host.set("trace", true);
    let mut client = psql(&server, BURN_IN);
    await_load(&host);
    client.kill().unwrap();
    client.wait().unwrap();
    await_its_end(&host);
}

#[apply(case)]
fn closing_the_terminal_of_gpu_report_ends_its_load() {
    let (host, server) = server(1);
    host.set("trace", true);
    let mut report = server.tool(built("gpu-report").to_str().unwrap());
    report.args(["--burn-in", "1h", "-o"]).arg(new_folder().join("page.html")).process_group(0);
    let mut report = ending_on(Signal::SIGHUP, &mut report).spawn().unwrap();
    await_load(&host);
    killpg(Pid::from_raw(report.id() as i32), Signal::SIGHUP).unwrap();
    report.wait().unwrap();
    await_its_end(&host);
}

#[apply(case)]
fn waiter_whose_client_has_died_leaves_the_queue() {
    let (_host, server) = server(2);
    let (mut holder, mut db) = (server.db(), server.db());
    claim(&mut holder, "");
    let mut client = psql(&server, &call("2, wait := '1 day'"));
    eventually("it waits", || count(&mut db, "NOT granted") == 1);
    assert_has!(db.fails(&call(""), "53000"), "another session was waiting ahead");
    client.kill().unwrap();
    client.wait().unwrap();
    assert_eq!(claim(&mut db, "wait := '1 minute'"), uuid(1));
}

#[apply(case)]
fn one_crash_of_the_driver_does_not_end_a_long_wait() {
    let (host, server) = server(1);
    let (mut holder, mut db) = (server.db(), server.db());
    claim(&mut holder, "");
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(claim(&mut server.db(), "wait := '1 minute'"), uuid(0)));
        eventually("it waits", || count(&mut db, "NOT granted") == 1);
        for (faults, call) in [("faults", "init"), ("gpus/0/faults", "handle")] {
            for fault in [json!({ call: "crash" }), json!({})] {
                host.set(faults, fault).forget_calls();
                eventually("it reads the host", || !host.calls("init").is_empty());
            }
        }
        holder.rows("SELECT gpu_config.release_devices()");
    });
}
