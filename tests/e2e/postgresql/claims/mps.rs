//! A card in exclusive mode, whose one process is an idle MPS server.

use std::fs;

use serde_json::json;

use super::{call, claim, server};

#[apply(case)]
fn shares_are_granted_only_where_the_server_can_be_reached() {
    let (host, server) = server(1);
    let mut db = server.db();
    let own_status = fs::read_to_string(format!("/proc/{}/status", db.one("SELECT pg_backend_pid()"))).unwrap();
    host.write("proc/4100/comm", "nvidia-cuda-mps\n");
    host.write("proc/4100/status", &own_status);
    host.set("gpus/0/compute_mode", 3).set("gpus/0/processes", json!([[4100, 30]])).set("gpus/0/used_mib", 33);
    assert_has!(db.fails(&call("1, 4"), "53000"), "MPS");
    assert_eq!(db.one("SELECT in_use FROM gpu_config.devices"), "f");

    host.write("tmp/nvidia-mps/control", "");
    let mut other = server.db();
    assert_eq!(claim(&mut db, "1, 4"), claim(&mut other, "1, 10"));
    server.db().fails(&call("1, 4"), "53000");

    let uid_line = own_status.lines().find(|line| line.starts_with("Uid:")).unwrap();
    host.write("proc/4100/status", own_status.replace(uid_line, "Uid:\t7\t7\t7\t7"));
    server.db().fails(&call("1, 1"), "53000");
}
