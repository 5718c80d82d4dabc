//! No sound machine fails `bandwidth`, and one that cannot be judged says so.

use std::fs;

use harness::host::{Host, gpus};
use harness::workspace::{repository, skip};
use serde_json::json;

use super::{PASSED, full, quick};

const SLOW: &str = "passed passed passed failed";

fn h100_at(gb_per_second: f64) -> Host {
    let host = Host::new(&gpus(1));
    host.set("gpus/0/max_link_generation", 5).set("gpus/0/cuda/gb_per_second", json!([gb_per_second, gb_per_second]));
    host
}

#[apply(case)]
fn measured_machines_pass_as_guests_and_on_bare_metal() {
    harness::workspace::skip_if_emulated("it tests some hundred GPUs");
    let Ok(table) = fs::read_to_string(repository().join("../shared/real-machines/copy-speeds.tsv")) else {
        skip("no ../shared/real-machines beside this checkout");
    };
    let p5 = "aws/p5.48xlarge\tH100\tPass-Through\t5\t16 16\t14.2 14.2\t14.2 14.2";
    let sound: Vec<&str> = table.lines().skip(1).chain([p5]).filter(|row| !row.starts_with("ovh/t2-180")).collect();
    assert!(sound.len() > 160);
    for row in sound {
        let cells: Vec<&str> = row.split('\t').collect();
        let numbers = |cell: usize| Vec::from_iter(cells[cell].split(' ').filter_map(|text| text.parse::<f64>().ok()));
        let (widths, to_device, to_host) = (numbers(4), numbers(5), numbers(6));
        let mut scenario = gpus(to_device.len());
        for (index, gpu) in scenario["gpus"].as_array_mut().unwrap().iter_mut().enumerate() {
            gpu["cuda"] = json!({ "gb_per_second": [to_device[index], to_host[index]] });
            gpu["max_link_generation"] = json!(cells[3].parse::<u32>().ok());
            gpu["link_width"] = json!(widths.get(index).map(|&width| width as u32));
            // A guest is judged less, so each counts as bare metal. A vGPU has only a share of its link.
            gpu["virtualization"] = json!(if cells[2] == "VGPU" { 2 } else { 0 });
        }
        quick(&Host::new(&scenario)).assert(&vec![PASSED; to_device.len()]);
    }
}

#[apply(case)]
fn slowest_link_of_the_route_counts() {
    let host = h100_at(14.2);
    host.move_below_bridge("0000:1a:00.0", "pci0000:00/root/switch");
    let set_link = |bridge: &str, transfers: u32, width: &str| {
        host.write(&format!("sys/devices/pci0000:00/{bridge}/max_link_speed"), format!("{transfers}.0 GT/s PCIe\n"));
        host.write(&format!("sys/devices/pci0000:00/{bridge}/current_link_width"), width);
    };
    set_link("root/switch", 32, "16");
    set_link("root", 16, "8");
    quick(&host).assert(&[PASSED]);
    set_link("root", 32, "16");
    assert_has!(quick(&host).assert(&[SLOW]).row(0, "bandwidth"), "made for 63.0 GB/s");
}

#[apply(case)]
fn what_cannot_be_judged_says_why() {
    for (key, value, why) in [("virtualization", json!(1), "a far socket"), ("chip_to_chip", json!(true), "over PCIe")]
    {
        let results = quick(h100_at(5.0).set(&format!("gpus/0/{key}"), value));
        assert_has!(results.assert(&[PASSED]).row(0, "bandwidth"), "not judged", why);
    }
    let host = h100_at(5.0);
    host.write("sys/devices/system/node/node0/cpulist", "");
    host.write("sys/devices/system/node/node1/cpulist", "");
    host.write("sys/bus/pci/devices/0000:1a:00.0/numa_node", "1");
    host.write("sys/bus/pci/devices/0000:1a:00.0/local_cpulist", "1000-1003");
    assert_has!(quick(&host).assert(&[PASSED]).row(0, "bandwidth"), "far socket");
    host.write("sys/bus/pci/devices/0000:1a:00.0/local_cpulist", "0-1003");
    quick(&host).assert(&[SLOW]);
}

#[apply(case)]
fn link_gets_time_to_wake() {
    let host = Host::new(&gpus(1));
    quick(host.set("gpus/0/cuda/copies_to_wake", 15)).assert(&[PASSED]);
    quick(host.set("gpus/0/cuda/copies_to_wake", u32::MAX)).assert(&[SLOW]);
}

#[apply(case)]
fn file_cache_in_a_grace_gpu_is_no_job() {
    let host = Host::new(&gpus(1));
    host.set("gpus/0/used_mib", 8000).set("gpus/0/cuda/sizes", json!([64 << 20, 16_u64 << 30]));
    assert_has!(host.probe(&["test"]).stdout, "No device was tested.");
    full(host.set("gpus/0/chip_to_chip", true)).assert(&[PASSED]);
}

#[apply(case)]
fn cuda_is_asked_about_a_fabric_that_is_in_progress() {
    let host = Host::new(&gpus(1));
    quick(host.set("gpus/0/fabric/state", 2)).assert(&[PASSED]);
    let results = quick(host.set("gpus/0/faults/cuInit", harness::host::code(802)));
    assert_has!(results.row(0, "context"), "failed", "fabric has not started");
}
