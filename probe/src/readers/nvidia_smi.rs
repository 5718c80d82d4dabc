//! NVIDIA through nvidia-smi. `-q -x` is the main reading; other commands add what it lacks, and
//! their failure costs only those fields. Output counts whatever the exit status.

pub mod gpu;
pub mod text;
pub mod xml;

use std::path::{Path, PathBuf};

use super::tool::{self, Output};
use super::{Event, Plan, Sink, nvidia};
use crate::device::Found;
use crate::family::NVIDIA;
use crate::problem::Fault;
use crate::reading::{Driver, DriverLink, Holder, MAX_DEVICES};
use crate::source::Depth;
use crate::text::clean;

const FOLDERS: [&str; 5] =
    ["/usr/bin", "/bin", "/usr/local/nvidia/bin", "/home/kubernetes/bin/nvidia/bin", "/usr/lib/wsl/lib"];

#[derive(Default)]
struct Answer {
    driver_version: Option<String>,
    gpus: Vec<(Found, Vec<Holder>)>,
}

pub fn find() -> Option<PathBuf> {
    tool::find("nvidia-smi", &FOLDERS)
}

pub(super) fn read(plan: &Plan, sink: &Sink) -> Result<(), Fault> {
    let missing = || nvidia::not_loaded(format!("nvidia-smi is not on PATH or in {}", FOLDERS.join(", ")));
    let program = plan.settings.nvidia_smi_path.clone().or_else(find).ok_or_else(missing)?;
    let Answer { driver_version, mut gpus } = query_all(plan, &program)?;
    sink.send(Event::Driver(Driver { version: driver_version, read_from: program.display().to_string() }));
    if gpus.is_empty() {
        return Ok(());
    }
    // Sent after each command, so that one which hangs costs only its own fields.
    let send = |gpus: &[(Found, Vec<Holder>)]| {
        sink.each_device(gpus.len(), |slot| {
            let (found, holders) = &gpus[slot as usize];
            sink.settle(slot, found);
            if plan.depth == Depth::Processes {
                let is_known = |uuid: &String| found.devices().any(|device| device.uuid.as_ref() == Some(uuid));
                let named = |holder: &Holder| Holder { uuid: holder.uuid.clone().filter(is_known), ..holder.clone() };
                sink.send(Event::Holders { slot, holders: holders.iter().map(named).collect() });
            }
        })
    };
    let extra = |arguments: &[&str]| tool::run(&program, arguments).map(|output| output.stdout).unwrap_or_default();
    send(&gpus)?;
    let listed = text::listed_gpus(&extra(&["-L"]));
    gpus.iter_mut().for_each(|(found, holders)| gpu::add_listing(found, holders, &listed));
    send(&gpus)?;
    let capabilities = text::capabilities(&extra(&["--query-gpu=uuid,compute_cap", "--format=csv,noheader"]));
    for (found, _) in &mut gpus {
        let capability = found.device.uuid.as_ref().and_then(|uuid| capabilities.get(uuid));
        found.devices_mut().for_each(|device| device.compute_capability = capability.cloned());
    }
    send(&gpus)?;
    if plan.depth >= Depth::Status && gpus.len() > 1 {
        let bus_id =
            |index| gpus.iter().find(|(found, _)| found.device.device_index == Some(index))?.0.device.pci_bus_id;
        for (one, other, link) in text::topology(&extra(&["topo", "-m"])) {
            if let (Some(one), Some(other)) = (bus_id(one), bus_id(other)) {
                sink.send(Event::Link(DriverLink { ends: [one, other], link }));
            }
        }
    }
    Ok(())
}

fn query_all(plan: &Plan, program: &Path) -> Result<Answer, Fault> {
    let (output, log) = query(program, &[])?;
    let mut answer = interpret(&output, log.as_ref());
    let works = answer.gpus.iter().any(|(found, _)| found.device.works());
    let is_cut_short = log.as_ref().is_some_and(|log| !log.complete);
    // One lost GPU can stop the whole answer, or crash the tool, while each other GPU still answers alone.
    if is_cut_short || (!works && (!answer.gpus.is_empty() || output.status.code().is_none())) {
        let singly = query_singly(program)?;
        if singly.gpus.iter().any(|(found, _)| found.device.works()) {
            return Ok(singly);
        }
    }
    let said = |words: &str| output.lines().any(|line| line.contains(words));
    if is_cut_short {
        Err(Fault::probe_failed(format!("the XML of {} is cut short ({})", program.display(), output.status)))
    } else if !answer.gpus.is_empty() || log.is_some() || said("No devices were found") {
        if answer.gpus.iter().any(|(found, _)| !found.device.works()) {
            // Lost GPUs were told apart from the XML; NVML numbers all of them in PCI order.
            answer.gpus.sort_by_key(|(found, _)| found.device.pci_bus_id);
        }
        for (index, (found, _)) in (0..).zip(&mut answer.gpus) {
            found.device.device_index.get_or_insert(index);
        }
        Ok(answer)
    } else if output.status.code() == Some(18) || said("version mismatch") {
        Err(nvidia::mismatch(plan, output.lines().find_map(|line| clean(line.strip_prefix("NVML library version:")?))))
    } else if matches!(output.status.code(), Some(9 | 12)) {
        Err(nvidia::not_loaded(output.failure(program)))
    } else {
        Err(Fault::probe_failed(output.failure(program)))
    }
}

/// Asks for GPU 0, 1, 2 and so on, until the tool says that there is no such GPU.
fn query_singly(program: &Path) -> Result<Answer, Fault> {
    const GIVE_UP_AFTER: usize = 8;
    let mut all = Answer::default();
    for index in 0..MAX_DEVICES as u32 {
        let (output, log) = query(program, &["-i", &index.to_string()])?;
        if output.status.code() == Some(6) {
            return Ok(all);
        }
        let mut answer = interpret(&output, log.as_ref());
        let (mut found, holders) = answer.gpus.drain(..).next().unwrap_or_else(|| {
            let mut found = Found::new(NVIDIA, None);
            found.lose(&output.failure(program));
            (found, Vec::new())
        });
        found.device.device_index = Some(index);
        all.gpus.push((found, holders));
        all.driver_version = all.driver_version.or(answer.driver_version);
        // A tool that fails for every index would otherwise seem to have a GPU at each.
        let named =
            all.gpus.iter().filter_map(|(found, _)| found.device.pci_bus_id).collect::<std::collections::BTreeSet<_>>();
        if all.gpus.len() - named.len() >= GIVE_UP_AFTER {
            break;
        }
    }
    Ok(Answer::default())
}

fn query(program: &Path, selection: &[&str]) -> Result<(Output, Option<xml::Log>), Fault> {
    let failed =
        |cause: &dyn std::fmt::Display| Fault::probe_failed(format!("could not use {}: {cause}", program.display()));
    let output = tool::run(program, &[&["-q", "-x"], selection].concat()).map_err(|error| failed(&error))?;
    let log = xml::parse(&output.stdout).map_err(|cause| failed(&cause))?;
    Ok((output, log))
}

fn interpret(output: &Output, log: Option<&xml::Log>) -> Answer {
    let mut answer = Answer::default();
    if let Some(log) = log {
        answer.driver_version = log.root.text(&["driver_version"]).or_else(|| log.root.text(&["kmd_version"]));
        answer.gpus = log.root.children("gpu").map(gpu::read).collect();
    }
    for line in output.lines().filter(|line| !line.starts_with('<')) {
        if let Some(lost) = text::lost_gpu(line) {
            answer.gpus.retain(|(found, _)| {
                lost.device.pci_bus_id.is_none() || found.device.pci_bus_id != lost.device.pci_bus_id
            });
            answer.gpus.push((lost, Vec::new()));
        } else if let Some((bus_id, warning)) = text::warning(line) {
            let named = answer.gpus.iter_mut().filter(|(found, _)| found.device.pci_bus_id == Some(bus_id));
            named.for_each(|(found, _)| found.vitals.complaint = clean(warning));
        }
    }
    answer
}
