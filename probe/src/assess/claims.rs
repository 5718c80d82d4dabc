//! A claim is use. This marks the claimed devices, and lists a claim among their processes.

use super::judged_host::JudgedHost;
use crate::model::claim::Claim;
use crate::model::judged::JudgedDevice;
use crate::model::report::{ClaimOfProcess, DbBackend, Process};

pub fn mark(devices: &mut [JudgedDevice], claims: &[Claim]) {
    for device in devices {
        device.change_with_partitions(|part| {
            let inventory = &part.record.device;
            let claimed =
                claims.iter().filter(|claim| claim.session.is_some()).filter_map(|claim| claim.part_on(inventory));
            part.claimed_bytes =
                claimed.map(|claimed| claimed.memory_bytes.or(inventory.known_memory_bytes())).collect();
        });
    }
}

/// The processes, and a row for each claimed device that its session has no process on. The history needs the size of
/// every claim, so with `has_all_claims` each gets a row, and an MPS server, which is no user, gets none.
pub fn holders(host: &JudgedHost, has_all_claims: bool) -> Vec<Process> {
    let processes: Vec<Process> = host.families.iter().flat_map(|family| family.read.processes.clone()).collect();
    let mut holders = processes.clone();
    if has_all_claims {
        let records = host.records();
        holders.retain(|held| {
            !records.iter().any(|record| record.mps_server.is_some_and(|server| server.pid == held.pid))
        });
    }
    for device in host.records().into_iter().map(|record| &record.device) {
        for claim in &host.reading.claims {
            let (Some(session), Some(claimed)) = (claim.session, claim.part_on(device)) else { continue };
            if !has_all_claims
                && processes.iter().any(|process| process.uuid == device.uuid && process.belongs_to(claim))
            {
                continue;
            }
            let (pid, memory_bytes) = (session.local_pid, claimed.memory_bytes.or(device.known_memory_bytes()));
            holders.push(Process {
                uuid: device.uuid.clone(),
                pid,
                process_name: None,
                memory_used_bytes: None,
                backend: Some(DbBackend { pid, port: session.port, session: session.sess_id, leader_pid: None }),
                os_user: None,
                claim: Some(ClaimOfProcess { pci_bus_id: device.pci_bus_id, memory_bytes }),
            });
        }
    }
    holders
}
