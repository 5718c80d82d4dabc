//! The health signals in one `<gpu>` of the XML.

use super::xml::Element;
use crate::model::metric::Metric;
use crate::model::seen::Seen;
use crate::model::signals::{ComputeMode, FabricState, Mode, RecoveryAction, Signals};
use crate::worker::nvidia::common::fabric_fault;

/// The counters of memory errors, under their names of each generation.
const CORRECTABLE: &[&[&str]] = &[&["single_bit", "total"], &["dram_correctable"], &["sram_correctable"]];
const UNCORRECTABLE: &[&[&str]] = &[
    &["double_bit", "total"],
    &["dram_uncorrectable"],
    &["sram_uncorrectable"],
    &["sram_uncorrectable_parity"],
    &["sram_uncorrectable_secded"],
];

pub fn read(gpu: &Element) -> Signals {
    let mut signals = Signals::default();
    read_modes(gpu, &mut signals);
    read_memory(gpu, &mut signals);
    read_heat_and_power(gpu, &mut signals);
    read_links(gpu, &mut signals);
    read_metrics(gpu, &mut signals);
    signals
}

fn read_metrics(gpu: &Element, signals: &mut Signals) {
    let scaled = |path: &[&str], factor: f64| gpu.number::<f64>(path).map(|number| number * factor);
    let seconds = |cause: &str| {
        let path = ["clocks_event_reasons_counters", &format!("clocks_event_reasons_counters_{cause}")];
        gpu.number::<f64>(&path).map(|microseconds| microseconds / 1e6)
    };
    let lifetime = |paths| Seen::from(gpu.at(&["ecc_errors", "aggregate"])).and_then(|errors| sum(errors, paths));
    for (metric, value) in [
        (Metric::SmClockHertz, scaled(&["clocks", "sm_clock"], 1e6)),
        (Metric::MemoryClockHertz, scaled(&["clocks", "mem_clock"], 1e6)),
        (Metric::FanSpeedRatio, gpu.number::<f64>(&["fan_speed"]).map(|percent| percent / 100.0)),
        (Metric::ThrottledPowerSecondsTotal, seconds("sw_power_cap")),
        (Metric::ThrottledThermalSecondsTotal, seconds("sw_therm_slowdown")),
        (Metric::ThrottledPowerBrakeSecondsTotal, seconds("hw_power_brake")),
        (Metric::EccCorrectableLifetimeErrorsTotal, lifetime(CORRECTABLE).map(|count| count as f64)),
        (Metric::EccUncorrectableLifetimeErrorsTotal, lifetime(UNCORRECTABLE).map(|count| count as f64)),
        (Metric::RemappedRowsCorrectableTotal, gpu.number(&["remapped_rows", "remapped_row_corr"])),
        (Metric::PcieReplaysTotal, gpu.number(&["pci", "replay_counter"])),
    ] {
        signals.numbers.put(metric, value);
    }
    signals.part_number = gpu.text(&["board_part_number"]).for_display();
}

/// Reads the words that the tool has for on and off.
fn switch(gpu: &Element, path: &[&str]) -> Seen<bool> {
    gpu.see_as(path, |text| match text {
        "Yes" | "True" | "Enabled" | "Active" | "Degraded" => Some(true),
        "No" | "False" | "Disabled" | "Not Active" | "Full" => Some(false),
        _ => None,
    })
}

/// Of those counters that the GPU has. A count above zero is kept even if another counter is unreadable.
fn sum(gpu: &Element, paths: &[&[&str]]) -> Seen<u64> {
    let counts: Vec<Seen<u64>> = paths.iter().map(|path| gpu.number(path)).collect();
    let total = counts.iter().filter_map(|count| count.clone().for_display()).reduce(u64::saturating_add);
    match counts.into_iter().find(|count| matches!(count, Seen::Unreadable(_) | Seen::Denied)) {
        Some(gap) if total.unwrap_or(0) == 0 => gap,
        _ => total.into(),
    }
}

fn read_modes(gpu: &Element, signals: &mut Signals) {
    let mode = |section: &str, current: &str, pending: &str| {
        switch(gpu, &[section, current]).and_then(|is_on| {
            let will_be_on = switch(gpu, &[section, pending]).or_if_absent(|| Seen::Value(is_on));
            will_be_on.map(|will_be_on| Mode { is_on, will_be_on })
        })
    };
    signals.ecc_mode = mode("ecc_mode", "current_ecc", "pending_ecc");
    signals.mig_mode = mode("mig_mode", "current_mig", "pending_mig");
    signals.persistence_mode = signals.note("its persistence mode", switch(gpu, &["persistence_mode"]));
    signals.recovery_action = recovery_action(gpu);
    signals.compute_mode = gpu.see_as(&["compute_mode"], |text| match text {
        "Default" => Some(ComputeMode::Default),
        "Exclusive_Thread" => Some(ComputeMode::ExclusiveThread),
        "Prohibited" => Some(ComputeMode::Prohibited),
        "Exclusive_Process" => Some(ComputeMode::ExclusiveProcess),
        _ => None,
    });
    // As in `Licensed (Expiry: ...)` and `Unlicensed (Restricted)`.
    signals.is_licensed =
        gpu.see_as(&["vgpu_software_licensed_product", "license_status"], |text| match text.split(' ').next()? {
            "Licensed" => Some(true),
            "Unlicensed" => Some(false),
            _ => None,
        });
    let virtualization =
        signals.note("its virtualization mode", gpu.text(&["gpu_virtualization_mode", "virtualization_mode"]));
    signals.is_vgpu = virtualization.as_deref() == Some("VGPU");
    signals.is_in_guest = signals.is_vgpu || virtualization.as_deref() == Some("Pass-Through");
    let has_no_memory_of_its_own = gpu.at(&["fb_memory_usage", "total"]).is_some_and(|total| total.says("N/A"));
    signals.is_integrated =
        has_no_memory_of_its_own || signals.note("its C2C mode", switch(gpu, &["c2c_mode"])) == Some(true);
    signals.vbios_version = signals.note("its VBIOS", gpu.text(&["vbios_version"]));
}

fn recovery_action(gpu: &Element) -> Seen<RecoveryAction> {
    let action = gpu.see(&["gpu_recovery_action"]).map(|text| match text.to_ascii_lowercase().as_str() {
        "none" => RecoveryAction::None,
        "reset" => RecoveryAction::Reset,
        "reboot" => RecoveryAction::Reboot,
        "drain p2p" => RecoveryAction::DrainPeerTraffic,
        "drain and reset" => RecoveryAction::DrainAndReset,
        other if other.contains("imex") => RecoveryAction::RecoverImexDomain,
        _ => RecoveryAction::Other,
    });
    action.or_if_absent(|| {
        let flag = |name: &str| switch(gpu, &["gpu_reset_status", name]);
        RecoveryAction::from_flags(flag("reset_required"), flag("drain_and_reset_recommended"))
    })
}

fn read_memory(gpu: &Element, signals: &mut Signals) {
    if let Some(errors) = gpu.at(&["ecc_errors", "volatile"]) {
        signals.uncorrectable_errors = sum(errors, UNCORRECTABLE);
        signals.correctable_errors = sum(errors, CORRECTABLE);
        signals.correctable_sram_errors = errors.number(&["sram_correctable"]);
    }
    let of_ecc = |name: &str| switch(gpu, &["ecc_errors", name]);
    signals.sram_threshold_exceeded = switch(gpu, &["ecc_errors", "aggregate", "sram_threshold_exceeded"]);
    signals.has_unrepairable_memory = of_ecc("unrepairable_memory");
    signals.repair_pending = of_ecc("channel_repair_pending").or(of_ecc("tpc_repair_pending"));

    if let Some(pages) = gpu.at(&["retired_pages"]) {
        signals.retired_pages = sum(
            pages,
            &[&["multiple_single_bit_retirement", "retired_count"], &["double_bit_retirement", "retired_count"]],
        );
        signals.retirement_pending = switch(pages, &["pending_retirement"]).or(switch(pages, &["pending_blacklist"]));
    }
    signals.remapped_rows = gpu.number(&["remapped_rows", "remapped_row_unc"]);
    signals.remapping_pending = switch(gpu, &["remapped_rows", "remapped_row_pending"]);
    signals.remapping_failed = switch(gpu, &["remapped_rows", "remapped_row_failure"]);
}

/// The first of these names that the GPU has, in watts.
pub fn power_reading(gpu: &Element, names: &[&str]) -> Seen<f64> {
    let Some(section) = gpu.first_of(&["gpu_power_readings", "power_readings"]) else { return Seen::Absent };
    names.iter().map(|name| section.number(&[name])).find(|seen| *seen != Seen::Absent).unwrap_or_default()
}

fn read_heat_and_power(gpu: &Element, signals: &mut Signals) {
    let reason = |name: &str| {
        let under =
            |word: &str| switch(gpu, &[&format!("clocks_{word}_reasons"), &format!("clocks_{word}_reason_{name}")]);
        under("event").or_if_absent(|| under("throttle"))
    };
    signals.thermal_slowdown = reason("hw_thermal_slowdown");
    signals.software_thermal_slowdown = reason("sw_thermal_slowdown");
    signals.power_brake = reason("hw_power_brake_slowdown");
    signals.hardware_slowdown = reason("hw_slowdown");

    signals.power_limit_watts = power_reading(gpu, &["current_power_limit", "enforced_power_limit"]);
    signals.requested_power_limit_watts = power_reading(gpu, &["requested_power_limit", "power_limit"]);
    signals.default_power_limit_watts = power_reading(gpu, &["default_power_limit"]);

    let degrees = |name: &str| gpu.number(&["temperature", name]);
    signals.max_temperature = degrees("gpu_temp_max_gpu_threshold");
    signals.slowdown_temperature = degrees("gpu_temp_slow_threshold");
    signals.target_temperature = degrees("gpu_target_temperature");
    signals.temperature_margin = degrees("gpu_temp_tlimit");
    signals.margin_at_max_temperature = degrees("gpu_temp_max_gpu_tlimit_threshold");
    signals.margin_at_slowdown = degrees("gpu_temp_slow_tlimit_threshold");
    signals.memory_temperature = degrees("memory_temp");
    signals.max_memory_temperature = degrees("gpu_temp_max_mem_threshold");
}

fn read_links(gpu: &Element, signals: &mut Signals) {
    if let Some(link) = gpu.at(&["pci", "pci_gpu_link_info"]) {
        signals.pcie_width = link.number(&["link_widths", "current_link_width"]);
        signals.pcie_max_width = link.number(&["link_widths", "max_link_width"]);
        signals.pcie_generation = signals.note("its PCIe generation", link.number(&["pcie_gen", "current_link_gen"]));
        signals.pcie_max_generation =
            signals.note("its highest PCIe generation", link.number(&["pcie_gen", "max_link_gen"]));
    }
    signals.fabric = gpu.see_as(&["fabric", "state"], |state| match state {
        "Not Started" => Some(FabricState::NotStarted),
        "In Progress" => Some(FabricState::InProgress),
        "Completed" => Some(completed_fabric(gpu)),
        _ => None,
    });
    if let Seen::Value(FabricState::Completed | FabricState::Failed(_)) = signals.fabric
        && let Some(health) = gpu.at(&["fabric", "health"])
    {
        signals.fabric_faults = fabric_faults(health);
    }
}

/// Here the text of an error is the value, and not the reason that there is none.
fn completed_fabric(gpu: &Element) -> FabricState {
    match gpu.see(&["fabric", "status"]) {
        Seen::Absent | Seen::Denied | Seen::Value("Success") => FabricState::Completed,
        Seen::Value(status) => FabricState::Failed(status.into()),
        Seen::Unreadable(status) => FabricState::Failed(status),
    }
}

fn fabric_faults(health: &Element) -> Seen<Vec<String>> {
    let summary = health.see(&["summary"]);
    let parts = [
        (switch(health, &["bandwidth"]), fabric_fault::DEGRADED_BANDWIDTH),
        (switch(health, &["route_recovery_in_progress"]), fabric_fault::ROUTE_RECOVERY),
        (switch(health, &["route_unhealthy"]), fabric_fault::ROUTE_UNHEALTHY),
        (switch(health, &["access_timeout_recovery"]), fabric_fault::ACCESS_TIMEOUT),
        (health.see(&["incorrect_configuration"]).map(|kind| kind != "None"), fabric_fault::INCORRECT_CONFIGURATION),
        (summary.clone().map(|summary| summary == "Unhealthy"), fabric_fault::UNHEALTHY),
        (summary.map(|summary| summary == "Limited Capacity"), fabric_fault::LIMITED_CAPACITY),
    ];
    let mut has_any_fault = Seen::Absent;
    let mut faults = Vec::new();
    for (is_present, fault) in parts {
        if is_present == Seen::Value(true) {
            faults.push(fault.to_string());
        }
        has_any_fault = has_any_fault.or(is_present);
    }
    has_any_fault.map(|_| faults)
}
