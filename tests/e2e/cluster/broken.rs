//! One table of broken clusters, each beside its healthy twin, with what every view and verdict says of it.

use harness::five_hosts::FiveHosts;
use harness::host::{code, gpus, gpus_of_host};
use harness::release;
use harness::workspace::{eventually, is_alive};

use super::{misses, problems};
use crate::manual;

/// What is said once phoenix1 is broken.
pub struct Said<'a> {
    pub problems: &'a [&'a str],
    pub host_status: &'a str,
    pub summary_ends: &'a str,
    /// Each kind of change, with its count.
    pub changes: &'a [&'a str],
    /// Words of the first miss of `verify(model := 'P100')`, or None if that passes.
    pub miss: Option<&'a str>,
    pub strict_miss: &'a str,
}

pub const FAILED_OVER: Said = unread(&["phoenix1|host_failed_over"], "not_probed", "have failed over");
pub const DEAD: Said = unread(&["phoenix1|host_down"], "not_probed", "segments as down");

pub const fn unread<'a>(problems: &'a [&'a str], host_status: &'a str, cause: &'a str) -> Said<'a> {
    let (summary_ends, changes) = ("Could not be read: phoenix1", &["unknown|4"]);
    Said { problems, host_status, summary_ends, changes, miss: Some(cause), strict_miss: cause }
}

/// The exit status of the manual's acceptance command, and what it shows.
pub fn accept(cluster: &FiveHosts) -> (i32, String) {
    let line = &manual::recipe_on("accept.md", "# Accept", "sh")[0];
    let run = manual::run_line(cluster.coordinator(), line);
    (run.code, run.stdout + &run.stderr)
}

/// Also saves the baseline.
pub fn assert_healthy(cluster: &FiveHosts) {
    cluster.make_even();
    let mut db = cluster.db();
    db.rows("DROP TABLE IF EXISTS baseline; CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    assert_eq!(problems(cluster), [""; 0]);
    assert_has!(db.one("SELECT gpu_config.verify_strict(4, 'P100')"), "devices 20");
}

#[track_caller]
pub fn assert_said(cluster: &FiveHosts, said: &Said) {
    let mut db = cluster.db();
    let mut found = problems(cluster);
    found.dedup();
    assert_eq!(found, said.problems);
    assert_eq!(db.one("SELECT status FROM gpu_config.hosts WHERE hostname = 'phoenix1'"), said.host_status);
    assert_eq!(db.rows("SELECT gpu_config.summary()").last().unwrap(), said.summary_ends);
    assert_eq!(
        db.rows("SELECT change, count(*) FROM gpu_config.changes('baseline') GROUP BY 1 ORDER BY 1"),
        said.changes
    );
    match said.miss {
        Some(words) => assert_has!(misses(cluster, "verify(model := 'P100')").join("\n"), "phoenix1", words),
        None => assert_has!(db.one("SELECT gpu_config.verify(model := 'P100')"), "verified"),
    }
    assert_has!(misses(cluster, "verify_strict()").join("\n"), "phoenix1", said.strict_miss);
    let (status, shown) = accept(cluster);
    assert_eq!(status, 1, "{shown}");
    assert_has!(shown, "phoenix1");
}

fn check(cluster: &FiveHosts, break_it: impl FnOnce(), said: &Said) {
    assert_healthy(cluster);
    break_it();
    assert_said(cluster, said);
}

/// Every row that leaves the segments running.
pub const ROWS: [fn(&FiveHosts); 9] = [
    healthy_cluster_is_accepted,
    hung_probe,
    missing_probe,
    probe_of_each_earlier_release,
    vanished_card,
    lost_card,
    odd_host,
    no_gpu_at_all,
    artificial_devices,
];

#[apply(case)]
fn healthy_cluster_is_accepted(cluster: &FiveHosts) {
    assert_healthy(cluster);
    assert_eq!(cluster.db().rows("SELECT * FROM gpu_config.changes('baseline')"), [""; 0]);
    assert_eq!(cluster.db().rows("SELECT gpu_config.summary()").last().unwrap(), "In use/total: 0/20 (0.0%)");
    let (status, shown) = accept(cluster);
    assert_eq!(status, 0, "{shown}");
}

#[apply(case)]
fn hung_probe(cluster: &FiveHosts) {
    let host = &cluster.hosts[1];
    let hang = || host.set("faults/init", "hang").configure("gpu_config.timeout = '500ms'\ngpu_config.max_errors = 0");
    check(cluster, hang, &unread(&["phoenix1|host_unreadable"], "timeout", "could not be read (timeout)"));
    eventually("the workers end", || !host.calls("init").into_iter().any(is_alive));
}

#[apply(case)]
fn missing_probe(cluster: &FiveHosts) {
    let remove = || std::fs::remove_file(cluster.hosts[1].folder.join("gphome/bin/gpu-probe")).unwrap();
    check(cluster, remove, &unread(&["phoenix1|host_unreadable"], "probe_failed", "gave no report"));
}

#[apply(case)]
fn probe_of_each_earlier_release(cluster: &FiveHosts) {
    // The module gives state_dir as a flag, which an old probe refuses.
    let cause = if cluster.is_citus() { "gave no report" } else { "is too old" };
    let said = unread(&["phoenix1|host_unreadable"], "probe_failed", cause);
    for old_probe in release::ALL.map(release::probe) {
        cluster.reset();
        check(cluster, || cluster.replace_probe(1, &format!("exec {} \"$@\"", old_probe.display())), &said);
        let mut db = cluster.db();
        assert_eq!(db.listing("nvidia").len(), 16);
        assert_has!(db.warnings().concat(), "phoenix1", cause, "Install the new files");
        for view in ["devices", "links", "holders", "device_details", "fences", "metrics", "host_settings"] {
            assert_eq!(db.rows(&format!("SELECT * FROM gpu_config.{view} WHERE hostname = 'phoenix1'")), [""; 0]);
            assert_has!(db.warnings().concat(), "phoenix1", "Install the new files");
        }
        let checks = db.one("SELECT check_id, outcome, hint FROM gpu_config.checks WHERE hostname = 'phoenix1'");
        assert_has!(checks, "host_unreadable|failed|Install the new files");
    }
}

#[apply(case)]
fn vanished_card(cluster: &FiveHosts) {
    let mut said = Said {
        problems: &["phoenix1|fewer_devices"],
        host_status: "ok",
        summary_ends: "In use/total: 0/19 (0.0%)",
        changes: &["removed|1"],
        miss: None,
        strict_miss: "it has 3 devices, where the usual count is 4",
    };
    check(cluster, || cluster.hosts[1].reset(&gpus_of_host(1, 3)), &said);

    cluster.configure("gpu_config.expected_devices = 4");
    said.problems = &["phoenix1|devices_missing", "phoenix1|fewer_devices"];
    said.host_status = "degraded";
    said.miss = Some("where 4 are expected");
    assert_said(cluster, &said);
}

#[apply(case)]
fn lost_card(cluster: &FiveHosts) {
    let said = Said {
        problems: &["phoenix1|device_lost"],
        host_status: "degraded",
        summary_ends: "Unhealthy/total: 1/20 (5.0%)",
        changes: &["changed|1"],
        miss: Some("nvidia device 2 is lost"),
        strict_miss: "nvidia device 2 is lost",
    };
    check(cluster, || _ = cluster.hosts[1].set("gpus/2/faults/handle", code(15)), &said);
}

#[apply(case)]
fn odd_host(cluster: &FiveHosts) {
    let said = Said {
        problems: &["phoenix1|driver_differs"],
        host_status: "ok",
        summary_ends: "In use/total: 0/20 (0.0%)",
        changes: &["changed|4"],
        miss: None,
        strict_miss: "it has driver 550.54.14, where other hosts have driver 535.104.05",
    };
    check(cluster, || _ = cluster.hosts[1].set("driver", "550.54.14"), &said);
}

#[apply(case)]
fn no_gpu_at_all(cluster: &FiveHosts) {
    let said = Said {
        problems: &[],
        host_status: "no_devices",
        summary_ends: "In use/total: 0/0",
        changes: &["removed|20"],
        miss: Some("no checked host has a working device"),
        strict_miss: "no checked host has a working device",
    };
    check(cluster, || cluster.hosts.iter().for_each(|host| host.reset(&gpus(0))), &said);
    assert_has!(cluster.db().one("SELECT gpu_config.verify()"), "devices 0");
}

#[apply(case)]
fn artificial_devices(cluster: &FiveHosts) {
    let said = Said {
        problems: &[],
        host_status: "ok",
        summary_ends: "In use/total: 0/20 (0.0%)",
        changes: &["changed|20"],
        miss: Some("is Artificial, not P100"),
        strict_miss: "its devices are artificial",
    };
    check(cluster, || cluster.configure("gpu_config.artificial_devices = 4"), &said);
}

/// Greenplum and Citus have tests of their own for this, with real servers.
#[apply(case)]
fn hosts_that_the_catalog_has_lost() {
    let cluster = FiveHosts::through_a_shell(&harness::server::pg_config());
    let in_the_catalog = |change: &str| {
        cluster.db().rows(&format!("UPDATE gpu_config._nodes SET {change} WHERE hostname = 'phoenix1'"));
    };
    assert_healthy(&cluster);
    in_the_catalog("role = 'mirror', is_probed = false, takes_work = false");
    assert_has!(cluster.db().one("SELECT gpu_config.verify_strict(4)"), "hosts 4, devices 16");
    in_the_catalog("has_failed_over = true");
    assert_said(&cluster, &FAILED_OVER);
    in_the_catalog("is_down = true");
    assert_said(&cluster, &DEAD);
}
