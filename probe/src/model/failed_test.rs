//! What a server remembers of the tests that a card has failed.

use serde::{Deserialize, Serialize};

use crate::device_test::job::Thoroughness;

/// An entry of the file that `state::failed_tests` keeps. Its keys are a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedTest {
    /// The whole card's, as a MIG instance does not outlive a change of layout.
    pub uuid: String,
    /// A name and not a `Test`, so that a later release can add one within the format.
    pub test: String,
    pub peer_uuid: Option<String>,
    /// The card itself computed or stored wrongly.
    pub is_wrong: bool,
    pub thoroughness: Thoroughness,
    pub detail: String,
    pub hint: Option<String>,
    pub tested_at: String,
    pub boot_id: Option<String>,
}
