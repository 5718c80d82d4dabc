//! This tree against 0.3.0.

use harness::five_hosts::FiveHosts;
use harness::host::{Host, gpus};
use harness::server::{Server, pg_config};
use harness::timing::medians;
use harness::workspace::Stage;
use harness::{greenplum_cluster, release};

use crate::servers::{repeat, turn_fsync_on};
use crate::show_ratio;

pub fn on_one_server() {
    let (host, stage) = (Host::new(&gpus(8)), Stage::of(&pg_config()));
    release::install(release::THIRD, &stage);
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
        show_ratio(&format!("{function} on one server, against 0.3.0"), times, 0.95);
    }
}

pub fn on_greenplum() {
    let stage = Stage::of(&greenplum_cluster::pg_config());
    release::install(release::THIRD, &stage);
    let clusters = [FiveHosts::on_greenplum(), FiveHosts::on_staged_greenplum(stage.bin)];
    let [mut new, mut old] = clusters.each_ref().map(|cluster| {
        turn_fsync_on(cluster);
        repeat(cluster.db(), "listed", "SELECT gpu_configuration('TABLE_NAME', 'nvidia')")
    });
    show_ratio("gpu_configuration on five Greenplum hosts, against 0.3.0", medians(101, [&mut new, &mut old]), 0.95);
}
