//! Runs `gpu-probe` and waits for it in a way that a cancel, a timeout or a shutdown ends at once.

use std::ffi::{CStr, OsStr, c_char};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use gpu_probe::model::problem::{Failure, HostStatus};
use gpu_probe::model::report::Report;
use gpu_probe::settings::from_server;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use pgrx::{Spi, check_for_interrupts, pg_sys};

use crate::child::Child;
use crate::{settings, wait};

/// The probe keeps its own deadline; this one is for a probe that is itself stuck.
const PAST_TIMEOUT: Duration = Duration::from_secs(3);
const LOOK_FOR_CLIENT_EVERY: Duration = Duration::from_millis(500);
const MAX_REPORT_BYTES: u64 = 64 << 20;
pub const INSTALL_HINT: &str = "Install the new files of gpu_config on this host, and run gpu-probe by hand.";

pub fn patience() -> Duration {
    settings::timeout() + PAST_TIMEOUT
}

/// One run of `gpu-probe report`.
#[derive(Default)]
pub struct Call<'a> {
    pub arguments: &'a [&'a str],
    pub may_see_paths: bool,
    /// No reading from before this call will do.
    pub is_fresh: bool,
    /// What a device test may take, beyond reading the host.
    pub more_time: Duration,
    /// For its environment.
    pub variable: Option<(&'a str, &'a str)>,
}

impl Call<'_> {
    /// Always a report: one that could not be had becomes a `probe_failed` or `timeout` one.
    pub fn report(&self) -> String {
        if let Some(failure) = settings::refusal() {
            return Report::failed(failure).to_json();
        }
        static PROGRAM: LazyLock<PathBuf> = LazyLock::new(find_program);
        let program = &*PROGRAM;
        let mut command = Command::new(program);
        command
            .arg("report")
            .arg("--data-dir")
            .arg(data_dir())
            .args(settings::flags(self.is_fresh))
            .args(self.arguments);
        command.envs(self.variable).env(from_server::UNKNOWN_SETTINGS, settings::unknown().join(","));
        for (variable, is_set) in
            [(from_server::HIDE_PATHS, !self.may_see_paths), (from_server::IN_CLUSTER, is_in_cluster())]
        {
            if is_set {
                command.env(variable, "1");
            }
        }
        run(command, Instant::now() + patience() + self.more_time, !self.more_time.is_zero()).unwrap_or_else(|error| {
            let detail = format!("{} gave no report: {error}", program.display());
            let failure = match error.kind() {
                ErrorKind::TimedOut => Failure::timeout(detail),
                _ => Failure::new(HostStatus::ProbeFailed, detail, INSTALL_HINT),
            };
            Report::failed(failure).to_json()
        })
    }
}

/// In the `bin` beside the module's own folder, or else beside the server's program. Only a superuser chooses either.
fn find_program() -> PathBuf {
    // SAFETY: all zeros is a valid Dl_info, and the call fills it with the name of the file that has this function.
    let module = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(find_program as *const libc::c_void, &mut found) != 0).then(|| path_at(found.dli_fname))
    };
    let beside_module = module.and_then(|module| Some(module.parent()?.parent()?.join("bin/gpu-probe")));
    // SAFETY: the server sets it before any backend starts, and never changes it.
    let server = unsafe { path_at((&raw const pg_sys::my_exec_path).cast()) };
    beside_module
        .filter(|program| program.is_absolute() && program.exists())
        .unwrap_or_else(|| server.with_file_name("gpu-probe"))
}

/// Whether this server is a Citus worker, or a coordinator that has workers.
fn is_in_cluster() -> bool {
    const QUERY: &str = "SELECT EXISTS (SELECT FROM pg_catalog.pg_dist_node WHERE groupid OPERATOR(pg_catalog.<>) 0)
                             OR (SELECT groupid OPERATOR(pg_catalog.<>) 0 FROM pg_catalog.pg_dist_local_group)";
    // SAFETY: called in a transaction, on the backend's one thread.
    let has_citus = unsafe { pg_sys::get_extension_oid(c"citus".as_ptr(), true) } != pg_sys::InvalidOid;
    has_citus && Spi::connect(|spi| spi.select(QUERY, Some(1), &[])?.first().get_one()) == Ok(Some(true))
}

pub fn data_dir() -> PathBuf {
    // SAFETY: the server sets it before any backend starts, and never changes it.
    unsafe { path_at(pg_sys::DataDir) }
}

unsafe fn path_at(text: *const c_char) -> PathBuf {
    Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes())).into()
}

#[derive(serde::Deserialize)]
struct Framed {
    #[serde(rename = "format")]
    _format: u32,
}

fn run(mut command: Command, deadline: Instant, is_test: bool) -> io::Result<String> {
    let (pipe, probes_end) = io::pipe()?;
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    command.stdin(Stdio::null()).stdout(probes_end).stderr(Stdio::null());
    let mut probe = Child::spawn(command)?;
    let mut output = Vec::new();
    let mut limited = (&pipe).take(MAX_REPORT_BYTES);
    while let Err(error) = limited.read_to_end(&mut output) {
        let left = deadline.saturating_duration_since(Instant::now());
        match error.kind() {
            ErrorKind::WouldBlock if left.is_zero() => return Err(ErrorKind::TimedOut.into()),
            ErrorKind::WouldBlock => wait::until_readable(pipe.as_raw_fd(), left.min(LOOK_FOR_CLIENT_EVERY)),
            _ => return Err(error),
        }
        if is_test {
            wait::end_if_client_has_gone();
        }
    }
    // A cancel goes to the whole process group, so it may be why the probe has ended.
    check_for_interrupts!();
    let ending = probe.end();
    // The SQL checks the rest, as it must for every engine.
    let is_report = output.is_ascii() && serde_json::from_slice::<Framed>(&output).is_ok();
    let report = str::from_utf8(output.trim_ascii_end()).ok().filter(|_| is_report).map(String::from);
    report.ok_or_else(|| io::Error::other(ending.unwrap_or_else(|| "it cannot be ended".into())))
}
