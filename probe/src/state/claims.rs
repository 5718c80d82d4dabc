//! A host's book of claims, which all of its servers share.
//!
//! One file lists the claims. An entry counts only while its holder locks the byte of its ticket, or for Greenplum,
//! while a process lives. The kernel frees a lock however its holder ends. The locks are on the list's folder, so
//! they still show that claims are held when files have been removed. They belong to an open file and not to a
//! process, so a backend that reads the same folder for another reason frees none.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::file::{self, Lock};
use super::folder::Folder;
use crate::model::claim::{Claim, Life};
use crate::model::clock;
use crate::model::remembered::{Concerned, Unreadable};
use crate::os::lives;

const LIST: &str = "claims.json";
const MOST_TICKETS: u64 = 1 << 40;

pub struct Book {
    folder: Folder,
    tickets: File,
    /// The kernel does not show an open file its own locks.
    own_ticket: Option<u64>,
}

/// For a caller that only looks.
pub fn read(folder: &Folder) -> Result<Vec<Claim>, Unreadable> {
    match Book::open(folder).and_then(|book| book.others()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        claims => claims.map_err(|error| Unreadable {
            concerns: Concerned::Host,
            cause: format!("the host's claims cannot be read: {error}"),
            hint: format!(
                "Let the server's user read {}. If it is gone or damaged, end the sessions that have claims.",
                folder.of_this_host(LIST).display()
            ),
        }),
    }
}

/// A `pause` for a caller that nothing can cancel. Another writer takes about a millisecond.
pub fn pause_briefly() -> impl Fn() -> io::Result<()> {
    let deadline = Instant::now() + Duration::from_secs(10);
    move || {
        std::thread::sleep(Duration::from_millis(1));
        if Instant::now() < deadline { Ok(()) } else { Err(ErrorKind::TimedOut.into()) }
    }
}

impl Book {
    pub fn open(folder: &Folder) -> io::Result<Book> {
        let _owner = folder.as_owner();
        Ok(Book { tickets: File::open(folder.hosts())?, folder: folder.clone(), own_ticket: None })
    }

    pub fn is_in(&self, folder: &Folder) -> bool {
        (&self.folder.path, &self.folder.host_key) == (&folder.path, &folder.host_key)
    }

    /// A child that keeps this open keeps the book's own entry alive.
    pub fn descriptor(&self) -> RawFd {
        self.tickets.as_raw_fd()
    }

    /// All but this book's own.
    pub fn others(&self) -> io::Result<Vec<Claim>> {
        self.living_others(&self.entries()?)
    }

    /// Lets `edit` change the other claims, and add this book's own with the ticket 0. No other writer comes between.
    /// `pause` is called for as long as one is at work.
    pub fn write<T>(
        &mut self,
        pause: impl Fn() -> io::Result<()>,
        edit: impl FnOnce(&mut Vec<Claim>) -> T,
    ) -> io::Result<T> {
        let _owner = self.folder.as_owner();
        let path = self.folder.of_this_host(LIST);
        let writer = loop {
            match Lock::try_take(&path.with_extension("lock"))? {
                Some(writer) => break writer,
                None => pause()?,
            }
        };
        let entries = self.entries()?;
        let mut claims = self.living_others(&entries)?;
        let outcome = edit(&mut claims);

        let mut ticket = self.own_ticket.unwrap_or(entries.iter().map(|claim| claim.ticket).max().unwrap_or(0) + 1);
        // A probe that has been cancelled may hold its lock a moment longer than its entry.
        while self.is_locked(ticket, 1)? {
            ticket += 1;
        }
        let has_own = claims.iter_mut().find(|claim| claim.ticket == 0).map(|own| own.ticket = ticket).is_some();
        claims.sort_by_key(|claim| claim.ticket);
        if claims != entries {
            writer.replace(&path, &claims)?;
        }
        if has_own {
            fcntl(&self.tickets, FcntlArg::F_OFD_SETLK(&self.range(libc::F_RDLCK, ticket, 1)))?;
            self.own_ticket = Some(ticket);
        }
        Ok(outcome)
    }

    /// Also those that have ended.
    fn entries(&self) -> io::Result<Vec<Claim>> {
        let _owner = self.folder.as_owner();
        // A ticket is locked only after its entry is written, so the list must be there if one was locked before.
        let is_any_held = self.is_locked(0, MOST_TICKETS)?;
        match file::read(&self.folder.of_this_host(LIST)) {
            Ok(Some(entries)) => Ok(entries),
            Ok(None) if is_any_held => Err(io::Error::other("its list is gone, and a claim is still held")),
            Err(error) if is_any_held || error.kind() != ErrorKind::InvalidData => Err(error),
            // A crash of the host may leave anything there, but no claim.
            _ => Ok(Vec::new()),
        }
    }

    fn living_others(&self, entries: &[Claim]) -> io::Result<Vec<Claim>> {
        let mut claims = Vec::new();
        for claim in entries.iter().filter(|claim| Some(claim.ticket) != self.own_ticket) {
            let is_alive = match &claim.life {
                Life::Lock => self.is_locked(claim.ticket, 1)?,
                Life::Process { id, until } => {
                    until.is_none_or(|until| clock::since_boot() < until)
                        && lives::identify(id.pid).as_ref() == Some(id)
                }
            };
            if is_alive {
                claims.push(claim.clone());
            }
        }
        Ok(claims)
    }

    fn is_locked(&self, first_ticket: u64, count: u64) -> io::Result<bool> {
        let mut found = self.range(libc::F_WRLCK, first_ticket, count);
        fcntl(&self.tickets, FcntlArg::F_OFD_GETLK(&mut found))?;
        Ok(i32::from(found.l_type) != libc::F_UNLCK)
    }

    /// Each host has its own bytes, as containers of one kernel may share the folder.
    fn range(&self, kind: i32, first_ticket: u64, count: u64) -> libc::flock {
        let start = u64::from_str_radix(&self.folder.host_key[..5], 16).unwrap_or(0) * MOST_TICKETS + first_ticket;
        libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: start as _,
            l_len: count as _,
            l_pid: 0,
        }
    }
}
