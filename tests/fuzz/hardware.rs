//! What drivers and vendors' tools say. Whatever is read also goes through the checks, which compute with it.

use gpu_probe::checks::{DEVICE_CHECKS, Rule, Subject};
use gpu_probe::family::{AMD, NVIDIA};
use gpu_probe::model::record::DeviceRecord;
use gpu_probe::os::kernel_log::recent_errors;
use gpu_probe::os::pci;
use gpu_probe::worker::amd::ras;
use gpu_probe::worker::nvidia::smi::gpu::Gpu;
use gpu_probe::worker::nvidia::smi::{plain_output, xml};

use crate::files;

fn judge(record: &DeviceRecord, with_kernel_log: bool) {
    let kernel_log = if with_kernel_log { recent_errors(&files::folder()) } else { Default::default() };
    let subject = Subject {
        record,
        device: &record.device,
        signals: &record.signals,
        siblings: std::slice::from_ref(record),
        kernel_log: &kernel_log,
        on_bus: None,
        has_peer_access: Default::default(),
        has_nvswitches: false,
        remembered: &Default::default(),
        fenced: &[],
    };
    for check in DEVICE_CHECKS {
        let (Rule::AnyDevice(rule) | Rule::Device(rule) | Rule::Health(rule)) = check.rule else { continue };
        let observed = rule(&subject).ok().and_then(|verdict| verdict.observed).unwrap_or_default();
        assert!(!observed.contains(char::is_control), "{}: {observed:?}", check.id);
    }
}

/// The first line is /proc/uptime, and the rest is the log.
pub fn kernel_log(contents: &[u8]) {
    let mut parts = contents.splitn(2, |&byte| byte == b'\n');
    for file in ["proc/uptime", "dev/kmsg"] {
        files::write(file, parts.next().unwrap_or_default());
    }
    let mut record = NVIDIA.new_record(Some(0));
    record.device.pci_bus_id = "0000:1a:00.0".parse().ok();
    judge(&record, true);
}

/// The same text serves as the output of `-L`, which is joined to the XML.
pub fn nvidia_smi_xml(output: &str) {
    let Ok(Some(log)) = xml::parse(output) else { return };
    let listed = plain_output::listed_gpus(output);
    for mut gpu in log.root.children("gpu").map(Gpu::read) {
        gpu.add_listing(&listed);
        gpu.processes();
        judge(&gpu.record, false);
    }
}

pub fn nvidia_smi_plain(output: &str) {
    plain_output::capabilities(output);
    plain_output::nvlinks(output);
    let _ = plain_output::is_confidential_ready(output);
    plain_output::warning(output);
    pci::Ids::from_alias(output);
    for (one, other, _) in plain_output::topology(output) {
        assert!(one < other, "a link is to itself, or given twice");
    }
    let listed = plain_output::listed_gpus(output);
    for listed_gpu in &listed {
        let mut gpu = Gpu::from_listing(listed_gpu, "there is no XML");
        gpu.add_listing(&listed);
        judge(&gpu.record, false);
    }
    if let Some(record) = plain_output::lost_gpu(output) {
        assert!(record.is_lost());
        judge(&record, false);
    }
}

/// A `~` ends each file.
pub fn amd_ras(contents: &[u8]) {
    let mut parts = contents.split(|&byte| byte == b'~');
    for file in [
        "card/ras/umc_err_count",
        "card/ras/gfx_err_count",
        "card/ras/gpu_vram_bad_pages",
        "sys/module/amdgpu/parameters/bad_page_threshold",
    ] {
        files::write(file, parts.next().unwrap_or_default());
    }
    let mut record = AMD.new_record(Some(0));
    record.device.memory_total_bytes = Some(64 << 30);
    ras::read(&files::folder(), &files::folder().join("card"), false, &mut record);
    judge(&record, false);
}
