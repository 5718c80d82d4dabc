//! Enters a test in the server's book of claims, so that no claim gets a device under test, and no test a claimed one.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use super::choose::Candidate;
use super::job::TestJob;
use super::result::TestError;
use crate::family::NVIDIA;
use crate::model::claim::{Claim, ClaimedDevice};
use crate::model::clock;
use crate::state::claims::Book;

/// Another writer takes about a millisecond.
const PATIENCE: Duration = Duration::from_secs(5);

/// Takes the job from each candidate that is claimed. The others are booked for as long as the `Book` lives.
pub fn book(data_dir: &Path, candidates: &[Candidate], jobs: &mut [Result<TestJob, TestError>]) -> Option<Book> {
    match try_to_book(data_dir, candidates, jobs) {
        Ok(book) => Some(book),
        // It is no server's folder, so it has no claims.
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => {
            let hint = "Run the test as the server's user, and see that its disk has room.";
            for job in jobs.iter_mut().filter(|job| job.is_ok()) {
                *job = Err(TestError::busy(&format!("it may be claimed, as the claims cannot be read: {error}"))
                    .with_hint(hint));
            }
            None
        }
    }
}

fn try_to_book(data_dir: &Path, candidates: &[Candidate], jobs: &mut [Result<TestJob, TestError>]) -> io::Result<Book> {
    let mut book = Book::open(data_dir)?;
    let began = Instant::now();
    let pause = || {
        std::thread::sleep(Duration::from_millis(1));
        if began.elapsed() < PATIENCE { Ok(()) } else { Err(ErrorKind::TimedOut.into()) }
    };
    book.write(pause, |_, claims| {
        let mut devices = Vec::new();
        for (candidate, job) in candidates.iter().zip(jobs) {
            let Ok(TestJob { selector, device, .. }) = job else { continue };
            // Two tests keep apart by a lock of their own, which also spans servers.
            if claims.iter().any(|claim| claim.session.is_some() && candidate.shares_memory_with(claim)) {
                *job = Err(TestError::busy("a session has claimed it"));
            } else {
                devices.push(ClaimedDevice { selector: selector.clone(), uuid: device.uuid.clone() });
            }
        }
        let (family, pid, since) = (NVIDIA.name.into(), std::process::id(), clock::now());
        let own = Claim { ticket: 0, family, pid, session: None, devices, memory_bytes: None, since };
        Ok(if own.is_waiting() { None } else { Some(own) })
    })?;
    Ok(book)
}
