//! A fence and a failed test stay with their host, whatever the real programs do to its data directories.

use std::fs;
use std::path::Path;
use std::process::Command;

use harness::db::Db;
use harness::greenplum_cluster::await_recovery;
use harness::greenplum_tools;
use harness::host::{Host, finish, gpus_of_host};
use harness::server::{SUPERUSER, Server};
use harness::workspace::{as_server_user, eventually, free_port, new_folder, run, skip, target};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::monitoring::{Daemon, unpacked};

/// The host's first card computes wrongly once, and its second is fenced.
pub fn bar_two_cards(host: &Host, db: &mut Db) {
    host.set("gpus/0/cuda/wrong_result", true);
    db.rows("SELECT gpu_config.test_devices('pg_temp.tested')");
    host.set("gpus/0/cuda/wrong_result", false);
    let second = host.devices("uuid").remove(1);
    db.rows(&format!("SELECT gpu_config.fence('{second}', reason := 'noisy')"));
}

#[track_caller]
pub fn assert_two_are_barred(db: &mut Db, hostname: &str) {
    assert_eq!(
        db.one("SELECT hostname, pci_bus_id, extra ->> 'reason' FROM gpu_config.fences"),
        format!("{hostname}|0000:1b:00.0|noisy")
    );
    let failed = "SELECT hostname, pci_bus_id FROM gpu_config.checks WHERE check_id = 'test_wrong_results' AND outcome = 'failed'";
    assert_eq!(db.one(failed), format!("{hostname}|0000:1a:00.0"));
}

fn two_hosts() -> [Host; 2] {
    [1, 2].map(|number| Host::new(&gpus_of_host(number, 3)).named(&format!("sdw{number}")))
}

#[apply(case)]
fn standby_fences_its_own_host() {
    let hosts = two_hosts();
    let primary = Server::on(&hosts[0]);
    bar_two_cards(&hosts[0], &mut primary.db());
    let mut standby = Server::adopt(&primary.bin, &hosts[1]);
    run(primary.tool("pg_basebackup").args(["-R", "-c", "fast", "--no-sync", "-D"]).arg(&standby.data));
    standby.start();
    let mut db = standby.db();
    assert_eq!(
        db.rows("TABLE gpu_config.fences; SELECT gpu_config.verify_strict(3)"),
        ["verified: hosts 1, devices 3"]
    );
    db.rows("SELECT gpu_config.fence('0000:1c:00.0')");
    assert_eq!(db.one("SELECT pci_bus_id FROM gpu_config.fences"), "0000:1c:00.0");
    assert_two_are_barred(&mut primary.db(), "localhost");
}

/// One member of Patroni's cluster, whose `server` only says how to reach it.
fn patroni_settings(server: &Server, name: &str, host: &Host, etcd_port: u16) -> String {
    let (api, address) = (format!("127.0.0.1:{}", free_port()), format!("127.0.0.1:{}", server.port));
    json!({
        "scope": "gpus", "name": name, "etcd3": { "host": format!("127.0.0.1:{etcd_port}") },
        "restapi": { "listen": api, "connect_address": api },
        "bootstrap": { "dcs": { "ttl": 60, "loop_wait": 1, "retry_timeout": 20, "postgresql": { "use_pg_rewind": true } },
                       "initdb": ["data-checksums", "no-sync"] },
        "postgresql": {
            "listen": address, "connect_address": address, "data_dir": server.data, "bin_dir": server.bin,
            "pgpass": server.folder().join("pgpass"), "custom_conf": host.conf_file(), "basebackup": ["no-sync", { "checkpoint": "fast" }],
            "authentication": { "superuser": { "username": SUPERUSER }, "replication": { "username": SUPERUSER } },
            "parameters": { "unix_socket_directories": server.folder(), "fsync": "off" },
            "pg_hba": ["local all all trust", "host all all 127.0.0.1/32 trust", "host replication all 127.0.0.1/32 trust"],
        },
    })
    .to_string()
}

#[apply(case)]
fn patroni_switches_over_rebuilds_and_switches_back() {
    if !target().join("unpacked/patroni").exists() {
        skip("there is no Patroni; scripts/unpack-test-extensions fetches it");
    }
    let (folder, hosts, [etcd_port, peer_port]) = (new_folder(), two_hosts(), [free_port(), free_port()]);
    run(Command::new("cp").arg("-R").arg(target().join("unpacked/patroni")).arg(&folder));
    let patroni = |module: &str| {
        let mut python = as_server_user("/usr/bin/python3");
        python
            .env("PYTHONPATH", folder.join("patroni"))
            .env("HOME", &folder)
            .arg(folder.join("patroni/bin").join(module));
        python
    };
    let [url, peer_url] = [etcd_port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
    let mut etcd = as_server_user(unpacked("usr/bin/etcd"));
    etcd.arg("--data-dir").arg(folder.join("etcd")).args([
        "--listen-client-urls",
        &url,
        "--advertise-client-urls",
        &url,
    ]);
    let _etcd = Daemon::start(etcd.args(["--listen-peer-urls", &peer_url]), &folder.join("etcd.log"));

    let bin = Server::on(&hosts[0]).bin.clone();
    let servers = hosts.each_ref().map(|host| {
        let mut server = Server::adopt(&bin, host);
        server.port = free_port();
        server
    });
    let await_role = |number: usize, is_standby: &str| {
        let mut db = None;
        eventually("the server has its role", || {
            db = Db::try_connect(servers[number].folder(), servers[number].port, SUPERUSER, "postgres", "").ok();
            db.as_mut()
                .is_some_and(|db| db.try_rows("SELECT pg_is_in_recovery()").is_ok_and(|rows| rows == [is_standby]))
        });
        db.unwrap()
    };
    let start = |number: usize| {
        let file = folder.join(format!("{number}.yml"));
        fs::write(&file, patroni_settings(&servers[number], &format!("node{number}"), &hosts[number], etcd_port))
            .unwrap();
        Daemon::start(patroni("patroni").arg(file), &folder.join(format!("{number}.log")))
    };
    let control = |arguments: &str, success: &str| {
        let mut command = patroni("patronictl");
        command.arg("-c").arg(folder.join("0.yml")).args(arguments.split(' ')).arg("--force");
        eventually(arguments, || finish(&mut command).stdout.contains(success));
    };

    let _first = start(0);
    let mut db = await_role(0, "f");
    db.rows("CREATE EXTENSION gpu_config");
    bar_two_cards(&hosts[0], &mut db);
    let _second = start(1);
    await_role(1, "t");
    control("switchover --leader node0 --candidate node1", "Successfully switched over");
    assert_eq!(await_role(1, "f").one("SELECT gpu_config.verify_strict(3)"), "verified: hosts 1, devices 3");

    await_role(0, "t");
    let sign = servers[0].data.join("not_yet_rebuilt");
    fs::write(&sign, "").unwrap();
    control("reinit gpus node0", "Success");
    eventually("the data directory is new", || !Path::exists(&sign));
    await_role(0, "t");
    control("switchover --leader node1 --candidate node0", "Successfully switched over");
    let mut db = await_role(0, "f");
    assert_two_are_barred(&mut db, "localhost");
    db.fails("SELECT gpu_config.claim_devices(2)", "53000");
}

#[apply(case)]
fn greenplum_fails_over_and_recovers_in_full() {
    let hosts = two_hosts();
    let mut cluster = crate::greenplum::start_with_tools(&hosts);
    let mut db = cluster.coordinator.db();
    bar_two_cards(&hosts[0], &mut db);

    // sdw1 now has no primary.
    cluster.fail_over(0);
    db = cluster.coordinator.db();
    await_recovery(&mut db);
    assert_has!(db.fails("SELECT gpu_config.unfence('0000:1b:00.0', 'sdw1')", "08006"), "sdw1", "gpu-probe fence");
    assert_eq!(db.rows("TABLE gpu_config.fences"), [""; 0]);
    let recovered = finish(&mut greenplum_tools::command(&cluster, "gprecoverseg -a -F"));
    assert_eq!(recovered.code, 0, "{}{}", recovered.stdout, recovered.stderr);
    eventually("the mirror is in step", || {
        db.rows("SELECT gp_request_fts_probe_scan()");
        db.one("SELECT count(*) FROM gp_segment_configuration WHERE content >= 0 AND mode <> 's'") == "0"
    });

    // First sdw1's mirror of the other segment speaks for it, and then its rebuilt segment.
    cluster.fail_over(1);
    db = cluster.coordinator.db();
    await_recovery(&mut db);
    assert_two_are_barred(&mut db, "sdw1");
    cluster.mirrors[0].stop(Signal::SIGQUIT);
    db = cluster.coordinator.db();
    await_recovery(&mut db);
    assert_two_are_barred(&mut db, "sdw1");
}

#[apply(case)]
fn greenplum_takes_over_the_file_of_any_segment() {
    let host = Host::new(&gpus_of_host(0x31, 1));
    let cluster =
        harness::greenplum_cluster::Greenplum::start(&harness::greenplum_cluster::staged(), &[("sdw1", &host); 2], &[]);
    let failure = json!({
        "uuid": harness::host::uuid_on_host(0x31, 0), "test": "kernel", "peer_uuid": null, "is_wrong": true, "detail": "wrong",
        "hint": null, "thoroughness": { "level": "quick", "load": null }, "tested_at": "2026-12-01T10:00:00Z", "boot_id": null,
    });
    let file = cluster.primaries[1].data.join("gpu_config.failed_tests.json");
    fs::write(file, json!({ "format": 1, "failures": [failure] }).to_string()).unwrap();
    assert_eq!(
        cluster.coordinator.db().one("CREATE EXTENSION gpu_config; SELECT check_id FROM gpu_config.problems"),
        "test_wrong_results"
    );
}
