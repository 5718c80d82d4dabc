//! Gives each input to every parser. None may panic, hang or take much memory.

#![no_main]

use std::time::Duration;

use gpu_probe::bus_id::BusId;
use gpu_probe::device::Found;
use gpu_probe::family::FAMILIES;
use gpu_probe::pci::Ids;
use gpu_probe::readers::nvidia_smi::{gpu, text, xml};
use gpu_probe::settings::{self, allowed::Allowed, conf_file};
use gpu_probe::visibility;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = String::from_utf8_lossy(bytes);
    if let Ok(id) = input.parse::<BusId>() {
        assert_eq!(id.to_string().parse(), Ok(id));
    }
    let _ = (input.parse::<Allowed>(), conf_file::split_line(&input), Ids::from_alias(&input));
    let _ = settings::duration(settings::unquote(&input), Duration::ZERO);
    let _ = (text::capabilities(&input), text::topology(&input), text::lost_gpu(&input), text::warning(&input));

    let (listed, log) = (text::listed_gpus(&input), xml::parse(&input).ok().flatten());
    for (mut found, mut holders) in log.iter().flat_map(|log| log.root.children("gpu")).map(gpu::read) {
        gpu::add_listing(&mut found, &mut holders, &listed);
    }
    for family in FAMILIES {
        let devices = [0, 1].map(|index| {
            let mut found = Found::new(family, Some(index));
            found.device.uuid = Some(format!("GPU-0{index}"));
            visibility::assign_selectors(family, &mut found);
            found
        });
        let mut places = visibility::select(family, &devices, |_| Some(input.to_string()));
        let count = places.len();
        places.sort();
        places.dedup();
        assert_eq!(places.len(), count, "a device is visible twice");
    }
});
