//! An incident opens on a failure that was read, and is cleared by a pass that was read of the same card or host.

use gpu_probe::checks::host_rows::HOST_CHECKS;
use harness::five_hosts::FiveHosts;
use harness::host::{code, gpu, gpus, uuid};
use serde_json::json;

use super::{History, INCIDENTS, TAKE};

const OPEN: &str = "incidents WHERE cleared_at IS NULL";

#[apply(case)]
fn incident_outlasts_a_gap_a_fence_and_the_loss_of_its_card() {
    let mut history = History::of(2);
    history.sample(0);
    history.host.set("gpus/1/ecc_errors", 1).set("gpus/0/power_brake", true);
    history.sample(1);
    history.host.set("gpus/0/faults/slowdown", code(999)).configure("gpu_config.excluded_devices = '0000:1b:00.0'");
    history.db = history.server.db();
    history.sample(100);
    history.host.set("gpus/1/faults/handle", code(15)).set("gpus/0/faults", json!({})).set("gpus/0/power_brake", false);
    history.sample(101);
    assert_eq!(
        history.rows(INCIDENTS, "incidents"),
        [
            "1|1|101|power_brake|0320",
            "1|100|null|ecc_uncorrectable|0321",
            "100|100|101|incomplete_reading|0320",
            "101|101|null|device_lost|0321"
        ]
    );
    assert_eq!(
        history.rows("@taken value", &format!("samples WHERE name = 'up' AND uuid = '{}'", uuid(1))),
        ["0|1", "1|1", "100|1", "101|0"]
    );

    history.host.set("gpus/1", harness::host::gpu(1)).set("gpus/1/uuid", uuid(9));
    history.sample(200);
    // The new card's health says nothing of the old one's.
    assert_eq!(history.rows("check_id", "incidents WHERE cleared_at IS NULL"), ["device_lost", "ecc_uncorrectable"]);
}

#[apply(case)]
fn unreadable_check_opens_nothing_and_clears_nothing() {
    for excuse in ["excluded_devices = '0'", "allowed_devices = '1'", "accepted_problems = 'incomplete_reading'"] {
        let mut history = History::of(2);
        history.configure(&format!("gpu_config.{excuse}"));
        let of_ecc = |history: &mut History| history.rows(INCIDENTS, "incidents WHERE check_id = 'ecc_uncorrectable'");
        history.host.set("gpus/0/faults/ecc", code(999));
        history.sample(0);
        assert_eq!(of_ecc(&mut history), [""; 0], "{excuse}");
        let outcome = "SELECT outcome FROM gpu_config.checks WHERE check_id = 'ecc_uncorrectable' ORDER BY uuid";
        assert_eq!(history.db.rows(outcome), ["unknown", "passed"]);

        history.host.set("gpus/0/faults", json!({})).set("gpus/0/ecc_errors", 1);
        history.sample(1);
        // An error, "not supported" and "no permission".
        for (minute, error) in [(2, 999), (3, 3), (4, 4)] {
            history.host.set("gpus/0/faults/ecc", code(error));
            history.sample(minute);
        }
        history.host.set("gpus/0", gpu(0));
        history.sample(5);
        assert_eq!(of_ecc(&mut history), ["1|1|5|ecc_uncorrectable|0320"], "{excuse}");
    }
}

#[apply(case)]
fn incident_follows_its_card_off_the_bus_and_into_another_place() {
    let mut history = History::of(2);
    history.host.set("gpus/1/ecc_errors", 1);
    history.sample(0);
    history.host.reset(&gpus(1));
    history.sample(1);
    let mut moved = gpus(2);
    (moved["gpus"][1]["bus_id"], moved["gpus"][1]["ecc_errors"]) = ("0000:2b:00.0".into(), 1.into());
    history.host.reset(&moved);
    history.sample(2);
    history.host.set("gpus/1/ecc_errors", 0);
    history.sample(3);
    assert_eq!(
        history.rows(&format!("{INCIDENTS} pci_bus_id"), "incidents"),
        ["0|2|3|ecc_uncorrectable|0321|0000:2b:00.0"]
    );
}

#[apply(case)]
fn card_that_was_lost_from_the_start_is_cleared_by_its_place() {
    let mut history = History::of(2);
    history.host.set("gpus/1/faults/handle", code(15));
    history.sample(0);
    history.sample(1);
    assert_eq!(history.rows("pci_bus_id", "cards"), ["0000:1a:00.0"]);
    history.host.set("gpus/1", gpu(1));
    history.sample(2);
    assert_eq!(history.rows(INCIDENTS, "incidents"), ["0|1|2|device_lost|null"]);
}

#[apply(case)]
fn other_machine_of_the_same_name_clears_nothing() {
    let machines_by_id = ["1".repeat(32), "2".repeat(32)];
    for (file, machines) in [("etc/machine-id", machines_by_id), ("proc/sys/kernel/hostname", ["a".into(), "b".into()])]
    {
        let mut history = History::of(2);
        history.host.write(file, &machines[0]);
        history.configure("gpu_config.expected_devices = 2");
        history.host.set("gpus/0/ecc_errors", 1).set("gpus/1/faults/handle", code(15));
        history.sample(0);
        let faults = ["device_lost", "devices_missing", "ecc_uncorrectable"];

        // After a switchover, "localhost" has other cards in the same places.
        history.host.set("gpus", gpus(2)["gpus"].clone()).set("gpus/0/uuid", uuid(8)).set("gpus/1/uuid", uuid(9));
        history.host.write(file, &machines[1]);
        history.sample(1);
        assert_eq!(history.rows("check_id", OPEN), faults, "{file}");
        assert!(!history.db.one("SELECT host_keys FROM gpu_config._sample").contains(&machines[1].repeat(32)[..32]));

        history.host.set("gpus/0", gpu(0)).set("gpus/1/faults/handle", code(15));
        history.host.write(file, &machines[0]);
        history.sample(2);
        assert_eq!(history.rows("check_id uuid", OPEN), ["device_lost|null", "devices_missing|null"]);
        history.host.set("gpus/1", gpu(1));
        history.sample(3);
        assert_eq!(history.rows("count(*) count(cleared_at)", "incidents"), ["3|3"]);
    }
}

#[apply(case)]
fn old_answer_clears_nothing() {
    let mut history = History::of(2);
    history.host.set("gpus/0/ecc_errors", 1);
    history.sample(0);
    // Another caller's scan is then repeated, in which the first card has no error.
    history.configure("gpu_config.max_errors = 1");
    history.host.set("gpus/0/ecc_errors", 0).set("gpus/1/faults/name", "crash");
    history.db.rows("TABLE gpu_config._sample");
    history.host.set("gpus/0/ecc_errors", 1);
    history.sample(1);
    assert_has!(history.rows("detail", OPEN).concat(), "this is an old answer");
    assert_eq!(history.rows("@first_seen", &format!("{OPEN} AND check_id = 'ecc_uncorrectable'")), ["0"]);
}

#[apply(case)]
fn unread_peer_clears_no_difference(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("CREATE EXTENSION gpu_history");
    cluster.make_even();
    cluster.hosts[4].set("driver", "550.54.14");
    let mut open_after_a_sample = || {
        db.rows(TAKE);
        db.rows("SELECT hostname FROM gpu_history.incidents WHERE check_id = 'driver_differs' AND cleared_at IS NULL")
    };
    assert_eq!(open_after_a_sample(), ["phoenix4"]);
    // With one peer left, the newer driver counts as the usual one.
    for host in &cluster.hosts[..3] {
        host.set("faults/init", code(18));
    }
    cluster.replace_probe(3, "exit 1");
    assert_eq!(open_after_a_sample(), ["phoenix4"]);
    cluster.make_even();
    assert_eq!(open_after_a_sample(), [""; 0]);
    assert_eq!(db.one("SELECT count(*), count(cleared_at) FROM gpu_history.incidents"), "5|5");
}

/// Or an incident of that check could never be cleared.
#[apply(case)]
fn sound_host_passes_every_check_of_a_host(cluster: &FiveHosts) {
    cluster.make_even();
    cluster.configure("gpu_config.expected_devices = 4");
    cluster.hosts[0].write("dev/kmsg", "");
    let passed = cluster.db().one(
        "SELECT check_ids FROM json_to_recordset((SELECT passes FROM gpu_config._sample)) AS p (hostname text, uuid text, check_ids text)
         WHERE hostname = 'phoenix0' AND uuid IS NULL",
    );
    let passed: Vec<&str> = passed.trim_matches(['{', '}']).split(',').collect();
    let ids = HOST_CHECKS.iter().map(|check| check.id).chain(["xid_logged", "incomplete_reading"]);
    // That one passes on a host that has such devices.
    assert_eq!(Vec::from_iter(ids.filter(|id| !passed.contains(id))), ["neuron_error_logged"]);
}
