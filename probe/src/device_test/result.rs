//! What a device test or a burn-in found.

use serde::{Deserialize, Serialize};

use crate::model::bus_id::BusId;
use crate::model::clock;
use crate::model::inventory::Inventory;
use crate::model::sanitize::clean;

/// In the order of a device's rows.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Test {
    Context,
    Kernel,
    Memory,
    Bandwidth,
    ComputeSpeed,
    TensorSpeed,
    MemorySpeed,
    PeerCopy,
    UnderLoad,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TestOutcome {
    Passed,
    Failed,
    Skipped,
}

/// One row of the table that `gpu_config.test_devices` or `gpu_config.burn_in` writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub uuid: Option<String>,
    pub pci_bus_id: Option<BusId>,
    pub test: Test,
    pub outcome: TestOutcome,
    pub value: Option<f64>,
    pub unit: Option<String>,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub serial: Option<String>,
    pub model: Option<String>,
    pub driver_version: Option<String>,
    pub tested_at: String,
    /// Where a copy went.
    pub peer_uuid: Option<String>,
    /// The median of its like.
    pub expected: Option<f64>,
    /// The most that the device's own attributes allow.
    pub peak: Option<f64>,
    /// What a figure that is too low should have reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<f64>,
    /// The device itself computed or stored wrongly.
    pub is_wrong: bool,
    /// What the SQL needs to judge a burn-in's figure again, against the whole cluster.
    pub comparison: Option<Comparison>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    /// The same for figures that should be alike.
    pub likeness: String,
    /// The detail before it was judged.
    pub measured: String,
    /// These two name it in the host's record.
    pub card_uuid: Option<String>,
    pub device_name: Option<String>,
    /// An earlier burn-in found it slow, so its figure vouches for no other.
    pub was_slow: bool,
    /// It has failed for no other reason than the limit that it missed then.
    pub is_held_to_earlier_limit: bool,
}

/// What a test that passed has measured.
pub struct Pass {
    pub value: f64,
    pub unit: &'static str,
    pub detail: String,
}

/// Why a test did not pass.
#[derive(Clone)]
pub struct TestError {
    pub kind: TestErrorKind,
    pub detail: String,
    pub hint: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TestErrorKind {
    Failed,
    /// Failed, as the device itself computed or stored wrongly.
    Wrong,
    Skipped,
    /// Skipped for now, as the device may be in use.
    Busy,
}

impl TestError {
    pub fn failed(detail: impl Into<String>, hint: &str) -> TestError {
        TestError { kind: TestErrorKind::Failed, detail: detail.into(), hint: Some(hint.into()) }
    }

    pub fn wrong(detail: impl Into<String>, hint: &str) -> TestError {
        TestError { kind: TestErrorKind::Wrong, ..TestError::failed(detail, hint) }
    }

    pub fn skipped(detail: impl Into<String>) -> TestError {
        TestError { kind: TestErrorKind::Skipped, detail: detail.into(), hint: None }
    }

    pub fn busy(cause: &str) -> TestError {
        let hint = "Run the test again when the device is idle.";
        TestError { kind: TestErrorKind::Busy, detail: cause.into(), hint: Some(hint.into()) }
    }

    pub fn is_busy(&self) -> bool {
        self.kind == TestErrorKind::Busy
    }

    pub fn with_hint(self, hint: &str) -> TestError {
        TestError { hint: Some(hint.into()), ..self }
    }
}

impl TestResult {
    fn blank(device: &Inventory, test: Test, outcome: TestOutcome) -> TestResult {
        TestResult {
            uuid: device.uuid.clone(),
            pci_bus_id: device.pci_bus_id,
            test,
            outcome,
            value: None,
            unit: None,
            detail: None,
            hint: None,
            serial: None,
            model: device.model.clone(),
            driver_version: None,
            tested_at: humantime::format_rfc3339_seconds(clock::now()).to_string(),
            peer_uuid: None,
            expected: None,
            peak: None,
            limit: None,
            is_wrong: false,
            comparison: None,
        }
    }

    pub fn of(device: &Inventory, test: Test, result: Result<Pass, TestError>) -> TestResult {
        match result {
            Ok(Pass { value, unit, detail }) => TestResult {
                value: Some((value * 100.0).round() / 100.0),
                unit: Some(unit.into()),
                detail: Some(detail),
                ..TestResult::blank(device, test, TestOutcome::Passed)
            },
            Err(error) => TestResult::not_passed(device, test, error),
        }
    }

    pub fn not_passed(device: &Inventory, test: Test, error: TestError) -> TestResult {
        let (outcome, detail) = match error.kind {
            TestErrorKind::Failed | TestErrorKind::Wrong => (TestOutcome::Failed, error.detail),
            TestErrorKind::Skipped => (TestOutcome::Skipped, error.detail),
            // Users' scripts know a busy device's rows by this start of their detail.
            TestErrorKind::Busy => (TestOutcome::Skipped, format!("busy: {}", error.detail)),
        };
        let is_wrong = error.kind == TestErrorKind::Wrong;
        TestResult { detail: clean(&detail), hint: error.hint, is_wrong, ..TestResult::blank(device, test, outcome) }
    }

    /// The rows of a device that gets no further than the first of these tests.
    pub fn stopped_at(device: &Inventory, tests: &[Test], error: TestError) -> Vec<TestResult> {
        let Some((&first, later_tests)) = tests.split_first() else { return Vec::new() };
        let later = match error.kind {
            TestErrorKind::Failed | TestErrorKind::Wrong => TestError::skipped(format!("the {first} test failed")),
            _ => error.clone(),
        };
        let mut rows = vec![TestResult::not_passed(device, first, error)];
        rows.extend(later_tests.iter().map(|&test| TestResult::not_passed(device, test, later.clone())));
        rows
    }

    /// Those of `tests` that have no row.
    pub fn unanswered(tests: &[Test], rows: &[TestResult]) -> Vec<Test> {
        tests.iter().copied().filter(|&test| !rows.iter().any(|row| row.test == test)).collect()
    }

    /// A later row of a test takes the place of an earlier one.
    pub fn put_among(self, rows: &mut Vec<TestResult>) {
        match rows.iter_mut().find(|row| row.test == self.test && row.peer_uuid == self.peer_uuid) {
            Some(earlier) => *earlier = self,
            None => rows.push(self),
        }
    }

    /// For a figure that was measured, and is too low.
    pub fn fail(&mut self, remark: &str, hint: &str, limit: f64) {
        self.remark(remark);
        (self.outcome, self.hint, self.limit) = (TestOutcome::Failed, Some(hint.into()), Some(limit));
    }

    pub fn remark(&mut self, remark: &str) {
        *self.detail.get_or_insert_default() += remark;
    }
}

/// What a worker sends to its supervisor.
#[derive(Serialize, Deserialize)]
pub enum TestEvent {
    Row(Box<TestResult>),
    /// It is ready for the next step that the supervisor must let it take.
    AwaitsTurn,
    /// It has sent every row, and has closed its context.
    Done,
}
