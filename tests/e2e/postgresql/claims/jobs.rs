//! A job sees its claim, and nothing else, in every process of its session.

use std::thread;

use harness::db::Db;
use harness::host::uuid;
use harness::server::Server;
use harness::workspace::{eventually, skip};
use serde_json::json;

use super::{call, claim, count, server};

const PARALLEL_JOB: &str = "
    CREATE FUNCTION seen() RETURNS text LANGUAGE plpgsql PARALLEL SAFE AS
        $$ BEGIN RETURN coalesce(array_to_string(gpu_config.visible_devices('nvidia'), ','), 'all'); END $$;
    CREATE TABLE images WITH (parallel_workers = 2) AS SELECT generate_series(1, 2000) AS id;
    GRANT SELECT ON images TO PUBLIC";
const ONLY_IN_WORKERS: &str =
    "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET parallel_leader_participation = off";

pub fn add_parallel_job(server: &Server) {
    server.db().rows(PARALLEL_JOB);
}

/// What the session's parallel workers see.
pub fn seen_by_workers(db: &mut Db) -> String {
    let query = "SELECT DISTINCT seen FROM (SELECT seen() FROM images WHERE seen() <> id::text OFFSET 0) job";
    db.rows("SELECT seen()");
    let plan = db.rows(&format!("{ONLY_IN_WORKERS}; EXPLAIN (ANALYZE, VERBOSE) {query}")).concat();
    assert!(plan.contains("Workers Launched") && !plan.contains("Workers Launched: 0"), "{plan}");
    let leaders = db.one("SELECT seen()");
    let unlike_leader = db.one(&format!("SELECT count(*) FROM images WHERE seen() <> '{leaders}'"));
    assert_eq!(unlike_leader, "0");
    db.one(query)
}

#[apply(case)]
fn parallel_workers_get_their_leaders_devices() {
    let (_host, server) = server(3);
    add_parallel_job(&server);
    let mut db = server.db();
    assert_eq!(seen_by_workers(&mut db), "all");
    db.rows(&format!("BEGIN; {}; ROLLBACK; RESET ALL", call("2")));
    assert_eq!(seen_by_workers(&mut db), format!("{},{}", uuid(0), uuid(1)));
    db.fails("SET gpu_config.session_variables = '{}'", "55P02");
    db.rows("SELECT gpu_config.set_visible_devices('nvidia', '{1}')");
    assert_eq!(seen_by_workers(&mut db), uuid(1));
    db.rows("SELECT gpu_config.release_devices()");
    assert_eq!(seen_by_workers(&mut db), "all");
    db.rows("SELECT gpu_config.set_visible_devices('nvidia', '{}')");
    assert_eq!((seen_by_workers(&mut db).as_str(), db.rows("TABLE gpu_config.problems").len()), ("", 0));
    db.rows("DISCARD ALL");
    assert_eq!(seen_by_workers(&mut db), "all");
}

#[apply(case)]
fn parallel_workers_memory_counts_towards_their_leaders_claim() {
    let (host, server) = server(1);
    add_parallel_job(&server);
    let (mut job, mut db) = (server.db(), server.db());
    claim(&mut job, "1, 8");
    let cancel = job.canceller();
    thread::scope(|scope| {
        scope.spawn(|| {
            job.fails(&format!("{ONLY_IN_WORKERS}; SELECT count(*) FROM images WHERE pg_sleep(id) IS NULL"), "57014")
        });
        let workers =
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'parallel worker' AND wait_event = 'PgSleep'";
        eventually("a worker runs", || !db.rows(workers).is_empty());
        let worker: u32 = db.rows(workers)[0].parse().unwrap();
        host.show_process(worker);
        host.set("gpus/0/used_mib", 6 << 10).set("gpus/0/processes", json!([[worker, 6 << 10]]));
        let (granted, holders) = (db.try_rows(&call("1, 8")), db.rows("SELECT pid FROM gpu_config.holders"));
        cancel();
        assert!(
            granted.is_ok() && holders.len() == 2 && holders.contains(&worker.to_string()),
            "{granted:?} {holders:?}"
        );
    });
}

fn with_python(server: &Server) -> Db {
    let mut db = server.db();
    if db.try_rows("CREATE EXTENSION plpython3u").is_err() {
        skip("this server has no PL/Python");
    }
    db.rows(
        "CREATE FUNCTION python(code text) RETURNS text LANGUAGE plpython3u AS $$
import os, subprocess
return str(eval(code, dict(os=os, subprocess=subprocess, plpy=plpy)))$$",
    );
    db
}

#[apply(case)]
fn python_and_its_children_see_the_claim_whenever_it_is_made() {
    let (_host, server) = server(2);
    let mut db = with_python(&server);
    let seen = "os.environ.get('CUDA_VISIBLE_DEVICES', '-') + subprocess.run(
        'echo :${CUDA_VISIBLE_DEVICES--}', shell=True, env=dict(os.environ), capture_output=True, text=True).stdout.strip()";
    let python = |code: &str| format!("SELECT python($${code}$$)");
    let both = |value: &str| format!("{value}:{value}");
    assert_eq!(db.one(&python(seen)), both("-"));
    claim(&mut db, "");
    assert_eq!(db.one(&python(seen)), both(&uuid(0)));
    db.rows("DISCARD ALL");
    assert_eq!(db.one(&python(seen)), both("-"));
    let inside = format!("plpy.execute('SELECT gpu_config.claim_devices(2)') and {seen}");
    assert_eq!(db.one(&python(&inside)), both(&format!("{},{}", uuid(0), uuid(1))));
}

#[apply(case)]
fn forked_child_does_not_keep_the_claim() {
    let (_host, server) = server(1);
    let (mut job, mut db) = (with_python(&server), server.db());
    claim(&mut job, "");
    let sign = server.folder().join("child").display().to_string();
    std::fs::write(&sign, "").unwrap();
    job.rows(&format!("DO $$\nimport os, time\nif os.fork() == 0:\n    while os.path.exists('{sign}'): time.sleep(0.1)\n    os._exit(0)$$ LANGUAGE plpython3u"));
    assert_eq!(count(&mut db, "granted"), 1);
    job.rows("SELECT gpu_config.release_devices()");
    let left = count(&mut db, "true");
    std::fs::remove_file(sign).unwrap();
    assert_eq!(left, 0);
}

/// PyTorch counts through NVML, by Python's copy of the environment.
#[apply(case)]
fn pytorch_counts_only_the_claim() {
    let Ok(packages) = std::env::var("PYTORCH_PATH") else { skip("PYTORCH_PATH names no folder with PyTorch") };
    let host = harness::host::Host::new(&harness::host::gpus(4));
    let server = Server::with_environment(
        &host,
        &[("PYTHONPATH", &packages), ("LD_LIBRARY_PATH", host.folder.to_str().unwrap())],
    );
    let mut db = with_python(&server);
    let devices = "SELECT python($$__import__('torch').cuda.device_count()$$)";
    assert_eq!(db.one(devices), "4");
    claim(&mut db, "");
    assert_eq!(db.one(devices), "1");
}

#[apply(case)]
fn module_can_first_load_in_a_parallel_worker() {
    let (_host, server) = server(1);
    add_parallel_job(&server);
    let query = format!("{ONLY_IN_WORKERS}; SELECT count(*) FROM images WHERE seen() = 'all' || left(id::text, 0)");
    assert_eq!(server.db().one(&query), "2000");
}
