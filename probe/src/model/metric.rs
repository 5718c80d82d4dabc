//! The one table of metrics. The view, Prometheus's text and the manual all come from it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::bus_id::BusId;
use super::limits::{MAX_MEMORY_BYTES, POSSIBLE_CELSIUS, POSSIBLE_WATTS};
use super::seen::Seen;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MetricKind {
    Gauge,
    /// It starts again with the driver, or when the device is reset.
    Counter,
    /// The device itself keeps it.
    LifetimeCounter,
}

macro_rules! metrics {
    ($($variant:ident $kind:ident $meaning:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum Metric { $($variant),* }

        impl Metric {
            pub fn kind(self) -> MetricKind {
                match self { $(Metric::$variant => MetricKind::$kind),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Metric::$variant => $meaning),* }
            }
        }
    };
}

metrics! {
    Up Gauge "1 if the device answers, and 0 if it is lost or its driver does not offer it."
    InUse Gauge "1 if a compute process holds it, or a session has claimed it."
    UtilizationRatio Gauge "How busy it is, from 0 to 1."
    MemoryUsedBytes Gauge "Its memory that is in use."
    MemoryClaimedBytes Gauge "Its memory that sessions have claimed."
    MemoryTotalBytes Gauge "All of its memory."
    TemperatureCelsius Gauge "Its temperature."
    MemoryTemperatureCelsius Gauge "Its memory's temperature."
    PowerWatts Gauge "The power that it draws."
    PowerLimitWatts Gauge "The power limit in force."
    SmClockHertz Gauge "The clock of its processors."
    MemoryClockHertz Gauge "The clock of its memory."
    FanSpeedRatio Gauge "Its fan's speed, from 0 to 1."
    PcieLinkWidth Gauge "The lanes of its PCIe link."
    PcieLinkGeneration Gauge "The generation of that link, which drops at idle."
    EnergyJoulesTotal Counter "The energy that it has used."
    ThrottledPowerSecondsTotal Counter "Time slowed by its power limit, which is normal under load."
    ThrottledThermalSecondsTotal Counter "Time slowed by heat."
    ThrottledPowerBrakeSecondsTotal Counter "Time slowed by the power brake. Only nvidia-smi gives this."
    EccCorrectableErrorsTotal Counter "Memory errors that were corrected."
    EccUncorrectableErrorsTotal Counter "Memory errors that were not."
    EccCorrectableLifetimeErrorsTotal LifetimeCounter "Corrected errors in the card's life."
    EccUncorrectableLifetimeErrorsTotal LifetimeCounter "Uncorrected errors in the card's life."
    RemappedRowsCorrectableTotal LifetimeCounter "Memory rows replaced after corrected errors."
    RemappedRowsUncorrectableTotal LifetimeCounter "Memory rows replaced after uncorrected errors."
    RetiredPagesTotal LifetimeCounter "Memory pages taken out of use."
    PcieReplaysTotal Counter "PCIe packets that were sent again."
    PcieCorrectableErrorsTotal Counter "Corrected PCIe errors, as the kernel counts them."
    PcieNonfatalErrorsTotal Counter "Non-fatal PCIe errors."
    PcieFatalErrorsTotal Counter "Fatal PCIe errors."
    NvlinkErrorsTotal Counter "NVLink packets that were damaged or sent again."
    NvlinkRecoveriesTotal Counter "Times that an NVLink had to start again."
}

impl Metric {
    /// Drivers give numbers outside these where they mean "unknown", or where a counter has overflowed.
    pub fn bounds(self) -> RangeInclusive<f64> {
        const TWENTY_YEARS: f64 = 6.3e8;
        match self {
            Metric::Up | Metric::InUse | Metric::UtilizationRatio => 0.0..=1.0,
            // A fan can be told to run faster than its rated speed.
            Metric::FanSpeedRatio => 0.0..=2.0,
            Metric::MemoryUsedBytes | Metric::MemoryClaimedBytes | Metric::MemoryTotalBytes => {
                0.0..=MAX_MEMORY_BYTES as f64
            }
            Metric::TemperatureCelsius | Metric::MemoryTemperatureCelsius => POSSIBLE_CELSIUS,
            Metric::PowerWatts | Metric::PowerLimitWatts => POSSIBLE_WATTS,
            Metric::SmClockHertz | Metric::MemoryClockHertz => 0.0..=5e10,
            Metric::PcieLinkWidth => 1.0..=32.0,
            Metric::PcieLinkGeneration => 1.0..=8.0,
            Metric::EnergyJoulesTotal => 0.0..=POSSIBLE_WATTS.end() * TWENTY_YEARS,
            Metric::RemappedRowsCorrectableTotal
            | Metric::RemappedRowsUncorrectableTotal
            | Metric::RetiredPagesTotal => 0.0..=1e7,
            _ if self.is_a_time() => 0.0..=TWENTY_YEARS,
            // The counts of errors.
            _ => 0.0..=1e15,
        }
    }

    pub fn is_a_time(self) -> bool {
        matches!(
            self,
            Metric::ThrottledPowerSecondsTotal
                | Metric::ThrottledThermalSecondsTotal
                | Metric::ThrottledPowerBrakeSecondsTotal
        )
    }
}

/// The numbers that are known of one device.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Numbers(pub BTreeMap<Metric, f64>);

impl Numbers {
    /// A number that could not be read, or that cannot be true, has no entry, and never passes for 0.
    pub fn put(&mut self, metric: Metric, seen: Seen<f64>) {
        self.0.extend(seen.for_display().filter(|value| metric.bounds().contains(value)).map(|value| (metric, value)));
    }

    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.0.get(&metric).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// One entry of the report's `metrics`.
#[derive(Serialize)]
pub struct DeviceMetrics {
    pub uuid: Option<String>,
    pub pci_bus_id: Option<BusId>,
    pub card: Card,
    pub values: Vec<MetricValue>,
}

/// What names a card to its vendor.
#[derive(Serialize)]
pub struct Card {
    pub name: Option<String>,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub part_number: Option<String>,
    /// As the host's firmware labels it.
    pub slot: Option<String>,
    /// When it last passed a burn-in, unless it has failed a test since.
    pub burned_in_at: Option<String>,
}

#[derive(Serialize)]
pub struct MetricValue {
    pub name: Metric,
    pub value: f64,
    /// When a counter began, in seconds since 1970.
    pub since: Option<u64>,
}
