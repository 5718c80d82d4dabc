//! Each check of an NVIDIA GPU, through both back ends, beside its healthy twin.

use gpu_probe::checks::{DEVICE_CHECKS, Rule};
use harness::host::{Host, code, columns, gpus, uuid};
use harness::workspace::short_timeout;
use serde_json::{Value, json};

use super::through_both;

/// A check, the status that its failure gives, what fails it, and its twin that comes close and passes.
fn faults_and_twins() -> Vec<(&'static str, &'static str, Value, Value)> {
    let fabric = |state: u32, status: u32, mask: u32, summary: u32| json!({ "fabric": { "state": state, "status": status, "mask": mask, "summary": summary } });
    let healthy_fabric = fabric(3, 0, 0x11aa, 1);
    let mut rows = Vec::new();
    for action in [1, 2, 4, 6] {
        rows.push(("reset_required", "unavailable", json!({ "recovery_action": action }), json!({})));
    }
    for action in [3, 5] {
        rows.push(("peer_recovery_required", "degraded", json!({ "recovery_action": action }), json!({})));
    }
    for broken in [fabric(1, 0, 0, 0), fabric(2, 0, 0, 0), fabric(3, 999, 0, 0)] {
        rows.push(("fabric_not_ready", "unavailable", broken, healthy_fabric.clone()));
    }
    for (mask, summary) in [(0x1, 0), (0x4, 0), (0x10, 0), (0x40, 0), (0x200, 0), (0, 2), (0, 3)] {
        rows.push(("fabric_unhealthy", "degraded", fabric(3, 0, mask, summary), fabric(3, 0, 0x80, 0)));
    }
    for (check, flag) in [
        ("retirement_pending", "retirement_pending"),
        ("remapping_pending", "remapping_pending"),
        ("remapping_failed", "remapping_failed"),
        ("sram_threshold", "sram_threshold_exceeded"),
        ("unrepairable_memory", "unrepairable_memory"),
        ("repair_pending", "channel_repair_pending"),
        ("repair_pending", "tpc_repair_pending"),
    ] {
        rows.push((check, "degraded", json!({ flag: true }), json!({ "earlier_errors": 9 })));
    }
    let power_cap = json!({ "slowdown_reasons": 0x4 });
    for (check, mask) in [("thermal_slowdown", 0x48), ("power_brake", 0x88), ("hardware_slowdown", 0x8)] {
        rows.push((check, "degraded", json!({ "slowdown_reasons": mask }), power_cap.clone()));
    }
    for (key, at_limit, below_limit) in [("temperature", 85, 84), ("memory_temperature", 95, 94)] {
        for (status, degrees) in [("degraded", at_limit), ("ok", below_limit)] {
            rows.push((
                "thermal_slowdown",
                status,
                json!({ "slowdown_reasons": 0x20, key: degrees }),
                power_cap.clone(),
            ));
        }
    }
    let margin = |left: i32, degrees: u32| json!({ "temperature_margin": left, "temperature": degrees });
    rows.push(("temperature_high", "degraded", margin(-1, 88), margin(1, 86)));
    let with_margin = |memory: u32| json!({ "temperature_margin": 20, "memory_temperature": memory });
    rows.push(("memory_temperature_high", "degraded", with_margin(106), with_margin(105)));
    for (check, status, key, broken, twin) in [
        ("compute_prohibited", "unavailable", "compute_mode", json!(2), json!(3)),
        ("power_cable", "unavailable", "faults", json!({ "power": code(8) }), json!({})),
        ("ecc_uncorrectable", "degraded", "ecc_errors", json!(1), json!(0)),
        ("ecc_correctable_limit", "degraded", "corrected_errors", json!(20_000_000), json!(19_999_999)),
        ("ecc_correctable_limit", "degraded", "corrected_sram_errors", json!(10_000), json!(9_999)),
        ("retired_pages_limit", "degraded", "retired_pages", json!([60, 3]), json!([60, 2])),
        ("remapped_rows_limit", "degraded", "remapped_rows", json!([0, 512]), json!([1, 0])),
        ("remapped_rows_limit", "degraded", "remapped_rows", json!([0, 512]), json!([600, 511])),
        ("sensor_absurd", "degraded", "temperature", json!(u32::MAX), json!(0)),
        ("sensor_absurd", "degraded", "utilization", json!(101), json!(100)),
        ("temperature_high", "degraded", "temperature", json!(86), json!(85)),
        ("memory_temperature_high", "degraded", "memory_temperature", json!(96), json!(95)),
        ("vgpu_unlicensed", "degraded", "licensed", json!(false), json!(true)),
        ("ecc_off", "ok", "ecc_off", json!(true), json!(false)),
        ("mode_change_pending", "ok", "ecc_change_pending", json!(true), json!(false)),
        ("mode_change_pending", "ok", "mig_change_pending", json!(true), json!(false)),
        ("power_limit_lowered", "ok", "power_limit", json!(249), json!(300)),
        ("pcie_link_narrow", "ok", "link_width", json!(8), json!(16)),
    ] {
        rows.push((check, status, json!({ key: broken }), json!({ key: twin })));
    }
    let in_guest = |width: u32| json!({ "virtualization": 1, "link_width": width, "link_generation": 1 });
    rows.push(("pcie_link_narrow", "ok", in_guest(8), in_guest(16)));
    let one_instance = json!({ "mig": [harness::host::instance("1g.5gb", 0)] });
    rows.push(("mig_no_instances", "degraded", json!({ "mig": [] }), one_instance));
    rows
}

/// Two GPUs on a current driver, the second with these keys.
fn play(host: &Host, keys: &Value) {
    let mut scenario = gpus(2);
    scenario["driver"] = "580.95.05".into();
    scenario["gpus"][1].as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    host.play(&scenario);
}

pub fn outcome(report: &Value, device: usize, check_id: &str) -> String {
    let is_wanted = |row: &&Value| row["check_id"] == check_id && row["uuid"] == uuid(device);
    let row =
        report["checks"].as_array().unwrap().iter().find(is_wanted).unwrap_or_else(|| panic!("{check_id}: {report}"));
    row["outcome"].as_str().unwrap().into()
}

pub fn problems(host: &Host) -> Vec<String> {
    columns(&host.report(&[])["problems"], "check_id")
}

#[apply(case)]
fn each_check_fails_alone_and_its_twin_passes() {
    let host = Host::new(&gpus(2));
    for (check, status, broken, twin) in faults_and_twins() {
        play(&host, &twin);
        through_both(&host, || {
            let report = host.report(&["--checks"]);
            assert_eq!((outcome(&report, 1, check), &report["problems"]), ("passed".into(), &json!([])), "{twin}");
        });
        play(&host, &broken);
        through_both(&host, || {
            let report = host.report(&["--checks"]);
            assert_eq!(columns(&report["problems"], "check_id uuid"), [format!("{check}|{}", uuid(1))], "{broken}");
            assert_eq!(outcome(&report, 1, check), "failed");
            let hint = columns(&report["problems"], "hint").remove(0);
            assert!(hint.ends_with('.') && !hint.contains('{'), "{hint}");
            assert_eq!(columns(&report["devices"], "status"), ["ok", status], "{broken}");

            // A listing has the same verdict, and warns of all but what is only worth a look.
            let listing = host.report(&["nvidia"]);
            assert_eq!(columns(&listing["devices"], "status"), ["ok", status], "{broken}");
            assert_eq!(listing["descriptions"].as_array().unwrap().len(), if status == "unavailable" { 1 } else { 2 });
            assert_eq!(columns(&listing["problems"], "check_id").len(), usize::from(status != "ok"), "{broken}");
        });
    }
}

#[apply(case)]
fn every_check_of_health_has_a_test() {
    let in_other_tests = [
        "confidential_not_ready",
        "ecc_deferred",
        "inforom_corrupt",
        "nvlink_down",
        "nvlink_no_peer_access",
        "retirement_failed",
    ];
    let tested: Vec<_> = faults_and_twins().into_iter().map(|row| row.0).chain(in_other_tests).collect();
    for check in DEVICE_CHECKS.iter().filter(|check| matches!(check.rule, Rule::Health(_))) {
        assert!(tested.contains(&check.id), "{}", check.id);
    }
}

#[apply(case)]
fn hints_name_the_device_and_the_cause() {
    let host = Host::new(&gpus(2));
    for (keys, hint) in [
        (json!({ "recovery_action": 1 }), "nvidia-smi -r -i 0000:1b:00.0"),
        (json!({ "recovery_action": 2 }), "Reboot the host."),
        (json!({ "compute_mode": 2 }), "nvidia-smi -i 0000:1b:00.0 -c DEFAULT"),
        (json!({ "power_limit": 100 }), "nvidia-smi -i 0000:1b:00.0 -pl 250"),
        (json!({ "platform_power_limit": 100 }), "The full limit is requested, so the platform caps the GPU."),
        (json!({ "ecc_off": true, "ecc_change_pending": true }), "ECC is set to come on."),
        (json!({ "faults": { "handle": code(15) } }), "Power cycle the host"),
        (json!({ "faults": { "memory": code(15) } }), "Power cycle the host"),
        (json!({ "fabric": { "state": 1 } }), "systemctl restart nvidia-fabricmanager"),
        (json!({ "faults": { "handle": code(8) } }), "power cables"),
    ] {
        play(&host, &keys);
        assert_has!(columns(&host.report(&[])["problems"], "hint")[0], hint);
        if keys["faults"]["handle"] != code(8) {
            through_both(&host, || assert_has!(columns(&host.report(&[])["problems"], "hint")[0], hint));
        }
    }
}

#[apply(case)]
fn older_drivers_give_the_same_verdicts_in_other_forms() {
    let host = Host::new(&gpus(2));
    host.set("gpus/0/recovery_action", 4).set("gpus/1/fabric", json!({ "state": 3, "mask": 1 }));
    through_both(&host, || assert_eq!(problems(&host), ["reset_required", "fabric_unhealthy"]));
    host.set("gpus/1/fabric/state", 2).remove_symbols(&["nvmlDeviceGetGpuFabricInfoV"]);
    assert_eq!(problems(&host), ["reset_required", "fabric_not_ready"]);
}

/// A call, and the checks that rest on it.
const CALLS: [(&str, &[&str]); 13] = [
    ("ecc", &["ecc_uncorrectable", "ecc_correctable_limit"]),
    ("retirement", &["retirement_pending", "retired_pages_limit"]),
    ("remapping", &["remapping_pending", "remapping_failed", "remapped_rows_limit"]),
    ("sram", &["sram_threshold"]),
    ("repair", &["repair_pending"]),
    ("unrepairable", &["unrepairable_memory"]),
    ("slowdown", &["thermal_slowdown", "power_brake", "hardware_slowdown"]),
    ("limits", &["temperature_high", "memory_temperature_high"]),
    ("recovery", &["reset_required", "peer_recovery_required"]),
    ("compute_mode", &["compute_prohibited"]),
    ("fabric", &["fabric_not_ready"]),
    ("power_limit", &["power_limit_lowered"]),
    ("width", &["pcie_link_narrow"]),
];

#[apply(case)]
fn failed_reading_is_unknown_and_a_missing_one_does_not_apply() {
    let host = Host::new(&gpus(2));
    for (call, checks) in CALLS {
        for (number, expected, found) in [
            (999, "unknown", &["incomplete_reading|not_known"][..]),
            (3, "not_applicable", &[]),
            (4, "not_applicable", &[]),
        ] {
            play(&host, &json!({ "faults": { call: code(number) } }));
            through_both(&host, || {
                let report = host.report(&["--checks"]);
                for check in checks {
                    assert_eq!(outcome(&report, 1, check), expected, "{check} {number}");
                }
                assert_eq!(columns(&report["problems"], "check_id effect"), found, "{call} {number}");
                assert_eq!(columns(&report["devices"], "status"), ["ok", "ok"]);
            });
        }
    }
    play(&host, &json!({ "faults": { "temperature": code(999) } }));
    through_both(&host, || assert_eq!(outcome(&host.report(&["--checks"]), 1, "sensor_absurd"), "unknown"));
}

#[apply(case)]
fn no_health_at_all_is_as_bad_as_an_unread_host() {
    let host = Host::new(&gpus(2));
    let every_call: Value =
        CALLS.iter().map(|(call, _)| *call).chain(["inforom"]).map(|call| (call, code(999))).collect();
    play(&host, &json!({ "faults": every_call }));
    through_both(&host, || assert_eq!(columns(&host.report(&[])["problems"], "effect"), ["unread"]));
}

#[apply(case)]
fn missing_symbols_cost_only_their_checks() {
    let host = Host::new(&gpus(1));
    host.remove_symbols(&[
        "nvmlDeviceGetFieldValues",
        "nvmlDeviceGetSramEccErrorStatus",
        "nvmlDeviceGetUnrepairableMemoryFlag_v1",
        "nvmlDeviceGetRepairStatus",
        "nvmlDeviceGetMarginTemperature",
        "nvmlDeviceGetGpuFabricInfo",
        "nvmlDeviceGetGpuFabricInfoV",
        "nvmlDeviceGetGridLicensableFeatures_v4",
        "nvmlDeviceGetC2cModeInfoV",
        "nvmlSystemGetConfComputeState",
    ]);
    let report = host.report(&["--checks"]);
    assert_eq!(report["problems"], json!([]));
    let outcomes = ["reset_required", "sram_threshold", "unrepairable_memory", "ecc_uncorrectable", "temperature_high"];
    assert_eq!(outcomes.map(|check| outcome(&report, 0, check) == "passed"), [false, false, false, true, true]);
}

#[apply(case)]
fn check_that_hangs_or_crashes_keeps_the_inventory_and_passes_nothing() {
    for (call, fault) in [("fabric", "hang"), ("fields", "crash"), ("inforom", "crash")] {
        let host = Host::new(&gpus(3));
        host.set(&format!("gpus/1/faults/{call}"), fault)
            .configure(&format!("gpu_config.timeout = '{}'", short_timeout()));
        let report = host.report(&["--checks"]);
        assert_eq!(columns(&report["devices"], "status temperature_celsius"), ["ok|41.0", "degraded|41.0", "ok|41.0"]);
        assert_eq!([0, 1].map(|device| outcome(&report, device, "inforom_corrupt")), ["passed", "unknown"]);
        assert_eq!(host.lines("nvidia").len(), 3);
    }
}

#[apply(case)]
fn card_that_cannot_be_confidential_has_no_problem() {
    let host = Host::new(&gpus(2));
    host.set("cannot_be_confidential", true);
    through_both(&host, || {
        assert_eq!(outcome(&host.report(&["--checks"]), 0, "confidential_not_ready"), "not_applicable");
        assert_eq!(problems(&host), [""; 0]);
    });
}

#[apply(case)]
fn confidential_computing_must_be_ready() {
    let host = Host::new(&gpus(1));
    host.set("confidential_ready", true);
    through_both(&host, || assert_eq!(outcome(&host.report(&["--checks"]), 0, "confidential_not_ready"), "passed"));
    host.set("confidential_ready", false);
    through_both(&host, || {
        assert_eq!((problems(&host), host.lines("nvidia")), (vec!["confidential_not_ready".into()], vec![]))
    });
}

#[apply(case)]
fn corrupt_inforom() {
    let host = Host::new(&gpus(1));
    for call in ["inforom", "retirement"] {
        host.set("gpus/0/faults", json!({ call: code(14) }));
        assert_eq!((&problems(&host)[0][..], host.devices("status")), ("inforom_corrupt", vec!["degraded".into()]));
    }
}

#[apply(case)]
fn narrow_links_that_are_meant() {
    let host = Host::new(&gpus(2));
    for keys in [
        json!({ "link_width": 1, "chip_to_chip": true }),
        json!({ "link_width": 1, "faults": { "memory": code(3) } }),
        json!({ "name": "NVIDIA GeForce RTX 4090", "ecc_off": true }),
        json!({ "name": "NVIDIA RTX A6000", "ecc_off": true }),
        json!({ "name": "Quadro GV100", "ecc_off": true }),
        json!({ "name": "GRID A100-4C", "ecc_off": true, "virtualization": 2 }),
    ] {
        play(&host, &keys);
        through_both(&host, || assert_eq!(problems(&host), [""; 0], "{keys}"));
    }
    play(&host, &json!({ "link_width": 8 }));
    host.move_below_bridge("0000:1b:00.0", "pci0000:00/0000:00:01.0");
    for (bridge_width, expected) in [("8", 0), ("16", 1), ("0", 1), ("255", 1)] {
        host.write("sys/devices/pci0000:00/0000:00:01.0/max_link_width", bridge_width);
        assert_eq!(problems(&host).len(), expected, "{bridge_width}");
    }
}

#[apply(case)]
fn pcie_errors_from_sysfs_also_of_a_lost_device() {
    let host = Host::new(&gpus(1));
    let write = |kind: &str, total: &str| {
        let counters = format!("Undefined 0\nDLP 0\nTOTAL_ERR_{} {total}\n", kind.to_uppercase());
        host.write(&format!("sys/bus/pci/devices/0000:1a:00.0/aer_dev_{kind}"), counters);
    };
    write("fatal", "0");
    write("nonfatal", "0");
    assert_eq!(outcome(&host.report(&["--checks"]), 0, "pcie_fatal_errors"), "passed");
    write("nonfatal", "2");
    assert_eq!((problems(&host), host.devices("status")), (vec!["pcie_nonfatal_errors".into()], vec!["ok".into()]));
    write("nonfatal", "many");
    assert_eq!(problems(&host), ["incomplete_reading"]);
    write("nonfatal", "0");
    write("fatal", "1");
    assert_eq!(host.devices("status"), ["degraded"]);
    assert_eq!(problems(host.set("gpus/0/faults/handle", code(15))), ["device_lost", "pcie_fatal_errors"]);
}

#[apply(case)]
fn nodes_that_the_user_cannot_open() {
    let host = Host::new(&gpus(2));
    assert_eq!(outcome(&host.report(&["--checks"]), 0, "node_inaccessible"), "not_applicable");
    host.add_node("nvidiactl", 0o666);
    through_both(&host, || assert_eq!(outcome(&host.report(&["--checks"]), 0, "node_inaccessible"), "passed"));
    host.add_node("nvidia0", 0o444);
    through_both(&host, || {
        assert_has!(host.devices("status detail")[0], "unavailable|this user may not open /dev/nvidia0");
        assert_has!(host.lines("tensorflow").concat(), "device: 0, name: Tesla P100-PCIE-16GB, pci bus id: 0000:1b");
    });
    host.add_node("nvidia-uvm", 0o000);
    assert_eq!(problems(&host), ["node_inaccessible"; 2]);
}

/// CUDA still counts a GPU on which it cannot work.
#[apply(case)]
fn gpu_that_takes_no_work_keeps_its_number() {
    let host = Host::new(&gpus(2));
    assert_has!(host.set("gpus/0/compute_mode", 2).lines("tensorflow").concat(), "device: 1, name: Tesla");
}

#[apply(case)]
fn slow_start_needs_persistence_off() {
    let host = Host::new(&gpus(1));
    host.set("faults/init/sleep_ms", 1100);
    assert_eq!(problems(&host), [""; 0]);
    assert_eq!(problems(host.set("gpus/0/persistence_off", true)), ["slow_start"]);
}

#[apply(case)]
fn margin_of_a_cool_card_is_not_believed() {
    let host = Host::new(&gpus(1));
    host.set("gpus/0/temperature_margin", -5).set("gpus/0/temperature", 45);
    through_both(&host, || assert_eq!(problems(&host), [""; 0]));
}
