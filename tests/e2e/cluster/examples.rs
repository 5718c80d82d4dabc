use harness::five_hosts::FiveHosts;

use crate::manual::{self, RECIPES, RECIPES_WITH_A_HOLDER, Site};

/// The cluster has the extension already, and must keep it.
#[apply(case)]
fn every_example_gives_the_right_rows(cluster: &FiveHosts) {
    for page in manual::examples("Greenplum") {
        let mut db = cluster.db();
        db.rows("BEGIN");
        for sql in page {
            let rows = if cluster.is_greenplum() && sql.contains("CREATE EXTENSION") {
                db.rows(&format!("DROP EXTENSION gpu_config; DROP SCHEMA madlib; {sql}"))
            } else {
                // The shell engine would lose its segments.
                let is_kept = |line: &&str| !line.starts_with("CREATE EXTENSION") && !line.starts_with("CREATE SCHEMA");
                db.rows(&sql.lines().filter(is_kept).collect::<Vec<_>>().join("\n"))
            };
            manual::assert_right_rows(&mut db, &sql, &rows, 14);
        }
        db.rows("ROLLBACK");
    }
}

#[apply(case)]
fn every_recipe(cluster: &FiveHosts) {
    let pid_query = if cluster.is_greenplum() {
        "SELECT max(pid) FROM pg_locks WHERE gp_segment_id = 2 AND mppsessionid = current_setting('gp_session_id')::int"
    } else {
        "SELECT pg_backend_pid()"
    };
    let mut recipes = RECIPES.to_vec();
    // On Citus, a session has a process on a worker only during a query. The module `citus` tests that.
    if !cluster.is_citus() {
        recipes.extend(RECIPES_WITH_A_HOLDER);
    }
    for recipe in recipes {
        cluster.reset();
        recipe(&Site { hosts: &cluster.hosts, first_host: "phoenix0", connect: &|| cluster.db(), pid_query });
    }
}
