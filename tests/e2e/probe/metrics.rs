//! `gpu-probe metrics`, and the numbers behind the view.

use std::collections::HashMap;
use std::fs;

use harness::host::{Host, code, gpus, uuid};
use harness::workspace::{new_folder, open_to_all, repository};
use serde_json::{Value, json};

use super::machines::{self, PartitionIds};

fn numbers(report: &Value, index: usize) -> HashMap<String, f64> {
    let values = report["metrics"][index]["values"].as_array().unwrap();
    values.iter().map(|value| (value["name"].as_str().unwrap().into(), value["value"].as_f64().unwrap())).collect()
}

#[track_caller]
fn assert_numbers(numbers: &HashMap<String, f64>, expected: &[(&str, f64)]) {
    for &(name, value) in expected {
        assert_eq!(numbers.get(name), Some(&value), "{name}");
    }
}

#[apply(case)]
fn nvml_gives_base_units_and_no_row_for_what_is_not_known() {
    let host = Host::new(&gpus(2));
    host.set("gpus/0/energy", 1500).set("gpus/0/time_at_power_limit", 250_000_000).set("gpus/0/fan", 30);
    host.set("gpus/0/corrected_errors", 4).set("gpus/0/earlier_errors", 10).set("gpus/0/remapped_rows", json!([2, 1]));
    host.set("gpus/0/nvlinks", json!(["switch", "switch"])).set("gpus/0/nvlink_errors", 3);
    host.set("gpus/0/faults/replays", code(999)).set("gpus/1/faults/handle", code(15));
    host.write("sys/bus/pci/devices/0000:1a:00.0/aer_dev_correctable", "RxErr 7\nTOTAL_ERR_COR 7\n");
    host.write("sys/bus/pci/slots/12/address", "0000:1a:00\n");
    let report = host.report(&["--metrics"]);
    let known = numbers(&report, 0);
    assert_numbers(
        &known,
        &[
            ("up", 1.0),
            ("utilization_ratio", 0.03),
            ("memory_used_bytes", 5_242_880.0),
            ("power_watts", 30.0),
            ("sm_clock_hertz", 1.328e9),
            ("memory_clock_hertz", 7.15e8),
            ("fan_speed_ratio", 0.3),
            ("energy_joules_total", 1.5),
            ("throttled_power_seconds_total", 0.25),
            ("ecc_correctable_errors_total", 4.0),
            ("ecc_correctable_lifetime_errors_total", 14.0),
            ("remapped_rows_correctable_total", 2.0),
            ("remapped_rows_uncorrectable_total", 1.0),
            ("nvlink_errors_total", 6.0),
            ("pcie_correctable_errors_total", 7.0),
        ],
    );
    assert!(!known.contains_key("pcie_replays_total"));
    assert_has!(report["metrics"][0]["card"], "\"slot\":\"12\"", "900-2H400");
    assert_eq!(numbers(&report, 1), HashMap::from([("up".into(), 0.0)]));
}

#[apply(case)]
fn real_h200_through_nvidia_smi() {
    let host = Host::new(&gpus(0));
    let fixtures = repository().join("tests/fixtures/h200").read_dir().unwrap().map(|file| file.unwrap().path());
    let xml = fixtures.filter(|file| file.extension().is_some_and(|ending| ending == "xml")).min().unwrap();
    host.add_tool("nvidia-smi", json!({ "stdout": fs::read_to_string(xml).unwrap() }));
    let report = host.report(&["--metrics", "--backend=nvidia-smi"]);
    assert_numbers(
        &numbers(&report, 0),
        &[
            ("memory_clock_hertz", 3.201e9),
            ("power_limit_watts", 700.0),
            ("pcie_link_width", 16.0),
            ("pcie_replays_total", 0.0),
            ("throttled_power_brake_seconds_total", 0.0),
            ("ecc_uncorrectable_lifetime_errors_total", 0.0),
        ],
    );
    assert_eq!(report["metrics"][0]["card"]["part_number"], "692-2G520-0282-000");
}

#[apply(case)]
fn amd_from_sysfs() {
    let host = machines::amd(&[1], PartitionIds::TheirOwn);
    let folder = format!("sys/bus/pci/devices/{}", host.devices("pci_bus_id")[0]);
    for (file, contents) in [
        ("hwmon/hwmon0/freq1_input", "2100000000"),
        ("hwmon/hwmon0/pwm1", "51"),
        ("hwmon/hwmon0/energy1_input", "3000000"),
        ("pcie_replay_count", "9"),
        ("current_link_speed", "32.0 GT/s PCIe"),
    ] {
        host.write(&format!("{folder}/{file}"), contents);
    }
    assert_numbers(
        &numbers(&host.report(&["--metrics"]), 0),
        &[
            ("sm_clock_hertz", 2.1e9),
            ("fan_speed_ratio", 0.2),
            ("energy_joules_total", 3.0),
            ("pcie_replays_total", 9.0),
            ("pcie_link_generation", 5.0),
        ],
    );
}

#[apply(case)]
fn no_other_request_pays_for_them() {
    let host = Host::new(&gpus(1));
    host.set("trace", true);
    for (arguments, calls) in [(&["nvidia"][..], 0), (&[], 0), (&["--checks"], 0), (&["--metrics"], 1)] {
        host.report(arguments);
        assert_eq!(host.calls("energy").len(), calls);
    }
}

#[apply(case)]
fn since_changes_only_when_its_counter_starts_again() {
    let (host, data_dir) = (Host::new(&gpus(1)), new_folder());
    fs::create_dir(data_dir.join("pg_stat_tmp")).unwrap();
    open_to_all(&data_dir.join("pg_stat_tmp"));
    let since_at = |energy: u64| {
        let report = host.set("gpus/0/energy", energy).report(&["--metrics", "--data-dir", data_dir.to_str().unwrap()]);
        let values = report["metrics"][0]["values"].as_array().unwrap();
        let since = |name: &str| values.iter().find(|value| value["name"] == name).unwrap()["since"].as_u64();
        assert_eq!((since("power_watts"), since("retired_pages_total")), (None, None));
        [since("energy_joules_total").unwrap(), since("pcie_replays_total").unwrap()]
    };
    let first = since_at(5000);
    assert_eq!(since_at(6000), first);
    let again = since_at(1000);
    assert!(again[0] > first[0] && again[1] == first[1]);
    assert_eq!(since_at(9000), again);
}

#[apply(case)]
fn text_keeps_a_devices_words_as_text() {
    let host = Host::new(&gpus(2));
    host.set("gpus/1/uuid", "GPU-\"} 7 \\");
    let run = host.probe(&["metrics"]);
    let first =
        format!("gpu_temperature_celsius{{model=\"P100\",pci_bus_id=\"0000:1a:00.0\",uuid=\"{}\"}} 41\n", uuid(0));
    assert_has!(run.stdout, first, "# TYPE gpu_energy_joules_total counter\n", r#"uuid="GPU-\"} 7 \\"} 1"#);
    assert_eq!(run.code, 0);
}

#[apply(case)]
fn time_that_the_host_cannot_have_run_has_no_sample() {
    let host = Host::new(&gpus(1));
    for (uptime, seconds, expected) in
        [("900.0 0", 400_000, None), ("500000.0 0", 400_000, Some(400_000.0)), ("1e12 0", -3, None)]
    {
        host.write("proc/uptime", uptime);
        let micros = (seconds as i64 * 1_000_000) as u64;
        let xml = format!(
            "<nvidia_smi_log><gpu id=\"0000:1a:00.0\"><product_name>V100</product_name><clocks_event_reasons_counters>\
             <clocks_event_reasons_counters_sw_power_cap>{micros} us</clocks_event_reasons_counters_sw_power_cap>\
             </clocks_event_reasons_counters></gpu></nvidia_smi_log>"
        );
        host.set("replies", json!({ "-q -x": { "stdout": xml }, "*": { "exit": 2 } }));
        let report = host.report(&["--metrics", "--backend", "nvidia-smi"]);
        assert_eq!(numbers(&report, 0).get("throttled_power_seconds_total").copied(), expected);
    }
}

#[apply(case)]
fn power_of_several_times_the_limit_is_absurd_and_a_brief_excess_is_not() {
    let host = Host::new(&gpus(2));
    host.set("gpus/0/watts", 752).set("gpus/1/watts", 330);
    super::through_both(&host, || {
        assert_has!(
            harness::host::columns(&host.report(&[])["problems"], "check_id detail").concat(),
            "sensor_absurd|",
            "power 752"
        );
        assert_eq!(host.devices("status power_watts"), ["degraded|null", "ok|330.0"]);
        let report = host.report(&["--metrics"]);
        assert_eq!([0, 1].map(|index| numbers(&report, index).get("power_watts").copied()), [None, Some(330.0)]);
    });
}

#[apply(case)]
fn intel_gives_its_energy() {
    let host = Host::new(&gpus(0));
    let folder = host.add_pci("0000:03:00.0", [0x8086, 0xe211, 0x0300], Some("xe"));
    host.write(&format!("{folder}/hwmon/hwmon0/energy1_input"), "22000000000000\n");
    assert_numbers(&numbers(&host.report(&["--metrics"]), 0), &[("energy_joules_total", 22e6)]);
}

/// These bounds are tighter than the product's own.
#[apply(case)]
fn every_real_capture_gives_only_numbers_of_sense() {
    let host = Host::new(&gpus(0));
    host.write("proc/uptime", "31536000.0 0");
    let mut samples = 0;
    for folder in ["nvidia-smi-xml", "../real-machines/nvidia-smi-xml"] {
        for file in fs::read_dir(super::capture(folder)).unwrap().map(|file| file.unwrap().path()) {
            host.set(
                "replies",
                json!({ "-q -x": { "stdout": fs::read_to_string(&file).unwrap() }, "*": { "exit": 2 } }),
            );
            for line in
                host.probe(&["metrics", "--backend", "nvidia-smi"]).stdout.lines().filter(|line| !line.starts_with('#'))
            {
                let (name, value) = (line.split(['{', ' ']).next().unwrap(), line.rsplit(' ').next().unwrap());
                let most = match name.trim_end_matches("_total").rsplit('_').next().unwrap() {
                    "up" | "use" | "ratio" | "info" => 1.0,
                    "generation" | "width" => 16.0,
                    "celsius" => 125.0,
                    "watts" => 3000.0,
                    "seconds" => 4e7,
                    "hertz" => 2e10,
                    _ => 1e12,
                };
                assert!((0.0..=most).contains(&value.parse::<f64>().unwrap()), "{}: {line}", file.display());
                samples += 1;
            }
        }
    }
    assert!(samples > 1000, "{samples}");
}
