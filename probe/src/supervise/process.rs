//! Forking and pipes.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::time::TimeSpec;
use nix::unistd::{self, ForkResult, Pid};
use serde::Serialize;

/// With a limit near 2^30, NVML maps tens of GiB and takes many seconds to start.
const MAX_DESCRIPTORS: u64 = 8192;

pub fn spawn_supervisor(body: impl FnOnce(PipeWriter)) -> io::Result<(Pid, PipeReader)> {
    spawn(None, |pipe| {
        let _ = unistd::setsid();
        // A cancel meant for the server's process group may have arrived before setsid; this discards it.
        for stray in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT] {
            // SAFETY: neither disposition runs a handler.
            let _ = unsafe { signal(stray, SigHandler::SigIgn).and_then(|_| signal(stray, SigHandler::SigDfl)) };
        }
        // A server that is process 1 would adopt a killed tool, and take it for a crashed backend.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let _ = SigSet::empty().thread_set_mask();
        body(pipe);
    })
}

/// The worker leads a process group, which its tools join. It shares `lock`, which so stays held
/// while it lives even if the supervisor is killed.
pub fn spawn_worker(lock: Option<RawFd>, body: impl FnOnce(PipeWriter)) -> io::Result<(Pid, PipeReader)> {
    let (pid, pipe) = spawn(lock, |pipe| {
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
    Ok((pid, pipe))
}

/// Runs `body` in a child that has signals blocked and holds only its pipe, `keep` and /dev/null.
fn spawn(keep: Option<RawFd>, body: impl FnOnce(PipeWriter)) -> io::Result<(Pid, PipeReader)> {
    let (reader, writer) = io::pipe()?;
    let null = std::fs::OpenOptions::new().read(true).write(true).open("/dev/null")?;
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: only workers start threads, and they do not come here.
    let forked = unsafe { unistd::fork() };
    if let Ok(ForkResult::Child) = forked {
        let _ = (unistd::dup2_stdin(&null), unistd::dup2_stdout(&null), unistd::dup2_stderr(&null));
        let kept: Vec<RawFd> = keep.into_iter().chain([writer.as_raw_fd()]).collect();
        // SAFETY: the child never returns to the owners of the descriptors that it closes.
        unsafe { close_fds::close_open_fds(3, &kept) };
        let panicked = catch_unwind(AssertUnwindSafe(|| body(writer))).is_err();
        // SAFETY: skips exit handlers, which belong to the parent or to the driver.
        unsafe { nix::libc::_exit(panicked.into()) }
    }
    mask.thread_set_mask()?;
    match forked? {
        ForkResult::Parent { child } => Ok((child, reader)),
        ForkResult::Child => unreachable!("the child has exited"),
    }
}

pub fn json_line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

pub fn has_reader_after(pipe: &PipeWriter, pause: Duration) -> bool {
    // With no event asked for, poll returns early only for the error of a closed reading end.
    !matches!(poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::empty())], rounded_up(pause)), Ok(1))
}

/// SIGCHLD must be blocked, so that one sent before this call is still pending.
pub fn await_child_signal(deadline: Instant) {
    let wait = TimeSpec::from(deadline.saturating_duration_since(Instant::now()));
    // SAFETY: both pointers are to live values, and the signal's details are not asked for.
    unsafe { nix::libc::sigtimedwait(SigSet::from(Signal::SIGCHLD).as_ref(), std::ptr::null_mut(), wait.as_ref()) };
}

fn rounded_up(wait: Duration) -> PollTimeout {
    PollTimeout::try_from(wait.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX)
}

pub enum Line {
    Text(Vec<u8>),
    End,
    Late,
}

/// Reads lines from a pipe under a deadline.
pub struct Lines {
    pipe: PipeReader,
    buffer: Vec<u8>,
    searched: usize,
}

impl Lines {
    pub fn new(pipe: PipeReader) -> Lines {
        Lines { pipe, buffer: Vec::new(), searched: 0 }
    }

    pub fn next(&mut self, deadline: Instant) -> Line {
        loop {
            if let Some(offset) = self.buffer[self.searched..].iter().position(|&byte| byte == b'\n') {
                let end = std::mem::take(&mut self.searched) + offset;
                return Line::Text(self.buffer.drain(..=end).collect());
            }
            self.searched = self.buffer.len();
            let wait = rounded_up(deadline.saturating_duration_since(Instant::now()));
            let mut chunk = [0; 16 << 10];
            match poll(&mut [PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)], wait) {
                Ok(0) => return Line::Late,
                Err(Errno::EINTR) => {}
                _ => match self.pipe.read(&mut chunk) {
                    Ok(0) | Err(_) => return Line::End,
                    Ok(length) => self.buffer.extend_from_slice(&chunk[..length]),
                },
            }
        }
    }
}
