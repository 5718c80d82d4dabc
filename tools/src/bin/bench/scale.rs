//! Every view and function over synthetic clusters: one real report, copied for each host.

use std::fs;
use std::path::Path;

use gpu_probe::request::Request;
use harness::db::{Db, READERS};
use harness::host::{Host, finish, gpus};
use harness::server::{Server, pg_config};
use harness::timing::medians;
use harness::workspace::{Stage, as_server_user, built, new_folder, run};
use harness::{release, shell_engine};
use serde_json::json;

use crate::servers::kib;
use crate::{show, show_ratio};

pub fn cluster(bin: &Path, size: [usize; 3]) -> Server {
    cluster_with_probe(bin, &built("gpu-probe"), size)
}

fn cluster_with_probe(bin: &Path, probe: &Path, [hosts, devices, processes]: [usize; 3]) -> Server {
    let mut scenario = gpus(devices);
    for gpu in scenario["gpus"].as_array_mut().unwrap() {
        gpu["processes"] = (0..processes).map(|number| json!([4_000_000 + number, 1])).collect();
    }
    let (host, folder) = (Host::new(&scenario), new_folder());
    let readings = Request::named().into_iter().filter(|(.., request)| !matches!(request, Request::Test { .. }));
    for request in readings.map(|(_, argument, _)| argument).chain(["tensorflow".into(), "nvidia".into()]) {
        let mut command = as_server_user(probe);
        command.arg("report").arg("--config").arg(host.conf_file()).args(request.split_whitespace());
        let report = finish(&mut command).stdout;
        let line = |number: usize| format!("{}\t\t{}", 4 * number, report.replace("abcdef", &format!("{number:06x}")));
        fs::write(folder.join(format!("answer{request}")), (0..hosts).map(line).collect::<String>()).unwrap();
    }
    let names: Vec<_> = (0..hosts).map(|number| format!("host{number}")).collect();
    let server = shell_engine::start(bin, &names, &format!("cat {}/answer$1", folder.display()));
    server.db().rows("CREATE TABLE baseline AS TABLE gpu_config.devices");
    server
}

/// A connection that has read once, and the KiB by which that raised its peak.
fn warmed_up(server: &Server, sql: &str) -> (Db, f64) {
    let mut db = server.db();
    let backend = db.one("SELECT pg_backend_pid()");
    let before = kib(&backend, "VmRSS");
    db.rows(sql);
    (db, kib(&backend, "VmHWM") - before)
}

/// Shows the first reader's time and memory against the second's.
fn compare(what: &str, readers: [(&Server, &str); 2], rounds: usize, [most_time, most_memory]: [f64; 2]) {
    let [ours, theirs] = readers.map(|(server, reader)| {
        let sql = format!("BEGIN; SET LOCAL search_path = public, madlib; SELECT count(*) FROM {reader}; ROLLBACK");
        let (mut db, kib) = warmed_up(server, &sql);
        (move || drop(db.rows(&sql)), kib)
    });
    let ((mut read_ours, our_kib), (mut read_theirs, their_kib)) = (ours, theirs);
    let [our_ms, their_ms] = medians(rounds, [&mut read_ours, &mut read_theirs]);
    let (time, memory) = (our_ms / their_ms, our_kib / their_kib);
    let figure =
        format!("{time:.2} x the time, {memory:.2} x the memory ({our_ms:.0} ms, {:.0} MiB)", our_kib / 1024.0);
    show(what, figure, &format!("{most_time} x and {most_memory} x"), time <= most_time && memory <= most_memory);
}

pub fn against_the_last_release() {
    let (stage, tree) = (Stage::of(&pg_config()), release::tree(release::THIRD));
    run(std::process::Command::new(tree.join("target/release/xtask"))
        .current_dir(&tree)
        .args(["target/generated", "tests/harness/shell-engine"]));
    run(stage.make().current_dir(tree).env_remove("CARGO_TARGET_DIR").args(["install-sql", "ENGINE=shell-engine"]));
    let old = cluster_with_probe(&stage.bin, &release::probe(release::THIRD), [1000, 8, 1]);
    let new = cluster(&shell_engine::stage(&pg_config()), [1000, 8, 1]);
    for reader in ["gpu_config.checks", "gpu_config.problems", "gpu_config.verify()"] {
        compare(&format!("{reader} on 1,000 hosts, against 0.3.0"), [(&new, reader), (&old, reader)], 7, [0.7, 1.1]);
    }
}

pub fn against_devices() {
    let bin = shell_engine::stage(&pg_config());
    for (hosts, rounds) in [(1, 101), (100, 21), (1000, 5)] {
        let server = cluster(&bin, [hosts, 8, 1]);
        let readers = [(&server, "gpu_config.device_details"), (&server, "gpu_config.devices")];
        compare(&format!("device_details against devices, {hosts} hosts"), readers, rounds, [1.3; 2]);
    }
    let server = Server::on(&Host::new(&gpus(256)));
    let readers = [(&server, "gpu_config.checks"), (&server, "gpu_config.devices")];
    compare("checks against devices, one host with 256 GPUs", readers, 21, [1.5, 1.7]);
}

pub fn ten_times() {
    let bin = shell_engine::stage(&pg_config());
    for (what, sizes) in [
        ("100 to 1,000 hosts of 8 devices", [[100, 8, 1], [1000, 8, 1]]),
        ("4 to 40 devices on 20 hosts", [[20, 4, 1], [20, 40, 1]]),
        ("20 to 200 processes on each of 160 devices", [[20, 8, 20], [20, 8, 200]]),
    ] {
        let servers = sizes.map(|size| cluster(&bin, size));
        for reader in READERS.into_iter().chain(["gpu_config.summary('json')", "gpu_config.summary('yaml')"]) {
            compare(&format!("{what}, {reader}"), [(&servers[1], reader), (&servers[0], reader)], 5, [11.0; 2]);
        }
    }
}

pub fn ten_times_the_segments() {
    let bin = shell_engine::stage(&pg_config());
    let servers = [[2000, 4, 0], [200, 4, 0]].map(|size| cluster(&bin, size));
    let [mut large, mut small] = servers.each_ref().map(Server::db);
    let sql = "BEGIN; SELECT gpu_config.place_segments('placed'); ROLLBACK";
    let times = medians(5, [&mut || drop(large.rows(sql)), &mut || drop(small.rows(sql))]);
    show_ratio("place_segments, 8,000 segments against 800", times, 11.0);
}
