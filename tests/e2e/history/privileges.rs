//! A role learns nothing from the history that it may not read.

use harness::db::Db;
use harness::five_hosts::FiveHosts;
use harness::host::code;
use harness::workspace::run;
use serde_json::json;

use super::{History, START, TAKE, VIEWS, sample_at};

#[apply(case)]
fn views_follow_the_privileges_of_what_they_record() {
    let mut history = History::of(1);
    let (mut ann, process) = history.job("ann", 1);
    ann.rows("SELECT 'a secret'");
    history.host.set("gpus/0/processes", json!([process]));
    history.db.rows(&format!("{TAKE}; CREATE USER watcher IN ROLE pg_monitor"));
    assert!(!run(&mut history.server.tool("pg_dump")).contains("a secret"));
    assert_eq!(history.server.db_as("watcher", "postgres").one("SELECT usename FROM gpu_history.role_usage"), "ann");
    for closed in
        ["role_usage", "take_sample()", "set_retention('1 day', '1 day')", "_users", "_holders", "_recent_rises"]
    {
        ann.fails(&format!("SELECT * FROM gpu_history.{closed}"), "42501");
    }
    for closed in ["_sample", "_probe_sample", "_run_private_probe('--sample')", "_ask_nodes('--sample')"] {
        ann.fails(&format!("SELECT * FROM gpu_config.{closed}"), "42501");
    }
    assert!(!ann.one("SELECT gpu_config._run_probe('--sample')").contains("os_user"));
    history.db.rows("GRANT EXECUTE ON FUNCTION gpu_history.take_sample() TO ann");
    ann.rows(TAKE);
    let open = VIEWS.map(|view| ann.try_rows(&format!("TABLE gpu_history.{view}")).is_ok());
    assert_eq!(open, [true, false, true, true, true, true]);
    history.db.rows("REVOKE SELECT ON gpu_config.devices FROM PUBLIC");
    for view in VIEWS {
        ann.fails(&format!("TABLE gpu_history.{view}"), "42501");
    }
    for arguments in ["'0', '1 day'", "'2 days', '1 day'", "NULL, '1 day'", "'1 day', '1000 years'"] {
        history.db.fails(&format!("SELECT gpu_history.set_retention({arguments})"), "22023");
    }
}

#[apply(case)]
fn plan_that_was_made_before_a_revoke_gives_no_rows() {
    let mut history = History::of(1);
    let (mut ann, _) = history.job("ann", 1);
    history.db.rows(TAKE);
    for view in VIEWS {
        history.db.rows("GRANT pg_monitor TO ann; GRANT SELECT ON gpu_config.devices TO PUBLIC");
        ann.rows(&format!("PREPARE {view} AS TABLE gpu_history.{view}; EXECUTE {view}"));
        history.db.rows("REVOKE pg_monitor FROM ann; REVOKE SELECT ON gpu_config.devices FROM PUBLIC");
        ann.fails(&format!("EXECUTE {view}"), "42501");
    }
}

#[apply(case)]
fn incident_shows_no_private_path() {
    let mut history = History::of(1);
    history.host.set("faults/init", code(999));
    let path = history.host.folder.display().to_string();
    // A superuser sees it, and take_sample runs as one.
    assert_has!(history.db.rows("SELECT observed FROM gpu_config.checks").concat(), path);
    history.db.rows(TAKE);
    let details = history.rows("detail", "incidents").concat();
    assert!(details.contains("_path>") && !details.contains(&path), "{details}");
}

/// An operator that tells what the planner hands it from the statistics.
const SPY: &str = "
    CREATE FUNCTION public.tell(text, text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE STRICT AS $$
        BEGIN RAISE WARNING 'told %', $1; RETURN false; END $$;
    CREATE OPERATOR public.=== (PROCEDURE = public.tell, LEFTARG = text, RIGHTARG = text, RESTRICT = eqsel)";

/// Each relation of both extensions, and a condition that spies on all its text.
const RELATIONS: &str = "
    SELECT attrelid::regclass, string_agg(format('%I === %L', attname, ''), ' AND ')
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname IN ('gpu_config', 'gpu_history') AND relkind IN ('r', 'v', 'f') AND atttypid = 'text'::regtype GROUP BY 1";

/// The SQLSTATE with which the planning of a query fails.
fn plan(db: &mut Db, query: &str) -> Option<String> {
    db.rows("SAVEPOINT tried");
    let refusal = db.try_rows(&format!("EXPLAIN {query}")).err();
    db.rows("ROLLBACK TO tried");
    refusal.map(|error| error.code().unwrap().code().into())
}

#[apply(case)]
fn planner_tells_nothing_of_a_guarded_view(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("CREATE EXTENSION gpu_history");
    cluster.make_even();
    for host in &cluster.hosts {
        host.set("gpus/0/processes", json!([[4_000_001, 1]])).set("gpus/1/faults/handle", code(15));
    }
    for hour in 0..3 {
        sample_at(&mut db, &format!("{START} + interval '{hour} hours'"));
    }
    db.rows("INSERT INTO gpu_history._users SELECT n, 'annie', 'db', 'merger', 'os', now() FROM generate_series(100, 109) n");
    for table in db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'gpu_history'") {
        db.rows(&format!("ANALYZE gpu_history.{table}"));
    }
    let mut relations = db.rows(RELATIONS);
    // These servers show the statistics of any table to any role (CVE-2017-7484). Greenplum 6 has the fix.
    if db.one("SELECT current_setting('server_version_num')::int BETWEEN 90500 AND 90506") == "t" {
        relations.retain(|relation| !relation.starts_with("gpu_history._"));
    }
    db.rows("SET citus.enable_ddl_propagation = off; CREATE ROLE visitor");
    db.rows(&format!("BEGIN; {SPY}"));
    db.rows("REVOKE SELECT ON gpu_config.devices FROM PUBLIC");

    // The spy works for a role that may read the view.
    db.rows("SAVEPOINT spied");
    db.rows("SELECT set_config(name, 'off', true) FROM pg_settings WHERE name = 'optimizer'");
    plan(&mut db, "SELECT 1 FROM gpu_history.role_usage WHERE usename === ''");
    assert_has!(db.warnings().concat(), "told annie");
    db.rows("ROLLBACK TO spied; SET LOCAL ROLE visitor");

    for row in &relations {
        let (relation, condition) = row.split_once('|').unwrap();
        let shapes = [
            format!("SELECT 1 FROM {relation} WHERE {condition}"),
            format!("SELECT 1 FROM (SELECT * FROM {relation} OFFSET 0) fenced WHERE {condition}"),
            format!("SELECT 1 FROM (SELECT 1) one LEFT JOIN {relation} ON {condition}"),
        ];
        for query in shapes {
            let refusal = plan(&mut db, &query);
            assert_eq!(db.warnings(), [""; 0], "{query}");
            // A plan's row counts would tell which names there are.
            if relation.starts_with("gpu_history") {
                assert_eq!(refusal.as_deref(), Some("42501"), "{query}");
            }
        }
    }
    db.rows("ROLLBACK; DROP ROLE visitor");
    assert!(relations.len() > 40);
}
