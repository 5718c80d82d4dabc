//! Reads one GPU again and again while a burn-in loads it.

use std::path::Path;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, GpuVirtualizationMode, TemperatureSensor};
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::{nvmlEventData_t, nvmlEventSet_t, nvmlEventTypeXidCriticalError};

use super::gpu::{Gpu, zeroed};
use super::library::{self, Library};
use super::{fabric, health, memory, metrics};
use crate::model::inventory::Inventory;
use crate::model::metric::Numbers;
use crate::model::signals::Signals;

/// A driver that never runs out of events must not hold the watch up.
const MOST_EVENTS: usize = 100;

/// NVML stays open until the worker ends.
pub struct Monitor {
    library: &'static Library,
    index: u32,
    /// The address of NVML's set of events, as a pointer could not go to another thread.
    events: Option<usize>,
}

/// The GPU at one moment.
pub struct Glance {
    pub celsius: Option<f64>,
    pub watts: Option<f64>,
    pub megahertz: Option<u32>,
    /// The driver says that nothing holds its clock down.
    pub has_no_reason_to_slow: bool,
    /// Those about heat, power limits and slowdowns.
    pub signals: Signals,
}

#[derive(Default)]
pub struct Counters {
    pub numbers: Numbers,
    pub nvlink_replays: Option<f64>,
}

impl Monitor {
    /// `card` is a whole GPU.
    pub fn open(nvml_path: Option<&Path>, card: &Inventory) -> Result<Monitor, String> {
        let library = Box::leak(Box::new(library::open_any(nvml_path).ok_or("NVML could not be started")?));
        let mut monitor = Monitor { library, index: card.device_index.unwrap_or_default(), events: None };
        let gpu = monitor.gpu().map_err(|error| format!("NVML does not offer it: {error}"))?;
        if gpu.text(&gpu.handle, &gpu.symbols().nvmlDeviceGetUUID).for_display() != card.uuid {
            return Err("NVML has another GPU in its place".into());
        }
        monitor.events = listen(&gpu).ok().map(|set| set.expose_provenance());
        Ok(monitor)
    }

    fn gpu(&self) -> Result<Gpu<'static>, NvmlError> {
        self.library.nvml.device_by_index(self.index).map(Gpu::new)
    }

    /// Empty if the GPU is lost.
    pub fn counters(&self) -> Counters {
        let Ok(gpu) = self.gpu() else { return Counters::default() };
        let mut signals = Signals::default();
        memory::read(&gpu, &mut signals);
        fabric::read(&gpu, &mut signals);
        let mut numbers = metrics::read(&gpu, &signals);
        numbers.0.extend(signals.memory_errors().0);
        Counters { numbers, nvlink_replays: metrics::nvlink_replays(&gpu, &signals) }
    }

    pub fn glance(&self) -> Option<Glance> {
        let gpu = self.gpu().ok()?;
        let mut signals = Signals::default();
        health::read_slowdowns(&gpu, &mut signals);
        health::read_temperature_limits(&gpu, &mut signals);
        health::read_power_limits(&gpu, &mut signals);
        let reasons = gpu.handle.current_throttle_reasons();
        Some(Glance {
            celsius: gpu.handle.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
            watts: gpu.handle.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1000.0),
            megahertz: gpu.handle.clock_info(Clock::SM).ok(),
            has_no_reason_to_slow: reasons.is_ok_and(|reasons| (reasons - ThrottleReasons::GPU_IDLE).is_empty()),
            signals,
        })
    }

    /// A GeForce names none, but its base clock is about two thirds of its highest. A vGPU's clock is not its own.
    pub fn default_megahertz(&self) -> Option<u32> {
        let handle = self.gpu().ok()?.handle;
        if matches!(handle.virtualization_mode(), Ok(GpuVirtualizationMode::Vgpu)) {
            return None;
        }
        let of_highest = || handle.max_clock_info(Clock::SM).map(|highest| highest / 3 * 2);
        handle.default_applications_clock(Clock::Graphics).or_else(|_| of_highest()).ok()
    }

    pub fn pcie_generation(&self) -> Option<u32> {
        self.gpu().ok()?.handle.current_pcie_link_gen().ok()
    }

    /// Those since the monitor was opened. None, where the driver sends no events.
    pub fn xids(&self) -> Option<Vec<u64>> {
        let set: nvmlEventSet_t = std::ptr::with_exposed_provenance_mut(self.events?);
        let wait = self.library.nvml.lib().nvmlEventSetWait_v2.as_ref().ok()?;
        let mut xids = Vec::new();
        let mut event: nvmlEventData_t = zeroed();
        // SAFETY: the set is never freed, and the call fills one event.
        while xids.len() < MOST_EVENTS && nvml_try(unsafe { wait(set, &mut event, 0) }).is_ok() {
            xids.push(event.eventData);
        }
        Some(xids)
    }
}

/// nvml-wrapper's own set panics as it is dropped, where the driver lacks a call.
fn listen(gpu: &Gpu) -> Result<nvmlEventSet_t, NvmlError> {
    let create = nvml_sym(gpu.symbols().nvmlEventSetCreate.as_ref())?;
    let register = nvml_sym(gpu.symbols().nvmlDeviceRegisterEvents.as_ref())?;
    let mut set = std::ptr::null_mut();
    // SAFETY: the handle is live, and the first call fills the set that the second takes.
    unsafe {
        nvml_try(create(&mut set))?;
        nvml_try(register(gpu.handle.handle(), nvmlEventTypeXidCriticalError.into(), set))?;
    }
    Ok(set)
}
