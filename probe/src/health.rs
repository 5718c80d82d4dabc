//! Judges each device. An error means that results on it cannot be trusted; a warning, that it is
//! slower or less usable than it could be.

use std::time::Duration;

use crate::device::{DeviceStatus, Found};
use crate::problem::Problem;
use crate::problem::Severity::{self, Error, Warning};
use crate::reading::{MAX_PROCESSES, Reading};

/// Without persistence mode, each GPU takes one to three seconds to start.
const SLOW_START: Duration = Duration::from_secs(1);

struct Finding {
    check_id: &'static str,
    severity: Severity,
    degrades: bool,
    cause: String,
    hint: String,
}

/// Sets the device's status and detail, and returns its problems.
pub fn judge(found: &mut Found) -> Vec<Problem> {
    let findings = findings(found);
    let faults: Vec<_> = findings.iter().filter(|finding| finding.degrades).collect();
    let device = &mut found.device;
    if device.status == DeviceStatus::Unavailable {
        device.detail = findings.first().map(|finding| format!("{}. {}", finding.cause, finding.hint));
    } else if !faults.is_empty() {
        device.status = DeviceStatus::Degraded;
        device.detail = Some(faults.iter().map(|finding| finding.cause.as_str()).collect::<Vec<_>>().join("; "));
    }
    let problem = |Finding { check_id, severity, cause, hint, .. }| Problem {
        check_id,
        severity,
        uuid: device.uuid.clone(),
        detail: format!("{}: {cause}", device.label()),
        hint,
    };
    findings.into_iter().map(problem).collect()
}

fn findings(found: &Found) -> Vec<Finding> {
    let finding = |check_id, severity, degrades, cause: &str, hint: &str| Finding {
        check_id,
        severity,
        degrades,
        cause: cause.into(),
        hint: hint.into(),
    };
    let detail = found.device.detail.as_deref().unwrap_or_default();
    let remedy = |usual| found.remedy.as_deref().unwrap_or(usual);
    match found.device.status {
        DeviceStatus::Lost => {
            let hint = remedy("Look for driver errors in the kernel log, then reset the device or reboot the host.");
            return vec![finding("device_lost", Error, false, detail, hint)];
        }
        DeviceStatus::Unavailable => {
            let hint = remedy("Give the server's user access to the device's node in /dev.");
            return vec![finding("device_unavailable", Warning, false, detail, hint)];
        }
        DeviceStatus::Ok | DeviceStatus::Degraded => {}
    }
    let vitals = &found.vitals;
    let fault = |applies: bool, check_id, severity, cause: &str, hint| {
        applies.then(|| finding(check_id, severity, true, cause, hint))
    };
    let reset = "Stop the work on it and reset it (nvidia-smi -r), or reboot the host.";
    let ecc_errors = vitals.uncorrectable_ecc_errors;
    let narrowed =
        vitals.link_width.zip(vitals.max_link_width).filter(|&(width, most)| 0 < width && width < most && most <= 32);
    [
        fault(
            ecc_errors > 0,
            "ecc_uncorrectable",
            Error,
            &format!("uncorrectable ECC errors since the driver started: {ecc_errors}"),
            reset,
        ),
        fault(
            vitals.retirement_pending,
            "retirement_pending",
            Error,
            "bad memory pages are waiting to be retired",
            reset,
        ),
        fault(
            vitals.remapping_pending,
            "remapping_pending",
            Error,
            "bad memory rows are waiting to be remapped",
            reset,
        ),
        fault(
            vitals.remapping_failed,
            "remapping_failed",
            Error,
            "bad memory rows could not be remapped",
            "Have the device replaced.",
        ),
        fault(
            vitals.thermal_slowdown,
            "thermal_slowdown",
            Warning,
            "it is slowed down by heat",
            "Check the host's fans and airflow.",
        ),
        fault(
            vitals.power_brake,
            "power_brake",
            Warning,
            "it is slowed down by the power brake",
            "Check the host's power supplies and cables.",
        ),
        fault(
            found.partitioned && found.partitions.is_empty(),
            "mig_no_instances",
            Warning,
            "MIG is enabled with no instance, so no work can run on it",
            "Create instances (nvidia-smi mig -cgi ... -C), or turn MIG off (nvidia-smi -mig 0).",
        ),
        vitals.complaint.as_ref().and_then(|complaint| {
            fault(true, "device_degraded", Warning, complaint, "Run the vendor's diagnostics, and read the kernel log.")
        }),
        vitals.is_crowded.then(|| {
            let cause = format!("more processes than the limit of {MAX_PROCESSES} hold it, so none is listed");
            finding("incomplete_reading", Warning, false, &cause, "List them with the vendor's own tool.")
        }),
        narrowed.map(|(width, most)| {
            let hint = "Reseat the card and its riser, unless the slot or virtual machine is built that narrow.";
            finding(
                "pcie_link_narrow",
                Warning,
                false,
                &format!("its PCIe link is x{width} of a possible x{most}"),
                hint,
            )
        }),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn slow_start(reading: &Reading) -> Option<Problem> {
    let is_cold = reading.devices.iter().any(|found| found.vitals.persistence_off);
    let all_answered = reading.devices.iter().all(|found| found.device.status != DeviceStatus::Lost);
    (is_cold && all_answered && reading.took >= SLOW_START).then(|| {
        let detail = format!("the driver took {} ms to answer, and persistence mode is off", reading.took.as_millis());
        Problem::warning("slow_start", &detail, "Run nvidia-persistenced, or nvidia-smi -pm 1.")
    })
}
