//! What the shell engine cannot stand in for: segments, ordinary users and more than one database.

use harness::db::READERS;
use harness::five_hosts::{FiveHosts, scenario};
use harness::server::SUPERUSER;
use harness::workspace::{built, eventually, skip};
use serde_json::json;

use super::driver_starts;
use crate::manual;

#[apply(case)]
fn ordinary_user_in_a_read_only_transaction(cluster: &FiveHosts) {
    cluster.hosts[0].set("gpus/0/processes", json!([[4_000_001, 1]]));
    cluster.db().rows("DROP ROLE IF EXISTS ann; CREATE USER ann; GRANT USAGE ON SCHEMA madlib TO PUBLIC");
    let mut ann = cluster.db_as("ann", "postgres");
    ann.rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    assert_eq!(ann.listing("nvidia").len(), 14);
    ann.rows("BEGIN READ ONLY");
    let readers = ["devices", "hosts", "links", "problems", "summary()", "verify()", "changes('baseline')"];
    assert_eq!(
        readers.map(|reader| ann.rows(&format!("SELECT * FROM gpu_config.{reader}")).len()),
        [14, 6, 19, 0, 8, 1, 0]
    );
    ann.rows("COMMIT");
    for closed in
        ["processes", "activity", "holders", "_processes_snapshot", "_probe_processes", "_probe_settings", "_sessions"]
    {
        ann.fails(&format!("SELECT * FROM gpu_config.{closed}"), "42501");
    }
    let settings = "SELECT name FROM gpu_config.host_settings WHERE value IS NULL AND hostname = 'phoenix0' ORDER BY 1";
    assert_eq!(ann.rows(settings), ["host_root", "nvidia_smi_path", "nvml_path", "state_dir"]);
    assert!(!ann.one("SELECT * FROM gpu_config._status_snapshot").contains("4000001"));
    cluster.db().rows("GRANT SELECT ON gpu_config.processes TO ann");
    assert_eq!(ann.one("SELECT pid FROM gpu_config.processes"), "4000001");
    cluster.db().rows("DROP OWNED BY ann; DROP ROLE ann");
}

/// A session's first query starts its segment processes, with the path that is in force just then.
#[apply(case)]
fn segments_keep_the_callers_search_path(cluster: &FiveHosts) {
    cluster.db().rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    for reader in READERS {
        let mut db = cluster.db();
        db.rows(&format!("BEGIN; SELECT * FROM {reader}; CREATE TABLE c AS SELECT 1 AS n"));
        db.rows("CREATE FUNCTION path() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN current_setting(''search_path''); END'");
        let paths = db.rows("SELECT DISTINCT path() FROM gp_dist_random('gp_id'); ROLLBACK");
        assert_eq!(paths, [db.one("SHOW search_path")], "{reader}");
    }
}

#[apply(case)]
fn functions_that_cannot_be_saved_say_so(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    for function in ["summary()", "changes('baseline')"] {
        let error = db.fails(&format!("CREATE TABLE t AS SELECT * FROM gpu_config.{function}"), "0A000");
        assert_has!(error, "cannot execute on a QE slice");
    }
}

#[apply(case)]
fn latin1_database(cluster: &FiveHosts) {
    cluster.hosts[1].set("gpus/0/name", "Tésla \\u00e9 \\N 'a'\t\"b\"");
    cluster.db().rows("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let mut db = cluster.db_as(SUPERUSER, "latin");
    db.rows("CREATE EXTENSION gpu_config");
    let name = "SELECT name FROM gpu_config.devices WHERE hostname = 'phoenix1' AND device_index = 0";
    assert_eq!(db.one(name), "T?sla \\u00e9 \\N 'a' \"b\"");
    assert_eq!(cluster.db().one(name), "Tésla \\u00e9 \\N 'a' \"b\"");
    assert_has!(db.listing("nvidia")[4], "GPU 0: T?sla \\u00e9 \\N 'a' \"b\" (UUID");
    drop(db);
    eventually("the database is free", || cluster.db().try_rows("DROP DATABASE latin").is_ok());
}

#[apply(case)]
fn hosts_are_probed_together_and_cancel_returns(cluster: &FiveHosts) {
    cluster.hosts.iter().for_each(|host| _ = host.set("faults/init/sleep_ms", 6000));
    let mut db = cluster.db();
    let cancel = db.canceller();
    std::thread::scope(|scope| {
        scope.spawn(|| db.fails("SELECT gpu_configuration('t')", "57014"));
        eventually("every driver is entered", || driver_starts(cluster) == [1; 5]);
        cancel();
    });
    assert!(cluster.hosts.iter().all(|host| host.calls("shutdown").is_empty()));
    eventually("every worker finishes", || cluster.hosts.iter().all(|host| host.calls("shutdown").len() == 1));
    assert_eq!(db.one("SELECT count(*) FROM pg_class WHERE relname = 't'"), "0");
}

#[apply(case)]
fn every_public_object_works_in_a_tight_resource_queue(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices; GRANT SELECT ON baseline TO PUBLIC");
    // Findings take other paths through the SQL than a healthy cluster does.
    cluster.hosts[0].set("driver", "550.54.14").set("gpus/0/ecc_errors", 1);
    cluster.replace_probe(2, "exit 1");
    for (number, limit) in
        ["active_statements = 1", "max_cost = 10000", "max_cost = 10000, min_cost = 100"].iter().enumerate()
    {
        let name = format!("queued_{number}_{}", db.one("SELECT pg_backend_pid()"));
        db.rows(&format!("CREATE RESOURCE QUEUE {name} WITH ({limit})"));
        db.rows(&format!("CREATE USER {name} RESOURCE QUEUE {name}; GRANT USAGE ON SCHEMA madlib TO {name}"));
        db.rows(&format!(
            "GRANT SELECT ON gpu_config.processes, gpu_config.activity, gpu_config.holders, gpu_config.claims TO {name}"
        ));
        let mut queued = cluster.db_as(&name, "postgres");
        queued.rows("SET statement_mem = '2MB'");
        let more = ["gpu_config.summary('json')", "gpu_config.summary('yaml', '{phoenix0}')", "gpu_configuration()"];
        for reader in READERS.iter().chain(&more) {
            for sql in [format!("SELECT * FROM {reader}"), format!("SELECT count(*) FROM {reader} ORDER BY 1")] {
                let sql = format!("BEGIN; {sql}");
                if reader.contains("verify") {
                    queued.fails(&sql, "55000");
                } else {
                    queued.rows(&sql);
                }
                queued.rows("ROLLBACK");
            }
        }
        queued.rows("CREATE TABLE saved AS SELECT * FROM gpu_config.problems; DROP TABLE saved");
        db.rows(&format!("GRANT EXECUTE ON FUNCTION gpu_config.test_devices(text, text) TO {name}"));
        queued.rows("SELECT gpu_config.test_devices('tested'); DROP TABLE tested");
        db.rows(&format!("DROP OWNED BY {name}"));
    }
}

#[apply(case)]
fn device_test_needs_its_grant_and_starts_nothing_without(cluster: &FiveHosts) {
    cluster.db().rows("DROP ROLE IF EXISTS tess; CREATE USER tess");
    let mut tess = cluster.db_as("tess", "postgres");
    for call in ["test_devices('t')", "_quick_test_snapshot", "_full_test_snapshot", "_probe_test_quick"] {
        tess.fails(&format!("SELECT * FROM gpu_config.{call}"), "42501");
    }
    assert_eq!(driver_starts(cluster), [0; 5]);
    cluster.db().rows("GRANT EXECUTE ON FUNCTION gpu_config.test_devices(text, text) TO tess");
    tess.rows("SELECT gpu_config.test_devices('t')");
    assert_eq!(tess.one("SELECT count(*) FROM t WHERE outcome = 'passed'"), "56");
    cluster.db().rows("DROP OWNED BY tess; DROP ROLE tess");
}

#[apply(case)]
fn ordinary_user_cannot_accept_fence_or_expect(cluster: &FiveHosts) {
    cluster.hosts[0].set("gpus/0/ecc_errors", 1);
    cluster.db().rows("DROP ROLE IF EXISTS eve; CREATE USER eve");
    let mut eve = cluster.db_as("eve", "postgres");
    eve.rows("SET gpu_config.accepted_problems = 'ecc_uncorrectable'; SET gpu_config.excluded_devices = '0'");
    eve.rows("SET gpu_config.expected_devices = '9'");
    assert_eq!(eve.one("SELECT check_id FROM gpu_config.problems"), "ecc_uncorrectable");
    drop(eve);
    cluster.db().rows("DROP ROLE eve");
}

#[apply(case)]
fn job_of_the_manual_touches_only_its_own_healthy_devices(cluster: &FiveHosts) {
    let mut db = cluster.db();
    let language = if db.one("SHOW server_version").starts_with("9.") { "plpythonu" } else { "plpython3u" };
    if db.try_rows(&format!("CREATE EXTENSION IF NOT EXISTS {language}")).is_err() {
        skip("this Greenplum has no PL/Python");
    }
    cluster.hosts[0].set("gpus/0/ecc_errors", 1);
    cluster.hosts[1].set("gpus/0/compute_mode", 3);
    let with_hidden_gpu = format!("CUDA_VISIBLE_DEVICES=1,2,3 exec {} \"$@\"", built("gpu-probe").display());
    cluster.replace_probe(3, &with_hidden_gpu);
    let unusable = [0, 3].map(|number| scenario(number)["gpus"][0]["uuid"].as_str().unwrap().to_string());
    let exclusive = scenario(1)["gpus"][0]["uuid"].as_str().unwrap().to_string();

    let recipe = manual::recipe("Run a job on each segment", "sql");
    let (job, on_data) = (recipe[0].replace("plpython3u", language), &recipe[1]);
    let rows = db.rows(&format!("BEGIN; {job}"));
    let rows: Vec<_> = rows.iter().filter(|row| !row.is_empty()).collect();
    assert_eq!(rows.len(), 16, "{rows:?}");
    for row in &rows {
        let [content, _, seen] = row.split('|').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let uuid = seen.split(' ').next().unwrap();
        let own_host = scenario(content.parse::<usize>().unwrap() / 4).to_string();
        assert!(uuid.starts_with("GPU-") && own_host.contains(uuid) && !unusable.contains(&uuid.into()), "{row}");
    }
    assert_eq!(rows.iter().filter(|row| row.contains(&exclusive)).count(), 1);

    db.rows("CREATE TABLE images AS SELECT id FROM generate_series(1, 320) AS id DISTRIBUTED BY (id)");
    assert_eq!(db.rows(on_data).len(), 320);
    assert_eq!(db.rows("SELECT count(*) FROM work GROUP BY gp_segment_id"), ["20"; 16]);
    db.rows("ROLLBACK");
    assert_eq!(db.one("SELECT count(*) FROM gpu_config.claims"), "0");
}

#[apply(case)]
fn madlibs_query_takes_the_recipes_table_and_no_placement(cluster: &FiveHosts) {
    let mut db = cluster.db();
    let recipe = manual::recipe("Pick", "sql")[0].replace("place_segments", "claim_segments");
    let contents = |table: &str| format!("SELECT content FROM {table} JOIN gp_segment_configuration USING (dbid)");
    db.rows(&format!("BEGIN; {recipe}"));
    assert_eq!(db.rows(&contents("segments_to_use")).len(), 16);
    assert_eq!(db.one("SELECT count(*), count(memory_bytes) FROM gpu_config.claims"), "14|0");
    db.fails(&contents("placed_segments"), "42702");
    db.rows("ROLLBACK; SELECT gpu_config.release_devices()");
}
