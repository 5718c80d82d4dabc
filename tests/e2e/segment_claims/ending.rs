//! A claim, and a burn-in, end with their session, however that ends.

use std::thread;

use harness::db::Db;
use harness::greenplum_cluster::{self, Greenplum, await_recovery};
use harness::host::{Host, gpus_of_host};
use harness::processes::parent;
use harness::server::SUPERUSER;
use harness::workspace::{eventually, is_alive};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{RELEASE, Site, call, claim, count};

pub fn connect_after_a_crash(cluster: &Greenplum, database: &str) -> Db {
    let (server, mut db) = (&cluster.coordinator, None);
    eventually("the cluster takes queries", || {
        db = Db::try_connect(server.folder(), server.port, SUPERUSER, database, "").ok();
        db.as_mut().is_some_and(|db| db.try_rows("SELECT 1 FROM gp_dist_random('gp_id')").is_ok())
    });
    db.unwrap()
}

#[apply(case)]
fn claim_outlasts_errors_and_idleness_and_not_its_session_on_greenplum() {
    let mut site = Site::new();
    let (mut job, mut db) = (site.db(), site.db());
    claim(&mut job, "NULL");
    job.rows("DROP TABLE mine; SET gp_vmem_idle_resource_timeout = 50");
    job.fails("SELECT 1 / (gp_segment_id - 1) FROM gp_dist_random('gp_id')", "22012");
    job.rows("SET statement_timeout = '300ms'");
    job.fails("SELECT pg_sleep(60) FROM gp_dist_random('gp_id')", "57014");
    db.rows("SELECT pg_sleep(1)");
    assert_eq!(count(&mut db, "granted"), 8);
    drop(job);
    claim(&mut db, "NULL, '1 minute'");

    kill(Pid::from_raw(db.one("SELECT pg_backend_pid()").parse().unwrap()), Signal::SIGKILL).unwrap();
    eventually("the session has ended", || db.try_rows("SELECT 1").is_err());
    claim(&mut connect_after_a_crash(&site.cluster, "postgres"), "NULL, '1 minute'");
    site.cluster.coordinator.stop(Signal::SIGQUIT);
}

#[apply(case)]
fn claim_ends_with_a_restart_and_with_a_promoted_standby_on_greenplum() {
    let mut site = Site::new();
    let mut job = site.db();
    claim(&mut job, "NULL");
    let cluster = &mut site.cluster;
    cluster.coordinator.stop(Signal::SIGQUIT);
    for segment in &mut cluster.primaries {
        segment.stop(Signal::SIGQUIT);
        greenplum_cluster::launch_segment(segment);
        segment.await_connections(greenplum_cluster::utility_mode());
    }
    greenplum_cluster::launch_coordinator(&mut cluster.coordinator);
    let mut job = connect_after_a_crash(cluster, "postgres");
    claim(&mut job, "NULL");

    cluster.promote_a_standby();
    let mut db = connect_after_a_crash(cluster, "postgres");
    claim(&mut db, "NULL, '1 minute'");
    assert_eq!([count(&mut db, "true"), count(&mut db, "pid = pg_backend_pid()")], [8, 8]);
}

#[apply(case)]
fn failover_ends_the_claim_and_the_job_is_told_on_greenplum() {
    let hosts = [0, 1].map(|number| Host::new(&gpus_of_host(number, 2)));
    let seats = [("sdw0", &hosts[0]), ("sdw1", &hosts[1])];
    let mut cluster = Greenplum::start(&greenplum_cluster::staged(), &seats, &[seats[1], seats[0]]);
    let mut job = cluster.coordinator.db();
    job.rows("CREATE EXTENSION gpu_config");
    assert_eq!(claim(&mut job, "1"), "00 10");
    cluster.fail_over(1);
    let mut db = cluster.coordinator.db();
    assert_eq!(db.rows("SELECT hostname FROM gpu_config.claims"), ["sdw0"]);

    await_recovery(&mut job);
    job.fails("TABLE mine", "42P01");
    eventually("its processes have ended", || count(&mut db, "true") == 0);
    job.rows(RELEASE);
    assert_has!(job.warnings().concat(), "claim again");
    assert_eq!(claim(&mut job, "1"), "00 01");
}

#[apply(case)]
fn burn_in_ends_with_a_killed_segment_process_on_greenplum() {
    let mut site = Site::new();
    site.hosts.iter().for_each(|host| _ = host.set("trace", true));
    let mut db = site.db();
    thread::scope(|scope| {
        scope.spawn(|| db.try_rows("SELECT gpu_config.burn_in('burnt', '1 hour')").unwrap_err());
        eventually("the load runs", || site.hosts.iter().all(|host| !host.calls("memory_speed").is_empty()));
        let mut process = site.hosts[1].calls("cuInit")[0];
        while parent(process) != site.cluster.primaries[2].pid() {
            process = parent(process);
        }
        kill(Pid::from_raw(process), Signal::SIGKILL).unwrap();
    });
    eventually("the workers have ended", || !site.hosts.iter().flat_map(|host| host.calls("cuInit")).any(is_alive));
    connect_after_a_crash(&site.cluster, "postgres").rows(&call("NULL, '1 minute'"));
    site.cluster.primaries[2].stop(Signal::SIGQUIT);
}
