//! One server whose SQL, module and probe are not all of this version.

use harness::host::{Host, gpus, instance, mig_uuid, uuid};
use harness::release;
use harness::server::{Server, pg_config};
use harness::workspace::{Stage, run};
use serde_json::json;

/// A server that has the SQL of 0.3.0 and today's files.
fn with_new_files(host: &Host) -> Server {
    let stage = Stage::of(&pg_config());
    release::install(release::THIRD, &stage);
    let mut server = Server::prepare(&stage.bin, host);
    server.start();
    server.db().rows("CREATE EXTENSION gpu_config");
    run(stage.make().arg("install-files"));
    server
}

#[apply(case)]
fn released_sql_claims_and_takes_every_new_key() {
    let host = Host::new(&gpus(4));
    host.set("gpus/1/processes", json!([[4_000_001, 1]])).set("gpus/3/mig", json!([instance("1g.5gb", 0)]));
    host.configure("gpu_config.excluded_devices = '0'");
    let server = with_new_files(&host);
    let (mut first, mut second) = (server.db(), server.db());
    let claim = "SELECT (gpu_config.claim_devices())[1]";
    assert_eq!([first.one(claim), second.one(claim)], [uuid(2), mig_uuid(0)]);
    assert_has!(server.db().fails(claim, "53000"), "0 of this host's 3 suitable devices");
    assert_eq!(first.one("SELECT status, devices FROM gpu_config.hosts"), "ok|4");
}

#[apply(case)]
fn old_probe_gives_no_device_to_a_claim() {
    let host = Host::new(&gpus(2)).without_state_dir();
    let server = with_new_files(&host);
    let mut db = server.db();
    db.rows("ALTER EXTENSION gpu_config UPDATE");
    std::fs::rename(release::probe(release::THIRD), server.bin.join("gpu-probe")).unwrap();
    assert_has!(db.fails("SELECT gpu_config.claim_devices()", "38000"), "gpu-probe 0.3.0", "Install the new files");
    assert_has!(db.one("SELECT status, detail FROM gpu_config.hosts"), "probe_failed|gpu-probe 0.3.0 is too old");
}
