//! A card that vanishes is noticed, with no setting.

use std::fs;

use harness::host::{Host, code, columns, gpus, gpus_of_host, uuid};

use super::after;

/// Leaves the host its first cards.
pub fn pull_all_but(host: &Host, count: usize) {
    host.play(&gpus(count));
    for index in count..8 {
        let _ = fs::remove_dir_all(host.root().join(format!("sys/bus/pci/devices/0000:{:02x}:00.0", 0x1a + index)));
    }
}

fn once_with(count: usize) -> Host {
    let host = Host::new(&gpus(count));
    assert_eq!(after(&host, &["nvidia"]), [""; 0]);
    host
}

#[apply(case)]
fn missing_card_is_named_until_a_fence_quiets_it() {
    let host = once_with(4);
    pull_all_but(&host, 3);
    let report = host.report(&[]);
    assert_has!(
        columns(&report["problems"], "check_id detail")[0],
        "devices_missing|",
        "has had 4",
        "0000:1d:00.0",
        uuid(3)
    );
    assert_eq!(report["status"], "degraded");
    assert_has!(host.probe(&["fence", "0000:1d:00.0"]).stdout, "it is not there");
    assert_eq!(after(&host, &[]), [""; 0]);
    host.probe(&["unfence", &uuid(3)]);
    pull_all_but(&host, 0);
    assert_eq!(after(&host, &[]), ["devices_missing"]);
}

#[apply(case)]
fn expected_count_settles_it_for_good_and_never_raises_it() {
    let host = once_with(4);
    pull_all_but(&host, 3);
    assert_eq!(after(&host, &["--expected-devices=3"]), [""; 0]);
    assert_eq!(after(&host, &["--expected-devices=8"]), ["devices_missing"]);
    assert_eq!(after(&host, &[]), [""; 0]);
    pull_all_but(&host, 2);
    assert_eq!(after(&host, &[]), ["devices_missing"]);
}

#[apply(case)]
fn other_cards_a_lost_card_or_another_machine_raise_no_alarm() {
    let host = once_with(2);
    pull_all_but(&host, 0);
    let mut others = gpus_of_host(7, 2);
    for (index, place) in ["0000:3a:00.0", "0000:3b:00.0"].into_iter().enumerate() {
        others["gpus"][index]["bus_id"] = place.into();
        host.add_pci(place, [0x10de, 0x15f8, 0x0302], Some("nvidia"));
    }
    host.play(&others);
    assert_eq!(after(&host, &[]), [""; 0]);
    host.set("gpus/1/faults/handle", code(15));
    assert_eq!(after(&host, &[]), ["device_lost"]);

    let smaller = Host::new(&gpus(1)).named("smaller");
    assert_eq!(after(&smaller, &["--state-dir", host.state().to_str().unwrap()]), [""; 0]);
}

#[apply(case)]
fn container_and_artificial_devices_neither_count_nor_are_held_to_a_count() {
    let host = once_with(2);
    assert_eq!(after(&host, &["--artificial-devices=8"]), [""; 0]);
    assert_eq!([after(&host, &["--artificial-devices=1"]), after(&host, &[])], [[""; 0]; 2]);
    pull_all_but(&host, 1);
    host.write(".dockerenv", "");
    assert_eq!(after(&host, &[]), [""; 0]);
}
