//! Greenplum can answer some shapes of query wrongly, and say nothing.

use harness::db::READERS;
use harness::five_hosts::FiveHosts;
use harness::host::code;
use serde_json::json;

#[apply(case)]
fn every_view_in_every_shape(cluster: &FiveHosts) {
    let mut db = cluster.db();
    cluster.hosts[3].set("gpus/0/processes", json!([[4_000_001, 1], [4_000_002, 1]])).set("gpus/1/narrow_link", true);
    db.rows("CREATE TABLE racks AS SELECT 'phoenix' || n AS hostname, n FROM generate_series(0, 4) n");
    db.rows("CREATE VIEW failed_checks AS SELECT * FROM gpu_config.checks WHERE outcome = 'failed'");
    for (view, counts) in [
        ("devices", "4,2,0,4,4"),
        ("hosts", "1,1,1,1,1"),
        ("links", "6,1,0,6,6"),
        ("processes", "0,0,0,2,0"),
        ("activity", "0,0,0,2,0"),
        ("host_settings", "13,13,13,13,13"),
        ("problems", "0,0,0,1,0"),
        ("device_details", "4,2,0,4,4"),
        ("failed_checks", "0,0,0,1,0"),
    ] {
        let joined = |source: &str| {
            format!(
                "SELECT count(v.hostname) FROM racks r LEFT JOIN {source} v ON v.hostname = r.hostname GROUP BY n ORDER BY n"
            )
        };
        let view = if view == "failed_checks" { view.into() } else { format!("gpu_config.{view}") };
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

/// Each costs Greenplum a round trip to the segments, so their number must not grow with hosts or rows.
#[apply(case)]
fn few_calls_set_a_path_through_external_tables(cluster: &FiveHosts) {
    cluster.db().rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    let pinned =
        "SELECT sum(pg_stat_get_xact_function_calls(oid)) FROM pg_proc WHERE proconfig IS NOT NULL AND proname ~ '^_'
         AND proname <> '_run_probe'";
    for reader in READERS {
        let rows = cluster
            .db()
            .rows(&format!("BEGIN; SET track_functions = 'all'; SELECT * FROM {reader}; {pinned}; ROLLBACK"));
        assert!((2..=4).contains(&rows.last().unwrap().parse().unwrap()), "{reader}: {:?}", rows.last());
    }
}

/// `make test HOSTILE=1` runs every test under these settings.
#[apply(case)]
fn callers_settings_change_no_answer(cluster: &FiveHosts) {
    cluster.hosts[0].set("gpus/0/name", "Tesla \\ 'é'").set("gpus/1/faults/uuid", code(3)).set("gpus/2/ecc_errors", 1);
    cluster.db().rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices WHERE device_index > 0");
    let mut hostile = cluster.db();
    hostile.turn_hostile();
    let answers = [cluster.db(), hostile].map(|mut db| {
        let mut lines = Vec::new();
        let has_times = |reader: &str| ["hosts", "checks", "metrics"].iter().any(|view| reader.ends_with(view));
        for reader in READERS.into_iter().filter(|reader| !has_times(reader)) {
            match db.try_rows(&format!("SELECT * FROM {reader}")) {
                Ok(rows) => lines.extend(rows),
                Err(error) => lines.push(error.as_db_error().unwrap().to_string()),
            }
        }
        lines.extend(db.rows("SELECT *, uuids[1] IS NULL FROM a; SELECT * FROM b; DROP TABLE a, b"));
        lines.extend(db.rows("SELECT uuid, name, value::numeric FROM gpu_config.metrics"));
        lines.extend(db.warnings());
        lines.sort();
        lines
    });
    assert_eq!(answers[0], answers[1]);
}
