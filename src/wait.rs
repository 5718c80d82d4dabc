//! Waits that a cancel, a timeout or a shutdown ends at once.

use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use nix::libc::POLLRDHUP;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use pgrx::{check_for_interrupts, pg_sys};

pub fn sleep(time: Duration) {
    wait_for(0, -1, time);
}

pub fn until_readable(pipe: RawFd, at_most: Duration) {
    wait_for(pg_sys::WL_SOCKET_READABLE, pipe, at_most);
}

fn wait_for(event: u32, descriptor: RawFd, at_most: Duration) {
    let events = event | pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: the backend's own latch, used as the server's own wait loops use it.
    unsafe {
        let milliseconds = at_most.as_millis() as _;
        pg_sys::WaitLatchOrSocket(pg_sys::MyLatch, events as i32, descriptor, milliseconds, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    check_for_interrupts!();
}

/// For a wait that keeps others from a device. By default the server notices only when it next writes to the client.
pub fn end_if_client_has_gone() {
    // SAFETY: a `Port` starts with its socket in every release, and the flags are set as the server itself sets them.
    unsafe {
        let Some(&socket) = pg_sys::MyProcPort.cast::<RawFd>().as_ref() else { return };
        let mut watched = [PollFd::new(BorrowedFd::borrow_raw(socket), PollFlags::from_bits_retain(POLLRDHUP))];
        if poll(&mut watched, PollTimeout::ZERO) == Ok(1) {
            pg_sys::ClientConnectionLost = 1;
            pg_sys::InterruptPending = 1;
        }
    }
    check_for_interrupts!();
}
