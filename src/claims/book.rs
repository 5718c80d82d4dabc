//! The host's book of claims, which this backend keeps open for as long as it has an entry there.

use std::io;
use std::sync::{Mutex, Once, PoisonError};

use gpu_probe::model::problem::Failure;
use gpu_probe::settings::Settings;
use gpu_probe::state::claims::Book;
use gpu_probe::state::folder::Folder;
use gpu_probe::state::locate;

static BOOK: Mutex<Option<Book>> = Mutex::new(None);

pub fn folder(settings: &Settings) -> Result<Folder, Failure> {
    locate::folder(settings)?.ok_or_else(|| Failure::probe_failed("the server's data directory is gone"))
}

pub fn with<T>(folder: &Folder, use_it: impl FnOnce(&mut Book) -> io::Result<T>) -> io::Result<T> {
    static FORKS_ARE_WATCHED: Once = Once::new();
    // SAFETY: the handler only closes a file, and the server never unloads a module.
    FORKS_ARE_WATCHED.call_once(|| unsafe { _ = nix::libc::pthread_atfork(None, None, Some(close_in_child)) });
    let mut open = BOOK.lock().unwrap_or_else(PoisonError::into_inner);
    // A reload may have moved the record while this backend waits.
    open.take_if(|book| !book.is_in(folder));
    match &mut *open {
        Some(book) => use_it(book),
        None => use_it(open.insert(Book::open(folder)?)),
    }
}

/// This ends the backend's entry.
pub fn close() {
    BOOK.lock().unwrap_or_else(PoisonError::into_inner).take();
}

/// Or a child of Python's multiprocessing would keep the claim alive.
extern "C" fn close_in_child() {
    match BOOK.try_lock() {
        Ok(mut open) => drop(open.take()),
        Err(std::sync::TryLockError::Poisoned(open)) => drop(open.into_inner().take()),
        Err(std::sync::TryLockError::WouldBlock) => {}
    }
}
