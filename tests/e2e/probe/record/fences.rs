//! `gpu-probe fence` and `unfence`.

use harness::host::{Host, code, columns, finish, gpus, instance, mig_uuid, uuid};
use harness::workspace::{as_server_user, built};
use serde_json::json;

use super::{after, host_with};

fn fences(host: &Host) -> Vec<String> {
    host.report(&["--fences"])["policy"]
        .get("fences")
        .map(|fences| columns(fences, "pci_bus_id state"))
        .unwrap_or_default()
}

#[apply(case)]
fn card_is_named_in_any_way_and_the_monitor_agrees() {
    let host = host_with(2);
    host.set("gpus/1/mig", json!([instance("1g.5gb", 0)])).set("gpus/1/ecc_errors", 1);
    for id in [&format!(" '{}' ", uuid(1).to_uppercase()), &mig_uuid(0), "00000000:1B:00.0", "0321"] {
        assert_eq!(host.probe(&["check"]).code, 2);
        let fenced = host.probe(&["fence", id, "--reason", "-noisy"]);
        assert_has!(fenced.stdout, uuid(1), "it is not in use", host.state().display());
        assert_eq!((fences(&host), host.probe(&["check"]).code), (vec!["0000:1b:00.0|present".into()], 0));
        assert_has!(host.probe(&["unfence", id]).stdout, "lifted the fence", host.state().display());
    }
    for (arguments, cause) in [
        (&["fence", "1"][..], "unknown device \"1\""),
        (&["unfence", "0321"], "is not fenced"),
        (&["fence", "0321", "--reason", &"é".repeat(1001)], "too long"),
    ] {
        let refused = host.probe(arguments);
        assert_has!(refused.stderr, cause, "hint: ");
        assert_eq!((refused.code, fences(&host).len()), (2, 0));
    }
    host.set("gpus/0/serial", "0321");
    assert_has!(host.probe(&["fence", "0321"]).stderr, "ambiguous", uuid(0), uuid(1));
}

#[apply(case)]
fn fence_says_whether_the_card_is_in_use_and_keeps_its_reason() {
    let host = host_with(1);
    host.set("gpus/0/processes", json!([[4_000_001, 1]]));
    assert_has!(host.probe(&["fence", &uuid(0), "--reason", "first"]).stdout, "it is still in use");
    host.set("gpus/0/faults/handle", code(15));
    let reason = || columns(&host.report(&["--fences"])["policy"]["fences"], "uuid state reason fenced_by");
    assert_has!(host.probe(&["fence", "0000:1a:00.0"]).stdout, "is not known");
    assert_eq!(reason(), [format!("{}|lost|first|null", uuid(0))]);
    host.probe(&["fence", &uuid(0), "--reason", "second"]);
    assert_eq!(reason(), [format!("{}|lost|second|null", uuid(0))]);
}

#[apply(case)]
fn card_that_was_fenced_while_lost_can_be_named_once_it_is_back() {
    let host = host_with(2);
    host.set("gpus/1/faults/handle", code(15));
    host.probe(&["fence", "0000:1b:00.0"]);
    host.set("gpus/1/faults", json!({}));
    assert_eq!(after(&host, &[]), ["fence_outdated"]);
    host.probe(&["fence", "0000:1b:00.0"]);
    assert_eq!((after(&host, &[]), fences(&host)), (vec![], vec!["0000:1b:00.0|present".into()]));
}

#[apply(case)]
fn card_is_fenced_and_lifted_while_its_driver_is_down() {
    let host = host_with(2);
    host.report(&[]);
    host.set("faults/init", code(18));
    assert_eq!([host.probe(&["fence", &uuid(0)]).code, host.probe(&["fence", &uuid(1)]).code], [0, 0]);
    assert_eq!(host.probe(&["unfence", &uuid(0)]).code, 0);
    host.set("faults", json!({}));
    assert_eq!(fences(&host), ["0000:1b:00.0|present"]);
}

#[apply(case)]
fn fence_of_the_setting_is_lifted_only_there() {
    let host = host_with(3);
    host.configure("gpu_config.excluded_devices = '0, 0000:1c:00.0, 1@other'");
    host.probe(&["fence", &uuid(0)]);
    let refused = host.probe(&["unfence", &uuid(0)]);
    assert_has!(refused.stderr, "is fenced by gpu_config.excluded_devices", "'0000:1c:00.0,1@other'");
    host.configure("");
    assert_eq!((refused.code, fences(&host)), (1, vec!["0000:1a:00.0|present".into()]));
}

#[apply(case)]
fn many_at_once_are_all_kept() {
    let host = host_with(8);
    std::thread::scope(|scope| {
        for index in 0..8 {
            let host = &host;
            scope.spawn(move || assert_eq!(host.probe(&["fence", &uuid(index)]).code, 0));
        }
    });
    assert_eq!(fences(&host).len(), 8);
}

#[apply(case)]
fn probe_with_no_folder_refuses() {
    let host = Host::new(&gpus(1));
    let mut probe = as_server_user(built("gpu-probe"));
    let refused = finish(
        probe.arg("--host-root").arg(host.root()).arg("--nvml-path").arg(&host.folder).args(["fence", &uuid(0)]),
    );
    assert_has!(refused.stderr, "no folder for the host's record", "--state-dir");
    assert_eq!(refused.code, 1);
}
