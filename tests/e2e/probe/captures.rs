use harness::host::{Host, columns, gpus};
use harness::workspace::{is_emulated, repository};
use serde_json::{Value, json};

use super::{capture, read_capture, without_nvml};

/// The text of each such element that follows a `<gpu `, found with no XML parser.
fn first_in_each_gpu(xml: &str, path: &[&str]) -> Vec<Option<String>> {
    let text = |gpu: &str| {
        let inside = path.iter().try_fold(gpu, |rest, name| Some(rest.split_once(&format!("<{name}>"))?.1))?;
        Some(inside.split('<').next()?.to_string())
    };
    let outside_mig = |gpu: &str| match (gpu.find("<mig_devices>"), gpu.find("</mig_devices>")) {
        (Some(start), Some(end)) => format!("{}{}", &gpu[..start], &gpu[end..]),
        _ => gpu.into(),
    };
    xml.split("<gpu ").skip(1).map(|gpu| text(&outside_mig(gpu))).collect()
}

fn listed(folder: &str) -> Vec<(String, usize)> {
    let mut sources =
        csv::ReaderBuilder::new().delimiter(b'\t').quoting(false).from_path(capture("SOURCES.tsv")).unwrap();
    let rows = sources.records().map(Result::unwrap).filter(|row| row[0].starts_with(folder));
    let files: Vec<_> = rows.map(|row| (row[0].to_string(), row[6].parse().unwrap())).collect();
    assert!(!files.is_empty());
    files
}

/// What is really amiss in a capture. All others are healthy.
fn findings_of(file: &str) -> &'static [&'static str] {
    match file.trim_start_matches("nvidia-smi-xml/") {
        // Made with NVIDIA's mock: one GPU has five uncorrectable errors and a failed remapping, and the other is lost.
        "gb200-x2-gpu-lost-580-MOCKNVML.xml" => &["ecc_uncorrectable", "remapping_failed", "device_lost"],
        // One double-bit error, whose page waits to be retired.
        "v100-sxm3-retired-pages-410.xml" => &["ecc_uncorrectable", "retirement_pending"],
        // Its owner has set 200 W of 350.
        "rtx3090-525.xml" => &["power_limit_lowered"],
        _ => &[],
    }
}

#[apply(case)]
fn every_xml_capture() {
    let host = Host::new(&gpus(0));
    without_nvml(&host);
    for (file, count) in listed("nvidia-smi-xml/") {
        let xml = read_capture(&file).replace("\r\n", "\n");
        host.forget_cards();
        let is_lost = |position: usize| file.contains("gpu-lost") && position == 1;
        for line_end in ["\n", "\r\n"] {
            host.set("replies", json!({ "-q -x": { "stdout": xml.replace('\n', line_end) }, "*": { "exit": 2 } }));
            let report = host.report(&[]);
            let (partitions, whole): (Vec<_>, Vec<_>) =
                report["devices"].as_array().unwrap().iter().partition(|device| device["kind"] == "partition");
            assert_eq!((whole.len(), partitions.len()), (count, xml.matches("<mig_device>").count()), "{file}");
            let [names, buses, memories] = [&["product_name"][..], &["pci_bus_id"], &["fb_memory_usage", "total"]]
                .map(|path| first_in_each_gpu(&xml, path));
            for (position, device) in whole.iter().enumerate() {
                assert_eq!(device["status"] == "lost", is_lost(position), "{file}");
                if is_lost(position) {
                    continue;
                }
                let tag = xml.split("<gpu id=\"").nth(position + 1).and_then(|rest| rest.split('"').next());
                let bus = buses[position].as_deref().or(tag).map(|id| id[id.len() - 12..].to_lowercase());
                let bytes = memories[position]
                    .as_ref()
                    .and_then(|text| Some(text.strip_suffix(" MiB")?.parse::<u64>().ok()? << 20));
                let read = json!([device["name"], device["pci_bus_id"], device["memory_total_bytes"]]);
                assert_eq!(read, json!([names[position], bus, bytes]), "{file}");
            }
            let mut findings = columns(&report["problems"], "check_id");
            // An emulated nvidia-smi can really be that slow.
            findings.retain(|id| !(is_emulated() && id == "slow_start"));
            assert_eq!(findings, findings_of(&file), "{file}: {}", report["problems"]);
        }
    }
}

/// Both back ends must print what the real tool printed for the same GPUs.
#[apply(case)]
fn every_list_capture() {
    for (file, count) in listed("nvidia-smi-list/") {
        let printed = read_capture(&file);
        let lines: Vec<_> = printed.lines().filter(|line| !line.is_empty()).collect();
        let between = |line: &str, start: &str, end: &str| {
            line.split_once(start).unwrap().1.split_once(end).unwrap().0.to_string()
        };
        let instance =
            |line: &&str| json!({ "name": between(line, "MIG ", " "), "uuid": between(line, "UUID: ", ")") });
        let host = Host::new(&gpus(count));
        host.set("gpus/0/name", between(lines[0], ": ", " (")).set("gpus/0/uuid", between(lines[0], "UUID: ", ")"));
        if lines.len() > count {
            host.set("gpus/0/mig", lines[1..].iter().map(instance).collect::<Vec<_>>());
        }
        assert_eq!(host.lines("nvml"), lines, "{file}");
        for line_end in ["\n", "\r\n"] {
            host.set("replies/-L/stdout", printed.replace('\n', line_end));
            assert_eq!(host.lines("nvidia-smi"), lines, "{file}");
        }
    }
}

#[apply(case)]
fn h200_through_nvidia_smi_is_as_its_real_nvml_said() {
    let read = |name: &str| std::fs::read_to_string(repository().join("tests/fixtures/h200").join(name)).unwrap();
    let host = Host::new(&gpus(0));
    for (arguments, file) in [("-q -x", "query.xml"), ("-L", "list.txt"), ("*", "compute_cap.csv")] {
        host.set(&format!("replies/{arguments}/stdout"), read(file));
    }
    let (replayed, real) =
        (host.report(&["--processes", "--backend", "nvidia-smi"]), read("nvml-report.json").parse::<Value>().unwrap());
    let steady = "device_index uuid name model pci_bus_id minor_number serial compute_capability driver_version \
                  memory_total_bytes utilization_percent temperature_celsius in_use selector status";
    for (list, keys) in [("devices", steady), ("processes", "uuid pid memory_used_bytes"), ("problems", "check_id")] {
        assert_eq!(columns(&replayed[list], keys), columns(&real[list], keys));
    }
    let described = "device: 0, name: NVIDIA H200, pci bus id: 0000:00:06.0, compute capability: 9.0\n";
    assert_eq!(host.probe(&["list", "--backend", "nvidia-smi"]).stdout, described);
}

/// The real tool's own element names, which the stand-in could have wrong in the same way as the product.
#[apply(case)]
fn faults_written_into_the_h200s_xml() {
    let xml = std::fs::read_to_string(repository().join("tests/fixtures/h200/query.xml")).unwrap();
    let host = Host::new(&gpus(0));
    without_nvml(&host);
    for (element, value, check) in [
        ("gpu_recovery_action", "Reboot", "reset_required"),
        ("state", "In Progress", "fabric_not_ready"),
        ("compute_mode", "Prohibited", "compute_prohibited"),
        ("sram_uncorrectable_parity", "1", "ecc_uncorrectable"),
        ("dram_uncorrectable", "Unknown Error", "incomplete_reading"),
        ("sram_threshold_exceeded", "Yes", "sram_threshold"),
        ("unrepairable_memory", "Yes", "unrepairable_memory"),
        ("tpc_repair_pending", "Yes", "repair_pending"),
        ("remapped_row_unc", "512", "remapped_rows_limit"),
        ("clocks_event_reason_hw_slowdown", "Active", "hardware_slowdown"),
        ("pending_ecc", "Disabled", "mode_change_pending"),
        ("current_power_limit", "500.00 W", "power_limit_lowered"),
    ] {
        let (before, rest) = xml.split_once(&format!("<{element}>")).unwrap();
        let edited = format!("{before}<{element}>{value}{}", &rest[rest.find('<').unwrap()..]);
        host.set("replies", json!({ "-q -x": { "stdout": edited }, "*": { "exit": 2 } }));
        assert_eq!(super::health::problems(&host), [check], "{element}");
    }
}
