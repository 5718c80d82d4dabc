//! The rules that claims share with placement. The report has their results, so the module and the SQL only read them.

use crate::model::claim::Claim;
use crate::model::device::{Device, Fitness};
use crate::model::inventory::Kind;
use crate::model::judged::JudgedDevice;
use crate::model::unit::{Refusal, Unit};

pub fn of(device: &Device, judged: &JudgedDevice, takes_several_partitions: bool, claims: &[Claim]) -> Unit {
    let inventory = &device.inventory;
    let gpu_instance = inventory.parent_uuid.as_ref().zip(inventory.gpu_instance);
    let is_behind_mps = device.is_exclusive && judged.record.mps_server.is_some();
    Unit {
        refusal: refusal(device),
        is_held: judged.has_process() == Some(true) || is_behind_mps,
        is_behind_mps,
        is_claimed: claims.iter().any(|claim| claim.part_on(inventory).is_some()),
        memory_key: gpu_instance.map(|(card, number)| format!("{card} {number}")),
        // Whole GPUs and partitions are never mixed, as CUDA allows that only from driver 570.
        bundle_key: match inventory.kind {
            Kind::Partition if takes_several_partitions => Some("partitions".into()),
            Kind::Partition => device.selector.clone(),
            _ => None,
        },
        room: None,
    }
}

fn refusal(device: &Device) -> Option<Refusal> {
    if device.is_fenced {
        Some(Refusal::Fenced)
    } else if !device.allowed {
        Some(Refusal::NotAllowed)
    } else if device.fitness == Fitness::Unfit {
        Some(Refusal::Faulty)
    } else if device.selector.is_none() {
        Some(Refusal::NotSelectable)
    } else if device.is_hidden {
        Some(Refusal::Hidden)
    } else {
        None
    }
}
