//! NVIDIA through nvidia-smi. `-q -x` is the main reading; other commands add what it lacks, and
//! their failure costs only those fields. Output counts whatever the exit status.

pub mod gpu;
mod health;
pub mod plain_output;
mod query;
pub mod xml;

use std::path::{Path, PathBuf};
use std::time::Instant;

use gpu::Gpu;

use super::common;
use crate::model::problem::{Failure, HostStatus};
use crate::model::record::DeviceRecord;
use crate::model::scan::{Driver, DriverLink};
use crate::model::seen::Seen;
use crate::worker::parallel::send_all;
use crate::worker::protocol::{Event, Plan, Sink};
use crate::worker::tool;

const FOLDERS: [&str; 5] =
    ["/usr/bin", "/bin", "/usr/local/nvidia/bin", "/home/kubernetes/bin/nvidia/bin", "/usr/lib/wsl/lib"];

pub fn find() -> Option<PathBuf> {
    tool::find("nvidia-smi", &FOLDERS)
}

pub(super) fn read(plan: &Plan, sink: &Sink) -> Result<(), Failure> {
    let Some(program) = plan.settings.nvidia_smi_path.clone().or_else(find) else {
        return Err(common::not_loaded(plan, format!("nvidia-smi is not on PATH or in {}", FOLDERS.join(", "))));
    };
    let began = Instant::now();
    let mut answer = query::all_gpus(plan, &program).or_else(|failure| inventory_alone(&program, failure))?;
    let is_starting = |answer: &query::Answer| answer.gpus.iter().any(|gpu| gpu.record.signals.is_fabric_starting());
    if is_starting(&answer) {
        common::await_fabric(plan, began, || {
            if let Ok(newer) = query::all_gpus(plan, &program) {
                answer = newer;
            }
            !is_starting(&answer)
        });
    }
    let query::Answer { driver_version, cuda_version, mut gpus } = answer;
    let read_from = program.display().to_string();
    sink.send(Event::Driver(Driver { version: driver_version, cuda_version, read_from }));
    if gpus.is_empty() {
        return Ok(());
    }
    for gpu in gpus.iter_mut().filter(|gpu| gpu.record.answers()) {
        common::read_node_access(plan, &mut gpu.record);
        gpu.look_for_mps(&plan.settings.host_root);
    }
    // Sent after each command, so that one which hangs costs only its own fields.
    send(plan, sink, &gpus)?;
    for add in [add_listing, add_capabilities, add_confidential_state, add_nvlinks] {
        add(&program, &mut gpus);
        send(plan, sink, &gpus)?;
    }
    if plan.request.has_status() && gpus.len() > 1 {
        send_links(&program, sink, &gpus);
    }
    Ok(())
}

/// `-L` asks the driver for much less than `-q -x` does, and may still answer.
fn inventory_alone(program: &Path, failure: Failure) -> Result<query::Answer, Failure> {
    if failure.status != HostStatus::ProbeFailed {
        return Err(failure);
    }
    let listed = plain_output::listed_gpus(&run(program, &["-L"]).text);
    if listed.is_empty() {
        return Err(failure);
    }
    let gpus = listed.iter().map(|gpu| Gpu::from_listing(gpu, &failure.detail)).collect();
    Ok(query::Answer { gpus, ..query::Answer::default() })
}

fn send(plan: &Plan, sink: &Sink, gpus: &[Gpu]) -> Result<(), Failure> {
    send_all(sink, &Vec::from_iter(gpus.iter().map(|gpu| &gpu.record)))?;
    if plan.request.has_processes() {
        for (position, gpu) in (0..).zip(gpus) {
            sink.send(Event::Processes { position, processes: gpu.processes() });
        }
    }
    Ok(())
}

/// What a command printed. One lost GPU can fail it after it has spoken of the others.
struct Printed {
    text: String,
    /// What it means that the text lacks something.
    ending: Seen<()>,
}

impl Printed {
    fn found<T>(&self, value: Option<T>) -> Seen<T> {
        Seen::from(value).or_if_absent(|| self.ending.clone().and_then(|()| Seen::Absent))
    }
}

fn run(program: &Path, arguments: &[&str]) -> Printed {
    const UNKNOWN_OPTION: u32 = 2;
    const NOT_SUPPORTED: u32 = 3;
    const NO_PERMISSION: u32 = 4;
    const FUNCTION_NOT_FOUND: u32 = 13;
    let failed = |cause: String| Seen::Unreadable(format!("nvidia-smi {} failed ({cause})", arguments.join(" ")));
    let output = match tool::run(program, arguments) {
        Ok(output) => output,
        Err(error) => return Printed { text: String::new(), ending: failed(error.to_string()) },
    };
    let ending = match output.status.code() {
        Some(0) => Seen::Value(()),
        Some(UNKNOWN_OPTION | NOT_SUPPORTED | FUNCTION_NOT_FOUND) => Seen::Absent,
        Some(NO_PERMISSION) => Seen::Denied,
        _ => failed(output.ending()),
    };
    Printed { text: output.stdout, ending }
}

fn add_listing(program: &Path, gpus: &mut [Gpu]) {
    let printed = run(program, &["-L"]);
    let listed = plain_output::listed_gpus(&printed.text);
    for gpu in gpus {
        gpu.add_listing(&listed);
        // The XML has all else that the list gives.
        if gpu.record.is_partitioned {
            gpu.record.signals.mig_instances = printed.found(gpu.record.list_line.as_ref().map(|_| ()));
        }
    }
}

fn add_capabilities(program: &Path, gpus: &mut [Gpu]) {
    let printed = run(program, &["--query-gpu=uuid,compute_cap", "--format=csv,noheader"]);
    let capabilities = plain_output::capabilities(&printed.text);
    for gpu in gpus {
        let capability = gpu.record.device.uuid.as_ref().and_then(|uuid| capabilities.get(uuid));
        for device in gpu.record.devices_mut() {
            device.compute_capability = capability.cloned();
        }
    }
}

fn add_confidential_state(program: &Path, gpus: &mut [Gpu]) {
    if !gpus.iter().any(|gpu| gpu.may_be_confidential) {
        return;
    }
    let printed = run(program, &["conf-compute", "-f"]);
    // For cards before the A100, the tool says this and fails.
    if printed.text.contains("No CC capable devices") {
        return;
    }
    let is_on = printed.found(printed.text.contains("CC status: ON").then_some(()));
    let is_ready =
        is_on.and_then(|()| plain_output::is_confidential_ready(&run(program, &["conf-compute", "-grs"]).text));
    for gpu in gpus {
        gpu.record.signals.is_confidential_ready = is_ready.clone();
    }
}

fn add_nvlinks(program: &Path, gpus: &mut [Gpu]) {
    let links_in = |printed: &Printed, record: &DeviceRecord| {
        let by_uuid = plain_output::nvlinks(&printed.text);
        printed.found(record.device.uuid.as_ref().and_then(|uuid| by_uuid.get(uuid)).copied())
    };
    let of_all = run(program, &["nvlink", "-s"]);
    let has_lost_gpu = gpus.iter().any(|gpu| !gpu.record.answers());
    for Gpu { record, .. } in gpus.iter_mut().filter(|gpu| gpu.record.answers()) {
        record.signals.nvlinks = links_in(&of_all, record);
        if has_lost_gpu
            && record.signals.nvlinks.failure().is_some()
            && let Some(index) = record.device.device_index
        {
            record.signals.nvlinks = links_in(&run(program, &["nvlink", "-s", "-i", &index.to_string()]), record);
        }
    }
}

fn send_links(program: &Path, sink: &Sink, gpus: &[Gpu]) {
    let bus_id = |index| {
        let gpu = gpus.iter().find(|gpu| gpu.record.device.device_index == Some(index))?;
        gpu.record.device.pci_bus_id
    };
    for (one, other, link) in plain_output::topology(&run(program, &["topo", "-m"]).text) {
        if let (Some(one), Some(other)) = (bus_id(one), bus_id(other)) {
            sink.send(Event::Link(DriverLink { ends: [one, other], link, has_peer_access: Seen::Absent }));
        }
    }
}
