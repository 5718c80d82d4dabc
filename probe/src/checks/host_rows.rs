//! The rows of the table that speak of a host. Code names them, so each is a constant.

use super::definition::Rule::{AnyDevice, Cluster, Device, Host};
use super::definition::{Check, Verdict};
use super::rules::{remembered, xid};
use crate::family::AMD;
use crate::model::problem::Effect::{Impaired, NotKnown, Notice, Shortfall, Unread, Untrusted};
use crate::model::problem::Severity::{Error, Warning};
use crate::model::problem::{CheckResult, Failure};

pub const HOST_UNREADABLE: Check = Check {
    id: "host_unreadable",
    severity: Error,
    effect: Unread,
    fails_when: "The host, or one family's driver on it, could not be read.",
    hint: "Follow the hint of its row in gpu_config.problems, which depends on the cause.",
    rule: Host,
};
pub const INCOMPLETE_READING: Check = Check {
    id: "incomplete_reading",
    severity: Warning,
    effect: NotKnown,
    fails_when: "The devices were read, and some of their health or details were not.",
    hint: "Run the vendor's own tool on the host as the server's user, and read the kernel log.",
    rule: Host,
};
pub const SLOW_START: Check = Check {
    id: "slow_start",
    severity: Warning,
    effect: Notice,
    fails_when: "The driver took over a second to answer, and persistence mode is off.",
    hint: "Run nvidia-persistenced, or nvidia-smi -pm 1.",
    rule: Host,
};
pub const UNKNOWN_SETTING: Check = Check {
    id: "unknown_setting",
    severity: Warning,
    effect: Notice,
    fails_when: "A `gpu_config` setting, or a check in `accepted_problems`, has a misspelled name.",
    hint: "Correct its spelling, or remove it.",
    rule: Host,
};
pub const ALLOWED_DEVICE_MISSING: Check = Check {
    id: "allowed_device_missing",
    severity: Warning,
    effect: Notice,
    fails_when: "An entry of `allowed_devices` matches no device.",
    hint: "Compare the setting with gpu_config.devices for this host.",
    rule: Host,
};
pub const NAMED_DEVICE_MISSING: Check = Check {
    id: "named_device_missing",
    severity: Warning,
    effect: Notice,
    fails_when: "An index or bus id in `excluded_devices` or `accepted_problems` matches no device of the host.",
    hint: "Compare the entry with gpu_config.devices. End it in @host if it is for one host, or remove it if the card is gone.",
    rule: Host,
};
pub const FENCE_OUTDATED: Check = Check {
    id: "fence_outdated",
    severity: Warning,
    effect: Notice,
    fails_when: "A card was fenced while it was lost, and a card in its place works.",
    hint: "If it is a new card, lift the fence with gpu_config.unfence. If the old one has come back, fence it again \
           with gpu_config.fence.",
    rule: Host,
};
pub const DEVICES_MISSING: Check = Check {
    id: "devices_missing",
    severity: Error,
    effect: Shortfall,
    fails_when: "The host has fewer working or fenced devices than `expected_devices`, or with no such setting, fewer than it has had.",
    hint: "Look for the missing cards with lspci and in the kernel log. If one is out for repair, fence it. If it is gone \
           for good, set gpu_config.expected_devices to the new count.",
    rule: Host,
};
pub const HOST_DOWN: Check = Check {
    id: "host_down",
    severity: Error,
    effect: Unread,
    fails_when: "The catalog has all of the host's segments as down, or its Citus workers as disabled.",
    hint: "Bring the host back, then recover its segments (gprecoverseg) or activate its workers (citus_activate_node).",
    rule: Cluster,
};
pub const HOST_FAILED_OVER: Check = Check {
    id: "host_failed_over",
    severity: Error,
    effect: Unread,
    fails_when: "All of the host's primaries have failed over to other hosts.",
    hint: "Recover any segment that is down (gprecoverseg), then give the host its primaries back (gprecoverseg -r).",
    rule: Cluster,
};
pub const RECORD_UNREADABLE: Check = Check {
    id: "record_unreadable",
    severity: Error,
    effect: Untrusted,
    fails_when: "Its part of the host's record is there and cannot be read.",
    hint: "Follow the hint of its row in gpu_config.problems, which names the file.",
    rule: Device(remembered::is_unreadable),
};
pub const XID_LOGGED: Check = Check {
    id: "xid_logged",
    severity: Warning,
    effect: Impaired,
    fails_when: "It has logged an Xid that calls for a reset, and has passed no test since. A reboot clears this. \
                 Another Xid of the last day is only worth a look, unless it is an application's own fault.",
    hint: "Take the action for the Xid's class: reset the GPU, reboot the host, or check the cables.",
    rule: AnyDevice(xid::of_nvidia_device),
};
pub const AMDGPU_ERROR_LOGGED: Check = Check {
    id: "amdgpu_error_logged",
    severity: Warning,
    effect: Notice,
    fails_when: "The kernel log has an uncorrectable error or a reset of an AMD card of the last day.",
    hint: "Read amdgpu's lines in the kernel log. If the error comes back, have the device replaced.",
    rule: AnyDevice(|on| xid::of_device(on, AMD, xid::describe_amdgpu)),
};
pub const SXID_LOGGED: Check = Check {
    id: "sxid_logged",
    severity: Warning,
    effect: Notice,
    fails_when: "The kernel log has a fatal NVSwitch error of the last day.",
    hint: "If that has not been done since, reset all GPUs and NVSwitches (nvidia-smi -r), or reboot the host.",
    rule: Host,
};
pub const NEURON_ERROR_LOGGED: Check = Check {
    id: "neuron_error_logged",
    severity: Warning,
    effect: Notice,
    fails_when: "The kernel log has a hardware error of an AWS Neuron device of the last day.",
    hint: "Stop and start the instance, so that it moves to other hardware.",
    rule: Host,
};

/// Why a host was not read, or not read in full.
pub fn result_of_failure(failure: Failure) -> CheckResult {
    let check = if failure.status.was_read() { INCOMPLETE_READING } else { HOST_UNREADABLE };
    Check { effect: Unread, ..check }.result(Verdict::failed(failure.detail).with_hint(failure.hint))
}

/// The other constants above can speak of a host too, and are listed with the devices' rows.
pub static HOST_CHECKS: &[Check] = &[
    HOST_UNREADABLE,
    HOST_DOWN,
    HOST_FAILED_OVER,
    DEVICES_MISSING,
    SLOW_START,
    SXID_LOGGED,
    NEURON_ERROR_LOGGED,
    UNKNOWN_SETTING,
    ALLOWED_DEVICE_MISSING,
    NAMED_DEVICE_MISSING,
    FENCE_OUTDATED,
    Check {
        id: "named_uuid_missing",
        severity: Warning,
        effect: Notice,
        fails_when: "No host has a UUID that `excluded_devices` or `accepted_problems` names.",
        hint: "Correct the entry, or remove it if the card is gone. A fence of gpu_config.fence outlasts its card.",
        rule: Cluster,
    },
    Check {
        id: "named_host_missing",
        severity: Warning,
        effect: Notice,
        fails_when: "The name after an `@` in a setting matches no host.",
        hint: "Use the machine's own name, which gpu_config.host_settings shows as machine_name.",
        rule: Cluster,
    },
    Check {
        id: "fewer_devices",
        severity: Warning,
        effect: Notice,
        fails_when: "The host has fewer devices than most hosts that have any.",
        hint: "Look for the missing cards with lspci. If this is meant, add fewer_devices@HOST to gpu_config.accepted_problems.",
        rule: Cluster,
    },
    Check {
        id: "driver_differs",
        severity: Warning,
        effect: Notice,
        fails_when: "The host's driver is not that of most hosts.",
        hint: "Install the same driver on every host.",
        rule: Cluster,
    },
    Check {
        id: "model_differs",
        severity: Warning,
        effect: Notice,
        fails_when: "The host's models are not those of most hosts.",
        hint: "A distributed job runs at the pace of the slowest model; choose segments that are alike.",
        rule: Cluster,
    },
    Check {
        id: "memory_differs",
        severity: Warning,
        effect: Notice,
        fails_when: "Its devices have another memory size than the same model on most hosts.",
        hint: "Compare the cards and their ECC modes in gpu_config.devices and gpu_config.device_details.",
        rule: Cluster,
    },
    Check {
        id: "vbios_differs",
        severity: Warning,
        effect: Notice,
        fails_when: "Its devices have another VBIOS than the same model on most hosts.",
        hint: "Ask the host's vendor for the same firmware on every card.",
        rule: Cluster,
    },
    Check {
        id: "ecc_mode_differs",
        severity: Warning,
        effect: Notice,
        fails_when: "Its devices have another ECC mode than the same model on most hosts.",
        hint: "Set the same mode on every host (nvidia-smi -e), and reboot those that change.",
        rule: Cluster,
    },
    Check {
        id: "power_limit_differs",
        severity: Warning,
        effect: Notice,
        fails_when: "Its devices have another power limit than the same model on most hosts.",
        hint: "Set the same limit on every host (nvidia-smi -pl, or amd-smi set).",
        rule: Cluster,
    },
    Check {
        id: "mirror_without_device",
        severity: Warning,
        effect: Notice,
        fails_when: "A primary has devices, and its mirror's host is known to have none.",
        hint: "After a failover this segment has no device. Move the mirror (gpmovemirrors), or add devices to its host.",
        rule: Cluster,
    },
];
