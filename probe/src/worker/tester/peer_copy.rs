//! The test `peer_copy`: timed copies from one GPU straight into another, each way.

use super::bandwidth::{COPY_BYTES, ROUNDS, best_speed};
use super::cuda::Context;
use super::runtime::{Runtime, Supervisor, WORD_BYTES, usable_memory};
use crate::device_test::job::TestJob;
use crate::device_test::result::{Pass, Test, TestError, TestEvent, TestResult};

/// One copy over NVLink is so short that starting it would count.
const COPIES_IN_A_ROUND: u32 = 4;
/// Each has data of its own, as the timed copies cover up each other's losses.
const CHECKED_COPIES: usize = 4;

const LOST_HINT: &str = "Direct copies are most often lost to a translating IOMMU, or to ACS on a PCIe bridge. On \
                             bare metal, boot with iommu=pt or turn VT-d off, and turn ACS off in the BIOS. In a guest, \
                             ask the host's owner. Some drivers also offer a path that does not work, so try another version.";

/// Sends a row for each way that has a direct path.
pub fn run([one, other]: [&TestJob; 2], supervisor: &dyn Supervisor) {
    let send = |from: &TestJob, to: &TestJob, result| {
        let row = TestResult::of(&from.device, Test::PeerCopy, result);
        supervisor.send_row(TestResult { peer_uuid: to.device.uuid.clone(), ..row });
    };
    match Context::open([one, other]) {
        Err(error) => {
            [(one, other), (other, one)].into_iter().for_each(|(from, to)| send(from, to, Err(error.clone())))
        }
        Ok([first, second]) => {
            for (from, to) in [((one, &first), (other, &second)), ((other, &second), (one, &first))] {
                match from.1.can_reach(to.1) {
                    Ok(false) => {}
                    has_path => send(from.0, to.0, has_path.and_then(|_| copy(from, to))),
                }
            }
            // Each GPU's own test has shown whether its context closes.
            let _ = (second.close(), first.close());
        }
    }
    supervisor.send(TestEvent::Done);
}

fn copy(
    (source_job, source): (&TestJob, &Context),
    (target_job, target): (&TestJob, &Context),
) -> Result<Pass, TestError> {
    target.make_current()?;
    let free_bytes = usable_memory(target, target_job)?.free_bytes;
    let bytes = COPY_BYTES.min(free_bytes / 32);
    let to = target.allocate(bytes / WORD_BYTES)?;

    source.make_current()?;
    usable_memory(source, source_job)?;
    let from = source.allocate(to.words)?;
    source.open_path_to(target)?;
    let mut timings = Vec::new();
    for _ in 0..ROUNDS {
        timings.push(source.time_copies_to(target, from, to, COPIES_IN_A_ROUND)?);
    }

    for _ in 0..CHECKED_COPIES {
        let sent: Vec<u64> = (0..to.words).map(|_| fastrand::u64(..)).collect();
        source.make_current()?;
        source.upload(from.address, &sent)?;
        source.time_copies_to(target, from, to, 1)?;
        target.make_current()?;
        let mut received = vec![0; sent.len()];
        target.download(to.address, &mut received)?;
        let lost = sent.iter().zip(&received).filter(|(sent, received)| sent != received).count();
        if lost > 0 {
            let detail = format!("{lost} of {} words that were copied between the GPUs did not arrive", sent.len());
            return Err(TestError::failed(detail, LOST_HINT));
        }
    }
    let speed = best_speed(bytes, &timings)?;
    Ok(Pass { value: speed, unit: "GB/s", detail: format!("{speed:.1} GB/s to its peer") })
}
