//! NVIDIA through NVML, loaded at run time.

mod device;
mod links;
mod processes;

use std::error::Error;
use std::ffi::{CStr, c_char, c_uint};
use std::path::{Path, PathBuf};

use nvml_wrapper::Nvml;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::NvmlLib;

use super::{Event, Plan, Sink, nvidia};
use crate::problem::Fault;
use crate::reading::Driver;
use crate::settings::definition;
use crate::source::Depth;
use crate::text::clean;

const LIBRARY: &str = "libnvidia-ml.so.1";
/// Containers, GKE and WSL keep the driver where the loader does not look.
const FOLDERS: [&str; 6] = [
    "/usr/local/nvidia/lib64",
    "/home/kubernetes/bin/nvidia/lib64",
    "/usr/lib/wsl/lib",
    "/usr/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
];
/// NVML_ERROR_GPU_NOT_FOUND, which nvml-wrapper has no name for.
const NO_GPU_FOUND: u32 = 28;

pub struct Library {
    pub nvml: Nvml,
    pub count: u32,
    pub path: PathBuf,
}

/// Nothing, if the driver answers that it has no GPU.
pub fn open(plan: &Plan) -> Result<Option<Library>, Fault> {
    let candidates = match &plan.settings.nvml_path {
        Some(path) => vec![path.clone()],
        None => {
            let elsewhere = FOLDERS.iter().map(|folder| Path::new(folder).join(LIBRARY)).filter(|path| path.exists());
            std::iter::once(LIBRARY.into()).chain(elsewhere).collect()
        }
    };
    let mut fault = nvidia::not_loaded(format!("{LIBRARY} was not found"));
    for path in candidates {
        let error = match Nvml::builder().lib_path(path.as_os_str()).init() {
            Ok(nvml) => match nvml.device_count() {
                Ok(count) => return Ok(Some(Library { nvml, count, path })),
                Err(error) => {
                    shut_down(nvml);
                    error
                }
            },
            Err(error) => error,
        };
        let place = path.display();
        match error {
            NvmlError::UnexpectedVariant(NO_GPU_FOUND) => return Ok(None),
            NvmlError::LibRmVersionMismatch => return Err(nvidia::mismatch(plan, library_version(&path))),
            // The CUDA toolkit's link stub says this too, so the real library may be further on.
            NvmlError::DriverNotLoaded => {
                fault = nvidia::not_loaded(format!("the NVIDIA driver is not loaded, says {place}"))
            }
            NvmlError::LibloadingError(_) | NvmlError::FailedToLoadSymbol(_) => {
                if let Some(setting) = definition("nvml_path").filter(|_| plan.settings.nvml_path.is_some()) {
                    let cause = error.source().and_then(Error::source).unwrap_or(&error);
                    return Err(setting.refuse(&format!("tried \"{place}\": not an NVML library: {cause}")));
                }
            }
            error => return Err(Fault::probe_failed(format!("NVML could not start: {error} ({place})"))),
        }
    }
    Err(fault)
}

/// The one call that works after a failed start.
fn library_version(path: &Path) -> Option<String> {
    // SAFETY: the library was already loaded once, and the call fills at most `length` bytes.
    unsafe {
        let library = NvmlLib::new(path).ok()?;
        let get = nvml_sym(library.nvmlSystemGetNVMLVersion.as_ref()).ok()?;
        read_text(|buffer, length| get(buffer, length)).ok().flatten()
    }
}

/// nvml-wrapper's own getters refuse bytes that are not UTF-8, and trust NVML to end the string.
fn read_text(call: impl FnOnce(*mut c_char, c_uint) -> c_uint) -> Result<Option<String>, NvmlError> {
    const LENGTH: usize = 96;
    let mut buffer = [0_u8; LENGTH + 1];
    nvml_try(call(buffer.as_mut_ptr().cast(), LENGTH as c_uint))?;
    Ok(CStr::from_bytes_until_nul(&buffer).ok().and_then(|text| clean(&text.to_string_lossy())))
}

/// Dropping an `Nvml` panics if the library lacks nvmlShutdown, and unloads code that may still run.
pub fn shut_down(nvml: Nvml) {
    if let Ok(shutdown) = nvml.lib().nvmlShutdown {
        // SAFETY: `nvml` is not used again.
        unsafe { shutdown() };
    }
    std::mem::forget(nvml);
}

pub fn read(plan: &Plan, sink: &Sink, nvml: &Nvml, count: u32, path: PathBuf) -> Result<(), Fault> {
    let version = nvml.sys_driver_version().ok().and_then(|version| clean(&version));
    sink.send(Event::Driver(Driver { version, read_from: path.display().to_string() }));
    let fabric = links::Fabric::default();
    sink.each_device(count as usize, |slot| {
        let (mut found, handles) = device::read(plan, sink, nvml, slot);
        sink.settle(slot, &found);
        let Some(handles) = handles.filter(|_| plan.depth >= Depth::Status) else { return };
        let holders = processes::read(nvml, &handles, &mut found);
        sink.settle(slot, &found);
        if plan.depth == Depth::Processes {
            sink.send(Event::Holders { slot, holders });
        }
        if let Some(bus_id) = found.device.pci_bus_id.filter(|_| count > 1) {
            fabric.join(nvml, handles.gpu, bus_id, |link| sink.send(Event::Link(link)));
        }
    })
}
