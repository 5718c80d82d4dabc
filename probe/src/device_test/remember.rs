//! Enters a test's failures in the host's record, and takes out those that it has made good.

use std::io;
use std::time::Duration;

use super::choose::Candidate;
use super::job::{TestJob, TestLevel, Thoroughness};
use super::result::{Test, TestOutcome, TestResult};
use crate::checks::rules::xid;
use crate::model::clock;
use crate::model::failed_test::{FailedTest, Slow};
use crate::model::remembered::file_of_uuid;
use crate::order::JudgedSpeed;
use crate::reading::Reading;
use crate::state::cards;
use crate::state::folder::Folder;

fn failure_in(folder: &Folder, job: &TestJob, row: &TestResult) -> Option<FailedTest> {
    // Only a burn-in has the host to itself, and measures twice.
    let limit = row.limit.filter(|_| job.thoroughness.load.is_some());
    Some(FailedTest {
        uuid: job.card.uuid.clone().filter(|_| row.outcome == TestOutcome::Failed)?,
        test: row.test.to_string(),
        peer_uuid: row.peer_uuid.clone(),
        is_wrong: row.is_wrong,
        slow: limit.map(|limit| Slow { limit, device_name: job.device.name.clone() }),
        thoroughness: job.thoroughness,
        detail: row.detail.clone().unwrap_or_default(),
        hint: row.hint.clone(),
        tested_at: row.tested_at.clone(),
        boot_id: folder.boot_id.clone(),
    })
}

/// The supervisor calls this as each row arrives, so no cancel loses a failure.
pub(super) fn at_once(folder: &Folder, job: &TestJob, row: &TestResult) {
    let Some(failure) = failure_in(folder, job, row) else { return };
    let name = file_of_uuid(&failure.uuid);
    if cards::change(folder, &name, |card| card.add_failure(failure)).is_err() && row.is_wrong {
        let _ = cards::bar(folder, &name);
    }
}

/// Once all rows are judged. `tested` has each job that ran, with its position among `devices` and `rows`.
pub(super) fn results(
    folder: &Folder,
    reading: &Reading,
    tested: &[(usize, &TestJob)],
    devices: &[Candidate],
    rows: &mut [Vec<TestResult>],
) {
    for of_card in tested.chunk_by(|(_, one), (_, other)| one.card.uuid == other.card.uuid) {
        let whole = devices[of_card[0].0].whole;
        let Some(uuid) = &whole.record.device.uuid else { continue };
        let runs: Vec<(&TestJob, &[TestResult])> =
            of_card.iter().map(|&(position, job)| (job, &rows[position][..])).collect();
        // What holds for the card must be shown on each of its MIG instances.
        let is_whole = runs.len() == whole.partitions.len().max(1);
        let resets = xid::resets_in_log(&reading.kernel_log, &whole.record.device, &reading.remembered);
        let known_resets = reading.remembered.xids(&whole.record.device).map(|xids| &xids.codes);

        let written = cards::change(folder, &file_of_uuid(uuid), |card| {
            card.failures.retain(|failure| {
                let counts = failure.outlasts_a_reboot() || failure.boot_id == folder.boot_id;
                counts && !(is_whole && runs.iter().all(|(job, rows)| makes_good(failure, job, rows)))
            });
            for (job, rows) in &runs {
                rows.iter()
                    .filter_map(|row| failure_in(folder, job, row))
                    .for_each(|failure| card.add_failure(failure));
            }
            let is_sound = is_whole && runs.iter().all(|(_, rows)| has_only_passed(rows));
            if is_sound && runs.iter().all(|(_, rows)| has_passed(rows, Test::UnderLoad)) {
                card.burned_in_at = Some(humantime::format_rfc3339_millis(clock::now()).to_string());
            }
            if is_sound && (known_resets.is_some() || !resets.is_empty()) {
                let xids = card.xids_mut(&folder.boot_id);
                xids.codes.clear();
                xids.cleared_until = resets.iter().map(|(_, error)| error.since_boot).max().or(xids.cleared_until);
            }
        });
        let Err(error) = written else { continue };
        for &(position, _) in of_card {
            for row in rows[position].iter_mut().filter(|row| row.outcome == TestOutcome::Failed) {
                row.remark(&format!("; this failure could not be remembered: {error}"));
            }
        }
    }
}

/// The same test must have passed. A speed passes only if it has met the limit that it missed.
fn makes_good(failure: &FailedTest, job: &TestJob, rows: &[TestResult]) -> bool {
    let is_thorough = match &failure.slow {
        Some(_) => job.thoroughness.load.is_some(),
        None => !failure.is_wrong || job.thoroughness.is_at_least(failure.thoroughness),
    };
    let is_the_pass = |row: &TestResult| {
        row.test.to_string() == failure.test && row.peer_uuid == failure.peer_uuid && row.outcome == TestOutcome::Passed
    };
    is_thorough && rows.iter().any(is_the_pass)
}

fn has_passed(rows: &[TestResult], test: Test) -> bool {
    rows.iter().any(|row| row.test == test && row.outcome == TestOutcome::Passed)
}

/// A device that was skipped before its memory was tested has shown nothing.
fn has_only_passed(rows: &[TestResult]) -> bool {
    rows.iter().all(|row| row.outcome != TestOutcome::Failed) && has_passed(rows, Test::Memory)
}

/// What only the comparison of hosts could tell.
pub fn judged_speeds(folder: &Folder, load: Duration, mut speeds: Vec<JudgedSpeed>) -> io::Result<()> {
    // One MIG instance that has passed must not clear another of its card.
    speeds.sort_by_key(|speed| !speed.is_cleared);
    for JudgedSpeed { uuid, test, peer_uuid, is_cleared, slow, detail, hint, tested_at } in speeds {
        let (name, thoroughness) = (file_of_uuid(&uuid), Thoroughness { level: TestLevel::Full, load: Some(load) });
        let (slow, boot_id) = (Some(slow), folder.boot_id.clone());
        let failure =
            FailedTest { uuid, test, peer_uuid, is_wrong: false, slow, thoroughness, detail, hint, tested_at, boot_id };
        cards::change(folder, &name, |card| {
            if is_cleared {
                card.failures.retain(|earlier| !earlier.is_of_the_same_kind(&failure));
            } else {
                card.add_failure(failure);
            }
        })?;
    }
    Ok(())
}
