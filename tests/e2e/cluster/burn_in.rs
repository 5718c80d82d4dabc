//! `burn_in` compares the whole cluster, and what it finds binds.

use harness::db::literal;
use harness::five_hosts::FiveHosts;
use harness::host::{code, gpus_of_host, uuid_on_host};
use harness::release;
use harness::workspace::{eventually, is_alive};
use serde_json::json;

use super::problems;
use crate::probe::burn_in::linked;

const FAILED: &str = "SELECT hostname, test, count(*) FROM burnt WHERE outcome = 'failed' GROUP BY 1, 2 ORDER BY 1, 2";

fn give_each_host_two(cluster: &FiveHosts) {
    for (number, host) in cluster.hosts.iter().enumerate() {
        host.reset(&linked(gpus_of_host(number, 2)));
    }
}

fn cuda_starts(cluster: &FiveHosts) -> Vec<usize> {
    cluster.hosts.iter().map(|host| host.calls("cuInit").len()).collect()
}

#[apply(case)]
fn stragglers_show_against_the_whole_cluster(cluster: &FiveHosts) {
    give_each_host_two(cluster);
    cluster.hosts[0].set("gpus/1/cuda/speed/tensor_speed", 0.5);
    for gpu in 0..2 {
        cluster.hosts[1].set(&format!("gpus/{gpu}/cuda/gb_per_second"), json!([6, 6]));
    }
    cluster.hosts[2].set("gpus/0/cuda/peers/1", 24);
    let mut db = cluster.db();
    assert_eq!(db.one("SELECT gpu_config.burn_in('burnt', '1s')"), "burn-in: 86 passed, 4 failed, 0 skipped");
    assert_eq!(db.rows(FAILED), ["phoenix0|tensor_speed|1", "phoenix1|bandwidth|2", "phoenix2|peer_copy|1"]);
    assert_eq!(
        db.rows("SELECT DISTINCT test, expected, unit FROM burnt WHERE expected IS NOT NULL ORDER BY 1").join(" "),
        "bandwidth|12|GB/s compute_speed|9|TFLOPS memory_speed|600|GB/s peer_copy|48|GB/s tensor_speed|100|TFLOPS"
    );
    let slow_host =
        db.one("SELECT DISTINCT detail, hint FROM burnt WHERE hostname = 'phoenix1' AND test = 'bandwidth'");
    assert_has!(slow_host, "median of 10 like it in the cluster is 12 GB/s", "mix machine types");
    assert_eq!(db.one("SELECT count(*) FROM burnt WHERE detail ~ 'peers' OR tested_at IS NULL OR serial IS NULL"), "0");
}

#[apply(case)]
fn host_that_is_slow_against_the_others_stays_slow(cluster: &FiveHosts) {
    give_each_host_two(cluster);
    cluster.hosts[1].reset(&linked(gpus_of_host(1, 3)));
    let set_speed = |host: usize, share: f64| {
        for gpu in 0..if host == 1 { 3 } else { 2 } {
            cluster.hosts[host].set(&format!("gpus/{gpu}/cuda/speed/compute_speed"), share);
        }
    };
    let slow_cards_after = |hosts: &str| {
        let mut db = cluster.db();
        let counts = db.one(&format!("BEGIN; SELECT gpu_config.burn_in('burnt', '1s', {hosts}); ROLLBACK"));
        let slow = db
            .one("SELECT count(*) FROM gpu_config.problems WHERE check_id = 'test_too_slow' AND hostname = 'phoenix1'");
        assert_has!(counts, format!(" {slow} failed"));
        slow
    };
    set_speed(1, 0.5);
    assert_eq!(slow_cards_after("NULL"), "3");
    assert_has!(super::misses(cluster, "verify()").concat(), "median of 11 like it in the cluster");
    assert_eq!(slow_cards_after("'{phoenix1}'"), "3");
    // It misses its old limit, and is now as fast as all others.
    (0..5).for_each(|host| set_speed(host, 0.7));
    assert_eq!(slow_cards_after("NULL"), "0");
}

#[apply(case)]
fn of_two_hosts_with_one_card_each_the_much_slower_fails(cluster: &FiveHosts) {
    for number in [0, 1] {
        cluster.hosts[number].reset(&linked(gpus_of_host(number, 1)));
    }
    for (share, failed) in [(0.61, vec![]), (0.59, vec!["phoenix1|tensor_speed|1"])] {
        cluster.hosts[1].set("gpus/0/cuda/speed/tensor_speed", share);
        let sql =
            format!("BEGIN; SELECT gpu_config.burn_in('burnt', '1s', '{{phoenix0,phoenix1}}'); {FAILED}; ROLLBACK");
        assert_eq!(cluster.db().rows(&sql)[1..], failed);
    }
    assert!(problems(cluster).contains(&"phoenix1|test_too_slow".into()));
}

#[apply(case)]
fn many_devices_can_be_named(cluster: &FiveHosts) {
    cluster.make_even();
    let all = "ARRAY(SELECT uuid FROM gpu_config.devices)";
    let mut db = cluster.db();
    let named = db.one(&format!("SELECT {all}"));
    assert_has!(db.one(&format!("SELECT gpu_config.burn_in('burnt', '1s', devices := '{named}')")), " 0 failed");
    assert_eq!(db.one("SELECT count(DISTINCT uuid) FROM burnt"), "20");
}

#[apply(case)]
fn wrong_card_gets_no_work_until_it_passes_while_fenced(cluster: &FiveHosts) {
    give_each_host_two(cluster);
    let (mut db, card) = (cluster.db(), uuid_on_host(3, 1));
    cluster.hosts[3].set("gpus/1/cuda/wrong_under_load", "memory_speed");
    db.rows("SELECT gpu_config.burn_in('burnt', '1s', '{\" PHOENIX3\"}')");
    assert_eq!((db.rows(FAILED), cuda_starts(cluster)), (vec!["phoenix3|memory_speed|1".into()], vec![0, 0, 0, 3, 0]));
    assert_eq!(problems(cluster), ["phoenix3|test_wrong_results"]);
    db.rows("SELECT gpu_config.place_segments('placed')");
    assert!(!db.rows("SELECT visible_devices FROM placed").contains(&card));

    cluster.hosts[3].set("gpus/1/cuda/wrong_under_load", json!(null));
    cluster.configure(&format!("gpu_config.excluded_devices = '{card}'"));
    let again = format!("SELECT gpu_config.burn_in('again', '1s', devices := ARRAY['{}'])", card.to_uppercase());
    assert_eq!(cluster.db().one(&again), "burn-in: 8 passed, 0 failed, 0 skipped");
    assert_eq!(cuda_starts(cluster), [0, 0, 0, 4, 0]);
    cluster.configure("");
    assert_eq!(problems(cluster), [""; 0]);
}

#[apply(case)]
fn bad_arguments_fail_before_any_load(cluster: &FiveHosts) {
    let mut db = cluster.db();
    for (arguments, cause) in [
        ("'999 ms'".into(), "cannot last"),
        ("'25 hours'".into(), "cannot last"),
        ("NULL".into(), "cannot last NULL"),
        ("hosts := '{phoenix0,phoenix9}'".into(), "unknown host \"phoenix9\""),
        ("hosts := '{}'".into(), "is empty"),
        ("devices := '{}'".into(), "0 devices"),
        ("devices := '{NULL}'".into(), "unknown device NULL"),
        ("hosts := '{phoenix2}', devices := '{0000:00:04.0}'".into(), "unknown device"),
        (format!("devices := ARRAY[{}]", literal("'; $(reboot)")), "unknown device \"'; $(reboot)\""),
    ] {
        assert_has!(db.fails(&format!("SELECT gpu_config.burn_in('burnt', {arguments})"), "22023"), cause, "HINT");
    }
    assert_eq!(cuda_starts(cluster), [0; 5]);
}

#[apply(case)]
fn unread_or_too_old_host_fails_through_external_tables(cluster: &FiveHosts) {
    cluster.hosts[0].set("faults/init", code(18));
    cluster.replace_probe(1, &format!("exec {} \"$@\"", release::probe(release::SECOND).display()));
    let mut db = cluster.db();
    db.rows("SELECT gpu_config.burn_in('burnt', '1s', '{phoenix0,phoenix1}')");
    let of_hosts = db.rows("SELECT hostname, outcome, detail, hint FROM burnt WHERE pci_bus_id IS NULL ORDER BY 1");
    assert_has!(of_hosts[0], "phoenix0|failed|the host could not be read");
    assert_has!(of_hosts[1], "phoenix1|failed|the host could not be read", "Install the new files");
}

#[apply(case)]
fn needs_its_own_grant_and_a_cancel_ends_the_load_on_real_nodes(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("DROP ROLE IF EXISTS bert; CREATE USER bert");
    db.rows(
        "GRANT EXECUTE ON FUNCTION gpu_config.test_devices(text, text) TO bert; GRANT CREATE ON SCHEMA public TO bert",
    );
    let mut bert = cluster.db_as("bert", "postgres");
    let call = "SELECT gpu_config.burn_in('burnt', '1 hour', '{phoenix1}')";
    bert.fails(call, "42501");
    for (pass, sqlstate) in
        [("statement_timestamp()", "23514"), ("(SELECT NULL::gpu_config._burn_in_pass WHERE false)", "42501")]
    {
        let refusal =
            bert.try_rows(&format!("SELECT gpu_config._run_burn_in({pass}, 't', '1s', NULL, NULL, NULL)")).unwrap_err();
        assert!([sqlstate, "23514"].contains(&refusal.code().unwrap().code()), "{refusal:?}");
    }
    assert_eq!(cuda_starts(cluster), [0; 5]);

    db.rows("GRANT EXECUTE ON FUNCTION gpu_config.burn_in(text, interval, text[], text[]) TO bert");
    let (host, cancel) = (cluster.hosts[1].set("trace", true), bert.canceller());
    std::thread::scope(|scope| {
        scope.spawn(|| bert.fails(call, "57014"));
        eventually("the load runs", || !host.calls("memory_speed").is_empty());
        cancel();
    });
    eventually("the workers have ended", || !host.calls("cuInit").into_iter().any(is_alive));
    assert_eq!((host.calls("cuCtxDestroy").len(), problems(cluster)), (2, vec![]));
    drop(bert);
    db.rows("DROP OWNED BY bert; DROP ROLE bert");
}
