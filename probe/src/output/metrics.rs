//! The metrics in Prometheus's text format.

use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use strum::VariantArray;

use crate::model::metric::{Metric, MetricKind};
use crate::model::report::Report;

const LABELS: [&str; 3] = ["uuid", "pci_bus_id", "model"];

pub fn render(report: &Report) -> prometheus::Result<String> {
    let registry = Registry::new();
    for &metric in Metric::VARIANTS {
        registry.register(collector(metric, report)?)?;
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn collector(metric: Metric, report: &Report) -> prometheus::Result<Box<dyn Collector>> {
    let options = Opts::new(format!("gpu_{metric}"), metric.meaning());
    let (gauges, counters) = (GaugeVec::new(options.clone(), &LABELS)?, CounterVec::new(options, &LABELS)?);
    let is_gauge = metric.kind() == MetricKind::Gauge;
    for device in &report.metrics {
        let Some(known) = device.values.iter().find(|value| value.name == metric) else { continue };
        let labels =
            [device.uuid.clone(), device.pci_bus_id.map(|bus_id| bus_id.to_string()), device.card.model.clone()];
        let labels = labels.map(Option::unwrap_or_default);
        if is_gauge {
            gauges.with_label_values(&labels).set(known.value);
        } else {
            counters.with_label_values(&labels).inc_by(known.value.max(0.0));
        }
    }
    Ok(if is_gauge { Box::new(gauges) } else { Box::new(counters) })
}
