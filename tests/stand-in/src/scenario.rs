//! What `scenario.json` can say.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::{self, SigHandler, Signal};
use serde::Deserialize;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    pub driver: String,
    pub gpus: Vec<Gpu>,
    /// By call: `init`, `count` or `shutdown`.
    pub faults: Faults,
    /// Process records have 32 bytes, as on drivers 535.43 to 535.86.
    pub wide_process_records: bool,
    /// Which of its three messages nvidia-smi gives for a lost GPU.
    pub lost_form: usize,
    /// What the tool says in place of the scenario, by its arguments or for `*`.
    pub replies: HashMap<String, Reply>,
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
    pub ecc_errors: u64,
    pub retirement_pending: bool,
    pub remapping_pending: bool,
    pub remapping_failed: bool,
    pub thermal_slowdown: bool,
    pub power_brake: bool,
    pub narrow_link: bool,
    pub persistence_off: bool,
    /// With MIG on, its slots.
    pub mig: Option<Vec<Option<Gpu>>>,
    /// Pids, and MiB used.
    pub processes: Vec<(u32, u64)>,
    /// The far end of each link: a bus id, or `switch`.
    pub nvlinks: Vec<String>,
    /// By call: `handle`, `name`, `memory` and so on.
    pub faults: Faults,
}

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
        Scenario { folder: file.with_file_name(""), ..serde_json::from_slice(&json).expect("a valid scenario") }
    }

    pub fn log(&self, call: &str) {
        if let Ok(mut log) = std::fs::OpenOptions::new().append(true).open(self.folder.join("calls.log")) {
            let _ = log.write_all(format!("{call} {}\n", std::process::id()).as_bytes());
        }
    }
}

impl Gpu {
    pub fn name_bytes(&self) -> Vec<u8> {
        [&self.name_prefix, self.name.as_bytes()].concat()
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
