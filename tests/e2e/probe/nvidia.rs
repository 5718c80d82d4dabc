use std::process::Command;

use harness::five_hosts;
use harness::host::{Host, code, columns, finish, gpus, instance, mig_uuid, uuid};
use harness::workspace::{built, skip};
use serde_json::{Value, json};

use super::{through_both, without_nvml};

#[apply(case)]
fn both_back_ends_give_madlibs_lines() {
    for number in 0..5 {
        let host = Host::new(&five_hosts::scenario(number));
        let rows: Vec<_> =
            five_hosts::fixture().into_iter().filter(|row| row[0] == five_hosts::hostname(number)).collect();
        let listed: Vec<_> =
            rows.iter().map(|row| format!("GPU {}: {} (UUID: {})", &row[1], &row[2], &row[3])).collect();
        for source in ["nvidia", "cuda", "gpu", "nvml", "nvidia-smi"] {
            assert_eq!(host.lines(source), listed, "{source}");
        }
        let described = |row: &csv::StringRecord| {
            format!("device: {}, name: {}, pci bus id: {}, compute capability: {}", &row[1], &row[2], &row[4], &row[5])
        };
        through_both(&host, || assert_eq!(host.lines("tensorflow"), rows.iter().map(described).collect::<Vec<_>>()));
    }
}

#[apply(case)]
fn both_back_ends_give_the_same_report() {
    let host = Host::new(&gpus(3));
    host.set("gpus/0/processes", json!([[4_000_001, 100]])).set("gpus/1/ecc_errors", 2);
    host.set("gpus/2/mig", json!([instance("1g.5gb", 0), null, instance("1c.3g.20gb", 1)]));
    host.set("gpus/2/mig/2/processes", json!([[4_000_002, 7]]));
    let read = || {
        let report = host.report(&["--links", "--processes"]);
        let back_end = report["drivers"][0]["read_from"].to_string();
        (back_end, ["devices", "links", "processes", "problems"].map(|key| report[key].clone()))
    };
    let (library, through_nvml) = read();
    without_nvml(&host);
    let (program, through_tool) = read();
    assert_has!(library, "libnvidia-ml.so.1");
    assert_has!(program, "nvidia-smi");
    assert_eq!(through_nvml, through_tool);
    assert_eq!(through_nvml.map(|list| list.as_array().unwrap().len()), [5, 3, 2, 1]);
}

#[apply(case)]
fn mig_with_holes_on_one_gpu() {
    let host = Host::new(&gpus(6));
    host.set("gpus/5/name", "NVIDIA A100-PCIE-40GB").set("gpus/5/capability", json!([8, 0]));
    host.set("gpus/5/mig", json!([null, instance("1g.5gb", 0), null, instance("3g.20gb", 1)]));
    through_both(&host, || {
        assert_eq!(
            host.lines("nvidia")[5..],
            [
                format!("GPU 5: NVIDIA A100-PCIE-40GB (UUID: {})", uuid(5)),
                format!("  MIG 1g.5gb      Device  1: (UUID: {})", mig_uuid(0)),
                format!("  MIG 3g.20gb     Device  3: (UUID: {})", mig_uuid(1)),
            ]
        );
        assert_eq!(
            host.lines("tensorflow")[5..],
            [
                "device: 5, name: NVIDIA A100-PCIE-40GB MIG 1g.5gb, pci bus id: 0000:1f:00.0, compute capability: 8.0",
                "device: 6, name: NVIDIA A100-PCIE-40GB MIG 3g.20gb, pci bus id: 0000:1f:00.0, compute capability: 8.0",
            ]
        );
        assert_eq!(host.devices("kind parent_uuid model")[6], format!("partition|{}|A100", uuid(5)));
    });
}

#[apply(case)]
fn mig_with_old_uuids_and_an_unreadable_parent() {
    let (host, old) = (Host::new(&gpus(1)), format!("MIG-{}/7/0", uuid(0)));
    host.set("gpus/0/mig", json!([instance("1g.5gb", 0)])).set("gpus/0/mig/0/uuid", old.as_str());
    host.set("gpus/0/faults/memory", code(4));
    through_both(&host, || {
        assert_eq!(
            host.devices("uuid memory_total_bytes status"),
            [format!("{}|null|ok", uuid(0)), format!("{old}|{}|ok", 4864_u64 << 20)]
        );
    });
}

#[apply(case)]
fn three_ways_to_have_no_working_gpu() {
    let verdict = |host: &Host| {
        let report = host.report(&[]);
        format!("{} {}", report["status"], columns(&report["problems"], "detail hint").join("\n"))
    };
    let bare = Host::new(&gpus(0));
    for init in [0, 9, 28] {
        bare.set("faults/init", code(init));
        through_both(&bare, || assert_eq!(verdict(&bare), "\"no_devices\" "));
    }
    let host = Host::new(&gpus(2));
    host.set("faults/init", code(9));
    through_both(&host, || assert_has!(verdict(&host), "driver_not_loaded", "modprobe nvidia"));
    host.set("faults/init", code(18)).write("sys/module/nvidia/version", "525.60.13\n");
    through_both(&host, || {
        assert_has!(verdict(&host), "driver_mismatch", "525.60.13", "535.104.05", "Reboot");
        assert_eq!(host.devices("pci_bus_id status"), ["0000:1a:00.0|unavailable", "0000:1b:00.0|unavailable"]);
    });
}

#[apply(case)]
fn a_start_that_fails_is_never_no_gpu() {
    let host = Host::new(&gpus(0));
    for init in [4, 999] {
        host.set("faults/init", code(init));
        through_both(&host, || assert_eq!(host.report(&[])["status"], "probe_failed"));
    }
    host.set("faults", json!({ "count": code(999) }));
    assert_eq!(host.report(&["nvml"])["status"], "probe_failed");
}

#[apply(case)]
fn one_bad_handle_costs_one_row() {
    let host = Host::new(&gpus(8));
    let mut others = host.lines("nvidia");
    others.remove(3);
    for (number, status, next) in [(4, "unavailable", 3), (15, "lost", 4), (999, "lost", 4)] {
        host.set("gpus/3/faults/handle", code(number));
        assert_eq!(host.lines("nvidia"), others);
        assert_eq!(host.devices("device_index pci_bus_id status")[3], format!("3|0000:1d:00.0|{status}"));
        assert_eq!(host.report(&[])["status"], "degraded");
        assert_has!(
            host.lines("tensorflow")[3],
            format!("device: {next}, name: Tesla P100-PCIE-16GB, pci bus id: 0000:1e")
        );
    }
}

#[apply(case)]
fn gpu_lost_between_two_fields() {
    let host = Host::new(&gpus(2));
    host.set("gpus/0/faults/temperature", code(15));
    let expected = [format!("{}|lost", uuid(0)), format!("{}|ok", uuid(1))];
    through_both(&host, || assert_eq!(host.devices("uuid status"), expected));
}

#[apply(case)]
fn odd_names_keep_their_row() {
    let host = Host::new(&gpus(2));
    let name = r#"Orin (nvgpu), 'a' "b" \n <c> & d"#;
    host.set("gpus/0/name", name).set("gpus/1/name_prefix", json!([0xf8, 0x01]));
    through_both(&host, || {
        assert_eq!(host.devices("name"), [name, "\u{fffd}\u{fffd}Tesla P100-PCIE-16GB"]);
        assert_eq!(host.lines("nvidia")[0], format!("GPU 0: {name} (UUID: {})", uuid(0)));
    });
}

#[apply(case)]
fn unknown_and_absurd_readings_are_null() {
    let host = Host::new(&gpus(2));
    host.set(
        "gpus/0/faults",
        ["memory", "utilization", "temperature", "power"].map(|call| (call, code(3))).into_iter().collect::<Value>(),
    );
    for reading in ["utilization", "temperature", "watts", "minor"] {
        host.set(&format!("gpus/1/{reading}"), u32::MAX);
    }
    let keys = "memory_total_bytes minor_number utilization_percent temperature_celsius power_watts status";
    through_both(&host, || {
        assert_eq!(host.devices(keys), ["null|0|null|null|null|ok", "17179869184|null|null|null|null|degraded"])
    });
}

#[apply(case)]
fn wide_pci_domain_and_no_pci_address() {
    let mut scenario = gpus(2);
    (scenario["gpus"][0]["bus_id"], scenario["gpus"][1]["bus_id"]) = ("000f:01:00.0".into(), "10001:8a:05.0".into());
    let host = Host::new(&scenario);
    through_both(&host, || assert_eq!(host.devices("pci_bus_id status"), ["000f:01:00.0|ok", "10001:8a:05.0|ok"]));

    let jetson = Host::new(&gpus(0));
    jetson.play(&gpus(1));
    jetson.set("gpus/0/faults", json!({ "pci": code(3), "capability": code(13) }));
    assert_eq!(jetson.lines("tensorflow"), ["device: 0, name: Tesla P100-PCIE-16GB"]);
}

#[apply(case)]
fn r450_library_gives_names_ids_and_memory() {
    let host = Host::new(&gpus(2));
    host.set("gpus/0/processes", json!([[4_000_001, 1], [4_000_002, 2]]));
    let read = || ["devices", "processes"].map(|key| host.report(&["--processes"])[key].clone());
    let modern = read();
    host.remove_symbols(&[
        "nvmlDeviceGetMemoryInfo_v2",
        "nvmlDeviceGetComputeRunningProcesses_v3",
        "nvmlDeviceGetAttributes_v2",
        "nvmlDeviceGetNvLinkRemoteDeviceType",
        "nvmlShutdown",
    ]);
    host.forget_calls();
    assert_eq!(read(), modern);
    assert_eq!((host.calls("init").len(), host.calls("shutdown").len(), host.calls("tool").len()), (2, 0, 0));
}

#[apply(case)]
fn process_records_of_every_size() {
    let host = Host::new(&gpus(1));
    for (count, is_wide) in [(1, true), (2, true), (40, true), (40, false), (4096, true)] {
        let held: Vec<(u64, u64)> = (1..=count).map(|number| (4_000_000 + number, number)).collect();
        host.set("gpus/0/processes", json!(held)).set("wide_process_records", is_wide);
        let expected: Vec<_> = held.iter().map(|(pid, mib)| format!("{pid}|{}", mib << 20)).collect();
        assert_eq!(columns(&host.report(&["--processes"])["processes"], "pid memory_used_bytes"), expected);
    }
}

#[apply(case)]
fn listing_reads_nothing_slow() {
    let host = Host::new(&gpus(2));
    let costly = || ["vbios", "processes", "topology", "cuda_version"].map(|call| !host.calls(call).is_empty());
    host.set("trace", true).lines("all");
    assert_eq!(costly(), [false; 4]);
    assert_eq!((host.calls("init").len(), host.calls("shutdown").len()), (1, 1));
    host.report(&[]);
    assert_eq!(costly(), [true, true, true, false]);
    host.report(&["--checks"]);
    assert_eq!(costly(), [true; 4]);
}

#[apply(case)]
fn wrong_library_is_a_bad_setting() {
    let host = Host::new(&gpus(1));
    for path in ["/blabla", "/etc/passwd"] {
        let run = host.probe(&["list", "--nvml-path", path]);
        assert_eq!(run.code, 2);
        assert_has!(run.stderr, format!("invalid gpu_config.nvml_path: tried \"{path}\""));
    }
}

/// The real library is put in one of the usual folders, in a mount namespace of the test's own.
#[apply(case)]
fn link_stub_is_passed_over() {
    let in_namespace = |script: &str| finish(Command::new("unshare").args(["-rm", "sh", "-ec", script]));
    if in_namespace("mount -t tmpfs none /usr/local").code != 0 {
        skip("this machine does not allow a mount namespace");
    }
    let (stub, real) = (Host::new(&json!({ "faults": { "init": code(9) } })), Host::new(&gpus(2)));
    let run = in_namespace(&format!(
        "mount -t tmpfs none /usr/local; mkdir -p /usr/local/nvidia/lib64; cd {}; cp scenario.json *.so.1 /usr/local/nvidia/lib64
         LD_LIBRARY_PATH={} {} report nvml",
        real.folder.display(), stub.folder.display(), built("gpu-probe").display()
    ));
    assert_has!(run.stdout, "\"read_from\":\"/usr/local/nvidia/lib64/libnvidia-ml.so.1", uuid(1));
    assert_eq!(stub.calls("init").len(), 1);
}

#[apply(case)]
fn jetson_with_and_without_nvml() {
    let host = Host::new(&gpus(0));
    host.play(&gpus(1));
    host.set("gpus/0/uuid", &uuid(0)[4..]).set("gpus/0/faults/pci", code(3));
    assert_eq!(host.devices("selector visible"), ["0|true"]);

    host.set("faults/init", code(9)).forget_cards();
    host.write("sys/bus/platform/devices/17000000.gpu/of_node/compatible", "nvidia,ga10b\0");
    assert_eq!(host.report(&[])["status"], "no_devices");
    host.add_node("nvgpu/igpu0/ctrl", 0o666);
    assert_eq!(host.lines("tensorflow"), ["device: 0, name: NVIDIA Orin, compute capability: 8.7"]);
    host.add_node("nvgpu/igpu0/ctrl", 0o000);
    assert_eq!(host.devices("status"), ["unavailable"]);
}
