//! What the host's record has against a card.

use crate::checks::definition::{Judged, Subject, Verdict};
use crate::model::failed_test::FailedTest;
use crate::model::problem::Outcome;
use crate::model::record::DeviceRecord;

fn has_no_record() -> Judged {
    Ok(Verdict::new(Outcome::NotApplicable, "this probe has no folder for the host's record")
        .with_hint("Run it as the server's user, or give --state-dir or --data-dir."))
}

pub fn is_unreadable(on: &Subject) -> Judged {
    match on.remembered.unreadable_of(on.device) {
        Some(file) => Ok(Verdict::failed(&file.cause).with_hint(&file.hint)),
        None if on.remembered.has_folder => Ok(Verdict::passed("no")),
        None => has_no_record(),
    }
}

pub fn wrong_results(on: &Subject) -> Judged {
    judge(on, |failure| failure.is_wrong)
}

pub fn too_slow(on: &Subject) -> Judged {
    judge(on, |failure| failure.slow.is_some() && has_its_peer(on, failure))
}

pub fn other_failures(on: &Subject) -> Judged {
    judge(on, |failure| !failure.outlasts_a_reboot() && has_its_peer(on, failure))
}

/// A copy that failed is not held against a card once the other one is replaced or fenced.
fn has_its_peer(on: &Subject, failure: &FailedTest) -> bool {
    let is_the_peer = |sibling: &DeviceRecord| {
        let is_fenced = sibling.device.pci_bus_id.is_some_and(|place| on.fenced.contains(&place));
        sibling.device.uuid == failure.peer_uuid && !is_fenced
    };
    failure.peer_uuid.is_none() || on.siblings.iter().any(is_the_peer)
}

fn judge(on: &Subject, counts: impl Fn(&FailedTest) -> bool) -> Judged {
    if !on.remembered.has_folder {
        return has_no_record();
    }
    let mut own = on.remembered.failures(on.device)?;
    own.retain(|failure| counts(failure));
    let describe = |failure: &&FailedTest| {
        let peer = failure.peer_uuid.as_ref().map(|peer| format!(" to {peer}")).unwrap_or_default();
        format!(
            "{}{peer} failed in {} at {}: {}",
            failure.test, failure.thoroughness, failure.tested_at, failure.detail
        )
    };
    let Some(first) = own.first() else { return Ok(Verdict::passed("no")) };
    let verdict = Verdict::failed(own.iter().map(describe).collect::<Vec<_>>().join("; "));
    let with_peer = if first.peer_uuid.is_some() { ", on both cards" } else { "" };
    Ok(match &first.hint {
        Some(hint) if !first.is_wrong => verdict.with_hint(format!("{hint} Then run that test again{with_peer}.")),
        _ => verdict,
    })
}
