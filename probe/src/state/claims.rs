//! A server's book of claims, in its `pg_stat_tmp`, which no backup copies.
//!
//! One file lists the claims. An entry counts only while its process locks the byte of its ticket in a second file.
//! These are POSIX record locks: the kernel frees them however the process ends, and no child inherits them. But
//! closing any descriptor of the file frees them too, so a process must have only one `Book`, and dropping that ends
//! its claim.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::file::{self, Lock};
use crate::family::FAMILIES;
use crate::model::claim::Claim;

const LIST: &str = "gpu_config.claims.json";
const TICKETS: &str = "gpu_config.claims.lock";
const WRITER_LOCK: &str = "gpu_config.claims.writer.lock";

const FIRST_TICKET: u64 = 1;
const MOST_TICKETS: u64 = 1 << 48;

pub struct Book {
    folder: PathBuf,
    tickets: File,
    /// The kernel does not show a process its own locks.
    own_ticket: Option<u64>,
}

/// The claims, for a process that has no `Book`.
pub fn read(data_dir: &Path) -> io::Result<Vec<Claim>> {
    let folder = file::temporary_folder(data_dir);
    match File::open(folder.join(TICKETS)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        tickets => Book { folder, tickets: tickets?, own_ticket: None }.claims(),
    }
}

/// A waiter also locks its ticket's byte in a range of its family's, so that one call finds any that is ahead.
fn queue_of(family: &str) -> u64 {
    let position = FAMILIES.iter().position(|known| known.name == family).unwrap_or(FAMILIES.len());
    (position as u64 + 1) * MOST_TICKETS
}

/// A length of 0 means all bytes from `start` on.
fn range(kind: i32, start: u64, length: u64) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: start as _, l_len: length as _, l_pid: 0 }
}

impl Book {
    pub fn open(data_dir: &Path) -> io::Result<Book> {
        let folder = file::temporary_folder(data_dir);
        Ok(Book { tickets: file::open_or_create(&folder.join(TICKETS))?, folder, own_ticket: None })
    }

    /// This process's own is among them.
    pub fn claims(&self) -> io::Result<Vec<Claim>> {
        self.living(self.entries()?)
    }

    /// Gives `decide` the other claims, and writes what it returns as this process's own, with no other writer in
    /// between. `pause` is called for as long as another process is writing.
    pub fn write(
        &mut self,
        pause: impl Fn() -> io::Result<()>,
        decide: impl FnOnce(&Book, &[Claim]) -> io::Result<Option<Claim>>,
    ) -> io::Result<()> {
        let writer = loop {
            match Lock::try_take(&self.folder.join(WRITER_LOCK))? {
                Some(writer) => break writer,
                None => pause()?,
            }
        };
        let entries = self.entries()?;
        let next_ticket = entries.iter().map(|claim| claim.ticket + 1).max().unwrap_or(FIRST_TICKET);
        let mut claims = self.living(entries)?;
        claims.retain(|claim| Some(claim.ticket) != self.own_ticket);
        let Some(own) = decide(self, &claims)? else { return Ok(()) };

        let ticket = self.own_ticket.unwrap_or(next_ticket);
        if self.is_locked(ticket, 1)? {
            return Err(io::Error::other(format!("{LIST} lacks a claim that is still held")));
        }
        let place_in_queue = queue_of(&own.family) + ticket;
        let queue_lock = if own.is_waiting() { libc::F_WRLCK } else { libc::F_UNLCK };
        claims.push(Claim { ticket, ..own });
        writer.replace(&self.folder.join(LIST), &claims)?;
        self.set_lock(libc::F_WRLCK, ticket)?;
        self.own_ticket = Some(ticket);
        self.set_lock(queue_lock, place_in_queue)
    }

    /// Of those that wait for this family, whether any came before this process.
    pub fn is_anyone_ahead(&self, family: &str) -> io::Result<bool> {
        self.is_locked(queue_of(family), self.own_ticket.unwrap_or(MOST_TICKETS))
    }

    /// Also those that have ended.
    fn entries(&self) -> io::Result<Vec<Claim>> {
        // A ticket is locked only after its entry is written, so the list must be there if one was locked before.
        let is_any_held = self.is_locked(FIRST_TICKET, 0)?;
        match file::read(&self.folder.join(LIST)) {
            Ok(Some(entries)) => Ok(entries),
            // A crash may leave anything there, but no lock.
            _ if !is_any_held => Ok(Vec::new()),
            Ok(None) => Err(io::Error::other(format!("{LIST} is gone, and a claim is still held"))),
            Err(error) => Err(error),
        }
    }

    fn living(&self, entries: Vec<Claim>) -> io::Result<Vec<Claim>> {
        let mut claims = Vec::new();
        for claim in entries {
            if Some(claim.ticket) == self.own_ticket || self.is_locked(claim.ticket, 1)? {
                claims.push(claim);
            }
        }
        Ok(claims)
    }

    fn is_locked(&self, start: u64, length: u64) -> io::Result<bool> {
        let mut found = range(libc::F_WRLCK, start, length);
        fcntl(&self.tickets, FcntlArg::F_GETLK(&mut found))?;
        Ok(i32::from(found.l_type) != libc::F_UNLCK)
    }

    fn set_lock(&self, kind: i32, byte: u64) -> io::Result<()> {
        fcntl(&self.tickets, FcntlArg::F_SETLK(&range(kind, byte, 1)))?;
        Ok(())
    }
}
