//! NVIDIA: the choice of back end, and what the two have in common.

use nvml_wrapper::Nvml;

use super::{Plan, Sink, nvidia_smi, nvml};
use crate::device::Found;
use crate::problem::{Fault, HostStatus};
use crate::source::Backend;
use crate::sysfs;

pub fn read(plan: &Plan, sink: &Sink, opened: &mut Option<Nvml>) -> Result<(), Fault> {
    if sink.attempt.backend == Backend::NvidiaSmi {
        return nvidia_smi::read(plan, sink);
    }
    let fault = match nvml::open(plan) {
        Ok(None) => return Ok(()),
        Ok(Some(library)) => return nvml::read(plan, sink, opened.insert(library.nvml), library.count, library.path),
        Err(fault) => fault,
    };
    // nvidia-smi loads the same library, so it cannot get past a mismatch.
    if sink.attempt.backend == Backend::Nvml
        || matches!(fault.status, HostStatus::DriverMismatch | HostStatus::BadSetting)
    {
        return Err(fault);
    }
    nvidia_smi::read(plan, sink).map_err(|second| {
        let detail = format!("{}; {}", fault.detail, second.detail);
        let worse = if second.status > fault.status { second } else { fault };
        Fault::new(worse.status, detail, &worse.hint)
    })
}

pub fn not_loaded(detail: impl AsRef<str>) -> Fault {
    let hint = "Install the NVIDIA driver and load it (modprobe nvidia). If its files are in an unusual place, \
                set gpu_config.nvml_path or gpu_config.nvidia_smi_path.";
    Fault::new(HostStatus::DriverNotLoaded, detail, hint)
}

pub fn mismatch(plan: &Plan, library: Option<String>) -> Fault {
    let module = sysfs::text(plan.settings.host_root.join("sys/module/nvidia/version"));
    let [module, library] = [module, library].map(|version| version.unwrap_or_else(|| "version unknown".into()));
    Fault::new(
        HostStatus::DriverMismatch,
        format!("the loaded NVIDIA kernel module ({module}) does not match the NVML library ({library})"),
        "Reboot the host, or reload the nvidia kernel modules, to finish the driver upgrade.",
    )
}

/// Adds what follows from the name and UUID.
pub fn complete(found: &mut Found) {
    found.device.model = found.device.name.as_deref().map(short_type);
    for partition in &mut found.partitions {
        partition.device.model.clone_from(&found.device.model);
    }
}

/// A MIG instance as CUDA names it and `nvidia-smi -L` lists it.
pub fn mig_instance(parent: &Found, index: u32, profile: Option<&str>, uuid: Option<String>) -> Found {
    let mut instance = parent.partition(index);
    let words = [parent.device.name.as_deref(), Some("MIG"), profile];
    instance.device.name = Some(words.into_iter().flatten().collect::<Vec<_>>().join(" "));
    instance.list_line = profile.zip(uuid.as_ref()).map(|(profile, uuid)| match uuid.starts_with("MIG-GPU-") {
        // Drivers before R470 have this form of UUID, and do not pad.
        true => format!("  MIG {profile} Device {index}: (UUID: {uuid})"),
        false => format!("  MIG {profile:<11} Device {index:>2}: (UUID: {uuid})"),
    });
    instance.device.uuid = uuid;
    instance
}

/// Ray's accelerator type: after the first word, any words in capitals and then a run with a digit.
fn short_type(name: &str) -> String {
    let mut runs = Vec::new();
    for word in name.split_whitespace().skip(1) {
        let run = word.split(|c: char| !c.is_ascii_uppercase() && !c.is_ascii_digit()).next().unwrap_or_default();
        runs.push(run);
        let has_digit = run.contains(|c: char| c.is_ascii_digit());
        if has_digit && runs.concat().len() > 1 {
            return runs.join("-");
        } else if has_digit || run != word {
            break;
        }
    }
    name.strip_prefix("NVIDIA ").unwrap_or(name).split_whitespace().collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_types_are_rays() {
        for (name, short) in [
            ("Tesla V100-SXM2-16GB", "V100"),
            ("NVIDIA H100 80GB HBM3", "H100"),
            ("NVIDIA A10G", "A10G"),
            ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX-PRO-6000"),
            ("NVIDIA GeForce RTX 5090", "GeForce-RTX-5090"),
            ("GeForce RTX 2080 Ti", "RTX-2080"),
            ("Graphics Device", "Graphics-Device"),
        ] {
            assert_eq!(super::short_type(name), short);
        }
    }
}
