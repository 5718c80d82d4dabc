//! What a host remembers of a test that a card has failed.

use serde::{Deserialize, Serialize};

use crate::device_test::job::Thoroughness;

/// Its keys are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedTest {
    /// The whole card's, as a MIG instance does not outlive a change of layout.
    pub uuid: String,
    /// A name and not a `Test`, so that a later release can add one within the format.
    pub test: String,
    pub peer_uuid: Option<String>,
    /// The card itself computed or stored wrongly.
    pub is_wrong: bool,
    pub slow: Option<Slow>,
    pub thoroughness: Thoroughness,
    pub detail: String,
    pub hint: Option<String>,
    pub tested_at: String,
    pub boot_id: Option<String>,
}

/// A burn-in found it too slow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slow {
    /// What it must reach, in the unit of its test.
    pub limit: f64,
    /// Of what was measured. A MIG instance's has its size, and the limit holds only for that.
    pub device_name: Option<String>,
}

impl FailedTest {
    pub fn outlasts_a_reboot(&self) -> bool {
        self.is_wrong || self.slow.is_some()
    }

    pub fn limit(&self) -> Option<f64> {
        self.slow.as_ref().map(|slow| slow.limit)
    }

    /// Of two failures of one card.
    pub fn is_of_the_same_kind(&self, other: &FailedTest) -> bool {
        let slow_device = |failure: &FailedTest| failure.slow.as_ref().map(|slow| slow.device_name.clone());
        (&self.test, &self.peer_uuid, self.is_wrong) == (&other.test, &other.peer_uuid, other.is_wrong)
            && slow_device(self) == slow_device(other)
    }
}
