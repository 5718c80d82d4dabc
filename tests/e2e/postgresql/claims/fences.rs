//! What `set_visible_devices` says of a device that should get no work.

use harness::host::{code, uuid};

use super::server;

fn set(id: &str) -> String {
    format!("SELECT gpu_config.set_visible_devices('nvidia', '{{{id}}}')")
}

#[apply(case)]
fn fenced_device_is_refused_and_a_doubtful_one_is_named() {
    let (host, server) = server(4);
    host.reload_on_configure(server.pid());
    host.set("gpus/2/ecc_errors", 1)
        .configure("gpu_config.excluded_devices = '1'\ngpu_config.allowed_devices = '0,1,2'");
    let mut db = server.db();
    for id in ["1", &uuid(1), &uuid(1)[..8], "0,1"] {
        assert_has!(db.fails(&set(id), "55000"), uuid(1), "fenced");
    }
    db.rows(&set("0"));
    assert_eq!(db.warnings(), [""; 0]);
    for (id, words) in [("2", "is degraded"), ("3", "is not allowed"), ("7", "names no device")] {
        db.rows(&set(id));
        assert_has!(db.warnings().concat(), words);
    }
    host.set("faults/init", code(18));
    assert_has!(db.fails(&set("1"), "55000"), "could not read this host's devices");
    assert_eq!(db.one("SELECT gpu_config.visible_devices('nvidia')"), "{7}");
}
