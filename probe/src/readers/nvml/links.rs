//! Paths between GPUs. Each GPU is paired with those read before it, so a lost one holds up no pair.

use std::sync::{Arc, Mutex, PoisonError};

use nvml_wrapper::enum_wrappers::device::TopologyLevel;
use nvml_wrapper::error::nvml_try;
use nvml_wrapper::{Device as Handle, Nvml};
use nvml_wrapper_sys::bindings::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_SWITCH as SWITCH;

use crate::bus_id::BusId;
use crate::reading::DriverLink;

/// From the current nvml.h; nvml-wrapper-sys still says 18.
const MAX_NVLINKS: u32 = 36;

struct Member<'a> {
    gpu: Handle<'a>,
    bus_id: BusId,
    /// The far end of each active link that goes to no switch.
    direct: Vec<BusId>,
    to_switches: usize,
}

#[derive(Default)]
pub struct Fabric<'a>(Mutex<Vec<Arc<Member<'a>>>>);

impl<'a> Fabric<'a> {
    pub fn join(&self, nvml: &Nvml, gpu: Handle<'a>, bus_id: BusId, report: impl Fn(DriverLink)) {
        let is_active = |link: &u32| gpu.link_wrapper_for(*link).is_active().unwrap_or(false);
        let (switched, direct): (Vec<_>, Vec<_>) =
            (0..MAX_NVLINKS).filter(is_active).partition(|&link| ends_at_switch(nvml, &gpu, link));
        let far_end = |link| gpu.link_wrapper_for(link).remote_pci_info().ok()?.bus_id.parse().ok();
        let direct = direct.into_iter().filter_map(far_end).collect();
        let member = Arc::new(Member { gpu, bus_id, direct, to_switches: switched.len() });
        let earlier = {
            let mut members = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let earlier = members.clone();
            members.push(member.clone());
            earlier
        };
        for peer in earlier {
            if let Some(link) = path(nvml, &member, &peer) {
                report(DriverLink { ends: [bus_id, peer.bus_id], link });
            }
        }
    }
}

/// nvml-wrapper's `remote_device_type` discards the answer.
fn ends_at_switch(nvml: &Nvml, gpu: &Handle, link: u32) -> bool {
    let mut kind = 0;
    // SAFETY: the handle is live and `kind` is the enum that NVML fills.
    let ask =
        |get: unsafe extern "C" fn(_, _, _) -> _| nvml_try(unsafe { get(gpu.handle(), link, &raw mut kind) }).is_ok();
    nvml.lib().nvmlDeviceGetNvLinkRemoteDeviceType.as_ref().ok().copied().is_some_and(ask) && kind == SWITCH
}

fn path(nvml: &Nvml, one: &Member, other: &Member) -> Option<String> {
    let direct = one.direct.iter().filter(|&&end| end == other.bus_id).count();
    let nvlinks = direct + one.to_switches.min(other.to_switches);
    if nvlinks > 0 {
        return Some(format!("NV{nvlinks}"));
    }
    let name = match nvml.topology_common_ancestor(&one.gpu, &other.gpu).ok()? {
        TopologyLevel::Internal | TopologyLevel::Single => "PIX",
        TopologyLevel::Multiple => "PXB",
        TopologyLevel::HostBridge => "PHB",
        TopologyLevel::Node => "NODE",
        TopologyLevel::System => "SYS",
    };
    Some(name.into())
}
