//! The rows of the table that are judged for each device.

use super::definition::Check;
use super::definition::Rule::{AnyDevice, Device, Health};
use super::host_rows::{AMDGPU_ERROR_LOGGED, INCOMPLETE_READING, RECORD_UNREADABLE, XID_LOGGED};
use super::rules::simple::{count, flag, required};
use super::rules::{driver, links, memory, remembered, sensors};
use crate::model::problem::Effect::{Impaired, NoWork, Notice, Untrusted};
use crate::model::problem::Severity::{Error, Warning};

const RESET: &str = "Stop the work on it and reset it ({reset}), or reboot the host.";
pub const REPLACE: &str = "Have the device replaced.";
const COOLING: &str = "Check the host's fans and airflow.";

pub static DEVICE_CHECKS: &[Check] = &[
    // No work can run on the device.
    Check {
        id: "device_lost",
        severity: Error,
        effect: NoWork,
        fails_when: "The driver cannot reach the device, or hung or crashed on it.",
        hint: "Look for driver errors in the kernel log, then reset the device ({reset}) or reboot the host.",
        rule: AnyDevice(driver::is_lost),
    },
    Check {
        id: "device_unavailable",
        severity: Warning,
        effect: NoWork,
        fails_when: "The device is on the bus, but its driver does not offer it to this user.",
        hint: "Give the server's user access to the device's node in /dev.",
        rule: AnyDevice(driver::is_unavailable),
    },
    Check {
        id: "node_inaccessible",
        severity: Error,
        effect: NoWork,
        fails_when: "The server's user cannot open a node in `/dev` that the device needs.",
        hint: "Add the server's user to the group that owns the node (usermod -aG render,video USER), and \
               restart the server.",
        rule: Device(driver::node_access),
    },
    Check {
        id: "uvm_not_loaded",
        severity: Error,
        effect: NoWork,
        fails_when: "CUDA needs the module `nvidia_uvm` and its node. One is missing, and the server cannot load it.",
        hint: "Run nvidia-modprobe -u -c 0 as root on the host, now and at each boot. Start a container only after \
               that, and give it the capability compute.",
        rule: Device(|on| {
            required(&on.signals.can_use_uvm, "CUDA cannot start, as nvidia_uvm or /dev/nvidia-uvm is missing")
        }),
    },
    Check {
        id: "reset_required",
        severity: Error,
        effect: NoWork,
        fails_when: "The driver requires a reset of the GPU, or a reboot.",
        hint: RESET,
        rule: Health(driver::reset_required),
    },
    Check {
        id: "fabric_not_ready",
        severity: Error,
        effect: NoWork,
        fails_when: "The GPU has not joined its NVSwitch fabric, or no link to the host's NVSwitches is up.",
        hint: "Start Fabric Manager (systemctl restart nvidia-fabricmanager), in the driver's version, and read \
               its log.",
        rule: Health(links::fabric_state),
    },
    Check {
        id: "compute_prohibited",
        severity: Error,
        effect: NoWork,
        fails_when: "Its compute mode is Prohibited.",
        hint: "Allow compute work (nvidia-smi -i {id} -c DEFAULT).",
        rule: Health(driver::compute_mode),
    },
    Check {
        id: "confidential_not_ready",
        severity: Error,
        effect: NoWork,
        fails_when: "Confidential computing is on, and the GPUs have not been set ready.",
        hint: "Attest the GPUs, then set them ready (nvidia-smi conf-compute -srs 1).",
        rule: Health(|on| {
            required(&on.signals.is_confidential_ready, "confidential computing is on, and it is not ready")
        }),
    },
    Check {
        id: "power_cable",
        severity: Error,
        effect: NoWork,
        fails_when: "The driver says that the card lacks external power.",
        hint: "Shut the host down, and attach all of the card's power cables.",
        rule: Health(|on| flag(&on.signals.lacks_power, "it lacks external power")),
    },
    // Its results cannot be trusted.
    Check {
        id: "ecc_uncorrectable",
        severity: Error,
        effect: Untrusted,
        fails_when: "Its memory has had an uncorrectable error since the driver started.",
        hint: RESET,
        rule: Health(|on| {
            count(&on.signals.uncorrectable_errors, 1, "uncorrectable ECC errors since the driver started")
        }),
    },
    Check {
        id: "test_wrong_results",
        severity: Error,
        effect: Untrusted,
        fails_when: "It computed or stored wrongly in a test, and has not passed one as thorough since.",
        hint: "Distrust what it has computed. Fence it, reset it ({reset}), and name it in a burn-in at least as \
               long as the test that failed. If it fails again, have it replaced.",
        rule: Device(remembered::wrong_results),
    },
    RECORD_UNREADABLE,
    Check {
        id: "retirement_pending",
        severity: Error,
        effect: Untrusted,
        fails_when: "Bad memory pages are waiting to be retired.",
        hint: RESET,
        rule: Health(|on| flag(&on.signals.retirement_pending, "bad memory pages are waiting to be retired")),
    },
    Check {
        id: "retirement_failed",
        severity: Error,
        effect: Untrusted,
        fails_when: "An AMD card could not retire a bad memory page.",
        hint: "Reset it ({reset}). If the page stays, have the device replaced.",
        rule: Health(|on| flag(&on.signals.retirement_failed, "bad memory pages could not be retired")),
    },
    Check {
        id: "retired_pages_limit",
        severity: Error,
        effect: Untrusted,
        fails_when: "It has 63 retired pages, or on AMD as many as the driver's threshold.",
        hint: REPLACE,
        rule: Health(memory::retired_pages),
    },
    Check {
        id: "remapping_pending",
        severity: Error,
        effect: Untrusted,
        fails_when: "Bad memory rows are waiting to be remapped.",
        hint: RESET,
        rule: Health(|on| flag(&on.signals.remapping_pending, "bad memory rows are waiting to be remapped")),
    },
    Check {
        id: "remapping_failed",
        severity: Error,
        effect: Untrusted,
        fails_when: "Bad memory rows could not be remapped.",
        hint: REPLACE,
        rule: Health(|on| flag(&on.signals.remapping_failed, "bad memory rows could not be remapped")),
    },
    Check {
        id: "remapped_rows_limit",
        severity: Error,
        effect: Untrusted,
        fails_when: "It has 512 rows remapped for uncorrectable errors.",
        hint: REPLACE,
        rule: Health(memory::remapped_rows),
    },
    Check {
        id: "repair_pending",
        severity: Error,
        effect: Untrusted,
        fails_when: "A memory channel or a processor cluster is waiting to be repaired.",
        hint: RESET,
        rule: Health(|on| flag(&on.signals.repair_pending, "a memory channel or TPC is waiting to be repaired")),
    },
    Check {
        id: "sram_threshold",
        severity: Error,
        effect: Untrusted,
        fails_when: "Its uncorrectable SRAM errors have passed NVIDIA's threshold.",
        hint: REPLACE,
        rule: Health(|on| flag(&on.signals.sram_threshold_exceeded, "its SRAM errors have passed the threshold")),
    },
    Check {
        id: "unrepairable_memory",
        severity: Error,
        effect: Untrusted,
        fails_when: "It has bad memory that cannot be repaired.",
        hint: REPLACE,
        rule: Health(|on| flag(&on.signals.has_unrepairable_memory, "it has memory that cannot be repaired")),
    },
    Check {
        id: "sensor_absurd",
        severity: Error,
        effect: Untrusted,
        fails_when: "A sensor gives a value that only a broken device gives.",
        hint: "Reset it ({reset}). If the values stay, have the device replaced.",
        rule: Device(sensors::absurd_values),
    },
    Check {
        id: "pcie_fatal_errors",
        severity: Error,
        effect: Untrusted,
        fails_when: "It has reported a fatal PCIe error since the host started.",
        hint: "Reseat the card and its riser, and reboot the host.",
        rule: AnyDevice(|on| count(&on.link()?.fatal_errors, 1, "fatal PCIe errors since the host started")),
    },
    // It is impaired.
    Check {
        id: "thermal_slowdown",
        severity: Warning,
        effect: Impaired,
        fails_when: "Heat slows it down. If it only holds its target temperature, below its limit, that is worth a look.",
        hint: COOLING,
        rule: Health(sensors::thermal_slowdown),
    },
    Check {
        id: "temperature_high",
        severity: Warning,
        effect: Impaired,
        fails_when: "It is hotter than its own limit.",
        hint: COOLING,
        rule: Health(sensors::temperature),
    },
    Check {
        id: "memory_temperature_high",
        severity: Warning,
        effect: Impaired,
        fails_when: "Its memory is hotter than its own limit.",
        hint: COOLING,
        rule: Health(sensors::memory_temperature),
    },
    Check {
        id: "power_brake",
        severity: Warning,
        effect: Impaired,
        fails_when: "The host's power brake slows it down.",
        hint: "Check the host's power supplies and cables.",
        rule: Health(|on| flag(&on.signals.power_brake, "it is slowed down by the power brake")),
    },
    Check {
        id: "hardware_slowdown",
        severity: Warning,
        effect: Impaired,
        fails_when: "The hardware slows it down, and names no cause.",
        hint: "Check the host's power supplies and cooling.",
        rule: Health(sensors::hardware_slowdown),
    },
    Check {
        id: "ecc_correctable_limit",
        severity: Warning,
        effect: Impaired,
        fails_when: "It has had 20 million correctable errors, or 10,000 in SRAM, since the driver started.",
        hint: REPLACE,
        rule: Health(memory::correctable_errors),
    },
    Check {
        id: "nvlink_down",
        severity: Warning,
        effect: Impaired,
        fails_when: "NVLinks that should be up are down.",
        hint: "Stop the work on it and its peers, and reset them (nvidia-smi -r). If they stay down, reseat the \
               bridge or board.",
        rule: Health(links::nvlinks),
    },
    Check {
        id: "fabric_unhealthy",
        severity: Warning,
        effect: Impaired,
        fails_when: "Its NVSwitch fabric reports a fault.",
        hint: "Read Fabric Manager's log (journalctl -u nvidia-fabricmanager), and check the NVLink switches.",
        rule: Health(links::fabric_health),
    },
    Check {
        id: "peer_recovery_required",
        severity: Warning,
        effect: Impaired,
        fails_when: "The driver requires that traffic between GPUs stops.",
        hint: "Stop the jobs that use several GPUs, and check again. If it stays, reset it ({reset}).",
        rule: Health(driver::peer_recovery),
    },
    Check {
        id: "vgpu_unlicensed",
        severity: Warning,
        effect: Impaired,
        fails_when: "A vGPU has no licence, so it is restricted or soon will be.",
        hint: "Check the licence server and the client token, then run systemctl restart nvidia-gridd.",
        rule: Health(|on| required(&on.signals.is_licensed, "its vGPU has no licence")),
    },
    Check {
        id: "inforom_corrupt",
        severity: Warning,
        effect: Impaired,
        fails_when: "Its infoROM, which keeps its error history, is corrupted.",
        hint: "Ask the card's vendor to flash the infoROM, or to replace the card.",
        rule: Health(|on| flag(&on.signals.is_inforom_corrupt, "infoROM is corrupted")),
    },
    Check {
        id: "mig_no_instances",
        severity: Warning,
        effect: Impaired,
        fails_when: "MIG is on, and there is no instance.",
        hint: "Create instances (nvidia-smi mig -i {id} -cgi PROFILE -C), or turn MIG off (nvidia-smi -i {id} \
               -mig 0).",
        rule: Device(driver::mig_instances),
    },
    Check {
        id: "device_degraded",
        severity: Warning,
        effect: Impaired,
        fails_when: "The driver or its tool complains of it, or hung or crashed on one of its checks.",
        hint: "Run the vendor's diagnostics, and read the kernel log.",
        rule: Device(driver::complaints),
    },
    Check {
        id: "test_too_slow",
        severity: Warning,
        effect: Impaired,
        fails_when: "A burn-in found it too slow. Since then it has neither reached the limit that it missed, nor passed \
                     among three like it.",
        hint: "Follow the hint of the failed test. Then name it in a burn-in.",
        rule: Device(remembered::too_slow),
    },
    XID_LOGGED,
    // Worth a look, and may be meant.
    Check {
        id: "ecc_off",
        severity: Warning,
        effect: Notice,
        fails_when: "ECC is off on a data-centre card.",
        hint: "Turn ECC on (nvidia-smi -i {id} -e 1), and reboot the host.",
        rule: Health(memory::ecc_mode),
    },
    Check {
        id: "ecc_deferred",
        severity: Warning,
        effect: Notice,
        fails_when: "An AMD card has found bad data in its memory that no job has read yet.",
        hint: "The driver retires such pages. If the count goes on rising, have the device replaced.",
        rule: Health(|on| count(&on.signals.deferred_errors, 1, "deferred ECC errors since the driver started")),
    },
    Check {
        id: "mode_change_pending",
        severity: Warning,
        effect: Notice,
        fails_when: "Its ECC or MIG mode will change at its next reset.",
        hint: "If the change is meant, reset it ({reset}). Otherwise set the mode back (nvidia-smi -e, or \
               -mig).",
        rule: Health(driver::pending_modes),
    },
    Check {
        id: "power_limit_lowered",
        severity: Warning,
        effect: Notice,
        fails_when: "Its power limit is below the default.",
        hint: "Unless this is meant, restore the limit with the vendor's tool.",
        rule: Health(sensors::power_limit),
    },
    Check {
        id: "pcie_link_narrow",
        severity: Warning,
        effect: Notice,
        fails_when: "Its PCIe link has fewer lanes than the card and the slot allow, or in a guest, than its siblings have.",
        hint: "Reseat the card and its riser, unless the slot or virtual machine is built that narrow.",
        rule: Health(links::pcie_width),
    },
    Check {
        id: "pcie_nonfatal_errors",
        severity: Warning,
        effect: Notice,
        fails_when: "It has reported a non-fatal PCIe error since the host started.",
        hint: "Look for AER lines in the kernel log. If they go on, reseat the card and its riser.",
        rule: AnyDevice(|on| count(&on.link()?.nonfatal_errors, 1, "nonfatal PCIe errors since the host started")),
    },
    Check {
        id: "nvlink_no_peer_access",
        severity: Warning,
        effect: Notice,
        fails_when: "It has NVLinks to other GPUs, and cannot reach the memory of any of them.",
        hint: "See why with nvidia-smi topo -p2p n, and check that Fabric Manager runs where there are \
               NVSwitches.",
        rule: Health(|on| required(&on.has_peer_access, "it cannot reach any other GPU over NVLink")),
    },
    Check {
        id: "test_failed",
        severity: Warning,
        effect: Notice,
        fails_when: "It failed a test in another way, and has not passed that test since. A reboot clears this.",
        hint: "Follow the hint of the failed test. Then run that test again.",
        rule: Device(remembered::other_failures),
    },
    AMDGPU_ERROR_LOGGED,
    INCOMPLETE_READING,
];
