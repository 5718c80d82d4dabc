//! Each figure here is worked out by hand.

use harness::host::{code, instance, uuid};
use serde_json::json;

use super::{History, INCIDENTS};

const USAGE: &str = "@hour observed_seconds held_seconds idle_held_seconds utilization_percent energy_joules";

#[apply(case)]
fn time_is_split_at_the_hour_and_a_counter_may_start_again() {
    let mut history = History::of(1);
    history.host.set("gpus/0/processes", json!([[4_000_001, 1]]));
    for (minute, percent, joules) in [(50, 80, 1000), (56, 0, 1600), (66, 50, 2600), (70, 50, 300)] {
        history.host.set("gpus/0/utilization", percent).set("gpus/0/energy", joules * 1000);
        history.sample(minute);
    }
    // 6 minutes at 80% and 4 idle, with 600 + 400 J. Then 6 idle and 4 at 50%, with 600 + 300 J.
    assert_eq!(history.rows(USAGE, "device_usage"), ["0|600|600|240|48|1000", "60|600|600|360|20|900"]);
}

#[apply(case)]
fn missed_sample_counts_and_a_gap_an_unread_host_or_a_step_back_does_not() {
    let mut history = History::of(1);
    let observed_after = |history: &mut History, minute| {
        history.sample(minute);
        history.rows("sum(observed_seconds)", "device_usage").concat()
    };
    for (minute, seconds) in [(0, "0"), (15, "900"), (31, "900"), (32, "960"), (20, "960"), (21, "1020")] {
        assert_eq!(observed_after(&mut history, minute), seconds, "{minute}");
    }
    history.host.set("faults/init", code(18));
    assert_eq!(observed_after(&mut history, 22), "1020");
    history.host.set("faults", json!({}));
    assert_eq!([23, 24].map(|minute| observed_after(&mut history, minute)), ["1020", "1080"]);
    assert_eq!(history.rows(INCIDENTS, "incidents"), ["22|22|23|host_unreadable|null"]);
}

#[apply(case)]
fn time_zone_moves_no_hour() {
    let mut history = History::of(1);
    for (minute, zone) in [(10, "UTC"), (20, "Asia/Kathmandu"), (35, "America/St_Johns")] {
        history.db.rows(&format!("SET TimeZone = '{zone}'"));
        history.sample(minute);
    }
    assert_eq!(history.rows("@hour observed_seconds", "device_usage"), ["0|1500"]);
}

#[apply(case)]
fn two_roles_share_a_cards_time_by_memory_with_or_without_mig() {
    let mut history = History::of(2);
    let [(_ann, of_ann), (_bob, of_bob)] = [("ann", 100), ("bob", 200)].map(|(role, mib)| history.job(role, mib));
    history.host.set("gpus/0/processes", json!([of_ann, of_ann, of_bob])).set("gpus/0/utilization", 0);
    history
        .host
        .set("gpus/1/mig", json!([instance("1g.5gb", 0), instance("1g.5gb", 1)]))
        .set("gpus/1/faults/utilization", code(3));
    history.host.set("gpus/1/mig/0/processes", json!([of_ann])).set("gpus/1/mig/1/processes", json!([of_bob]));
    history.sample(0);
    history.host.set("gpus/0/processes", json!([of_bob])).set("gpus/0/utilization", 90);
    history.sample(10);
    history.sample(15);
    assert_eq!(
        history.rows(
            "left(uuid,6) usename application_name device_seconds idle_held_seconds peak_memory_bytes>>20",
            "role_usage"
        ),
        [
            "GPU-00|ann|ann_job|300|300|200",
            "GPU-00|bob|bob_job|600|300|200",
            "GPU-01|ann|ann_job|300|0|100",
            "GPU-01|bob|bob_job|600|0|200"
        ]
    );
    assert_eq!(history.rows("held_seconds utilization_percent", "device_usage"), ["900|30", "900|null"]);
}

#[apply(case)]
fn card_that_moves_keeps_its_counters_and_gets_a_second_place() {
    let mut history = History::of(2);
    history.host.set("gpus/0/pcie_replays", 100);
    history.sample(0);
    history.sample(5);
    history
        .host
        .set("gpus/0/bus_id", "0000:1b:00.0")
        .set("gpus/1/bus_id", "0000:1a:00.0")
        .set("gpus/0/pcie_replays", 130);
    history.sample(10);
    history.sample(12);
    let of_the_card = |view: &str| format!("{view} WHERE uuid = '{}'", uuid(0));
    assert_eq!(
        history.rows("pci_bus_id @first_seen @last_seen", &of_the_card("cards")),
        ["0000:1a:00.0|0|5", "0000:1b:00.0|10|12"]
    );
    assert_eq!(history.rows("observed_seconds", &of_the_card("device_usage")), ["120", "300"]);
    assert_eq!(
        history.rows("left(uuid,6) name last_week", "trends WHERE last_week > 0"),
        ["GPU-00|pcie_replays_total|30"]
    );
}

#[apply(case)]
fn only_a_counter_past_its_limit_is_rising() {
    let mut history = History::of(2);
    history.host.set("gpus/0/corrected_errors", 1_000_000);
    for (age, errors, replays) in [("2 days", 1_000_007, 0), ("5 hours", 1_000_010, 9), ("1 minute", 500, 20)] {
        super::sample_at(&mut history.db, &format!("now() - interval '{age}' - interval '1 minute'"));
        history.host.set("gpus/0/corrected_errors", errors).set("gpus/1/pcie_replays", replays);
        super::sample_at(&mut history.db, &format!("now() - interval '{age}'"));
    }
    assert_eq!(
        history.rows(
            "name last_hour last_day last_week is_rising hint>''",
            "trends WHERE last_week > 0 AND name !~ 'lifetime'"
        ),
        ["ecc_correctable_errors_total|500|503|510|t|t", "pcie_replays_total|11|20|20|f|null"]
    );
}

#[apply(case)]
fn what_a_counter_gained_in_a_gap_is_spread_over_it() {
    let mut history = History::of(3);
    history.db.rows("BEGIN");
    super::sample_at(&mut history.db, "now() - interval '720 hours'");
    for (card, path, count) in [(0, "corrected_errors", 7200), (1, "corrected_errors", 720_000), (2, "ecc_errors", 1)] {
        history.host.set(&format!("gpus/{card}/{path}"), count);
    }
    super::sample_at(&mut history.db, "now()");
    assert_eq!(
        history.rows(
            "left(uuid,6) last_hour last_day last_week is_rising",
            "trends WHERE last_week > 0 AND name !~ 'lifetime'"
        ),
        ["GPU-00|10|240|1680|f", "GPU-01|1000|24000|168000|t", "GPU-02|0|0.03|0.23|t"]
    );
}

#[apply(case)]
fn shares_are_equal_where_a_users_memory_is_not_known() {
    // No device has that much, so the probe gives no figure.
    const NOT_KNOWN: u64 = u64::MAX;
    let mut history = History::of(1);
    let [(_ann, of_ann), (_bob, of_bob)] =
        [("ann", 15_000), ("bob", NOT_KNOWN)].map(|(role, mib)| history.job(role, mib));
    history.host.set("gpus/0/processes", json!([of_ann, of_bob]));
    history.sample(0);
    history.sample(10);
    assert_eq!(
        history.rows("usename device_seconds peak_memory_bytes>>20", "role_usage"),
        ["ann|300|15000", "bob|300|null"]
    );
}
