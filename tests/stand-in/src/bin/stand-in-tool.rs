//! nvidia-smi over the scenario, or any tool through the scenario's `replies`.

use std::io::Write;
use std::path::Path;
use std::process::exit;

use stand_in::scenario::{Fault, Gpu, Scenario, play};

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let scenario = Scenario::beside(Path::new(&arguments[0]));
    let command = arguments[1..].join(" ");
    scenario.log("tool");
    if let Some(reply) = scenario.replies.get(&command).or(scenario.replies.get("*")) {
        print(
            &reply
                .file
                .as_ref()
                .map_or(reply.stdout.clone().into_bytes(), |file| std::fs::read(file).expect("the reply's file")),
        );
        eprint!("{}", reply.stderr);
        reply.then.map(Fault::play);
        exit(reply.exit);
    }
    match play(&scenario.faults, "init") {
        0 | 28 => {}
        9 => fail(9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."),
        18 => fail(
            18,
            &format!(
                "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: {}",
                scenario.driver
            ),
        ),
        4 => fail(4, "Failed to initialize NVML: Insufficient Permissions"),
        _ => fail(255, "Failed to initialize NVML: Unknown Error"),
    }
    let (command, only) =
        command.split_once(" -i ").map_or((&*command, None), |(command, index)| (command, index.parse().ok()));
    let mut gpus: Vec<_> =
        scenario.gpus.iter().enumerate().filter(|(index, _)| only.is_none_or(|only: usize| only == *index)).collect();
    if gpus.is_empty() {
        fail(6, "No devices were found");
    }
    gpus.retain(|&(index, gpu)| play(&gpu.faults, "handle") == 0 || !report_lost(&scenario, index, gpu));
    match command {
        "-q -x" => print(&xml(&scenario, &gpus)),
        "-L" => gpus.iter().for_each(|&(index, gpu)| list(index, gpu)),
        "--query-gpu=uuid,compute_cap --format=csv,noheader" => {
            gpus.iter().for_each(|(_, gpu)| println!("{}, {}.{}", gpu.uuid, gpu.capability[0], gpu.capability[1]));
        }
        "topo -m" => topology(&gpus),
        _ => fail(2, "Invalid combination of input arguments."),
    }
}

fn print(bytes: &[u8]) {
    let _ = std::io::stdout().write_all(bytes).and(std::io::stdout().flush());
}

fn fail(code: i32, message: &str) -> ! {
    println!("{message}");
    exit(code)
}

fn bus_id(gpu: &Gpu) -> String {
    format!("{:0>16}", gpu.bus_id).to_uppercase()
}

fn report_lost(scenario: &Scenario, index: usize, gpu: &Gpu) -> bool {
    let (start, address) = ("Unable to determine the device handle for GPU", gpu.bus_id.to_uppercase());
    match scenario.lost_form {
        0 => fail(15, &format!("{start} {address}: GPU is lost.  Reboot the system to recover this GPU")),
        1 => fail(255, &format!("{start}{address}: Unknown Error")),
        _ => eprintln!("{start}{index}: {address}: Unknown Error"),
    }
    true
}

fn list(index: usize, gpu: &Gpu) {
    print(
        &[format!("GPU {index}: ").as_bytes(), &gpu.name_bytes(), format!(" (UUID: {})\n", gpu.uuid).as_bytes()]
            .concat(),
    );
    for (slot, instance) in gpu.instances() {
        println!("  MIG {:<11} Device {slot:>2}: (UUID: {})", instance.name, instance.uuid);
    }
}

fn topology(gpus: &[(usize, &Gpu)]) {
    let labels: Vec<_> = gpus.iter().map(|(index, _)| format!("GPU{index}")).collect();
    println!("\t\x1b[4m{}\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m", labels.join("\t"));
    for (index, gpu) in gpus {
        let cell = |(other, peer): &(usize, &Gpu)| match gpu
            .nvlinks
            .iter()
            .filter(|end| **end == peer.bus_id || *end == "switch")
            .count()
        {
            _ if other == index => " X ".into(),
            0 => "PHB".into(),
            links => format!("NV{links}"),
        };
        println!("GPU{index}\t{}\tSYS\t0-15\t0\t\tN/A", gpus.iter().map(cell).collect::<Vec<String>>().join("\t"));
    }
    println!("\nLegend:\n\n  X    = Self");
}

fn xml(scenario: &Scenario, gpus: &[(usize, &Gpu)]) -> Vec<u8> {
    let mut xml = format!(
        "<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v12.dtd\">\n\
         <nvidia_smi_log>\n<driver_version>{}</driver_version>\n",
        scenario.driver
    )
    .into_bytes();
    for (_, gpu) in gpus {
        xml.extend(format!("<gpu id=\"{}\">\n<product_name>", bus_id(gpu)).bytes());
        xml.extend(&gpu.name_prefix);
        xml.extend(format!("{}</product_name>\n{}</gpu>\n", gpu.name.replace('<', "&lt;"), gpu_body(gpu)).bytes());
    }
    xml.extend(b"</nvidia_smi_log>\n");
    xml
}

fn tag(path: &str, text: impl ToString) -> String {
    path.rsplit('/').fold(text.to_string(), |inner, name| format!("<{name}>{inner}</{name}>")) + "\n"
}

fn reading(gpu: &Gpu, call: &str, value: String) -> String {
    match play(&gpu.faults, call) {
        0 => value,
        4 => "Insufficient Permissions".into(),
        15 => "GPU is lost".into(),
        _ => "N/A".into(),
    }
}

fn memory(gpu: &Gpu) -> String {
    let [total, used] = [gpu.memory_mib, gpu.used_mib].map(|mib| reading(gpu, "memory", format!("{mib} MiB")));
    tag("fb_memory_usage", tag("total", total) + &tag("used", used))
}

fn gpu_body(gpu: &Gpu) -> String {
    let pick = |is_on: bool, on: &'static str, off: &'static str| if is_on { on } else { off };
    let ids = |slot: usize| tag("gpu_instance_id", slot + 1) + &tag("compute_instance_id", 0);
    let processes = |holder: &Gpu, ids: String| -> String {
        let process = |(pid, mib): &(u32, u64)| {
            [ids.clone(), tag("pid", pid), tag("type", "C"), tag("used_memory", format!("{mib} MiB"))].concat()
        };
        holder.processes.iter().map(|held| tag("process_info", process(held))).collect()
    };
    let instance =
        |(slot, instance): (usize, &Gpu)| tag("mig_device", tag("index", slot) + &ids(slot) + &memory(instance));
    let widths = tag("max_link_width", "16x") + &tag("current_link_width", pick(gpu.narrow_link, "4x", "16x"));
    let slowdowns = tag("clocks_event_reason_hw_thermal_slowdown", pick(gpu.thermal_slowdown, "Active", "Not Active"))
        + &tag("clocks_event_reason_hw_power_brake_slowdown", pick(gpu.power_brake, "Active", "Not Active"));
    let remapping = tag("remapped_row_pending", pick(gpu.remapping_pending, "Yes", "No"))
        + &tag("remapped_row_failure", pick(gpu.remapping_failed, "Yes", "No"));
    let on_instances: String = gpu.instances().map(|(slot, instance)| processes(instance, ids(slot))).collect();
    [
        tag("persistence_mode", pick(gpu.persistence_off, "Disabled", "Enabled")),
        tag("mig_mode/current_mig", pick(gpu.mig.is_some(), "Enabled", "N/A")),
        tag("mig_devices", gpu.instances().map(instance).collect::<String>()),
        tag("serial", &gpu.serial),
        tag("uuid", &gpu.uuid),
        tag("minor_number", gpu.minor),
        tag("pci", tag("pci_bus_id", bus_id(gpu)) + &tag("pci_gpu_link_info/link_widths", widths)),
        tag("clocks_event_reasons", slowdowns),
        memory(gpu),
        tag("utilization/gpu_util", reading(gpu, "utilization", format!("{} %", gpu.utilization))),
        tag("ecc_errors/volatile/dram_uncorrectable", gpu.ecc_errors),
        tag("retired_pages/pending_retirement", pick(gpu.retirement_pending, "Yes", "No")),
        tag("remapped_rows", remapping),
        tag("temperature/gpu_temp", reading(gpu, "temperature", format!("{} C", gpu.temperature))),
        tag("gpu_power_readings/power_draw", reading(gpu, "power", format!("{}.00 W", gpu.watts))),
        tag("processes", processes(gpu, String::new()) + &on_instances),
    ]
    .concat()
}
