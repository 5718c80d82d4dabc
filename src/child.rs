//! The process that the backend starts, from its start to its reaping.

use std::cell::RefCell;
use std::io;
use std::process::{self, Command};
use std::time::{Duration, Instant};

use gpu_probe::supervise::keeper;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::unistd::Pid;
use pgrx::pg_sys;

const DEATH_PATIENCE: Duration = Duration::from_millis(50);

thread_local! {
    /// Children that did not end at once.
    static UNREAPED: RefCell<Vec<process::Child>> = const { RefCell::new(Vec::new()) };
}

/// Ending it harms no driver: the worker lives on under its supervisor.
pub struct Child(Option<process::Child>);

/// See `keeper` for why.
fn needs_keeper() -> bool {
    // SAFETY: set once, before any backend starts.
    unsafe { pg_sys::PostmasterPid == 1 }
}

impl Child {
    /// Takes the command, so that the backend's copy of the child's pipe is closed.
    pub fn spawn(mut command: Command) -> io::Result<Child> {
        UNREAPED.with_borrow_mut(|children| children.retain_mut(|child| matches!(child.try_wait(), Ok(None))));
        if !needs_keeper() {
            return Ok(Child(Some(command.spawn()?)));
        }
        // The child inherits the mask, so no signal can kill it before it has become a keeper.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let child = command.env(keeper::VARIABLE, "1").spawn();
        mask.thread_set_mask()?;
        Ok(Child(Some(child?)))
    }

    /// Says how it ended. Never blocks for long.
    pub fn end(&mut self) -> Option<String> {
        let mut child = self.0.take()?;
        let signal = if needs_keeper() { Signal::SIGTERM } else { Signal::SIGKILL };
        let _ = kill(Pid::from_raw(child.id() as i32), signal);
        let patience = Instant::now() + DEATH_PATIENCE;
        while Instant::now() < patience {
            match child.try_wait().ok()? {
                Some(status) => return Some(status.to_string()),
                None => std::thread::sleep(Duration::from_micros(50)),
            }
        }
        UNREAPED.with_borrow_mut(|children| children.push(child));
        None
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
    }
}
