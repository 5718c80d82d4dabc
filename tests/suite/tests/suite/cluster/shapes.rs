//! Greenplum can answer some shapes of query wrongly, and say nothing.

use serde_json::json;
use suite::db::READERS;
use suite::five_hosts::FiveHosts;
use suite::postgresql::SUPERUSER;

cases!(FiveHosts: every_view_in_every_shape, ordinary_user_in_a_read_only_transaction, latin1_database,
    functions_that_cannot_be_saved_say_so, segments_keep_the_callers_search_path, few_calls_set_a_path);

fn every_view_in_every_shape(cluster: &FiveHosts) {
    let mut db = cluster.db();
    cluster.hosts[3].set("gpus/0/processes", json!([[4_000_001, 1], [4_000_002, 1]])).set("gpus/1/narrow_link", true);
    db.rows("CREATE TABLE racks AS SELECT 'phoenix' || n AS hostname, n FROM generate_series(0, 4) n");
    for (view, counts) in [
        ("devices", "4,2,0,4,4"),
        ("hosts", "1,1,1,1,1"),
        ("links", "6,1,0,6,6"),
        ("processes", "0,0,0,2,0"),
        ("problems", "0,0,0,1,0"),
    ] {
        let joined = |source: &str| {
            format!(
                "SELECT count(v.hostname) FROM racks r LEFT JOIN {source} v ON v.hostname = r.hostname GROUP BY n ORDER BY n"
            )
        };
        let view = format!("gpu_config.{view}");
        let correlated =
            format!("SELECT n, (SELECT count(*) FROM {view} v WHERE v.hostname = r.hostname) AS c FROM racks r");
        let shapes = [
            joined(&view),
            format!(
                "SELECT count(v.hostname) / 4 FROM gp_segment_configuration s LEFT JOIN {view} v ON v.hostname = s.hostname
                 WHERE content >= 0 GROUP BY s.hostname ORDER BY s.hostname"
            ),
            format!("SELECT c FROM ({correlated}) s ORDER BY n"),
            format!("WITH live AS (SELECT * FROM {view}) {}", joined("live")),
            format!("CREATE TABLE saved AS SELECT * FROM {view}; {}", joined("saved")),
            format!("TRUNCATE saved; INSERT INTO saved SELECT * FROM {view}; {}; DROP TABLE saved", joined("saved")),
            format!("CREATE TABLE saved AS {correlated}; SELECT c FROM saved ORDER BY n; DROP TABLE saved"),
            format!("CREATE VIEW mine AS SELECT * FROM {view}; {}; DROP VIEW mine", joined("mine")),
            format!("BEGIN; DECLARE c CURSOR FOR {}; FETCH 2 FROM c; FETCH ALL FROM c; COMMIT", joined(&view)),
            format!("PREPARE p (text) AS SELECT count(*) FROM {view} WHERE hostname = $1; {} DEALLOCATE p",
                    (0..5).map(|n| format!("EXECUTE p ('phoenix{n}');")).collect::<String>()),
        ];
        for sql in shapes {
            assert_eq!(db.rows(&sql).join(","), counts, "{sql}");
        }
        let present = counts.split(',').filter(|count| *count != "0").count().to_string();
        for test in [
            format!("EXISTS (SELECT 1 FROM {view} v WHERE v.hostname = r.hostname)"),
            format!("hostname IN (SELECT hostname FROM {view})"),
        ] {
            assert_eq!(db.one(&format!("SELECT count(*) FROM racks r WHERE {test}")), present, "{test}");
        }
    }
    assert_eq!(db.one("SELECT count(*) FROM gpu_config.hosts JOIN gpu_config.devices USING (hostname)"), "14");
}

fn ordinary_user_in_a_read_only_transaction(cluster: &FiveHosts) {
    if !cluster.is_greenplum() {
        suite::workspace::skip("the shell engine writes, and as a superuser");
    }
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
    for closed in ["processes", "_cluster_with_processes", "_probe_processes", "_sessions"] {
        ann.fails(&format!("SELECT * FROM gpu_config.{closed}"), "42501");
    }
    assert!(!ann.one("SELECT * FROM gpu_config._cluster").contains("4000001"));
    cluster.db().rows("GRANT SELECT ON gpu_config.processes TO ann");
    assert_eq!(ann.one("SELECT pid FROM gpu_config.processes"), "4000001");
    cluster.db().rows("DROP OWNED BY ann; DROP ROLE ann");
}

/// A session's first query starts its segment processes, with the path that is in force just then.
fn segments_keep_the_callers_search_path(cluster: &FiveHosts) {
    if !cluster.is_greenplum() {
        suite::workspace::skip("the shell engine has no segments");
    }
    cluster.db().rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    for reader in READERS {
        let mut db = cluster.db();
        db.rows(&format!("BEGIN; SELECT * FROM {reader}; CREATE TABLE c AS SELECT 1 AS n"));
        db.rows("CREATE FUNCTION path() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN current_setting(''search_path''); END'");
        let paths = db.rows("SELECT DISTINCT path() FROM gp_dist_random('gp_id'); ROLLBACK");
        assert_eq!(paths, [db.one("SHOW search_path")], "{reader}");
    }
}

/// Each costs Greenplum a round trip to the segments, so their number must not grow with hosts or rows.
fn few_calls_set_a_path(cluster: &FiveHosts) {
    cluster.db().rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    let pinned =
        "SELECT sum(pg_stat_get_xact_function_calls(oid)) FROM pg_proc WHERE proconfig IS NOT NULL AND proname ~ '^_'";
    for reader in READERS {
        let rows = cluster
            .db()
            .rows(&format!("BEGIN; SET track_functions = 'all'; SELECT * FROM {reader}; {pinned}; ROLLBACK"));
        assert!((2..=4).contains(&rows.last().unwrap().parse().unwrap()), "{reader}: {:?}", rows.last());
    }
}

fn functions_that_cannot_be_saved_say_so(cluster: &FiveHosts) {
    if !cluster.is_greenplum() {
        suite::workspace::skip("only Greenplum has this limit");
    }
    let mut db = cluster.db();
    db.rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    for function in ["summary()", "changes('baseline')"] {
        let error = db.fails(&format!("CREATE TABLE t AS SELECT * FROM gpu_config.{function}"), "0A000");
        assert_has!(error, "cannot execute on a QE slice");
    }
}

fn latin1_database(cluster: &FiveHosts) {
    if !cluster.is_greenplum() {
        suite::workspace::skip("the shell engine has its segments in one database");
    }
    cluster.hosts[1].set("gpus/0/name", "Tésla \\u00e9 \\N 'a'\t\"b\"");
    cluster.db().rows("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let mut db = cluster.db_as(SUPERUSER, "latin");
    db.rows("CREATE EXTENSION gpu_config");
    let name = "SELECT name FROM gpu_config.devices WHERE hostname = 'phoenix1' AND device_index = 0";
    assert_eq!(db.one(name), "T?sla \\u00e9 \\N 'a' \"b\"");
    assert_eq!(cluster.db().one(name), "Tésla \\u00e9 \\N 'a' \"b\"");
    assert_has!(db.listing("nvidia")[4], "GPU 0: T?sla \\u00e9 \\N 'a' \"b\" (UUID");
    drop(db);
    suite::workspace::eventually("the database is free", || cluster.db().try_rows("DROP DATABASE latin").is_ok());
}
