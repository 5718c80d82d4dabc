//! The numbers that no check needs.

use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, MemoryError};
use nvml_wrapper_sys::bindings::field_id as id;

use super::gpu::Gpu;
use super::{fields, memory};
use crate::model::metric::{Metric, Numbers};
use crate::model::seen::Seen;
use crate::model::signals::Signals;

/// The fields for all links together, which ended with Ampere, and then those for one link.
struct LinkCounters(&'static [u32], &'static [u32]);

const NVLINK_ERRORS: LinkCounters = LinkCounters(
    &[
        id::NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL,
        id::NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL,
        id::NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL,
    ],
    &[
        id::NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
        id::NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
        id::NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
    ],
);
const NVLINK_REPLAYS: LinkCounters =
    LinkCounters(&[id::NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL], &[id::NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY]);
const NVLINK_RECOVERIES: LinkCounters = LinkCounters(
    &[id::NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL],
    &[id::NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, id::NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS],
);

/// `signals` must have the GPU's NVLinks.
pub fn read(gpu: &Gpu, signals: &Signals) -> Numbers {
    let handle = &gpu.handle;
    let mut numbers = Numbers::default();
    let hertz = |clock| gpu.see(handle.clock_info(clock)).map(|megahertz| f64::from(megahertz) * 1e6);
    numbers.put(Metric::SmClockHertz, hertz(Clock::SM));
    numbers.put(Metric::MemoryClockHertz, hertz(Clock::Memory));
    numbers.put(Metric::FanSpeedRatio, gpu.see_if_known(handle.fan_speed(0)).map(|percent| f64::from(percent) / 100.0));
    let millijoules = gpu.see(handle.total_energy_consumption());
    numbers.put(Metric::EnergyJoulesTotal, millijoules.map(|millijoules| millijoules as f64 / 1e3));
    let [power, thermal] = fields::read(gpu, [id::NVML_FI_DEV_PERF_POLICY_POWER, id::NVML_FI_DEV_PERF_POLICY_THERMAL])
        .map(|field| field.map(|nanoseconds| nanoseconds as f64 / 1e9));
    numbers.put(Metric::ThrottledPowerSecondsTotal, power);
    numbers.put(Metric::ThrottledThermalSecondsTotal, thermal);

    let lifetime = |kind| gpu.see(handle.total_ecc_errors(kind, EccCounter::Aggregate)).map(|count| count as f64);
    numbers.put(Metric::EccCorrectableLifetimeErrorsTotal, lifetime(MemoryError::Corrected));
    numbers.put(Metric::EccUncorrectableLifetimeErrorsTotal, lifetime(MemoryError::Uncorrected));
    let rows = gpu.see(memory::remapped_rows(gpu));
    numbers.put(Metric::RemappedRowsCorrectableTotal, rows.map(|rows| rows.correctable.into()));
    numbers.put(Metric::PcieReplaysTotal, gpu.see(handle.pcie_replay_counter()).map(f64::from));
    numbers.put(Metric::NvlinkErrorsTotal, of_links(gpu, &NVLINK_ERRORS, signals));
    numbers.put(Metric::NvlinkRecoveriesTotal, of_links(gpu, &NVLINK_RECOVERIES, signals));
    numbers
}

/// They are among the NVLink errors too.
pub fn nvlink_replays(gpu: &Gpu, signals: &Signals) -> Option<f64> {
    of_links(gpu, &NVLINK_REPLAYS, signals).for_display()
}

fn of_links(gpu: &Gpu, LinkCounters(of_all, of_each): &LinkCounters, signals: &Signals) -> Seen<f64> {
    let Seen::Value(links) = signals.nvlinks else { return Seen::Absent };
    let links: Vec<u32> = (0..u64::BITS).filter(|link| links.numbers >> link & 1 == 1).collect();
    sum(gpu, of_all, &[0]).or_if_absent(|| sum(gpu, of_each, &links))
}

/// A part would look like a counter that has started again.
fn sum(gpu: &Gpu, ids: &[u32], links: &[u32]) -> Seen<f64> {
    let mut total = None;
    for count in ids.iter().flat_map(|&id| fields::read_for_links(gpu, id, links)) {
        match count {
            Seen::Value(count) => *total.get_or_insert(0.0) += count as f64,
            Seen::Unreadable(cause) => return Seen::Unreadable(cause),
            Seen::Absent | Seen::Denied => {}
        }
    }
    total.into()
}
