//! The numbers of an awake card that no check needs, in the units of the kernel's hwmon interface.

use std::path::Path;

use crate::model::metric::{Metric, Numbers};
use crate::os::sysfs;
use crate::worker::driver_files::read_energy;

const FULL_FAN_SPEED: f64 = 255.0;
/// As the link's speed is given, for generations 1 to 6.
const TRANSFER_RATES: [&str; 6] = ["2.5 ", "5.0 ", "8.0 ", "16.0 ", "32.0 ", "64.0 "];

pub fn read(folder: &Path) -> Numbers {
    let mut numbers = Numbers::default();
    for (_, hwmon) in sysfs::numbered(folder.join("hwmon"), "hwmon", "").for_display().unwrap_or_default() {
        let number = |name: &str| sysfs::sensor(&hwmon.join(name)).map(|number| number as f64);
        numbers.put(Metric::SmClockHertz, number("freq1_input"));
        numbers.put(Metric::MemoryClockHertz, number("freq2_input"));
        numbers.put(Metric::FanSpeedRatio, number("pwm1").map(|level| level / FULL_FAN_SPEED));
    }
    read_energy(folder, &mut numbers);
    numbers.put(Metric::PcieReplaysTotal, sysfs::number(folder.join("pcie_replay_count")));
    numbers.put(Metric::PcieLinkWidth, sysfs::number(folder.join("current_link_width")));
    let position = |speed: String| TRANSFER_RATES.iter().position(|rate| speed.starts_with(rate)).into();
    let position = sysfs::text(folder.join("current_link_speed")).and_then(position);
    numbers.put(Metric::PcieLinkGeneration, position.map(|position: usize| position as f64 + 1.0));
    numbers
}
