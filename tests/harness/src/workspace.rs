//! Where things are, and how programs are run. Everything that a server reads is copied to one
//! scratch folder, because under root the server runs as another user.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigHandler, Signal, signal};

pub const NOBODY: u32 = 65534;

static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let scratch = tempfile::Builder::new().prefix("gpu_config.").tempdir().unwrap().keep();
    open_to_all(&scratch);
    let programs = std::env::var_os("EMULATED_PROGRAMS").map_or(target().join("release"), PathBuf::from);
    for file in ["gpu-probe", "libstand_in.so", "stand-in-tool"] {
        // Not fs::copy: a descriptor open for writing that leaks into a fork makes the file unrunnable.
        run(Command::new("install").arg(programs.join(file)).arg(&scratch));
    }
    run(Command::new("install").arg(target().join("release/gpu-report")).arg(&scratch));
    scratch
});

/// The payload of a panic that means "skipped".
pub struct Skip(pub String);

pub fn skip(reason: &str) -> ! {
    std::panic::resume_unwind(Box::new(Skip(reason.into())))
}

/// `make test-aarch64` runs the programs under QEMU.
pub fn is_emulated() -> bool {
    std::env::var_os("EMULATED_PROGRAMS").is_some()
}

/// For a test in which one call hangs, and all others must answer in time.
pub fn short_timeout() -> &'static str {
    if is_emulated() { "20s" } else { "2s" }
}

pub fn skip_if_emulated(reason: &str) {
    if is_emulated() {
        skip(reason);
    }
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

pub fn target() -> PathBuf {
    repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub fn built(file: &str) -> PathBuf {
    SCRATCH.join(file)
}

pub fn new_folder() -> PathBuf {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let folder = SCRATCH.join(NEXT.fetch_add(1, Ordering::Relaxed).to_string());
    fs::create_dir(&folder).unwrap();
    open_to_all(&folder);
    folder
}

pub fn remove_scratch() {
    fs::remove_dir_all(&*SCRATCH).unwrap();
}

pub fn open_to_all(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
}

pub fn write_script(path: &Path, body: &str) {
    let draft = new_folder().join("script");
    fs::write(&draft, format!("#!/bin/sh\n{body}\n")).unwrap();
    run(Command::new("install").arg("-D").arg(draft).arg(path));
}

/// A command as the servers' user, with none of the caller's environment.
pub fn as_server_user(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", "/usr/bin:/bin").current_dir(&*SCRATCH);
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// For a program that a test ends with this signal. Under `nohup` or in a shell's background it would ignore it.
pub fn ending_on(ending: Signal, command: &mut Command) -> &mut Command {
    // SAFETY: one system call.
    unsafe { command.pre_exec(move || Ok(_ = signal(ending, SigHandler::SigDfl)?)) }
}

/// Its standard output. It must succeed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}: {stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout
}

pub fn make(pg_config: &Path) -> Command {
    let mut make = Command::new("make");
    make.current_dir(repository()).env_remove("MAKEFLAGS").arg("-s").arg(format!("PG_CONFIG={}", pg_config.display()));
    make
}

/// A private copy of a server's installation, at first without the extension.
pub struct Stage {
    pub pg_config: PathBuf,
    pub root: PathBuf,
    pub bin: PathBuf,
}

impl Stage {
    pub fn of(pg_config: &Path) -> Stage {
        let root = new_folder();
        let bin = run(Command::new("scripts/stage-server").current_dir(repository()).arg(pg_config).arg(&root));
        Stage { pg_config: pg_config.into(), root, bin: bin.trim().into() }
    }

    /// A fact from `scripts/server-info`.
    pub fn server_info(&self, fact: &str) -> String {
        run(Command::new("scripts/server-info").current_dir(repository()).arg(&self.pg_config).arg(fact)).trim().into()
    }

    pub fn make(&self) -> Command {
        let mut make = make(&self.pg_config);
        make.arg(format!("DESTDIR={}", self.root.display()));
        make
    }
}

/// Such a copy, with the extension installed by the given make arguments. Returns its bin folder.
pub fn stage_server(pg_config: &Path, install: &[&str]) -> PathBuf {
    let stage = Stage::of(pg_config);
    run(stage.make().args(install));
    stage.bin
}

/// Below the ephemeral range, where no outgoing connection can take it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 20) as u16 * 500;
    let next = || first + NEXT.fetch_add(1, Ordering::Relaxed);
    std::iter::repeat_with(next).find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap()
}

pub fn is_alive(pid: i32) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}

/// Waits for something that must happen. The limit only ends a test that has failed.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(90);
    while !has_happened() {
        assert!(Instant::now() < limit, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
