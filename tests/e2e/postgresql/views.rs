use harness::db::{READERS, needs_the_driver};
use harness::host::{Host, code, gpus, instance, uuid};
use harness::server::Server;
use harness::workspace::{as_server_user, run};
use serde_json::json;

use super::server;

#[apply(case)]
fn every_column_of_a_device() {
    let (host, server) = server(2);
    host.write("sys/bus/pci/devices/0000:1b:00.0/numa_node", "1\n");
    let id = uuid(1);
    assert_eq!(
        server.db().one("SELECT * FROM gpu_config.devices WHERE device_index = 1"),
        format!(
            "localhost|nvidia|gpu|1|{id}|null|Tesla P100-PCIE-16GB|P100|0000:1b:00.0|1|1|0321|6.0|535.104.05|\
             17179869184|5242880|3.0|41.0|30.0|f|{id}|t|t|ok|null"
        )
    );
    assert_eq!(
        server.db().one("SELECT hostname, uuid, peer_uuid, link FROM gpu_config.links"),
        format!("localhost|{}|{id}|PHB", uuid(0))
    );
}

#[apply(case)]
fn host_status_and_counts() {
    let (host, server) = server(2);
    let mut db = server.db();
    let facts = "SELECT hostname, role, segments, driver_version, cpu LIKE '% cores', memory_bytes > 1e8, probed_at < clock_timestamp(), probe_ms >= 0
                 FROM gpu_config.hosts";
    assert_eq!(db.one(facts), "localhost|primary|1|535.104.05|t|t|t|t");
    let mut verdict =
        || db.one("SELECT status, devices, devices_in_use, devices_unhealthy, mode, detail FROM gpu_config.hosts");
    assert_eq!(verdict(), "ok|2|0|0|exclusive|null");
    host.set("gpus/0/faults/handle", code(15));
    assert_has!(verdict(), "degraded|2|0|1|exclusive|", "Power cycle the host");
    host.set("faults/init", code(9));
    assert_has!(verdict(), "driver_not_loaded|2|null|2|null|", "modprobe");
    host.set("faults/init", code(18));
    assert_has!(verdict(), "driver_mismatch|2|null|2|null|", "Reboot");
    host.reset(&gpus(0));
    assert_has!(verdict(), "no_devices|0|0|0|none|", "lspci");
    host.set("faults/init", code(999));
    assert_has!(verdict(), "probe_failed|null|null|null|null|");
    assert_eq!(db.rows("TABLE gpu_config.devices"), [""; 0]);
    assert_has!(db.warnings()[0], "NVML could not start");
}

#[apply(case)]
fn mode_and_share_in_use() {
    let (host, server) = server(3);
    let usage = || server.db().one("SELECT devices, devices_in_use, mode FROM gpu_config.hosts");
    for index in [0, 1] {
        host.set(&format!("gpus/{index}/processes"), json!([[4_000_001, 1]]))
            .set(&format!("gpus/{index}/nvlinks"), vec!["switch"]);
    }
    assert_eq!(usage(), "3|2|topology");
    host.set("gpus/2/mig", json!([instance("3g.20gb", 0), instance("3g.20gb", 1)]))
        .set("gpus/2/mig/1/processes", json!([[4_000_002, 1]]));
    assert_eq!(usage(), "3|2.5|share");
    host.set("gpus/0/faults/processes", code(4));
    assert_eq!(usage(), "3|null|share");
}

#[apply(case)]
fn read_only_on_a_standby() {
    let (host, primary) = server(2);
    primary.db().rows("CREATE TABLE baseline AS TABLE gpu_config.devices");
    let mut standby = Server::adopt(&primary.bin, &host);
    run(primary.tool("pg_basebackup").args(["-R", "-c", "fast", "--no-sync", "-D"]).arg(&standby.data));
    assert!(!run(as_server_user("ls").arg(standby.data.join("pg_stat_tmp"))).contains("gpu_config"));
    standby.start();
    let mut db = standby.db();
    let counts: Vec<_> =
        READERS[..READERS.len() - 2].iter().map(|reader| db.rows(&format!("SELECT * FROM {reader}")).len()).collect();
    let checks = primary.db().rows("TABLE gpu_config.checks").len();
    let metrics = primary.db().rows("TABLE gpu_config.metrics").len();
    assert_eq!(counts, [2, 1, 1, 0, 0, checks, 2, 0, 0, 0, 0, metrics, 13, 3, 1, 1, 0]);
    assert_eq!(db.one("SELECT role FROM gpu_config.hosts"), "standby");
}

#[apply(case)]
fn each_call_probes_once() {
    let (host, server) = server(2);
    let mut db = server.db();
    db.rows("CREATE TABLE baseline AS TABLE gpu_config.devices");
    for reader in READERS {
        host.forget_calls();
        db.rows(&format!("SELECT * FROM {reader}"));
        assert_eq!(host.calls("init").len(), usize::from(needs_the_driver(reader)), "{reader}");
    }
}

#[apply(case)]
fn missing_or_foreign_probe() {
    let bin = harness::workspace::stage_server(&harness::server::pg_config(), &["install-files"]);
    let mut server = Server::prepare(&bin, &Host::new(&gpus(1)));
    server.start();
    let mut db = server.db();
    db.rows("CREATE EXTENSION gpu_config; SET gpu_config.timeout = '100ms'");
    for (script, expected) in [
        ("kill -SEGV $$", "probe_failed|.*SIGSEGV"),
        ("echo hello", "probe_failed|.*gave no report"),
        ("exec yes", "probe_failed|.*gave no report"),
        ("exec sleep 100", "timeout|.*gave no report"),
        (r#"echo '{"format":2,"probe_version":"9.0.0"}'"#, "probe_failed|.*gpu-probe 9.0.0 writes report format 2"),
        ("", "probe_failed|.*No such file"),
    ] {
        std::fs::remove_file(bin.join("gpu-probe")).unwrap();
        if !script.is_empty() {
            harness::workspace::write_script(&bin.join("gpu-probe"), script);
        }
        let verdict = db.one("SELECT status, detail FROM gpu_config.hosts");
        expected.split(".*").for_each(|part| assert_has!(verdict, part));
    }
}
