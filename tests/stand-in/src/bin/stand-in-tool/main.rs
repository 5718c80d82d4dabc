//! nvidia-smi over the scenario, or any tool through the scenario's `replies`.

mod xml;

use std::io::Write;
use std::path::Path;
use std::process::exit;

use stand_in::scenario::{Fault, Gpu, Scenario, play};

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    // The link that was run, which lies beside the scenario. A bare name was found on the PATH.
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&folders).map(|folder| folder.join(&arguments[0])).find(|path| path.exists());
    let scenario = Scenario::beside(on_path.as_deref().unwrap_or(Path::new(&arguments[0])));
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
        "-q -x" => print(&xml::log(&scenario, &gpus)),
        "-L" => gpus.iter().for_each(|&(index, gpu)| list(index, gpu)),
        "--query-gpu=uuid,compute_cap --format=csv,noheader" => {
            gpus.iter().for_each(|(_, gpu)| println!("{}, {}.{}", gpu.uuid, gpu.capability[0], gpu.capability[1]));
        }
        "nvlink -s" => gpus.iter().for_each(|&(index, gpu)| nvlinks(index, gpu)),
        "conf-compute -f" if scenario.cannot_be_confidential => fail(6, "No CC capable devices found."),
        "conf-compute -f" => {
            println!("CC status: {}", if scenario.confidential_ready.is_some() { "ON" } else { "OFF" })
        }
        "conf-compute -grs" => {
            let state = if scenario.confidential_ready == Some(true) { "ready" } else { "not-ready" };
            println!("Confidential Compute GPUs Ready state: {state}");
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
            0 => ["PIX", "PIX", "PXB", "PHB", "NODE", "SYS"][gpu.level_to(peer) as usize / 10].into(),
            links => format!("NV{links}"),
        };
        println!("GPU{index}\t{}\tSYS\t0-15\t0\t\tN/A", gpus.iter().map(cell).collect::<Vec<String>>().join("\t"));
    }
    println!("\nLegend:\n\n  X    = Self");
}

fn nvlinks(index: usize, gpu: &Gpu) {
    list(index, gpu);
    for (link, end) in gpu.nvlinks.iter().enumerate() {
        println!("\t Link {link}: {}", if end == "down" { "<inactive>" } else { "26.562 GB/s" });
    }
}
