//! What needs a Greenplum cluster of its own.

use std::fs;
use std::os::unix::fs::symlink;

use harness::db::PUBLIC_OBJECTS;
use harness::five_hosts::FiveHosts;
use harness::greenplum_cluster::{self, Greenplum, await_recovery};
use harness::greenplum_tools;
use harness::host::{Host, finish, gpus_of_host};
use harness::server::SUPERUSER;
use harness::workspace::{eventually, repository, run};
use nix::sys::signal::Signal;

use crate::cluster::broken;
use crate::manual;

fn hosts_with<const N: usize>(counts: [usize; N]) -> [Host; N] {
    std::array::from_fn(|number| Host::new(&gpus_of_host(number, counts[number])))
}

fn start(hosts: &[Host], mirrored: bool) -> Greenplum {
    let seats: Vec<_> = ["sdw1", "sdw2", "sdw3"].into_iter().zip(hosts).collect();
    let mirrors = if mirrored { vec![seats[2], seats[0]] } else { vec![] };
    let cluster = Greenplum::start(&greenplum_cluster::staged(), &seats[..2], &mirrors);
    cluster.coordinator.db().rows("CREATE EXTENSION gpu_config");
    cluster
}

#[apply(case)]
fn rows_follow_a_failover() {
    let hosts = hosts_with([2, 0, 3]);
    let mut cluster = start(&hosts, true);
    let connect = |optimizer: &str| {
        let mut db = cluster.coordinator.db();
        db.rows(&format!("SET optimizer = {optimizer}"));
        db.rows("PREPARE p AS SELECT hostname, role, status, devices FROM gpu_config.hosts WHERE hostname LIKE 'sdw%' ORDER BY 1");
        assert_eq!(
            db.rows("EXECUTE p"),
            ["sdw1|primary,mirror|ok|2", "sdw2|primary|no_devices|0", "sdw3|mirror|not_probed|null"]
        );
        assert_eq!(db.listing("nvidia").len(), 2);
        assert_eq!(db.one("SELECT hostname, check_id FROM gpu_config.problems"), "sdw2|fewer_devices");
        db
    };
    let mut sessions = ["on", "off"].map(connect);

    cluster.fail_over(1);
    for db in &mut sessions {
        await_recovery(db);
        assert_eq!(
            db.rows("EXECUTE p"),
            ["sdw1|primary|ok|2", "sdw2|mirror|not_probed|null", "sdw3|mirror|not_probed|null"]
        );
    }
    cluster.fail_over(0);
    for db in &mut sessions {
        await_recovery(db);
        assert_eq!(
            db.rows("EXECUTE p"),
            ["sdw1|primary,mirror|ok|2", "sdw2|mirror|not_probed|null", "sdw3|primary|ok|3"]
        );
        assert_eq!(db.listing("nvidia").len(), 5);
    }
}

#[apply(case)]
fn mirror_on_a_host_without_devices() {
    let hosts = hosts_with([2, 0]);
    let seats = [("sdw1", &hosts[0]), ("sdw2", &hosts[1])];
    let cluster = Greenplum::start(&greenplum_cluster::staged(), &seats, &[seats[1], seats[0]]);
    let mut db = cluster.coordinator.db();
    let problems = "SELECT check_id, hostname FROM gpu_config.problems WHERE check_id <> 'fewer_devices'";
    assert_eq!(db.one(&format!("CREATE EXTENSION gpu_config; {problems}")), "mirror_without_device|sdw1");
    hosts[1].set("faults/init", "crash");
    assert_eq!(db.one(problems), "host_unreadable|sdw2");
}

/// Cloudberry 3 has no `con12` in its titles.
#[apply(case)]
fn process_finds_its_session_without_a_title() {
    let hosts = hosts_with([1, 1]);
    let cluster = start(&hosts, false);
    let mut job = cluster.coordinator.db();
    job.rows("SET application_name = 'job'");
    let session = job.one("SHOW gp_session_id");
    let pid: u32 = job.one(&greenplum_cluster::pid_on_segment(1)).parse().unwrap();
    hosts[1].show_process(pid);
    hosts[1].set("gpus/0/processes", serde_json::json!([[pid, 1]]));
    let session_in_title = || hosts[1].report(&["--processes"])["processes"][0]["backend"]["session"].to_string();
    assert_eq!(session_in_title(), session);

    // No setting takes it out of the title, so the host's /proc gets another.
    let shown = hosts[1].root().join(format!("proc/{pid}"));
    fs::remove_file(&shown).unwrap();
    hosts[1].write(&format!("proc/{pid}/cmdline"), "postgres: idle");
    for file in ["stat", "status", "ns"] {
        symlink(format!("/proc/{pid}/{file}"), shown.join(file)).unwrap();
    }
    assert_eq!(session_in_title(), "null");

    let holder = cluster.coordinator.db().one("SELECT hostname, application_name, session_pid FROM gpu_config.holders");
    assert_eq!(holder, format!("sdw2|job|{}", job.one("SELECT pg_backend_pid()")));
}

/// Only Cloudberry runs an external table without segments. Greenplum refuses, which must not read as "no GPU".
#[apply(case)]
fn cluster_without_segments_is_probed_on_its_coordinator() {
    let mut coordinator = greenplum_cluster::start_without_segments(&Host::new(&gpus_of_host(0, 2)));
    let mut db = coordinator.await_connections(greenplum_cluster::utility_mode());
    db.rows("CREATE EXTENSION gpu_config");
    assert_eq!(
        db.one("SELECT hostname, node_id FROM gpu_config._nodes WHERE is_probed AND takes_work"),
        "phoenix-m|-1"
    );
    let places =
        "SELECT DISTINCT execlocation[1] ~ '^(MASTER|COORDINATOR)_ONLY$' FROM pg_exttable WHERE command ~ 'gpu-probe'";
    assert_eq!(db.one(places), "t");
    match db.try_rows("SELECT gpu_config.verify()") {
        Ok(verdict) => assert_eq!(verdict, ["verified: hosts 1, devices 2"]),
        Err(refusal) => assert_has!(format!("{refusal:?}"), "number of segment databases cannot be 0"),
    }
}

#[apply(case)]
fn dump_drop_and_create_again() {
    let cluster = start(&hosts_with([1, 2]), false);
    let (server, mut db) = (&cluster.coordinator, cluster.coordinator.db());
    let snapshot = fs::read_to_string(repository().join("tests/interface.txt")).unwrap();
    let shared = snapshot
        .lines()
        .take_while(|line| !line.contains("output_table."))
        .filter(|line| !["visible_devices(", " claim_devices("].iter().any(|name| line.contains(name)));
    let (own, objects): (Vec<_>, Vec<_>) =
        db.rows(PUBLIC_OBJECTS).into_iter().partition(|line| line.contains(" claim_segments("));
    assert_eq!(objects, shared.collect::<Vec<_>>());
    let arguments = "output_table text, devices_per_segment numeric DEFAULT NULL::numeric, wait interval";
    assert_has!(own[0], arguments, "family text DEFAULT 'nvidia'::text");

    db.rows("SELECT gpu_configuration('mapping'); CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    db.rows("CREATE VIEW mine AS SELECT * FROM gpu_config.devices");
    db.rows("CREATE DATABASE restored");
    let dump = server.folder().join("dump.sql");
    run(server.tool("pg_dump").arg("-f").arg(&dump));
    run(server.tool("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-d", "restored", "-f"]).arg(&dump));
    let mut restored = server.db_as(SUPERUSER, "restored");
    assert_eq!(restored.one("SELECT count(*) FROM mapping, mine"), "9");
    assert_eq!(restored.rows("SELECT * FROM gpu_config.changes('baseline')"), [""; 0]);

    db.rows("DROP VIEW mine; DROP EXTENSION gpu_config");
    assert_eq!(db.one("SELECT count(*) FROM pg_exttable WHERE command LIKE '%gpu-probe%'"), "0");
    db.rows("CREATE EXTENSION gpu_config SCHEMA public");
    assert_eq!(db.listing("nvidia").len(), 3);
    assert_eq!(db.one("SELECT count(*) FROM mapping"), "3");
}

#[apply(case)]
fn broken_clusters_with_real_mirrors() {
    let mut cluster = FiveHosts::on_greenplum_with_mirrors();
    let optimizers = ["SET optimizer = on", "SET optimizer = off"];
    for options in optimizers {
        cluster.options = options;
        broken::ROWS.iter().for_each(|row| row(&cluster));
    }
    broken::assert_healthy(&cluster);

    cluster.greenplum().fail_over(1);
    for options in optimizers {
        cluster.options = options;
        broken::assert_said(&cluster, &broken::FAILED_OVER);
        // The mirror has another dbid, so the manual says to make the table again.
        let segments = cluster.db().rows(&format!("BEGIN; {}; ROLLBACK", manual::recipe("Pick", "sql")[0]));
        assert_eq!(segments[1..], ["2|phoenix0", "4|phoenix2", "5|phoenix3", "6|phoenix4", "8|phoenix2"]);
    }
    cluster.greenplum().stop_mirror(0);
    for options in optimizers {
        cluster.options = options;
        broken::assert_said(&cluster, &broken::DEAD);
    }
}

/// Two hosts that mirror each other, with Greenplum's own tools at hand.
pub fn start_with_tools(hosts: &[Host; 2]) -> Greenplum {
    let seats = [("sdw1", &hosts[0]), ("sdw2", &hosts[1])];
    let cluster = Greenplum::start(&greenplum_tools::stage(), &seats, &[seats[1], seats[0]]);
    cluster.coordinator.db().rows("CREATE EXTENSION gpu_config");
    cluster
}

fn two_named_hosts() -> [Host; 2] {
    [1, 2].map(|number| Host::new(&gpus_of_host(number, 4)).named(&format!("sdw{number}")))
}

#[apply(case)]
fn manuals_gpconfig_lines_leave_a_cluster_that_starts() {
    let hosts = two_named_hosts();
    let mut cluster = start_with_tools(&hosts);
    let commands = manual::lines_that_start("gpconfig ");
    assert!(commands.len() > 2);
    for command in commands {
        run(&mut greenplum_tools::command(&cluster, &command));
        let primary = &mut cluster.primaries[0];
        run(primary.tool("postgres").arg("-D").arg(&primary.data).args(["-C", "port"]));

        let name = command.split_whitespace().nth(2).unwrap().trim_start_matches("gpu_config.");
        let mut db = cluster.coordinator.db();
        let used = db.rows(&format!("SELECT value FROM gpu_config.host_settings WHERE name = '{name}'"));
        assert_eq!(used.len(), 2, "{command}: {:?}", db.warnings());
        let is_set = used.iter().any(|value| !value.is_empty() && command.contains(value.split(',').next().unwrap()));
        assert_eq!(is_set, command.starts_with("gpconfig -c"), "{command}: {used:?}");
    }
}

#[apply(case)]
fn value_for_one_host_survives_gprecoverseg() {
    let hosts = two_named_hosts();
    let mut cluster = start_with_tools(&hosts);
    let set = r#"gpconfig -c gpu_config.allowed_devices -v "'0@sdw2, 1@sdw2'" --skipvalidation"#;
    run(&mut greenplum_tools::command(&cluster, set));
    let allowed = "SELECT hostname, count(*) FROM gpu_config.devices WHERE allowed GROUP BY 1 ORDER BY 1";
    assert_eq!(cluster.coordinator.db().rows(allowed), ["sdw1|4", "sdw2|2"]);

    cluster.fail_over(1);
    // A full recovery copies sdw1's postgresql.conf to sdw2.
    let recovered = finish(&mut greenplum_tools::command(&cluster, "gprecoverseg -a -F"));
    let mut db = cluster.coordinator.db();
    assert_eq!(recovered.code, 0, "{}{}", recovered.stdout, recovered.stderr);
    eventually("the mirror is in step", || {
        db.rows("SELECT gp_request_fts_probe_scan()");
        db.one("SELECT count(*) FROM gp_segment_configuration WHERE content >= 0 AND mode <> 's'") == "0"
    });
    assert_eq!(db.one("SELECT hostname, check_id FROM gpu_config.problems"), "sdw2|host_failed_over");

    cluster.mirrors[1].stop(Signal::SIGQUIT);
    await_recovery(&mut db);
    let after_recovery = db.rows(allowed);
    // gprecoverseg has started this segment, so the harness would not stop it.
    let recovered_segment = &cluster.primaries[1];
    run(recovered_segment.tool("pg_ctl").args(["stop", "-m", "immediate", "-D"]).arg(&recovered_segment.data));
    assert_eq!(after_recovery, ["sdw1|4", "sdw2|2"]);
}
