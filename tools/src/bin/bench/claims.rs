//! What a claim costs, and what waiting does.

use std::thread;
use std::time::{Duration, Instant};

use harness::db::Db;
use harness::five_hosts::FiveHosts;
use harness::host::{Host, gpus};
use harness::server::Server;
use harness::timing::medians;
use harness::workspace::eventually;
use nix::sys::signal::Signal;

use crate::servers::{repeat, turn_fsync_on};
use crate::{show, show_ratio};

const WAIT: &str = "SELECT gpu_config.claim_devices(8, wait := '5 minutes')";
const WAIT_FOR_SEGMENTS: &str =
    "DROP TABLE IF EXISTS pg_temp.mine; SELECT gpu_config.claim_segments('pg_temp.mine', wait := '5 minutes')";
const RELEASE: &str = "SELECT gpu_config.release_devices()";
const WAITERS: &str = "FROM gpu_config.claims WHERE NOT granted";

fn await_waiters(db: &mut Db, count: usize) {
    eventually("they wait", || db.one(&format!("SELECT count(*) {WAITERS}")) == count.to_string());
}

pub fn on_one_server() {
    let host = Host::new(&gpus(8));
    let mut server = Server::on(&host);
    server.stop(Signal::SIGINT);
    server.configure("max_connections = 220");
    server.start();
    let (mut holder, mut other) = (server.db(), server.db());

    let mut claim = || drop(holder.rows(&format!("SELECT gpu_config.claim_devices(); {RELEASE}")));
    let [claim, read] = medians(101, [&mut claim, &mut || drop(other.rows("TABLE gpu_config.devices"))]);
    show_ratio("a claim and its release, against devices", [claim, read], 1.3);

    let worst = (0..20).map(|_| delay_ms(WAIT, &mut holder, &mut other)).fold(0.0, f64::max) - read;
    show(
        "a waiter's start after a release, beyond one read",
        format!("{worst:.0} ms at worst"),
        "100 ms",
        worst <= 100.0,
    );

    let [one, many] = [1, 200].map(|waiters| probes_in_ten_seconds(WAIT, &host, &|| server.db(), waiters));
    // A count over a fixed time is off by one as it falls.
    show("probes in 10 s, for 200 waiters against one", format!("{many} against {one}"), "no more", many <= one + 1);
}

pub fn on_greenplum() {
    let cluster = FiveHosts::on_greenplum();
    turn_fsync_on(&cluster);
    let (mut holder, mut other) = (cluster.db(), cluster.db());

    let mut place = repeat(cluster.db(), "placed", "SELECT gpu_config.place_segments('TABLE_NAME')");
    let mut round = 0;
    let claimer = std::cell::RefCell::new(cluster.db());
    let mut claim = || {
        round += 1;
        claimer.borrow_mut().rows(&format!("SELECT gpu_config.claim_segments('claimed{round}')"));
    };
    let [claim, _, place] = medians(41, [&mut claim, &mut || drop(claimer.borrow_mut().rows(RELEASE)), &mut place]);
    show_ratio("claim_segments, against place_segments", [claim, place], 1.6);

    let worst = (0..10).map(|_| delay_ms(WAIT_FOR_SEGMENTS, &mut holder, &mut other)).fold(0.0, f64::max) - claim;
    show(
        "a waiter's answer after a release, beyond one call",
        format!("{worst:.0} ms at worst"),
        "500 ms",
        worst <= 500.0,
    );

    let probes = |waiters| probes_in_ten_seconds(WAIT_FOR_SEGMENTS, &cluster.hosts[0], &|| cluster.db(), waiters);
    let [one, many] = [1, 20].map(probes);
    show(
        "readings of a host in 10 s, for 20 waiters against one",
        format!("{many} against {one}"),
        "2 x",
        many <= 2 * one,
    );
}

fn delay_ms(wait: &str, holder: &mut Db, waiter: &mut Db) -> f64 {
    holder.rows(wait);
    thread::scope(|scope| {
        let served = scope.spawn(|| {
            waiter.rows(wait);
            let served = Instant::now();
            waiter.rows(RELEASE);
            served
        });
        await_waiters(holder, 1);
        let released = Instant::now();
        holder.rows(RELEASE);
        (served.join().unwrap() - released).as_secs_f64() * 1e3
    })
}

fn probes_in_ten_seconds(wait: &str, host: &Host, connect: &(dyn Fn() -> Db + Sync), waiters: usize) -> usize {
    let mut holder = connect();
    holder.rows(wait);
    thread::scope(|scope| {
        for _ in 0..waiters {
            scope.spawn(|| connect().fails(wait, "57014"));
        }
        await_waiters(&mut holder, waiters);
        host.forget_calls();
        thread::sleep(Duration::from_secs(10));
        let probes = host.calls("init").len();
        holder.rows(&format!("SELECT pg_cancel_backend(pid) {WAITERS}"));
        probes
    })
}
