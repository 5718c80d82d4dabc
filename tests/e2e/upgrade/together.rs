//! A site that began with any release, and has gathered a fence, a failed test and a history on its way to this one.

use std::path::Path;

use harness::greenplum_cluster::{self, Greenplum};
use harness::host::{Host, gpus_of_host, uuid_on_host};
use harness::release;
use harness::server::{SUPERUSER, Server, pg_config};
use harness::workspace::{Stage, run};

use super::{new_database, stage_release};

const PROBLEMS: &str = "SELECT check_id, uuid FROM gpu_config.problems";
const HISTORY: &str = "
    SELECT taken, uuid, value FROM gpu_history.samples WHERE name = 'up' ORDER BY 1, 2;
    SELECT check_id, uuid, first_seen, cleared_at FROM gpu_history.incidents ORDER BY 1, 2";

/// One database stays on the first release until the end, and one follows to 0.3.0, which stores the rest.
fn check(server: &Server, host: &Host, number: usize, stage: &Stage) {
    let uuid = |index| uuid_on_host(number, index);
    new_database(server, "behind");
    new_database(server, "current");
    release::install(release::THIRD, stage);
    let mut db = server.db_as(SUPERUSER, "current");
    db.rows("ALTER EXTENSION gpu_config UPDATE");
    db.rows("CREATE EXTENSION gpu_history");
    host.set("gpus/1/cuda/wrong_result", true);
    db.rows("SELECT gpu_config.test_devices('tested'); SELECT gpu_history.take_sample()");
    host.set("gpus/1/cuda/wrong_result", false);
    let (problems, history) = (db.rows(PROBLEMS), db.rows(HISTORY));
    assert_eq!(problems, [format!("test_wrong_results|{}", uuid(1))]);
    assert_eq!(history.len(), 4, "{history:?}");

    run(stage.make().arg("install-files"));
    for database in ["behind", "current"] {
        let mut db = server.db_as(SUPERUSER, database);
        assert_eq!(db.rows(PROBLEMS), problems);
        db.rows("ALTER EXTENSION gpu_config UPDATE");
        assert_eq!(db.rows(PROBLEMS), problems);
        assert_eq!(db.one("SELECT uuid, state FROM gpu_config.fences"), format!("{}|present", uuid(0)));
        db.fails(&format!("SELECT gpu_config.unfence('{}')", uuid(0)), "55000");
        db.rows("SELECT gpu_config.place_segments('placed')");
        assert_eq!(db.one("SELECT visible_devices FROM placed"), uuid(2));
    }

    let mut db = server.db_as(SUPERUSER, "current");
    db.rows("ALTER EXTENSION gpu_history UPDATE");
    assert_eq!(db.rows(HISTORY), history);
    db.rows("SELECT gpu_config.test_devices('retested'); SELECT gpu_history.take_sample()");
    assert_eq!(db.rows(PROBLEMS), [""; 0]);
    assert_eq!(db.one("SELECT count(*), count(cleared_at) FROM gpu_history.incidents"), "1|1");
}

/// A segment takes 0.3.0's failed tests from every server of this machine. So no other test may have the host's number.
fn from_each_release(pg_config: &Path, number: usize, run_on: fn(&Host, usize, &Stage)) {
    for commit in release::ALL {
        let host = Host::new(&gpus_of_host(number, 3)).without_state_dir();
        host.configure(&format!("gpu_config.excluded_devices = '{}'", uuid_on_host(number, 0)));
        run_on(&host, number, &stage_release(commit, pg_config));
    }
}

#[apply(case)]
fn on_postgresql() {
    from_each_release(&pg_config(), 0x32, |host, number, stage| {
        let mut server = Server::prepare(&stage.bin, host);
        server.start();
        check(&server, host, number, stage);
    });
}

#[apply(case)]
fn on_greenplum() {
    from_each_release(&greenplum_cluster::pg_config(), 0x33, |host, number, stage| {
        check(&Greenplum::start(&stage.bin, &[("sdw1", host)], &[]).coordinator, host, number, stage);
    });
}
