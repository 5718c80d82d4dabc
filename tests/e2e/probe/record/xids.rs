//! An Xid that calls for a reset counts until the card passes a test.

use harness::host::{Host, columns};

use super::{BOOT_ID, after, host_with};
use crate::probe::kernel_log::write_log;

fn log_xid(host: &Host, age: u64, xid: &str) {
    write_log(host, &[(age, &format!("NVRM: Xid (PCI:0000:1b:00): {xid}"))]);
}

fn fitness(host: &Host) -> String {
    columns(&host.report(&[])["devices"], "fitness").remove(1)
}

#[apply(case)]
fn only_the_catalogues_resets_cost_a_card() {
    let host = host_with(2);
    let resets = [
        "46",
        "48",
        "62",
        "64",
        "79",
        "95",
        "110",
        "119",
        "120",
        "136",
        "140",
        "143",
        "155",
        "156",
        "158",
        "145, Fatal",
    ];
    let others = [
        "13",
        "31",
        "43",
        "45",
        "54",
        "63",
        "68",
        "74",
        "94",
        "109",
        "121",
        "145, RLW Nonfatal XC0",
        "149, Fatal",
        "999",
    ];
    for (xids, expected) in [(&resets[..], "last"), (&others, "fit")] {
        for xid in xids {
            host.forget_cards();
            log_xid(&host, 9, &format!("{xid}, text"));
            assert_eq!(fitness(&host), expected, "{xid}");
        }
    }
}

#[apply(case)]
fn it_outlives_the_log_until_a_test_passes_or_the_host_reboots() {
    let host = host_with(2);
    log_xid(&host, 2 * 24 * 3600, "119, Timeout");
    assert_eq!(after(&host, &[]), ["xid_logged"]);
    write_log(&host, &[]);
    assert_eq!([after(&host, &[]), after(&host, &["nvidia"])], [["xid_logged"]; 2]);
    host.write(BOOT_ID, "second");
    assert_eq!(after(&host, &[]), [""; 0]);

    log_xid(&host, 60, "95, Uncontained");
    host.set("gpus/1/cuda/flipped_bit", 8);
    assert_eq!(after(&host, &["--test=quick"]), ["test_wrong_results", "xid_logged"]);
    host.set("gpus/1/cuda/flipped_bit", serde_json::Value::Null);
    assert_eq!([after(&host, &["--test=quick"]), after(&host, &[])], [[""; 0]; 2]);
    log_xid(&host, 30, "95, Uncontained");
    assert_eq!(fitness(&host), "last");
}
