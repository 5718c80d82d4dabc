//! What callers share through a data directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use harness::host::{Host, code, columns, finish, gpus, uuid};
use harness::workspace::{NOBODY, eventually, is_alive, new_folder, open_to_all, skip};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use serde_json::{Value, json};

struct Sharing {
    host: Host,
    state: PathBuf,
}

impl Sharing {
    fn new() -> Sharing {
        let state = new_folder().join("pg_stat_tmp");
        fs::create_dir(&state).unwrap();
        open_to_all(&state);
        Sharing { host: Host::new(&gpus(2)), state }
    }

    fn command(&self, flags: &str) -> Command {
        let mut command = self.host.command(&["report", "--data-dir"]);
        command.arg(self.state.parent().unwrap()).args(flags.split_whitespace());
        command
    }

    /// The status, and how often the driver has been started so far.
    fn ask(&self, flags: &str) -> String {
        let report: Value = finish(&mut self.command(flags)).stdout.parse().unwrap();
        format!("{} after {}", report["status"].as_str().unwrap(), self.host.calls("init").len())
    }

    fn stored(&self) -> PathBuf {
        self.state.join("gpu_config.nvidia.status.either.json")
    }

    /// Moves the stored reading into the past, so that no test has to wait.
    fn age(&self, seconds: u64) {
        let mut stored: Value = fs::read_to_string(self.stored()).unwrap().parse().unwrap();
        let ended = &mut stored["scan"]["ended"]["secs"];
        *ended = ended
            .as_u64()
            .unwrap()
            .checked_sub(seconds)
            .unwrap_or_else(|| skip("this machine has only just booted"))
            .into();
        fs::write(self.stored(), stored.to_string()).unwrap();
    }
}

#[apply(case)]
fn max_age_bounds_the_reading() {
    let shared = Sharing::new();
    assert_eq!(shared.ask("--max-age 30s"), "ok after 1");
    assert_eq!(shared.ask("--max-age 30s"), "ok after 1");
    assert_eq!(shared.ask("--max-age 0"), "ok after 2");
    shared.age(31);
    assert_eq!(shared.ask("--max-age 30s"), "ok after 3");
}

#[apply(case)]
fn callers_keep_their_own_settings_and_environment() {
    let shared = Sharing::new();
    finish(shared.command("--max-age 1h --allowed-devices none").env("CUDA_VISIBLE_DEVICES", ""));
    let report: Value = finish(&mut shared.command("--max-age 1h")).stdout.parse().unwrap();
    assert_eq!(columns(&report["devices"], "allowed visible"), ["true|true"; 2]);
    assert_eq!(shared.host.calls("init").len(), 1);

    let other = Host::new(&gpus(5));
    let report: Value = finish(shared.command("--max-age 1h --nvml-path").arg(&other.folder)).stdout.parse().unwrap();
    assert_eq!(report["devices"].as_array().unwrap().len(), 5);
}

#[apply(case)]
fn damaged_state_costs_a_fresh_probe() {
    let shared = Sharing::new();
    shared.ask("");
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let good = fs::read_to_string(shared.stored()).unwrap();
    let damaged = [
        good[..good.len() / 2].into(),
        String::new(),
        good.replace(boot.trim(), "another boot"),
        good.replace(env!("CARGO_PKG_VERSION"), "0.0.0"),
    ];
    for (starts, contents) in (2..).zip(damaged) {
        fs::write(shared.stored(), &contents).unwrap();
        fs::write(shared.state.join("gpu_config.nvidia.lock"), &contents).unwrap();
        assert_eq!(shared.ask("--max-age 1h"), format!("ok after {starts}"));
    }
}

#[apply(case)]
fn unwritable_state_costs_a_fresh_probe() {
    let full = Sharing::new();
    fs::create_dir(full.state.join("gpu_config.nvidia.draft")).unwrap();
    for starts in 1..=2 {
        assert_eq!(full.ask("--max-age 1h"), format!("ok after {starts}"));
    }
    let read_only = Sharing::new();
    fs::set_permissions(&read_only.state, fs::Permissions::from_mode(0o555)).unwrap();
    assert_eq!([read_only.ask("--max-age 1h"), read_only.ask("--max-age 1h")], ["ok after 1", "ok after 2"]);
}

#[apply(case)]
fn max_errors_then_recovery() {
    let shared = Sharing::new();
    let ask = || shared.ask("--max-errors 2");
    shared.host.set("faults/init", "crash");
    assert_eq!([ask(), ask(), ask()], ["probe_failed after 1", "probe_failed after 2", "probe_failed after 2"]);
    assert_eq!(shared.ask("--max-errors -1"), "probe_failed after 3");
    shared.host.set("faults", json!({}));
    assert_eq!(ask(), "probe_failed after 3");
    shared.age(61);
    assert_eq!([ask(), ask()], ["ok after 4", "ok after 5"]);
}

#[apply(case)]
fn repeated_answer_says_that_it_is_old_and_keeps_the_test_off() {
    let shared = Sharing::new();
    shared.host.set("gpus/1/faults/ecc", "crash");
    let ask = |flags: &str| finish(&mut shared.command(&format!("--max-errors 1 {flags}"))).stdout.parse::<Value>();
    assert!(!ask("").unwrap()["problems"].to_string().contains("old answer"));
    shared.host.set("gpus/1/faults", json!({}));
    let report = ask("--test=full").unwrap();
    assert_has!(report["problems"], "this is an old answer, from 0s ago");
    assert_eq!(report["status"], "degraded");
    assert_has!(report["tests"][0]["detail"], "busy:", "an old one");
    assert_eq!(shared.host.calls("cuInit"), [0; 0]);
}

#[apply(case)]
fn fenced_card_that_crashes_hides_no_other_cards_fault() {
    for fence in ["0000:1b:00.0".into(), uuid(1), "1".into()] {
        let (shared, flags) = (Sharing::new(), format!("--max-errors 2 --excluded-devices {fence}"));
        shared.host.set("gpus/1/faults/ecc", "crash");
        for _ in 0..4 {
            assert_has!(shared.ask(&flags), "ok after");
        }
        shared.host.set("gpus/0/faults/handle", code(15));
        assert_has!(shared.ask(&flags), "degraded after");
    }
}

/// With an hour's timeout, a call that waited for the card would never end.
#[apply(case)]
fn fenced_card_that_hangs_holds_nothing_up() {
    for call in ["handle", "ecc", "processes"] {
        let (shared, flags) = (Sharing::new(), "--timeout 1h --excluded-devices 0000:1b:00.0");
        shared.host.set(&format!("gpus/1/faults/{call}"), "hang_ignoring_term");
        for _ in 0..3 {
            let report: Value = finish(&mut shared.command(flags)).stdout.parse().unwrap();
            assert_eq!((&report["status"], &report["problems"]), (&json!("ok"), &json!([])), "{call}");
        }
        shared.host.set("gpus/0/ecc_errors", 1);
        assert_has!(shared.ask(flags), "degraded after");
        kill(Pid::from_raw(shared.host.calls("init")[0]), Signal::SIGKILL).unwrap();
    }
}

#[apply(case)]
fn fence_helps_at_once_with_a_card_in_which_a_probe_is_stuck() {
    let shared = Sharing::new();
    shared.host.set("gpus/1/faults/ecc", "hang_ignoring_term");
    assert_has!(shared.ask("--timeout 1s --max-age 1h"), "degraded");
    assert_has!(shared.ask("--timeout 1s --max-age 1h --excluded-devices 0000:1b:00.0"), "ok after 2");
}

#[apply(case)]
fn fenced_card_is_still_read() {
    let shared = Sharing::new();
    shared.host.set("gpus/1/processes", json!([[4_000_001, 1]]));
    let report: Value = finish(&mut shared.command("--processes --excluded-devices 1")).stdout.parse().unwrap();
    assert_eq!(columns(&report["processes"], "uuid pid"), [format!("{}|4000001", uuid(1))]);
}

#[apply(case)]
fn each_back_end_keeps_its_own_count() {
    let shared = Sharing::new();
    shared.host.set("faults/init", "crash");
    let answers =
        ["nvidia", "nvml"].repeat(3).into_iter().map(|source| shared.ask(&format!("{source} --max-errors 2")));
    assert_eq!(answers.collect::<Vec<_>>()[5], "probe_failed after 4");
}

/// A traced process cannot be reaped by its parent, whatever signals it gets: a stand-in for state D.
#[apply(case)]
fn unkillable_worker_gets_no_successor() {
    let shared = Sharing::new();
    shared.host.set("faults/init", "hang_ignoring_term");
    let mut first = shared.command("--timeout 1s").stdout(Stdio::null()).spawn().unwrap();
    eventually("the driver is entered", || !shared.host.calls("init").is_empty());
    first.wait().unwrap();
    let worker = Pid::from_raw(shared.host.calls("init")[0]);
    if ptrace::seize(worker, ptrace::Options::PTRACE_O_TRACEEXIT).is_err() {
        skip("this machine does not allow ptrace");
    }
    shared.host.set("faults", json!({}));
    let state = || fs::read_to_string(format!("/proc/{worker}/status")).unwrap();
    eventually("the worker has been sent KILL", || {
        assert_eq!(shared.ask("--timeout 1s"), "timeout after 1");
        let pending = state().split_once("ShdPnd:").unwrap().1.split_whitespace().next().unwrap().to_string();
        u64::from_str_radix(&pending, 16).unwrap() & (1 << 8) != 0
    });
    assert_eq!([shared.ask("--timeout 1s"), shared.ask("nvml --timeout 300ms")], ["timeout after 1"; 2]);

    while !matches!(waitpid(worker, Some(WaitPidFlag::__WALL)), Ok(WaitStatus::Signaled(..)) | Err(_)) {
        let _ = ptrace::cont(worker, None);
    }
    eventually("the worker is reaped", || !is_alive(worker.as_raw()));
    eventually("the answer recovers", || shared.ask("--timeout 5s") == "ok after 2");
}

#[apply(case)]
fn state_is_private() {
    let shared = Sharing::new();
    shared.host.set("gpus/0/processes", json!([[4_000_001, 1]]));
    shared.ask("--processes");
    shared.ask("");
    assert!(!fs::read_to_string(shared.stored()).unwrap().contains("4000001"));
    let modes: Vec<_> = fs::read_dir(&shared.state)
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777)
        .collect();
    assert_eq!(modes, [0o600; 3]);
}

#[apply(case)]
fn root_leaves_nothing_in_a_servers_folder() {
    if !nix::unistd::geteuid().is_root() {
        skip("this needs root");
    }
    let shared = Sharing::new();
    std::os::unix::fs::chown(&shared.state, Some(NOBODY), None).unwrap();
    assert_eq!(finish(shared.command("--max-age 1h").uid(0)).code, 0);
    assert_eq!(fs::read_dir(&shared.state).unwrap().count(), 0);

    // As the probe of 0.1.0 left such files.
    for file in
        [shared.state.join("gpu_config.nvidia.lock"), shared.stored(), shared.state.join("gpu_config.nvidia.draft")]
    {
        fs::write(&file, "").unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
    }
    assert_eq!([shared.ask("--max-age 1h"), shared.ask("--max-age 1h")], ["ok after 2"; 2]);
}
