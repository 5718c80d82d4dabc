//! One value of each setting serves the whole cluster.

use harness::five_hosts::FiveHosts;
use harness::host::{code, uuid_on_host};
use serde_json::json;

use super::{misses, problems};

#[apply(case)]
fn fenced_card_stays_in_devices_and_leaves_all_else(cluster: &FiveHosts) {
    cluster.make_even();
    cluster.hosts[3].set("gpus/1/ecc_errors", 2);
    assert_eq!(problems(cluster), ["phoenix3|ecc_uncorrectable"]);

    let bad_card = uuid_on_host(3, 1);
    cluster.configure(&format!("gpu_config.excluded_devices = ' \"{}\" ,'", bad_card.to_uppercase()));
    let mut db = cluster.db();
    assert_eq!(problems(cluster), [""; 0]);
    assert_has!(db.one("SELECT gpu_config.verify_strict()"), "devices 19");
    assert_eq!(db.one("SELECT uuid, status FROM gpu_config.devices WHERE NOT allowed"), format!("{bad_card}|degraded"));
    assert_eq!(db.listing("nvidia").len(), 19);
    db.rows("SELECT gpu_config.place_segments('placed', 1)");
    let placed = db.rows("SELECT visible_devices FROM placed");
    assert_eq!((placed.len(), placed.contains(&bad_card)), (19, false));
    let warnings = db.warnings();
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_has!(warnings[0], "host \"phoenix3\": segment ", "gets no device");
    assert!(db.rows("SELECT gpu_config.summary()").contains(&"Fenced: 1".into()));
}

#[apply(case)]
fn accepted_for_a_device_a_host_or_all(cluster: &FiveHosts) {
    cluster.make_even();
    for (host, gpu) in [(0, 0), (0, 1), (4, 0)] {
        cluster.hosts[host].set(&format!("gpus/{gpu}/thermal_slowdown"), true);
    }
    let outcomes = "SELECT outcome FROM gpu_config.checks WHERE check_id = 'thermal_slowdown' AND outcome <> 'passed'
                    ORDER BY hostname, pci_bus_id";
    for (accepted, expected) in [
        (format!("thermal_slowdown:{}", uuid_on_host(0, 1)), ["failed", "accepted", "failed"]),
        ("thermal_slowdown:0000:1a:00.0@phoenix4".into(), ["failed", "failed", "accepted"]),
        ("thermal_slowdown@phoenix0".into(), ["accepted", "accepted", "failed"]),
        ("THERMAL_SLOWDOWN".into(), ["accepted"; 3]),
    ] {
        cluster.configure(&format!("gpu_config.accepted_problems = '{accepted}'"));
        let (mut db, left) = (cluster.db(), expected.iter().filter(|outcome| **outcome == "failed").count());
        assert_eq!(db.rows(outcomes), expected);
        assert_eq!(problems(cluster).len(), left);
        assert_eq!(db.rows("SELECT 1 FROM gpu_config.devices WHERE status <> 'ok'").len(), left);
        assert_eq!(db.try_rows("SELECT gpu_config.verify_strict()").is_ok(), left == 0);
    }
}

#[apply(case)]
fn mistakes_are_reported_by_name(cluster: &FiveHosts) {
    cluster.make_even();
    let stranger = uuid_on_host(9, 0);
    for (setting, value, check_id, words) in [
        ("excluded_devices", stranger.as_str(), "named_uuid_missing", stranger.as_str()),
        ("accepted_problems", &format!("ecc_off:{stranger}"), "named_uuid_missing", &stranger),
        ("excluded_devices", "0000:99:00.0@phoenix0", "named_device_missing", "0000:99:00.0"),
        ("expected_devices", "4, 2@pheonix1", "named_host_missing", "@pheonix1"),
    ] {
        cluster.configure(&format!("gpu_config.{setting} = '{value}'"));
        assert_eq!(problems(cluster), [format!("phoenix0|{check_id}")]);
        assert_has!(misses(cluster, "verify_strict()").concat(), words);
    }
    cluster.configure("gpu_config.accepted_problems = 'ecc_of'");
    assert_has!(
        misses(cluster, "verify_strict()").concat(),
        "\"ecc_of\" of gpu_config.accepted_problems is not the id"
    );
    assert_eq!(cluster.db().listing("nvidia").len(), 20);
    for (value, words) in
        [("device_lost", "device_lost cannot be accepted"), ("host_down@phoenix1", "host_down cannot be accepted")]
    {
        cluster.configure(&format!("gpu_config.accepted_problems = '{value}'"));
        assert_has!(misses(cluster, "verify()")[0], "bad_setting", words);
    }
}

#[apply(case)]
fn host_settings_shows_what_each_probe_used(cluster: &FiveHosts) {
    cluster.configure("gpu_config.allowed_devices = '0@phoenix0, 1@Phoenix0, none@phoenix3'");
    let mut db = cluster.db();
    assert_eq!(
        db.rows(
            "SELECT hostname, machine_name, value FROM gpu_config.host_settings
             WHERE name = 'allowed_devices' AND hostname IN ('phoenix0', 'phoenix1', 'phoenix3') ORDER BY 1"
        ),
        ["phoenix0|phoenix0|0,1", "phoenix1|phoenix1|auto", "phoenix3|phoenix3|none"]
    );
    assert_eq!(db.listing("nvidia").len(), 8);
    assert_eq!(db.one("SELECT mode FROM gpu_config.hosts WHERE hostname = 'phoenix3'"), "none");
    let root = "SELECT value FROM gpu_config.host_settings WHERE name = 'host_root' AND hostname = 'phoenix4'";
    assert_eq!(db.one(root), cluster.hosts[4].root().to_str().unwrap());
}

#[apply(case)]
fn unknown_use_is_not_shown_as_none(cluster: &FiveHosts) {
    cluster.hosts[0].set("gpus/0/faults", json!({ "processes": code(3) }));
    let lines = cluster.db().rows("SELECT gpu_config.summary()");
    assert_eq!(lines[lines.len() - 2..], ["In use/total: ?/14", "Use is not known on: phoenix0"]);
}

#[apply(case)]
fn misspelled_setting_is_a_problem(cluster: &FiveHosts) {
    cluster.make_even();
    cluster.hosts[3].configure("gpu_config.exclude_devices = '1'");
    let problem = cluster.db().one("SELECT hostname, check_id, detail FROM gpu_config.problems");
    assert_has!(problem, "phoenix3|unknown_setting|gpu_config.exclude_devices");
}

#[apply(case)]
fn no_public_answer_has_a_private_path(cluster: &FiveHosts) {
    cluster.hosts[1].set("faults/init", harness::host::code(999));
    // Only a module knows who asks, and shows a superuser the paths.
    let mut db = cluster.db();
    if cluster.is_citus() {
        db.rows("DROP ROLE IF EXISTS onlooker; CREATE USER onlooker");
        db = cluster.db_as("onlooker", "postgres");
    }
    let mut said = String::new();
    for relation in ["_probe_status", "_probe_nvidia", "checks", "hosts"] {
        said += &db.rows(&format!("SELECT * FROM gpu_config.{relation}")).concat();
    }
    assert!(said.contains("_path>"));
    for host in &cluster.hosts {
        let leak = said.find(&format!("{}/", host.folder.display()));
        assert_eq!(leak.map(|at| &said[at.saturating_sub(80)..at]), None);
    }
}
