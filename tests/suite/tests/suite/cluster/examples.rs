use suite::five_hosts::FiveHosts;

use crate::manual::{self, RECIPES, Site};

cases!(FiveHosts: every_example_runs, every_recipe);

/// The cluster has the extension already, and must keep it.
fn every_example_runs(cluster: &FiveHosts) {
    for page in manual::examples("Greenplum") {
        let mut db = cluster.db();
        db.rows("BEGIN");
        for sql in page {
            if cluster.is_greenplum() && sql.contains("CREATE EXTENSION") {
                db.rows("DROP EXTENSION gpu_config; DROP SCHEMA madlib");
            } else if sql.contains("CREATE EXTENSION") {
                continue;
            }
            db.rows(&sql);
        }
        db.rows("ROLLBACK");
    }
}

fn every_recipe(cluster: &FiveHosts) {
    let pid_query = match cluster.is_greenplum() {
        true => "SELECT pg_backend_pid() FROM gp_dist_random('gp_id') WHERE gp_segment_id = 2",
        false => "SELECT pg_backend_pid()",
    };
    for recipe in RECIPES {
        cluster.reset();
        recipe(&Site { hosts: &cluster.hosts, first_host: "phoenix0", connect: &|| cluster.db(), pid_query });
    }
}
