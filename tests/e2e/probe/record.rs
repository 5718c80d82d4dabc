//! The host's record: what it remembers of failed tests, and what becomes of one that cannot be read.

mod fences;
mod place;
mod slow;
mod vanished;
mod xids;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use harness::host::{Host, code, columns, gpus, uuid};
use harness::workspace::{eventually, is_alive, new_folder};
use serde_json::{Value, json};

use super::burn_in::linked;

const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";

fn host_with(count: usize) -> Host {
    let host = Host::new(&linked(gpus(count)));
    host.write(BOOT_ID, "first");
    host
}

/// The problems of that report.
fn after(host: &Host, arguments: &[&str]) -> Vec<String> {
    columns(&host.report(arguments)["problems"], "check_id")
}

fn file_of(host: &Host, index: usize) -> PathBuf {
    host.state().join(format!("cards/{}.json", uuid(index)))
}

#[apply(case)]
fn wrong_results_last_until_a_test_as_thorough_passes() {
    let host = host_with(2);
    host.set("gpus/1/cuda/wrong_result", true);
    assert_eq!(after(&host, &["--burn-in=2s"]), ["test_wrong_results"]);
    assert_eq!(after(&host, &["--test=quick"]), ["test_wrong_results"]);
    host.set("gpus/1/cuda/wrong_result", false).write(BOOT_ID, "second");
    host.write("proc/sys/kernel/hostname", "renamed");
    for too_light in [&[][..], &["nvidia"], &["--test=full"], &["--burn-in=1s"], &["--burn-in=2s", "--device=0"]] {
        assert_eq!(after(&host, too_light), ["test_wrong_results"], "{too_light:?}");
    }
    assert_eq!(after(&host, &["--accepted-problems=test_wrong_results"]), [""; 0]);
    assert_eq!(after(&host, &["--burn-in=2s", "--device=1"]), [""; 0]);
    assert_has!(fs::read_to_string(file_of(&host, 1)).unwrap(), r#""failures": []"#);
}

#[apply(case)]
fn other_failure_lasts_until_that_test_passes_or_a_reboot() {
    let host = host_with(2);
    host.set("gpus/0/faults/cuInit", code(802));
    assert_eq!(after(&host, &["--test=full"]), ["test_failed"]);
    host.set("gpus/0/faults", json!({}));
    assert_eq!(after(&host, &["--test=quick"]), [""; 0]);

    host.set("gpus/0/cuda/ignored", json!(["copy_to_1"]));
    assert_eq!(after(&host, &["--burn-in=1s"]), ["test_failed"]);
    assert_eq!(after(&host, &["--test=full"]), ["test_failed"]);
    host.set("gpus/1/uuid", uuid(9));
    assert_eq!(after(&host, &[]), [""; 0]);
    host.set("gpus/1/uuid", uuid(1));
    assert_eq!(after(&host, &[]), ["test_failed"]);
    assert_eq!(after(&host, &["--excluded-devices=1"]), [""; 0]);
    host.write(BOOT_ID, "second");
    assert_eq!(after(&host, &[]), [""; 0]);
}

/// The last card fails while the first is still at work, once before the load and once in it.
#[apply(case)]
fn failure_is_recorded_as_it_happens_and_outlives_a_cancel() {
    for (fault, value) in [("wrong_result", json!(true)), ("wrong_under_load", json!("compute_speed"))] {
        let host = host_with(3);
        host.set(&format!("gpus/2/cuda/{fault}"), value);
        let mut burn_in = host.command(&["report", "--burn-in=1h"]).spawn().unwrap();
        eventually("the failure is known", || after(&host, &[]) == ["test_wrong_results"]);
        burn_in.kill().unwrap();
        burn_in.wait().unwrap();
        eventually("the workers have ended", || !host.calls("cuInit").into_iter().any(is_alive));
        assert_eq!(columns(&host.report(&[])["devices"], "fitness"), ["fit", "fit", "unfit"]);
    }
}

#[apply(case)]
fn card_whose_file_cannot_be_read_gets_no_work_and_the_file_is_kept() {
    let host = host_with(2);
    host.report(&[]);
    let file = file_of(&host, 1);
    let assert_barred = |cause: &str| {
        let report = host.report(&["--test=quick"]);
        assert_eq!(columns(&report["devices"], "fitness"), ["fit", "unfit"]);
        assert_has!(
            columns(&report["problems"], "check_id detail hint")[0],
            "record_unreadable|",
            cause,
            file.display()
        );
        assert_eq!(host.probe(&["fence", &uuid(1)]).code, 1);
    };
    for (contents, cause) in
        [("", "is damaged"), (r#"{"format":1}"#, "is damaged"), (r#"{"format":2}"#, "the format 2")]
    {
        fs::write(&file, contents).unwrap();
        assert_barred(cause);
        assert_eq!(fs::read_to_string(&file).unwrap(), contents);
    }
    fs::set_permissions(&file, fs::Permissions::from_mode(0o000)).unwrap();
    assert_barred("Permission denied");
    fs::remove_file(&file).unwrap();
    assert_eq!(after(&host, &[]), [""; 0]);
}

#[apply(case)]
fn damaged_count_of_cards_fails_the_host_and_bars_no_card() {
    let host = host_with(2);
    host.report(&[]);
    let mut files = fs::read_dir(host.state().join("hosts")).unwrap().map(|file| file.unwrap().path());
    fs::write(files.find(|file| file.to_string_lossy().ends_with(".cards.json")).unwrap(), "{").unwrap();
    let report = host.report(&[]);
    assert_eq!(columns(&report["problems"], "check_id effect"), ["record_unreadable|shortfall"]);
    assert_eq!(columns(&report["devices"], "fitness"), ["fit"; 2]);
}

fn wrong_results_of(index: usize) -> Value {
    json!({
        "uuid": uuid(index), "test": "memory_speed", "peer_uuid": null, "is_wrong": true, "detail": "wrong", "hint": null,
        "thoroughness": { "level": "full", "load": { "secs": 1, "nanos": 0 } }, "tested_at": "2026-12-01T10:00:00Z",
        "boot_id": null,
    })
}

#[apply(case)]
fn file_of_the_last_release_is_taken_over_once() {
    let (host, data_dirs) = (host_with(2), [new_folder(), new_folder()]);
    let file = data_dirs[0].join("gpu_config.failed_tests.json");
    let [first, copy] = data_dirs.each_ref().map(|folder| format!("--data-dir={}", folder.display()));
    fs::write(&file, "{").unwrap();
    assert_has!(host.report(&[&first])["problems"], "record_unreadable", "gpu_config.failed_tests.json");

    fs::write(&file, json!({ "format": 1, "failures": [wrong_results_of(0)] }).to_string()).unwrap();
    assert_eq!(after(&host, &[&first]), ["test_wrong_results"]);
    assert_eq!(after(&host, &[]), ["test_wrong_results"]);
    assert_eq!(after(&host, &["--burn-in=1s"]), [""; 0]);
    fs::copy(&file, data_dirs[1].join("gpu_config.failed_tests.json")).unwrap();
    assert_eq!([after(&host, &[&first]), after(&host, &[&copy])], [[""; 0]; 2]);
}

/// Later releases must go on reading this.
#[apply(case)]
fn record_of_the_first_format_is_read() {
    let host = host_with(2);
    host.report(&[]);
    let mut slow = wrong_results_of(0);
    (slow["is_wrong"], slow["slow"]) = (false.into(), json!({ "limit": 480.0, "device_name": "Tesla P100-PCIE-16GB" }));
    let xids = json!({ "boot_id": "first", "codes": { "119": "2026-12-01T10:00:00Z" }, "cleared_until": { "secs": 5, "nanos": 0 } });
    let card = json!({ "format": 1, "fence": null, "failures": [wrong_results_of(0), slow], "xids": xids });
    fs::write(file_of(&host, 0), card.to_string()).unwrap();
    let fence = json!({
        "card": { "family": "nvidia", "uuid": uuid(1), "place": "0000:1b:00.0", "serial": "0321" }, "host_key": "another",
        "reason": "why", "fenced_by": "dba", "fenced_at": "2026-12-01T10:00:00Z",
    });
    fs::write(file_of(&host, 1), json!({ "format": 1, "fence": fence, "failures": [], "xids": null }).to_string())
        .unwrap();
    assert_eq!(after(&host, &[]), ["test_wrong_results", "test_too_slow", "xid_logged"]);
    assert_eq!(
        columns(&host.report(&["--authors"])["policy"]["fences"], "state reason fenced_by"),
        ["present|why|dba"]
    );
}

#[apply(case)]
fn reading_with_nothing_new_writes_nothing() {
    let host = host_with(2);
    super::kernel_log::write_log(&host, &[(5, "NVRM: Xid (PCI:0000:1a:00): 119, Timeout")]);
    host.probe(&["fence", &uuid(1)]);
    let state_of_all = || -> Vec<(PathBuf, u64, SystemTime)> {
        for request in ["nvidia", "--checks", "--sample", "--claims", "--fences"] {
            host.report(&[request]);
        }
        let folders = ["cards", "hosts"].map(|part| host.state().join(part));
        let files = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap()).map(|file| file.unwrap().path());
        let stat = |path: PathBuf| path.metadata().map(|found| (path, found.ino(), found.modified().unwrap())).unwrap();
        files.chain(folders.clone()).map(stat).collect()
    };
    assert_eq!(state_of_all(), state_of_all());
}
