//! Enters a test's failures in the server's record, and takes out those that it has made good.

use std::path::Path;

use super::choose::Candidate;
use super::job::TestJob;
use super::result::{TestOutcome, TestResult};
use crate::model::failed_test::FailedTest;
use crate::os::host;
use crate::state::failed_tests;

/// `tested` has each job that ran, with its position among `devices` and `rows`.
pub fn results(
    tested: &[(usize, &TestJob)],
    devices: &[Candidate],
    rows: &mut [Vec<TestResult>],
    data_dir: &Path,
    host_root: &Path,
) {
    let boot_id = host::boot_id(host_root);
    let written = failed_tests::change(data_dir, host_root, |failures| {
        failures.retain(|failure| !is_made_good(failure, tested, devices, rows));
        for &(position, job) in tested {
            let Some(uuid) = &job.card.uuid else { continue };
            for row in rows[position].iter().filter(|row| row.outcome == TestOutcome::Failed) {
                let failure = FailedTest {
                    uuid: uuid.clone(),
                    test: row.test.to_string(),
                    peer_uuid: row.peer_uuid.clone(),
                    is_wrong: row.is_wrong,
                    thoroughness: job.thoroughness,
                    detail: row.detail.clone().unwrap_or_default(),
                    hint: row.hint.clone(),
                    tested_at: row.tested_at.clone(),
                    boot_id: boot_id.clone(),
                };
                add(failures, failure);
            }
        }
    });
    if let Err(error) = written {
        for row in rows.iter_mut().flatten().filter(|row| row.outcome == TestOutcome::Failed) {
            row.remark(&format!("; this failure could not be remembered: {error}"));
        }
    }
}

/// A lighter test that fails must not make a card easier to clear.
fn add(failures: &mut Vec<FailedTest>, new: FailedTest) {
    let key = |failure: &FailedTest| {
        (failure.uuid.clone(), failure.test.clone(), failure.peer_uuid.clone(), failure.is_wrong)
    };
    match failures.iter_mut().find(|old| key(old) == key(&new)) {
        Some(old) if old.is_wrong && !new.thoroughness.is_at_least(old.thoroughness) => {}
        Some(old) => *old = new,
        None => failures.push(new),
    }
}

/// The same test must have passed on the whole card, or on each of its MIG instances.
fn is_made_good(
    failure: &FailedTest,
    tested: &[(usize, &TestJob)],
    devices: &[Candidate],
    rows: &[Vec<TestResult>],
) -> bool {
    let is_the_card = |device: &&Candidate| device.whole.record.device.uuid.as_ref() == Some(&failure.uuid);
    let Some(card) = devices.iter().find(is_the_card) else { return false };
    let has_passed = |row: &TestResult| {
        row.test.to_string() == failure.test && row.peer_uuid == failure.peer_uuid && row.outcome == TestOutcome::Passed
    };
    let is_proof = |(position, job): &&(usize, &TestJob)| {
        let is_thorough = !failure.is_wrong || job.thoroughness.is_at_least(failure.thoroughness);
        job.card.uuid.as_ref() == Some(&failure.uuid) && is_thorough && rows[*position].iter().any(has_passed)
    };
    tested.iter().filter(is_proof).count() == card.whole.partitions.len().max(1)
}
