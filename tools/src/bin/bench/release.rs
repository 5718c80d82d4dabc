//! This tree against 0.3.0, or against the commit that BASELINE names.

use harness::five_hosts::FiveHosts;
use harness::host::{Host, gpus};
use harness::server::{Server, pg_config};
use harness::timing::medians;
use harness::workspace::Stage;
use harness::{greenplum_cluster, release};

use crate::servers::{repeat, turn_fsync_on};
use crate::show_ratio;

fn baseline() -> String {
    std::env::var("BASELINE").unwrap_or(release::THIRD.into())
}

pub fn on_one_server() {
    let (host, stage) = (Host::new(&gpus(8)), Stage::of(&pg_config()));
    release::install(&baseline(), &stage);
    let mut old = Server::prepare(&stage.bin, &host);
    old.start();
    old.db().rows("CREATE EXTENSION gpu_config");
    let new = Server::on(&host);
    for (prefix, function) in [
        ("listed", "gpu_configuration('TABLE_NAME')"),
        ("", "gpu_config.verify()"),
        ("placed", "gpu_config.place_segments('TABLE_NAME')"),
    ] {
        let call = |server: &Server| repeat(server.db(), prefix, &format!("SELECT {function}"));
        let times = medians(301, [&mut call(&new), &mut call(&old)]);
        show_ratio(&format!("{function} on one server, against {}", baseline()), times, 0.95);
    }
    let in_parallel =
        "SET max_parallel_workers_per_gather = 2; SET min_parallel_table_scan_size = 0; SET parallel_setup_cost = 0;
                       CREATE TABLE numbers AS SELECT generate_series(1, 100000); ANALYZE numbers; LOAD 'gpu_config'";
    for (what, source) in [("devices", "gpu_config.devices"), ("a parallel query with no claim", "numbers")] {
        let [mut new, mut old] = [&new, &old].map(|server| {
            let mut db = server.db();
            if source == "numbers" {
                db.rows(in_parallel);
            }
            move || drop(db.rows(&format!("SELECT count(*) FROM {source}")))
        });
        show_ratio(&format!("{what}, against {}", baseline()), medians(301, [&mut new, &mut old]), 1.05);
    }
}

pub fn on_greenplum() {
    let stage = Stage::of(&greenplum_cluster::pg_config());
    release::install(&baseline(), &stage);
    let clusters = [FiveHosts::on_greenplum(), FiveHosts::on_staged_greenplum(stage.bin)];
    let [mut new, mut old] = clusters.each_ref().map(|cluster| {
        turn_fsync_on(cluster);
        repeat(cluster.db(), "listed", "SELECT gpu_configuration('TABLE_NAME', 'nvidia')")
    });
    let what = format!("gpu_configuration on five Greenplum hosts, against {}", baseline());
    show_ratio(&what, medians(101, [&mut new, &mut old]), 0.95);
}
