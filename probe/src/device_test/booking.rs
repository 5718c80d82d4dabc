//! Enters a test in the host's book of claims, so that no claim gets a device under test, and no test a claimed one.

use std::io::{self, ErrorKind};

use super::choose::Candidate;
use super::job::TestJob;
use super::result::TestError;
use crate::family::NVIDIA;
use crate::model::claim::{Claim, ClaimedDevice, Stage};
use crate::state::claims::{Book, pause_briefly};
use crate::state::folder::Folder;

/// Takes the job from each candidate that is claimed. The others are booked for as long as the `Book` is open.
pub fn book(folder: &Folder, candidates: &[Candidate], jobs: &mut [Result<TestJob, TestError>]) -> Option<Book> {
    match try_to_book(folder, candidates, jobs) {
        Ok(book) => Some(book),
        // The folder could never be made, so it has no claims.
        Err(error) if error.kind() == ErrorKind::NotFound && folder.problem.is_none() => None,
        Err(error) => {
            let hint = "Run the test as the server's user, and see that the disk of gpu_config.state_dir has room.";
            for job in jobs.iter_mut().filter(|job| job.is_ok()) {
                *job =
                    Err(TestError::busy(&format!("it may be claimed, as the book of claims cannot be used: {error}"))
                        .with_hint(hint));
            }
            None
        }
    }
}

fn try_to_book(folder: &Folder, candidates: &[Candidate], jobs: &mut [Result<TestJob, TestError>]) -> io::Result<Book> {
    let mut book = Book::open(folder)?;
    book.write(pause_briefly(), |claims| {
        let mut devices = Vec::new();
        for (candidate, job) in candidates.iter().zip(jobs) {
            let Ok(TestJob { selector, device, .. }) = job else { continue };
            // Two tests keep apart by a lock of their own, which also spans users.
            if claims.iter().any(|claim| claim.session.is_some() && candidate.shares_memory_with(claim)) {
                *job = Err(TestError::busy("a session has claimed it"));
            } else {
                devices.push(ClaimedDevice::of(device, selector, None));
            }
        }
        if !devices.is_empty() {
            claims.push(Claim { devices, ..Claim::new(NVIDIA.name, None, Stage::Granted) });
        }
    })?;
    Ok(book)
}
