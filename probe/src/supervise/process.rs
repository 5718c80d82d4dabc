//! Starts supervisors and workers, and sees a worker to its end.

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, killpg, signal};
use nix::sys::time::TimeSpec;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Pid};

use super::lines::{Line, Lines};

/// With a limit near 2^30, NVML maps tens of GiB and takes many seconds to start.
const MAX_DESCRIPTORS: u64 = 8192;
/// Killing a driver's client midway has wedged GPUs, so an overdue worker gets at least this long.
const LEAST_GRACE: Duration = Duration::from_secs(2);

pub struct Child {
    pub pid: Pid,
    pub lines: Lines,
}

/// It shares the descriptors in `keep`.
pub fn spawn_supervisor(keep: &[RawFd], body: impl FnOnce(PipeWriter)) -> io::Result<Child> {
    spawn(keep, |pipe| {
        let _ = unistd::setsid();
        // A cancel meant for the server's process group may have arrived before setsid; this discards it.
        for stray in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT] {
            // SAFETY: neither disposition runs a handler.
            let _ = unsafe { signal(stray, SigHandler::SigIgn).and_then(|_| signal(stray, SigHandler::SigDfl)) };
        }
        // So that it also reaps the tools of a worker that has crashed.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let _ = SigSet::empty().thread_set_mask();
        body(pipe);
    })
}

/// Runs `body` in a child that has signals blocked and holds only its pipe, `keep` and /dev/null.
fn spawn(keep: &[RawFd], body: impl FnOnce(PipeWriter)) -> io::Result<Child> {
    let (reader, writer) = io::pipe()?;
    let null = std::fs::OpenOptions::new().read(true).write(true).open("/dev/null")?;
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: only workers start threads, and they do not come here.
    let forked = unsafe { unistd::fork() };
    if let Ok(ForkResult::Child) = forked {
        let _ = (unistd::dup2_stdin(&null), unistd::dup2_stdout(&null), unistd::dup2_stderr(&null));
        let kept: Vec<RawFd> = keep.iter().copied().chain([writer.as_raw_fd()]).collect();
        // SAFETY: the child never returns to the owners of the descriptors that it closes.
        unsafe { close_fds::close_open_fds(3, &kept) };
        let has_panicked = catch_unwind(AssertUnwindSafe(|| body(writer))).is_err();
        // SAFETY: skips exit handlers, which belong to the parent or to the driver.
        unsafe { nix::libc::_exit(has_panicked.into()) }
    }
    mask.thread_set_mask()?;
    match forked? {
        ForkResult::Parent { child } => Ok(Child { pid: child, lines: Lines::new(reader) }),
        ForkResult::Child => unreachable!("the child has exited"),
    }
}

/// It leads a process group, which its tools join.
pub struct Worker {
    pid: Pid,
    pub lines: Lines,
}

impl Worker {
    /// It shares the descriptors in `keep`. A lock among them stays held while it lives, even if the supervisor
    /// is killed.
    pub fn spawn(keep: &[RawFd], body: impl FnOnce(PipeWriter)) -> io::Result<Worker> {
        let Child { pid, lines } = spawn(keep, |pipe| {
            let _ = unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0));
            // A crash must not drop a core file into the data directory.
            let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
                let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.min(MAX_DESCRIPTORS), hard);
            }
            let _ = SigSet::empty().thread_set_mask();
            body(pipe);
        })?;
        let _ = unistd::setpgid(pid, pid);
        Ok(Worker { pid, lines })
    }

    /// As waitpid names a process group.
    fn group(&self) -> Pid {
        Pid::from_raw(-self.pid.as_raw())
    }

    /// Reaps a worker that has closed its pipe, and what it left behind. Says how it ended, or nothing
    /// if some process is still there at the deadline.
    pub fn reap(&self, deadline: Instant) -> Option<String> {
        let _ = SigSet::from(Signal::SIGCHLD).thread_block();
        let mut ending = String::from("ended");
        loop {
            match waitpid(self.group(), Some(WaitPidFlag::WNOHANG)) {
                Err(_no_child_is_left) => return Some(ending),
                Ok(WaitStatus::StillAlive) if Instant::now() >= deadline => return None,
                Ok(WaitStatus::StillAlive) => await_child_signal(deadline),
                Ok(WaitStatus::Signaled(pid, signal, _)) if pid == self.pid => {
                    ending = format!("crashed with {signal}")
                }
                Ok(WaitStatus::Exited(pid, code)) if pid == self.pid => {
                    ending = format!("ended the process with status {code}");
                    // It waited for its tools, so these are strays that a tool left in the background.
                    let _ = killpg(self.pid, Signal::SIGKILL);
                }
                Ok(_) => {}
            }
        }
    }

    /// Discards whatever it still says.
    pub fn has_ended_by(&mut self, deadline: Instant) -> bool {
        loop {
            match self.lines.next(deadline) {
                Line::Text(_) => {}
                Line::End => return self.reap(deadline).is_some(),
                Line::Late => return false,
            }
        }
    }

    /// Returns once an overdue worker and its tools are gone, however long that takes.
    pub fn outlive(mut self, grace: Duration) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if self.has_ended_by(Instant::now() + grace.max(LEAST_GRACE)) {
                return;
            }
            let _ = killpg(self.pid, signal);
        }
        while waitpid(self.group(), None).is_ok() {}
    }
}

/// Ends several workers side by side. One that even SIGKILL does not end is left behind, with its lock.
pub fn end_all(mut workers: Vec<Worker>) {
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)] {
        for worker in &workers {
            let _ = killpg(worker.pid, signal);
        }
        let deadline = Instant::now() + LEAST_GRACE;
        workers.retain_mut(|worker| !worker.has_ended_by(deadline));
    }
}

/// SIGCHLD must be blocked, so that one sent before this call is still pending.
fn await_child_signal(deadline: Instant) {
    let wait = TimeSpec::from(deadline.saturating_duration_since(Instant::now()));
    // SAFETY: both pointers are to live values, and the signal's details are not asked for.
    unsafe { nix::libc::sigtimedwait(SigSet::from(Signal::SIGCHLD).as_ref(), std::ptr::null_mut(), wait.as_ref()) };
}
