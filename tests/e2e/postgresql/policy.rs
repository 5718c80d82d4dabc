//! Expecting, fencing and accepting on one server.

use harness::db::Db;
use harness::host::{code, uuid};
use serde_json::json;

use super::server;

#[apply(case)]
fn shortfall_is_an_error_with_no_baseline() {
    let (host, server) = server(3);
    let mut db = server.db();
    db.rows("SET gpu_config.expected_devices = ' 4 '");
    assert_eq!(db.one("SELECT check_id, severity FROM gpu_config.problems"), "devices_missing|error");
    assert_has!(db.fails("SELECT gpu_config.verify()", "55000"), "3 working or fenced devices, where 4 are expected");
    db.rows("SET gpu_config.expected_devices = '3'");
    assert_eq!(db.one("SELECT gpu_config.verify_strict()"), "verified: hosts 1, devices 3");

    host.set("gpus/1/faults/handle", code(15));
    db.fails("SELECT gpu_config.verify()", "55000");
    db.rows("SET gpu_config.excluded_devices = '0000:1B:00.0'");
    assert_eq!(db.one("SELECT gpu_config.verify_strict()"), "verified: hosts 1, devices 2");
}

#[apply(case)]
fn uuid_that_the_server_lacks_is_named() {
    let (_host, server) = server(1);
    let mut db = server.db();
    db.rows(&format!("SET gpu_config.excluded_devices = '{}'", uuid(7)));
    assert_has!(db.one("SELECT check_id, detail FROM gpu_config.problems"), "named_uuid_missing", uuid(7));
}

#[apply(case)]
fn ordinary_user_cannot_accept_fence_or_expect() {
    let (host, server) = server(2);
    host.set("gpus/0/ecc_errors", 1);
    server.db().rows("CREATE USER eve");
    for (name, value) in
        [("accepted_problems", "ecc_uncorrectable"), ("excluded_devices", "0"), ("expected_devices", "9")]
    {
        // Before the module is loaded, the server takes any value for later.
        let mut eve = server.db_as("eve", "postgres");
        eve.rows(&format!("SET gpu_config.{name} = '{value}'"));
        assert_eq!(eve.one("SELECT check_id FROM gpu_config.problems"), "ecc_uncorrectable");
        eve.fails(&format!("SET gpu_config.{name} = '{value}'"), "42501");
        eve.fails(&format!("SELECT set_config('gpu_config.{name}', '{value}', true)"), "42501");

        let options = format!("-c gpu_config.{name}={value}");
        let mut eve = Db::try_connect(server.folder(), server.port, "eve", "postgres", &options).unwrap();
        eve.fails("SELECT gpu_config.verify()", "55000");
        assert_eq!(eve.one("SELECT status FROM gpu_config.hosts"), "bad_setting");
    }
}

#[apply(case)]
fn paths_are_for_superusers_and_pg_monitor() {
    let (_host, server) = server(0);
    server.db().rows("CREATE USER eve; CREATE USER watcher IN ROLE pg_monitor");
    let withheld = "SELECT name FROM gpu_config.host_settings WHERE value IS NULL ORDER BY name COLLATE \"C\"";
    assert_eq!(server.db_as("watcher", "postgres").rows(withheld), [""; 0]);
    let mut eve = server.db_as("eve", "postgres");
    assert_eq!(eve.rows(withheld), ["host_root", "nvidia_smi_path", "nvml_path", "state_dir"]);
    assert!(!eve.one("SELECT gpu_config._run_probe('--settings')").contains('/'));
}

#[apply(case)]
fn activity_has_the_privileges_of_processes() {
    let (host, server) = server(1);
    host.set("gpus/0/processes", json!([[4_000_001, 1]]));
    server.db().rows("CREATE USER eve; CREATE USER watcher IN ROLE pg_monitor");
    assert_eq!(
        server.db_as("watcher", "postgres").one("SELECT pid, session_pid FROM gpu_config.activity"),
        "4000001|null"
    );
    for closed in ["activity", "_ask_if_granted('--processes')", "_ask_nodes('--processes')", "_ask_nodes_as_owner('')"]
    {
        server.db_as("eve", "postgres").fails(&format!("SELECT * FROM gpu_config.{closed}"), "42501");
    }
}
