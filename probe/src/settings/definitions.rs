//! The one table of settings. The module's settings and the program's flags both come from it.

use crate::model::problem::{Failure, HostStatus};

/// Linux passes no argument of more than 128 KiB to a program.
const MAX_VALUE_BYTES: usize = 120_000;
/// Of a comma list.
pub const MAX_ENTRIES: usize = 1024;

/// As a flag, a setting's name is spelled with hyphens.
pub struct Definition {
    /// What follows `gpu_config.`.
    pub name: &'static str,
    pub default: &'static str,
    pub kind: ValueKind,
    pub meaning: &'static str,
    example: &'static str,
}

/// In capitals, it names the value in a flag's help.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum ValueKind {
    Path,
    Dir,
    List,
    Count,
    Duration,
}

pub const NVIDIA_SMI_PATH: Definition = Definition {
    name: "nvidia_smi_path",
    default: "",
    kind: ValueKind::Path,
    meaning: "nvidia-smi, or the folder that holds it; if empty, it is searched for",
    example: "/usr/bin/nvidia-smi",
};
pub const NVML_PATH: Definition = Definition {
    name: "nvml_path",
    default: "",
    kind: ValueKind::Path,
    meaning: "The NVML library, or the folder that holds it; if empty, it is searched for",
    example: "/usr/lib64/libnvidia-ml.so.1",
};
pub const ALLOWED_DEVICES: Definition = Definition {
    name: "allowed_devices",
    default: "auto",
    kind: ValueKind::List,
    meaning: "Devices to use: auto, none, or a comma list of index, index:minor, UUID or PCI bus id",
    example: "0,1",
};
pub const EXCLUDED_DEVICES: Definition = Definition {
    name: "excluded_devices",
    default: "",
    kind: ValueKind::List,
    meaning: "Devices to fence: a comma list of UUID=BUS_ID, UUID, PCI bus id or index, each with an optional @host",
    example: "0000:3b:00.0@sdw3",
};
pub const EXPECTED_DEVICES: Definition = Definition {
    name: "expected_devices",
    default: "",
    kind: ValueKind::List,
    meaning: "How many devices a host should have, working or fenced, as in 4, 2@sdw3",
    example: "4, 2@sdw3",
};
pub const ACCEPTED_PROBLEMS: Definition = Definition {
    name: "accepted_problems",
    default: "",
    kind: ValueKind::List,
    meaning: "Problems that are meant: a comma list of check_id or check_id:device, each with an optional @host",
    example: "ecc_off, fewer_devices@sdw3",
};
pub const ARTIFICIAL_DEVICES: Definition = Definition {
    name: "artificial_devices",
    default: "0",
    kind: ValueKind::Count,
    meaning: "Report this many artificial devices in place of the real ones",
    example: "4",
};
pub const TIMEOUT: Definition = Definition {
    name: "timeout",
    default: "60s",
    kind: ValueKind::Duration,
    meaning: "How long to wait for a host's drivers",
    example: "60s",
};
pub const MAX_AGE: Definition = Definition {
    name: "max_age",
    default: "1s",
    kind: ValueKind::Duration,
    meaning: "How old a scan shared between callers may be",
    example: "1s",
};
pub const MAX_ERRORS: Definition = Definition {
    name: "max_errors",
    default: "10",
    kind: ValueKind::Count,
    meaning: "Timeouts or crashes in a row after which a driver is tried only once a minute; 0 is no limit",
    example: "10",
};
pub const HOST_ROOT: Definition = Definition {
    name: "host_root",
    default: "/",
    kind: ValueKind::Dir,
    meaning: "Where the host's sys, proc and dev are mounted",
    example: "/host",
};
pub const STATE_DIR: Definition = Definition {
    name: "state_dir",
    default: "",
    kind: ValueKind::Dir,
    meaning: "The folder of the host's record; if empty, .local/state/gpu_config in the home of the server's user",
    example: "/var/lib/gpu_config",
};
pub const CLAIM_LIMIT: Definition = Definition {
    name: "claim_limit",
    default: "",
    kind: ValueKind::Count,
    meaning: "The most devices that the sessions of one login role may claim together",
    example: "2",
};

pub static DEFINITIONS: &[Definition] = &[
    NVIDIA_SMI_PATH,
    NVML_PATH,
    ALLOWED_DEVICES,
    EXCLUDED_DEVICES,
    EXPECTED_DEVICES,
    ACCEPTED_PROBLEMS,
    ARTIFICIAL_DEVICES,
    TIMEOUT,
    MAX_AGE,
    MAX_ERRORS,
    HOST_ROOT,
    STATE_DIR,
    CLAIM_LIMIT,
];

pub fn definition(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.name == name)
}

impl Definition {
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    /// Its entries may end in `@host`.
    pub fn is_list(&self) -> bool {
        self.kind == ValueKind::List
    }

    pub fn is_path(&self) -> bool {
        matches!(self.kind, ValueKind::Path | ValueKind::Dir)
    }

    pub fn check_length(&self, bytes: usize) -> Result<(), Failure> {
        if bytes <= MAX_VALUE_BYTES {
            return Ok(());
        }
        let limits = format!("a value may have {MAX_VALUE_BYTES}, and a list no more than {MAX_ENTRIES} entries");
        Err(self.refuse(&format!("it has {bytes} bytes; {limits}")))
    }

    /// A `bad_setting`, with the way to correct it on either engine.
    pub fn refuse(&self, cause: &str) -> Failure {
        let Definition { name, example, .. } = self;
        let hint = format!(
            "Correct it, as in gpu_config.{name} = '{example}', or remove it. \
             On Greenplum: gpconfig -c gpu_config.{name} -v \"'{example}'\" --skipvalidation"
        );
        Failure::new(HostStatus::BadSetting, format!("invalid gpu_config.{name}: {cause}"), &hint)
    }
}
