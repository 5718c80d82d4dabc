//! The verdict is earned, and the page says what it is about.

use harness::host::{Host, gpus};
use harness::server::Server;

use super::report;

const TAKE: &str = "SELECT gpu_history.take_sample()";

#[apply(case)]
fn host_that_ran_none_of_the_tests_is_not_accepted() {
    let host = Host::new(&gpus(0));
    crate::probe::usual_machines::add_amd_card(&host, 0, 0x740f);
    let server = Server::on(&host);
    report(&server, &[]).with_status(0);
    let page = report(&server, &["--burn-in", "1s"]).with_status(1).page();
    assert_has!(page, "none of the tests that were asked for ran here, as there is no test for amd devices");
    assert!(!page.contains(": speeds"));
}

#[apply(case)]
fn rising_counter_fails_until_the_card_is_fenced_or_burned_in() {
    let host = Host::new(&gpus(2));
    let server = Server::on(&host);
    let mut db = server.db();
    db.rows("CREATE EXTENSION gpu_history");
    let mut sample_with = |errors: u32| {
        host.set("gpus/1/corrected_errors", errors);
        db.rows(TAKE);
    };
    sample_with(0);
    sample_with(900_000);
    assert_has!(report(&server, &[]).with_status(1).page(), "1 of 2 devices", "it is rising, by 900000", "wearing");

    server.db().rows("SELECT gpu_config.fence('0000:1b:00.0')");
    report(&server, &[]).with_status(0);
    report(&server, &["--device", "0000:1b:00.0"]).with_status(1);
    server.db().rows("SELECT gpu_config.unfence('0000:1b:00.0')");

    report(&server, &["--burn-in", "1s"]).with_status(0);
    sample_with(900_001);
    let page = report(&server, &[]).with_status(0).page();
    assert!(page.contains("passed a burn-in since") && !page.contains("Remedy<"));
    sample_with(1_000_000);
    report(&server, &[]).with_status(1);
}

#[apply(case)]
fn page_of_a_card_has_its_own_verdict() {
    let host = Host::new(&gpus(3)).named("rack7");
    host.set("gpus/1/ecc_errors", 1).set("gpus/2/ecc_off", true).configure("gpu_config.accepted_problems = 'ECC_off'");
    let server = Server::on(&host);
    report(&server, &["--device", "0000:1a:00.0"]).with_status(0);
    server
        .db()
        .rows("SELECT gpu_config.fence('0000:1b:00.0', reason := 'ticket <4711>'), gpu_config.fence('0000:1c:00.0')");
    report(&server, &["--device", "0000:1c:00.0"]).with_status(0);

    let page = report(&server, &["--device", "0000:1b:00.0"]).with_status(1).page();
    let order = [
        "Not accepted",
        "<b>postgres</b>",
        "<b>rack7</b>",
        "What is wrong",
        "ecc_uncorrectable",
        "ticket &lt;4711&gt;",
    ];
    assert!(order.map(|part| page.find(part).expect(part)).is_sorted());
    assert!(!page.contains("localhost") && !page.contains("dba"));
}

#[apply(case)]
fn card_has_one_entry_with_one_remedy_and_repeats_are_counted() {
    let host = Host::new(&gpus(2));
    let server = Server::on(&host);
    let mut db = server.db();
    db.rows("CREATE EXTENSION gpu_history");
    for step in 0..6 {
        host.set("gpus/0/thermal_slowdown", step % 2 == 0);
        db.rows(TAKE);
    }
    host.set("gpus/1/ecc_errors", 1).set("gpus/1/remapping_pending", true).set("gpus/1/cuda/wrong_result", true);
    let page = report(&server, &["--test", "quick"]).with_status(1).page();
    assert_eq!(
        ["<section", "class=\"remedy\"", "thermal_slowdown</code><td>it is slowed"]
            .map(|part| page.matches(part).count()),
        [1; 3]
    );
    assert_has!(
        page,
        "ecc_uncorrectable",
        "remapping_pending",
        "<code>kernel</code>",
        "It happened 3 times",
        "✓ sound",
        "✗ error"
    );
}

#[apply(case)]
fn card_that_must_be_replaced_is_not_told_to_be_reset() {
    let host = Host::new(&gpus(1));
    let server = Server::on(&host);
    let remedy = || {
        let page = report(&server, &[]).with_status(1).page();
        page.split("class=\"remedy\">").nth(1).unwrap().split('<').next().unwrap().to_string()
    };
    host.set("gpus/0/ecc_errors", 1);
    assert_has!(remedy(), "reset it");
    host.set("gpus/0/remapping_failed", true);
    assert_eq!(remedy(), "Have the device replaced.");
}
