//! What `gpu-probe test` and `burn-in` print for a person.

use comfy_table::{Table, presets};

use super::result::{TestOutcome, TestResult};
use crate::model::report::Report;

/// The rows, then each hint once, then the count of each outcome.
pub fn render(report: &Report) -> String {
    if report.tests.is_empty() {
        return if report.status.is_healthy() { "No accelerator was found.\n".into() } else { String::new() };
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["DEVICE", "TEST", "OUTCOME", "VALUE", "DETAIL"]);
    let mut hints = String::new();
    for row in &report.tests {
        let outcome = row.outcome.to_string();
        let value = match (row.value, &row.unit) {
            (Some(value), Some(unit)) => format!("{value} {unit}"),
            _ => "-".into(),
        };
        let test = row.peer_uuid.as_ref().map_or(row.test.to_string(), |peer| format!("{} to {peer}", row.test));
        table.add_row([device(row), test, outcome, value, row.detail.clone().unwrap_or_default()]);
        if let Some(hint) = &row.hint {
            let line = format!("hint for {}: {hint}\n", device(row));
            if !hints.contains(&line) {
                hints += &line;
            }
        }
    }
    let count = |outcome| report.tests.iter().filter(|row| row.outcome == outcome).count();
    let [passed, failed, skipped] = [TestOutcome::Passed, TestOutcome::Failed, TestOutcome::Skipped].map(count);
    if passed + failed == 0 {
        hints += "No device was tested.\n";
    }
    format!("{}\n\n{hints}{passed} passed, {failed} failed, {skipped} skipped\n", table.trim_fmt())
}

/// A lost card has no UUID.
fn device(row: &TestResult) -> String {
    row.uuid.clone().or(row.pci_bus_id.map(|bus_id| bus_id.to_string())).unwrap_or_else(|| "this host".into())
}
