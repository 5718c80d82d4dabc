//! What needs a Citus cluster of its own. The tests of `cluster` run on Citus as well.

use harness::citus_cluster::{self, Citus};
use harness::db::{Db, READERS};
use harness::five_hosts::fixture;
use harness::host::{Host, gpus_of_host, uuid_on_host};
use harness::workspace::{eventually, is_alive, run};
use harness::{five_hosts, release};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::manual;

mod claims;

const STATUSES: &str = "SELECT hostname, status FROM gpu_config.hosts WHERE hostname <> 'phoenix-m' ORDER BY 1";

fn three_hosts() -> [Host; 3] {
    [0, 1, 2].map(|number| Host::new(&gpus_of_host(number, 2)))
}

fn seats(hosts: &[Host]) -> Vec<(&'static str, &Host)> {
    ["w0", "w1", "w2", "w3", "w4"].into_iter().zip(hosts).collect()
}

fn start(hosts: &[Host]) -> (Citus, Db) {
    let cluster = Citus::start(&citus_cluster::staged(), &seats(hosts));
    let mut db = cluster.coordinator.db();
    db.rows("CREATE EXTENSION gpu_config");
    (cluster, db)
}

fn driver_starts(hosts: &[Host]) -> Vec<usize> {
    hosts.iter().map(|host| host.calls("init").len()).collect()
}

#[apply(case)]
fn madlibs_run_joins_pg_dist_node() {
    let hosts = [0, 1, 2, 3, 4].map(|number| Host::new(&five_hosts::scenario(number)));
    let (_cluster, mut db) = start(&hosts);
    db.rows("SELECT gpu_configuration('host_gpu_mapping', 'nvidia')");
    let rows =
        db.rows("SELECT gpu_descr FROM host_gpu_mapping JOIN pg_dist_node ON nodename = hostname ORDER BY nodeid, 1");
    let listed = |row: csv::StringRecord| format!("GPU {}: {} (UUID: {})", &row[1], &row[2], &row[3]);
    assert_eq!((rows.len(), rows), (14, fixture().into_iter().map(listed).collect()));
}

#[apply(case)]
fn gpu_config_may_come_first_and_alone_nothing_changes() {
    let hosts = three_hosts();
    let bin = citus_cluster::staged();
    let [coordinator, worker] = [0, 1].map(|number| citus_cluster::start_node(&bin, &hosts[number], number + 1));
    let mut db = coordinator.db();
    db.rows("CREATE EXTENSION gpu_config");
    db.rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    db.rows("CREATE EXTENSION citus");
    worker.db().rows("CREATE EXTENSION citus");
    db.rows(&format!("SELECT citus_set_coordinator_host('127.0.0.1', {})", coordinator.port));
    let nodes = "SELECT hostname, role, segments, devices FROM gpu_config.hosts ORDER BY 1";
    assert_eq!(db.rows(nodes), ["localhost|primary|1|2"]);

    db.rows(&format!("SELECT citus_add_node('127.0.0.2', {})", worker.port));
    // Citus copies only the extensions that were created after it.
    let remedy = "CREATE EXTENSION IF NOT EXISTS gpu_config";
    assert_has!(db.one("SELECT hint FROM gpu_config.problems"), remedy, "on the coordinator");
    db.rows(remedy);
    assert_eq!(db.rows(nodes), ["127.0.0.1|coordinator|0|2", "127.0.0.2|primary|1|2"]);
    assert_eq!(db.rows("SELECT change, hostname FROM gpu_config.changes('baseline')"), ["added|127.0.0.2"; 2]);
    assert_eq!(db.one("SELECT gpu_config.verify(2, hosts := '{localhost}')"), "verified: hosts 1, devices 2");
    assert_has!(db.rows("SELECT gpu_config.summary(hosts := '{localhost}')")[1], "127.0.0.1");

    let placed = "SELECT gpu_config.place_segments('t'); SELECT dbid, content FROM t ORDER BY 1; DROP TABLE t";
    assert_eq!(db.rows(placed)[1..], ["2|1"]);
    db.rows(&format!("SELECT citus_set_node_property('127.0.0.1', {}, 'shouldhaveshards', true)", coordinator.port));
    assert_eq!(db.rows(placed)[1..], ["1|0", "2|1"]);
}

#[apply(case)]
fn worker_answers_for_itself() {
    let hosts = three_hosts();
    let (_cluster, mut db) = start(&hosts);
    let on_workers = "SELECT result FROM run_command_on_workers('SELECT hostname || devices FROM gpu_config.hosts')";
    assert_eq!(db.rows(on_workers), ["localhost2"; 3]);
    assert_eq!(driver_starts(&hosts), [1; 3]);
}

#[apply(case)]
fn workers_that_come_and_go_show_at_the_next_call() {
    let hosts = three_hosts();
    let (mut cluster, mut db) = start(&hosts[..2]);
    db.rows("PREPARE p AS SELECT hostname, status, segments, devices FROM gpu_config.hosts WHERE hostname LIKE 'w%' ORDER BY 1");
    assert_eq!(db.rows("EXECUTE p"), ["w0|ok|1|2", "w1|ok|1|2"]);

    cluster.add_worker(("w2", &hosts[2]));
    cluster.add_worker(("w0", &hosts[0]));
    db.rows("SELECT citus_add_secondary_node('w1', 1, 'w0', (SELECT min(nodeport) FROM pg_dist_node WHERE nodename = 'w0'))");
    assert_eq!(db.rows("EXECUTE p"), ["w0|ok|2|2", "w1|ok|1|2", "w2|ok|1|2"]);
    db.rows("SELECT gpu_config.place_segments('t')");
    assert_eq!(db.one("SELECT count(*), count(DISTINCT visible_devices) FROM t"), "4|4");

    let w2 = format!("'w2', {}", cluster.workers[2].port);
    db.rows(&format!("SELECT citus_disable_node({w2}, synchronous := true)"));
    assert_eq!(db.rows("EXECUTE p")[2], "w2|not_probed|0|null");
    assert_eq!(db.one("SELECT hostname, check_id FROM gpu_config.problems"), "w2|host_down");
    assert_has!(db.fails("SELECT gpu_config.verify()", "55000"), "w2", "citus_activate_node");
    db.rows(&format!("SELECT citus_remove_node({w2})"));
    assert_eq!(db.rows("EXECUTE p").len(), 2);
    assert_eq!(db.one("SELECT gpu_config.verify_strict()"), "verified: hosts 3, devices 4");
}

#[apply(case)]
fn sick_worker_costs_no_other_hosts_rows() {
    let hosts = three_hosts();
    let (mut cluster, mut db) = start(&hosts);
    db.rows("SET gpu_config.timeout = '2s'");
    let mut assert_named = |cause: &str, remedy: &str| {
        assert_eq!(db.rows(STATUSES), ["w0|ok", "w1|probe_failed", "w2|ok"]);
        assert_eq!(db.listing("nvidia").len(), 4);
        assert_has!(db.warnings().join("\n"), "host \"w1\"", cause, remedy);
        assert_has!(db.fails("SELECT gpu_config.verify()", "55000"), "w1: could not be read", cause, remedy);
    };
    let worker = &mut cluster.workers[1];
    let postmaster = Pid::from_raw(worker.pid());

    worker.db().rows("SET citus.enable_ddl_propagation = off; DROP EXTENSION gpu_config");
    assert_named("gpu_config", "CREATE EXTENSION");
    worker.db().rows("SET citus.enable_ddl_propagation = off; CREATE EXTENSION gpu_config");

    kill(postmaster, Signal::SIGSTOP).unwrap();
    let hung = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        assert_named("failed to connect", "Start the worker")
    }));
    kill(postmaster, Signal::SIGCONT).unwrap();
    hung.unwrap();

    std::fs::write(worker.data.join("pg_hba.conf"), "local all all trust\n").unwrap();
    kill(postmaster, Signal::SIGHUP).unwrap();
    assert_named("failed to connect", "pg_hba.conf");

    worker.stop(Signal::SIGINT);
    assert_named("failed to connect", "Start the worker");
}

#[apply(case)]
fn silent_workers_cost_no_healthy_one_its_rows() {
    let hosts = [0, 1, 2, 3, 4].map(|number| Host::new(&gpus_of_host(number, 1)));
    let (cluster, mut db) = start(&hosts);
    for worker in &cluster.workers {
        worker.db().rows("ALTER SYSTEM SET authentication_timeout = '1s'");
        worker.db().rows("SELECT pg_reload_conf()");
    }
    let signal_three =
        |signal| cluster.workers[..3].iter().for_each(|worker| kill(Pid::from_raw(worker.pid()), signal).unwrap());
    // The call must end within twice gpu_config.timeout.
    db.rows("SET gpu_config.timeout = '6s'; SET statement_timeout = '12s'");
    signal_three(Signal::SIGSTOP);
    let (statuses, activity) = (db.try_rows(STATUSES), db.try_rows("TABLE gpu_config.activity"));
    signal_three(Signal::SIGCONT);
    assert_eq!(statuses.unwrap(), ["w0|probe_failed", "w1|probe_failed", "w2|probe_failed", "w3|ok", "w4|ok"]);
    activity.unwrap();
}

#[apply(case)]
fn worker_without_the_extension_is_asked_to_call_nothing() {
    let hosts = three_hosts();
    let (cluster, mut db) = start(&hosts);
    let mut worker = cluster.workers[1].db();
    worker.rows(
        "SET citus.enable_ddl_propagation = off; DROP EXTENSION gpu_config; CREATE SCHEMA IF NOT EXISTS gpu_config;
         CREATE SEQUENCE called;
         CREATE FUNCTION gpu_config._run_probe(text) RETURNS text LANGUAGE sql AS $$ SELECT nextval('called')::text $$",
    );
    assert_eq!(db.rows(STATUSES), ["w0|ok", "w1|probe_failed", "w2|ok"]);
    assert_eq!(worker.one("SELECT is_called FROM called"), "f");
}

#[apply(case)]
fn statement_timeout_ends_the_wait_for_a_worker_that_hangs_in_its_query() {
    let hosts = three_hosts();
    let (cluster, mut db) = start(&hosts);
    cluster.workers[1].db().rows(
        "SET citus.enable_ddl_propagation = off;
         CREATE OR REPLACE FUNCTION gpu_config._run_probe(argument text) RETURNS text
         LANGUAGE sql AS 'SELECT pg_sleep(600)::text'",
    );
    db.rows("SET statement_timeout = '2s'");
    db.fails(STATUSES, "57014");
    let sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("the worker's query has ended too", || cluster.workers[1].db().one(sleeping) == "0");
}

#[apply(case)]
fn workers_are_asked_together_and_cancel_leaves_no_probe() {
    let hosts = three_hosts();
    let (cluster, mut db) = start(&hosts);
    hosts.iter().for_each(|host| _ = host.set("faults/init/sleep_ms", 5000));
    let cancel = db.canceller();
    std::thread::scope(|scope| {
        scope.spawn(|| db.fails("SELECT gpu_configuration('t')", "57014"));
        eventually("every driver is entered", || driver_starts(&hosts) == [1; 3]);
        cancel();
    });
    assert!(hosts.iter().all(|host| host.calls("shutdown").is_empty()));
    db.rows("SET statement_timeout = 300");
    db.fails("SELECT * FROM gpu_config.devices", "57014");
    let asking = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT gpu_config._run_probe%'";
    eventually("no worker is still asked", || cluster.workers.iter().all(|worker| worker.db().one(asking) == "0"));
    eventually("no probe is left", || !hosts.iter().flat_map(|host| host.calls("init")).any(is_alive));
}

#[apply(case)]
fn global_pid_cancels_the_query_that_holds_a_gpu() {
    let hosts = three_hosts();
    let (cluster, mut db) = start(&hosts);
    db.rows("CREATE TABLE images (id int); SELECT create_distributed_table('images', 'id', shard_count := 3)");
    db.rows("INSERT INTO images SELECT generate_series(1, 30)");
    let mut client = cluster.coordinator.db();
    let client_ids = client.one("SELECT pg_backend_pid(), citus_backend_gpid()");
    std::thread::scope(|scope| {
        scope.spawn(|| client.fails("SELECT pg_sleep(60 + id) FROM images", "57014"));
        let sleeping = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        eventually("the worker runs its part", || !cluster.workers[1].db().rows(sleeping).is_empty());
        let pid: u32 = cluster.workers[1].db().one(sleeping).parse().unwrap();
        hosts[1].show_process(pid);
        hosts[1].set("gpus/0/processes", json!([[pid, 1]]));
        // The same pid on another host is another process.
        hosts[2].set("gpus/0/processes", json!([[pid, 1]]));
        let found = db.rows(
            "SELECT hostname, query LIKE '%pg_sleep%', session_pid, global_pid FROM gpu_config.activity ORDER BY 1",
        );
        db.rows("SELECT pg_cancel_backend(global_pid) FROM gpu_config.activity WHERE hostname = 'w1'");
        assert_eq!(found, [format!("w1|t|{client_ids}"), "w2|null|null|null".into()]);
    });
}

#[apply(case)]
fn privileges_are_those_of_one_server() {
    let hosts = three_hosts();
    let (cluster, mut db) = start(&hosts);
    hosts[1].set("gpus/0/processes", json!([[4_000_001, 1]]));
    db.rows("CREATE USER ann");
    db.rows("CREATE USER watcher IN ROLE pg_monitor");
    db.rows("GRANT CREATE ON SCHEMA public TO ann");
    db.rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices; GRANT SELECT ON baseline TO PUBLIC");
    let mut ann = cluster.coordinator.db_as("ann", "postgres");
    assert_eq!(ann.listing("nvidia").len(), 6);
    ann.rows("SET default_transaction_read_only = on");
    for reader in &READERS[..READERS.len() - 2] {
        if ["processes", "activity", "holders", "claims"].iter().any(|view| reader.ends_with(view)) {
            ann.fails(&format!("SELECT * FROM {reader}"), "42501");
        } else {
            ann.rows(&format!("SELECT * FROM {reader}"));
        }
    }
    assert_eq!(ann.warnings(), [""; 0]);
    assert_eq!(ann.one("SELECT count(value) FROM gpu_config.host_settings WHERE name = 'host_root'"), "0");
    ann.rows("SET default_transaction_read_only = off");
    for closed in ["test_devices('t')", "_ask_if_granted('--test=quick')", "_ask_nodes_as_owner('--processes')"] {
        ann.fails(&format!("SELECT gpu_config.{closed}"), "42501");
    }
    let on_workers = "SELECT success FROM run_command_on_workers('SELECT gpu_config._run_process_probe()')";
    assert_eq!(ann.rows(on_workers), ["f"; 3]);

    let mut watcher = cluster.coordinator.db_as("watcher", "postgres");
    assert_eq!(watcher.one("SELECT hostname, pid FROM gpu_config.processes"), "w1|4000001");
    db.rows("GRANT EXECUTE ON FUNCTION gpu_config.test_devices(text, text) TO ann");
    ann.rows("SELECT gpu_config.test_devices('t')");
    assert_eq!(ann.one("SELECT count(*) FROM t WHERE outcome = 'passed'"), "20");
}

#[apply(case)]
fn job_of_the_manual_runs_each_shard_on_its_workers_device() {
    let hosts = three_hosts();
    let (_cluster, mut db) = start(&hosts);
    hosts[1].set("gpus/0/ecc_errors", 1);
    let mut rows = Vec::new();
    for statement in manual::recipe("Run a job on each shard", "sql") {
        rows = db.rows(&statement);
    }
    let mut expected = Vec::new();
    for (number, index) in [(0, 0), (1, 1), (2, 0)] {
        expected.push(format!("t|scored on {{{}}}", uuid_on_host(number, index)));
    }
    let mut said: Vec<_> = rows.iter().map(|row| row.split_once('|').unwrap().1.to_string()).collect();
    expected.sort();
    said.sort();
    said.dedup();
    assert_eq!((rows.len(), said), (32, expected));

    db.rows("DELETE FROM placement WHERE hostname = 'w1'");
    assert_has!(db.fails(&manual::recipe("Run a job on each shard", "sql")[1], "P0001"), "have no device");
}

#[apply(case)]
fn update_from_each_release() {
    // 0.1.0 knew no workers.
    update_from(release::FIRST, "0");
    update_from(release::SECOND, "6");
    update_from(release::THIRD, "6");
}

fn update_from(commit: &str, devices_before: &str) {
    let (stage, hosts) = (citus_cluster::stage(), three_hosts());
    release::install(commit, &stage);
    let cluster = Citus::start(&stage.bin, &seats(&hosts));
    let server = &cluster.coordinator;
    server.db().rows("CREATE EXTENSION gpu_config");
    server
        .db()
        .rows("CREATE VIEW mine AS SELECT * FROM gpu_config.devices; CREATE TABLE saved AS TABLE gpu_config.hosts");
    server.db().rows("CREATE USER ann; GRANT SELECT ON mine TO ann; REVOKE SELECT ON gpu_config.links FROM PUBLIC");
    let saved = server.db().rows("SELECT 6, hostname FROM saved ORDER BY 2");
    let dump = |name: &str| {
        let file = server.folder().join(name);
        run(server.tool("pg_dump").args(["-n", "public", "-t", "mine", "-t", "saved", "--clean", "-f"]).arg(&file));
        file
    };
    let before = dump("before");
    assert_eq!(server.db().one("SELECT count(*) FROM mine"), devices_before);

    run(stage.make().arg("install-files"));
    let mut db = server.db();
    db.rows("ALTER EXTENSION gpu_config UPDATE");
    let version = "SELECT extversion FROM pg_extension WHERE extname = ''gpu_config''";
    assert_eq!(
        db.rows(&format!("SELECT result FROM run_command_on_workers('{version}')")),
        [env!("CARGO_PKG_VERSION"); 3]
    );
    assert_eq!(db.one("SELECT gpu_config.verify_strict(2)"), "verified: hosts 4, devices 6");
    for file in [dump("after"), before] {
        run(server.tool("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-f"]).arg(file));
        assert_eq!(db.rows("SELECT (SELECT count(*) FROM mine), hostname FROM saved ORDER BY 2"), saved);
    }
    let mut ann = server.db_as("ann", "postgres");
    assert_eq!(ann.one("SELECT count(*) FROM mine"), "6");
    ann.fails("TABLE gpu_config.links", "42501");
}

#[apply(case)]
fn worker_that_still_has_an_earlier_release_fails_its_host() {
    release::ALL.into_iter().for_each(with_one_old_worker);
}

fn with_one_old_worker(commit: &str) {
    let (old, hosts) = (citus_cluster::stage(), three_hosts());
    release::install(commit, &old);
    let (cluster, mut db) = start(&hosts[..2]);
    let worker = citus_cluster::start_node(&old.bin, &hosts[2], 9);
    worker.db().rows("CREATE EXTENSION citus; CREATE EXTENSION gpu_config");
    db.rows(&format!("SELECT citus_add_node('127.0.0.9', {})", worker.port));

    assert_eq!(db.listing("nvidia").len(), 4);
    assert_has!(db.fails("SELECT gpu_config.verify()", "55000"), "127.0.0.9", "too old", "Install the new files");
    let checks = db.one("SELECT check_id, outcome, hint FROM gpu_config.checks WHERE hostname = '127.0.0.9'");
    assert_has!(checks, "host_unreadable|failed|Install the new files");
    db.rows("SELECT gpu_config.test_devices('t'), gpu_config.burn_in('b', '1s')");
    for table in ["t", "b"] {
        let row = db.one(&format!("SELECT outcome, hint FROM {table} WHERE hostname = '127.0.0.9'"));
        assert_has!(row, "failed|Install the new files");
    }
    drop(cluster);
}
