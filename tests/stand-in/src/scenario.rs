//! What `scenario.json` can say.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant, UNIX_EPOCH};

use nix::sys::signal::{self, SigHandler, Signal};
use serde::Deserialize;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    pub driver: String,
    pub gpus: Vec<Gpu>,
    /// By call: `init`, `count` or `shutdown`; or one of libcuda's, such as `cuInit`, for every GPU.
    pub faults: Faults,
    /// Process records have 32 bytes, as on drivers 535.43 to 535.86.
    pub wide_process_records: bool,
    /// Which of its three messages nvidia-smi gives for a lost GPU.
    pub lost_form: usize,
    /// What the tool says in place of the scenario, by its arguments or for `*`.
    pub replies: HashMap<String, Reply>,
    /// With confidential computing on, whether the GPUs are ready.
    pub confidential_ready: Option<bool>,
    /// Its cards are too old for confidential computing.
    pub cannot_be_confidential: bool,
    /// Log every call to `calls.log`, not only `init` and `shutdown`.
    pub trace: bool,
    #[serde(skip)]
    folder: PathBuf,
}

/// A GPU, or a MIG instance whose `name` is its profile.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Gpu {
    pub name: String,
    /// Bytes that go before the name.
    pub name_prefix: Vec<u8>,
    pub uuid: String,
    pub bus_id: String,
    pub capability: [i32; 2],
    pub minor: u32,
    pub serial: String,
    pub memory_mib: u64,
    pub used_mib: u64,
    pub utilization: u32,
    pub temperature: u32,
    pub watts: u32,
    /// Uncorrectable ones, since the driver started.
    pub ecc_errors: u64,
    pub corrected_errors: u64,
    pub corrected_sram_errors: u64,
    /// Of each kind, from before the driver started.
    pub earlier_errors: u64,
    /// As with MIG on driver 510.
    pub has_only_lifetime_errors: bool,
    pub ecc_off: bool,
    pub ecc_change_pending: bool,
    pub mig_change_pending: bool,
    pub sram_threshold_exceeded: bool,
    pub unrepairable_memory: bool,
    pub channel_repair_pending: bool,
    pub tpc_repair_pending: bool,
    /// For correctable errors, then for uncorrectable ones.
    pub retired_pages: [u32; 2],
    pub remapped_rows: [u32; 2],
    pub retirement_pending: bool,
    pub remapping_pending: bool,
    pub remapping_failed: bool,
    pub thermal_slowdown: bool,
    pub power_brake: bool,
    /// More bits of NVML's mask.
    pub slowdown_reasons: u64,
    /// Degrees left. A GPU without it has the limits of `TEMPERATURE_LIMITS` in its place.
    pub temperature_margin: Option<i32>,
    pub target_temperature: Option<u32>,
    /// The clock of its processors.
    pub megahertz: Option<u32>,
    pub memory_temperature: u32,
    /// The default is `DEFAULT_POWER_LIMIT`.
    pub power_limit: Option<u32>,
    /// What the platform enforces, whatever `power_limit` asks for.
    pub platform_power_limit: Option<u32>,
    /// These three as NVML numbers them. Before R570 the first is only a flag.
    pub recovery_action: u32,
    pub compute_mode: u32,
    pub virtualization: u32,
    /// For a vGPU.
    pub licensed: Option<bool>,
    pub vbios: String,
    /// Four lanes, unless `link_width` says otherwise.
    pub narrow_link: bool,
    pub link_width: Option<u32>,
    pub link_generation: Option<u32>,
    pub max_link_generation: Option<u32>,
    pub chip_to_chip: bool,
    pub fabric: Option<Fabric>,
    pub no_peer_access: bool,
    /// NVML's level for the path to any other GPU. The farther of two counts.
    pub topology_level: Option<u32>,
    /// Of a MIG instance. Unless it is given, each is in a GPU instance of its own.
    pub gpu_instance: Option<u32>,
    pub persistence_off: bool,
    /// With MIG on, its slots.
    pub mig: Option<Vec<Option<Gpu>>>,
    /// Pids, and MiB used.
    pub processes: Vec<(u32, u64)>,
    /// The same, of those that only draw, and of the clients of MPS that the other list lacks.
    pub drawing: Vec<(u32, u64)>,
    pub mps_clients: Vec<(u32, u64)>,
    /// The far end of each link: a bus id or `switch`; or else `down`, `asleep` or `missing`.
    pub nvlinks: Vec<String>,
    pub cuda: Cuda,
    /// What only the metrics show. The rest are of NVML's units: mJ, ns and percent.
    pub energy: u64,
    pub time_at_power_limit: u64,
    pub fan: Option<u32>,
    pub pcie_replays: u32,
    pub nvlink_errors: i32,
    pub nvlink_replays: i32,
    /// Sent to whoever listens for events.
    pub xids: Vec<u64>,
    /// What takes the place of these values once this process has launched a burn-in's kernel.
    pub under_load: serde_json::Map<String, serde_json::Value>,
    /// Those values hold only for so many milliseconds.
    pub blip_ms: Option<u128>,
    #[serde(skip)]
    pub when_loaded: Option<Box<Gpu>>,
    /// By call: `handle`, `name`, `memory` and so on. Those of libcuda go by their own names without `_v2`, and
    /// its kernels as `compute`, `fill` and `count_right_words`.
    pub faults: Faults,
}

/// What only libcuda shows of a GPU. Offsets are in bytes from the start of its memory.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Cuda {
    /// Its real memory. The default is small, whatever NVML says.
    pub memory_mib: Option<u64>,
    /// Follow the PTX that it is given, which is slow, in place of knowing the kernels by name.
    pub runs_ptx: bool,
    /// One result of the kernel `compute` is off by one bit.
    pub wrong_result: bool,
    /// The word at this offset loses a bit whenever it is written.
    pub flipped_bit: Option<u64>,
    /// A bit of the word at this offset is always 1.
    pub stuck_bit: Option<u64>,
    /// The words at these two offsets are one cell.
    pub aliased: Option<[u64; 2]>,
    /// Calls and kernels that report success and do nothing, or `*` for all.
    pub ignored: Vec<String>,
    /// One in three of its copies to other GPUs does not arrive.
    pub loses_some_peer_copies: bool,
    /// To the device, and from it.
    pub gb_per_second: Option<[f64; 2]>,
    /// So many of its first copies take ten times as long.
    pub copies_to_wake: u32,
    /// Of the burn-in's kernels, as shares of a sound GPU's speed, by their names.
    pub speed: HashMap<String, f64>,
    /// Those kernels are slow only until so many milliseconds after the first.
    pub slow_for_ms: Option<u128>,
    /// The one of them that gives a wrong result, once.
    pub wrong_under_load: Option<String>,
    /// A word of `memory_speed` has its top bit flipped, once, after the first launch.
    pub flips_a_top_bit: bool,
    /// Its attributes about speed are 0.
    pub no_attributes: bool,
    /// The GB/s of a direct copy to each GPU, by its index. 0 is no path.
    pub peers: Vec<f64>,
    /// The free and the total bytes that it claims.
    pub sizes: Option<[u64; 2]>,
    pub integrated: bool,
    /// NVML lists it, and CUDA does not.
    pub unlisted: bool,
    /// What CUDA gives in place of its own.
    pub uuid: Option<String>,
}

/// As NVML numbers them.
#[derive(Deserialize, Default, Clone, Copy)]
#[serde(default, deny_unknown_fields)]
pub struct Fabric {
    pub state: u8,
    pub status: u32,
    pub mask: u32,
    pub summary: u8,
    /// Until this many milliseconds after 1970, it is in progress.
    pub starting_until: u128,
}

impl Fabric {
    pub fn state_now(&self) -> u8 {
        if UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_millis() < self.starting_until) { 2 } else { self.state }
    }
}

pub const DEFAULT_POWER_LIMIT: u32 = 250;
/// Shutdown, slowdown, the memory's maximum and the GPU's, in NVML's order. Those of an A100.
pub const TEMPERATURE_LIMITS: [u32; 4] = [92, 89, 95, 85];
/// The same, as margins. Those of an H200.
pub const MARGIN_LIMITS: [i32; 4] = [-8, -2, 0, 0];

pub type Faults = HashMap<String, Fault>;

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Code(u32),
    SleepMs(u64),
    Hang,
    HangIgnoringTerm,
    Crash,
    Exit,
    Banner,
    EndlessOutput,
    LeaveGrandchild,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    pub stdout: String,
    pub file: Option<PathBuf>,
    pub stderr: String,
    pub exit: i32,
    pub then: Option<Fault>,
}

impl Scenario {
    pub fn beside(file: &Path) -> Scenario {
        let json = std::fs::read(file.with_file_name("scenario.json")).expect("a scenario beside the stand-in");
        let mut scenario: Scenario = serde_json::from_slice(&json).expect("a valid scenario");
        scenario.folder = file.with_file_name("");
        for (index, gpu) in scenario.gpus.iter_mut().enumerate().filter(|(_, gpu)| !gpu.under_load.is_empty()) {
            let mut loaded = serde_json::from_slice::<serde_json::Value>(&json).unwrap()["gpus"][index].take();
            loaded.as_object_mut().unwrap().extend(gpu.under_load.clone());
            gpu.when_loaded = serde_json::from_value(loaded).expect("valid values under load");
        }
        scenario
    }

    pub fn has_recovery_action(&self) -> bool {
        self.driver.as_str() >= "570"
    }

    pub fn log(&self, call: &str) {
        if let Ok(mut log) = std::fs::OpenOptions::new().append(true).open(self.folder.join("calls.log")) {
            let _ = log.write_all(format!("{call} {}\n", std::process::id()).as_bytes());
        }
    }
}

/// When this process first launched a burn-in's kernel.
pub static LOAD_BEGAN: OnceLock<Instant> = OnceLock::new();

impl Gpu {
    pub fn now(&self) -> &Gpu {
        let holds = |began: &Instant| self.blip_ms.is_none_or(|most| began.elapsed().as_millis() < most);
        self.when_loaded.as_deref().filter(|_| LOAD_BEGAN.get().is_some_and(holds)).unwrap_or(self)
    }

    pub fn name_bytes(&self) -> Vec<u8> {
        [&self.name_prefix, self.name.as_bytes()].concat()
    }

    pub fn requested_power_limit(&self) -> u32 {
        self.power_limit.unwrap_or(DEFAULT_POWER_LIMIT)
    }

    pub fn enforced_power_limit(&self) -> u32 {
        self.requested_power_limit().min(self.platform_power_limit.unwrap_or(u32::MAX))
    }

    pub fn width(&self) -> u32 {
        self.link_width.unwrap_or(if self.narrow_link { 4 } else { 16 })
    }

    /// Bit 0 says that it is idle.
    pub fn slowdown_mask(&self) -> u64 {
        0x1 | self.slowdown_reasons | (0x40 * u64::from(self.thermal_slowdown)) | (0x80 * u64::from(self.power_brake))
    }

    pub fn level_to(&self, peer: &Gpu) -> u32 {
        self.topology_level.max(peer.topology_level).unwrap_or(30)
    }

    pub fn instances(&self) -> impl Iterator<Item = (usize, &Gpu)> {
        self.mig.iter().flatten().enumerate().filter_map(|(slot, instance)| Some((slot, instance.as_ref()?)))
    }
}

/// Plays the fault set for a call, and gives the code that the call must return.
pub fn play(faults: &Faults, call: &str) -> u32 {
    faults.get(call).map_or(0, |fault| fault.play())
}

impl Fault {
    pub fn play(self) -> u32 {
        match self {
            Fault::Code(code) => return code,
            Fault::SleepMs(milliseconds) => std::thread::sleep(Duration::from_millis(milliseconds)),
            Fault::Hang => std::thread::sleep(Duration::from_secs(100)),
            Fault::HangIgnoringTerm => {
                // SAFETY: no handler is installed, and prctl only lets a test trace this process.
                unsafe {
                    let _ = signal::signal(Signal::SIGTERM, SigHandler::SigIgn);
                    nix::libc::prctl(nix::libc::PR_SET_PTRACER, nix::libc::PR_SET_PTRACER_ANY);
                }
                Fault::Hang.play();
            }
            // SAFETY: no handler is installed. Rust's own would return from a raised signal.
            Fault::Crash => unsafe {
                let _ = signal::signal(Signal::SIGSEGV, SigHandler::SigDfl);
                let _ = signal::raise(Signal::SIGSEGV);
            },
            Fault::Exit => std::process::exit(0),
            Fault::Banner => println!("!!!!!!!!\nWARNING:\nYou should always run with libnvidia-ml.so\n!!!!!!!!"),
            Fault::EndlessOutput => while std::io::stdout().write_all(&[b'x'; 1 << 16]).is_ok() {},
            Fault::LeaveGrandchild => drop(std::process::Command::new("/bin/sleep").arg("100").spawn()),
        }
        0
    }
}
