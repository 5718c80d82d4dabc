//! The output of `nvidia-smi -q -x`, with the element names and words of real captures.

use stand_in::scenario::{DEFAULT_POWER_LIMIT, Gpu, MARGIN_LIMITS, Scenario, TEMPERATURE_LIMITS, play};

pub fn log(scenario: &Scenario, gpus: &[(usize, &Gpu)]) -> Vec<u8> {
    let mut xml = format!(
        "<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v12.dtd\">\n\
         <nvidia_smi_log>\n<driver_version>{}</driver_version>\n<cuda_version>12.2</cuda_version>\n",
        scenario.driver
    )
    .into_bytes();
    for (_, gpu) in gpus {
        let body =
            [inventory(gpu), modes(scenario, gpu), memory_health(gpu), heat_and_power(gpu), links(scenario, gpu)];
        xml.extend(format!("<gpu id=\"{}\">\n<product_name>", bus_id(gpu)).bytes());
        xml.extend(&gpu.name_prefix);
        xml.extend(format!("{}</product_name>\n{}</gpu>\n", gpu.name.replace('<', "&lt;"), body.concat()).bytes());
    }
    xml.extend(b"</nvidia_smi_log>\n");
    xml
}

fn bus_id(gpu: &Gpu) -> String {
    format!("{:0>16}", gpu.bus_id).to_uppercase()
}

fn tag(path: &str, text: impl ToString) -> String {
    path.rsplit('/').fold(text.to_string(), |inner, name| format!("<{name}>{inner}</{name}>")) + "\n"
}

/// An element whose value the fault of `call` may replace.
fn reading(gpu: &Gpu, call: &str, path: &str, value: impl ToString) -> String {
    match play(&gpu.faults, call) {
        0 => tag(path, value),
        3 | 13 => tag(path, "N/A"),
        4 => tag(path, "Insufficient Permissions"),
        8 => tag(path, "Insufficient External Power"),
        15 => tag(path, "GPU is lost"),
        _ => tag(path, "Unknown Error"),
    }
}

fn yes(is_on: bool) -> &'static str {
    if is_on { "Yes" } else { "No" }
}

fn enabled(is_on: bool) -> &'static str {
    if is_on { "Enabled" } else { "Disabled" }
}

fn memory(gpu: &Gpu) -> String {
    let size = |name: &str, mib: u64| reading(gpu, "memory", name, format!("{mib} MiB"));
    tag("fb_memory_usage", size("total", gpu.memory_mib) + &size("used", gpu.used_mib))
}

fn inventory(gpu: &Gpu) -> String {
    let processes = |holder: &Gpu, ids: &str| -> String {
        let mut listed = String::new();
        for (kind, processes) in [("C", &holder.processes), ("G", &holder.drawing), ("M+C", &holder.mps_clients)] {
            for (pid, mib) in processes {
                let facts = [ids.into(), tag("pid", pid), tag("type", kind), tag("used_memory", format!("{mib} MiB"))];
                listed += &tag("process_info", facts.concat());
            }
        }
        listed
    };
    let mut all_processes = processes(gpu, "");
    let mut instances = String::new();
    for (slot, instance) in gpu.instances() {
        let ids = tag("gpu_instance_id", instance.gpu_instance.unwrap_or(slot as u32 + 1))
            + &tag("compute_instance_id", slot);
        instances += &tag("mig_device", tag("index", slot) + &ids + &memory(instance));
        all_processes += &processes(instance, &ids);
    }
    [
        tag("mig_devices", instances),
        tag("serial", &gpu.serial),
        tag("uuid", &gpu.uuid),
        tag("minor_number", gpu.minor),
        tag("vbios_version", &gpu.vbios),
        memory(gpu),
        reading(gpu, "utilization", "utilization/gpu_util", format!("{} %", gpu.utilization)),
        tag("processes", all_processes),
    ]
    .concat()
}

fn modes(scenario: &Scenario, gpu: &Gpu) -> String {
    let compute_mode = ["Default", "Exclusive_Thread", "Prohibited", "Exclusive_Process"][gpu.compute_mode as usize];
    let virtualization = ["None", "Pass-Through", "VGPU"][gpu.virtualization as usize];
    let ecc = reading(gpu, "ecc_mode", "current_ecc", enabled(!gpu.ecc_off))
        + &reading(gpu, "ecc_mode", "pending_ecc", enabled(gpu.ecc_off == gpu.ecc_change_pending));
    let protected_mib = if scenario.confidential_ready.is_some() { gpu.memory_mib } else { 0 };
    let protected = if scenario.cannot_be_confidential { "N/A".into() } else { format!("{protected_mib} MiB") };
    let mut xml = [
        tag("persistence_mode", enabled(!gpu.persistence_off)),
        reading(gpu, "compute_mode", "compute_mode", compute_mode),
        tag("gpu_virtualization_mode/virtualization_mode", virtualization),
        tag("ecc_mode", ecc),
        tag("cc_protected_memory_usage/total", protected),
    ]
    .concat();
    if gpu.mig.is_some() || gpu.mig_change_pending {
        let is_on = gpu.mig.is_some();
        xml += &tag(
            "mig_mode",
            tag("current_mig", enabled(is_on)) + &tag("pending_mig", enabled(is_on != gpu.mig_change_pending)),
        );
    }
    if let Some(is_licensed) = gpu.licensed {
        let status = if is_licensed { "Licensed (Expiry: 2099-1-1 0:0:0 GMT)" } else { "Unlicensed (Restricted)" };
        xml += &reading(gpu, "licence", "vgpu_software_licensed_product/license_status", status);
    }
    if scenario.has_recovery_action() {
        let actions = ["None", "Reset", "Reboot", "Drain P2P", "Drain and Reset", "Recover IMEX Domain", "Bus Reset"];
        xml + &reading(gpu, "recovery", "gpu_recovery_action", actions[gpu.recovery_action as usize])
    } else {
        let flags = reading(gpu, "recovery", "reset_required", yes(gpu.recovery_action == 1))
            + &tag("drain_and_reset_recommended", yes(gpu.recovery_action == 4));
        xml + &tag("gpu_reset_status", flags)
    }
}

fn memory_health(gpu: &Gpu) -> String {
    let counters = |earlier: u64| {
        let count = |name: &str, count: u64| {
            if gpu.ecc_off { tag(name, "N/A") } else { reading(gpu, "ecc", name, count + earlier) }
        };
        count("sram_correctable", gpu.corrected_sram_errors)
            + &count("dram_correctable", gpu.corrected_errors)
            + &count("dram_uncorrectable", gpu.ecc_errors)
    };
    let threshold = reading(gpu, "sram", "sram_threshold_exceeded", yes(gpu.sram_threshold_exceeded));
    let errors = [
        tag("volatile", counters(0)),
        tag("aggregate", counters(gpu.earlier_errors) + &threshold),
        reading(gpu, "repair", "channel_repair_pending", yes(gpu.channel_repair_pending)),
        reading(gpu, "repair", "tpc_repair_pending", yes(gpu.tpc_repair_pending)),
        reading(gpu, "unrepairable", "unrepairable_memory", yes(gpu.unrepairable_memory)),
    ];
    let pages = [
        reading(gpu, "retirement", "multiple_single_bit_retirement/retired_count", gpu.retired_pages[0]),
        reading(gpu, "retirement", "double_bit_retirement/retired_count", gpu.retired_pages[1]),
        reading(gpu, "retirement", "pending_retirement", yes(gpu.retirement_pending)),
    ];
    let rows = [
        tag("remapped_row_corr", gpu.remapped_rows[0]),
        tag("remapped_row_unc", gpu.remapped_rows[1]),
        tag("remapped_row_pending", yes(gpu.remapping_pending)),
        tag("remapped_row_failure", yes(gpu.remapping_failed)),
    ];
    let rows = if gpu.instances().next().is_some() { "N/A".into() } else { rows.concat() };
    tag("ecc_errors", errors.concat())
        + &tag("retired_pages", pages.concat())
        + &reading(gpu, "remapping", "remapped_rows", rows)
}

fn heat_and_power(gpu: &Gpu) -> String {
    let reasons = [
        (0x4, "sw_power_cap"),
        (0x8, "hw_slowdown"),
        (0x20, "sw_thermal_slowdown"),
        (0x40, "hw_thermal_slowdown"),
        (0x80, "hw_power_brake_slowdown"),
    ]
    .map(|(bit, name)| {
        let state = if gpu.slowdown_mask() & bit == 0 { "Not Active" } else { "Active" };
        reading(gpu, "slowdown", &format!("clocks_event_reason_{name}"), state)
    });
    let degrees = |call: &str, name: &str, degrees: i64| reading(gpu, call, name, format!("{degrees} C"));
    let mut temperatures = degrees("temperature", "gpu_temp", gpu.temperature.into())
        + &degrees("memory_temperature", "memory_temp", gpu.memory_temperature.into());
    for (kind, name) in ["max", "slow", "max_mem", "max_gpu"].into_iter().enumerate() {
        temperatures += &match gpu.temperature_margin {
            Some(_) => degrees("limits", &format!("gpu_temp_{name}_tlimit_threshold"), MARGIN_LIMITS[kind].into()),
            None => degrees("limits", &format!("gpu_temp_{name}_threshold"), TEMPERATURE_LIMITS[kind].into()),
        };
    }
    if let Some(margin) = gpu.temperature_margin {
        temperatures += &degrees("limits", "gpu_temp_tlimit", margin.into());
    }
    let watts = |call: &str, name: &str, watts: u32| reading(gpu, call, name, format!("{watts}.00 W"));
    let power = watts("power", "power_draw", gpu.watts)
        + &watts("power_limit", "current_power_limit", gpu.enforced_power_limit())
        + &watts("power_limit", "requested_power_limit", gpu.requested_power_limit())
        + &watts("power_limit", "default_power_limit", DEFAULT_POWER_LIMIT);
    tag("clocks_event_reasons", reasons.concat())
        + &tag("temperature", temperatures)
        + &tag("gpu_power_readings", power)
}

fn links(scenario: &Scenario, gpu: &Gpu) -> String {
    let widths =
        tag("max_link_width", "16x") + &reading(gpu, "width", "current_link_width", format!("{}x", gpu.width()));
    let generations = tag("max_link_gen", gpu.max_link_generation.unwrap_or(3))
        + &tag("current_link_gen", gpu.link_generation.unwrap_or(3));
    let link = tag("pci_gpu_link_info", tag("link_widths", widths) + &tag("pcie_gen", generations));

    let fabric = gpu.fabric.unwrap_or_default();
    let part = |name: &str, shift: u32, words: [&str; 3]| tag(name, words[(fabric.mask >> shift & 3) as usize]);
    let summary = if scenario.has_recovery_action() { fabric.summary } else { 0 };
    let health = [
        tag("summary", ["N/A", "Healthy", "Unhealthy", "Limited Capacity"][summary as usize]),
        part("bandwidth", 0, ["N/A", "Degraded", "Full"]),
        part("route_recovery_in_progress", 2, ["N/A", "True", "False"]),
        part("route_unhealthy", 4, ["N/A", "True", "False"]),
        part("access_timeout_recovery", 6, ["N/A", "True", "False"]),
        part("incorrect_configuration", 8, ["N/A", "None", "Incorrect System GUID"]),
    ];
    let state = reading(
        gpu,
        "fabric",
        "state",
        ["N/A", "Not Started", "In Progress", "Completed"][fabric.state_now() as usize],
    );
    let status = tag("status", if fabric.status == 0 { "Success" } else { "Unknown Error" });
    tag("pci", tag("pci_bus_id", bus_id(gpu)) + &link)
        + &tag("c2c_mode", enabled(gpu.chip_to_chip))
        + &tag("fabric", state + &status + &tag("health", health.concat()))
}
