//! The accelerator errors in /dev/kmsg. Reading it takes nothing from other readers.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::fcntl::AT_FDCWD;

use super::{host, sysfs};
use crate::model::bus_id::BusId;
use crate::model::clock;
use crate::model::limits::MAX_LOGGED_ERRORS;
use crate::model::logged_error::{KernelLog, LoggedError, LoggedKind};
use crate::model::sanitize::leading_number;
use crate::model::seen::Seen;

const MAX_AGE: Duration = Duration::from_secs(24 * 3600);
/// As large as a kernel's buffer can be configured. A record of /dev/kmsg must fit one read.
const MAX_LOG_BYTES: u64 = 32 << 20;
const MAX_RECORD_BYTES: u64 = 16 << 10;
/// How often the kernel may overwrite the records that are about to be read.
const MAX_OVERRUNS: u32 = 100;
/// The Xid that means the same.
const FELL_OFF_THE_BUS: u32 = 79;
/// The Xid of a job that was ended, by its user or by another error.
const CHANNEL_REMOVED: u32 = 45;

pub fn recent_errors(host_root: &Path) -> Seen<KernelLog> {
    let path = host_root.join("dev/kmsg");
    // This process's own clock says the same.
    sysfs::seen(&path, sysfs::open(AT_FDCWD, &path).and_then(|log| read(log, host::uptime(host_root))))
}

fn read(mut log: File, uptime: Duration) -> io::Result<KernelLog> {
    // The device has no size. Of a saved copy, the end is what counts.
    if log.metadata()?.len() > MAX_LOG_BYTES {
        log.seek(SeekFrom::End(-(MAX_LOG_BYTES as i64)))?;
    }
    let mut log = BufReader::with_capacity(MAX_RECORD_BYTES as usize, log.take(MAX_LOG_BYTES + 1));
    let now = clock::now();
    let mut errors = KernelLog::default();
    let mut overruns = 0;
    let mut record = Vec::new();
    loop {
        record.clear();
        match (&mut log).take(MAX_RECORD_BYTES).read_until(b'\n', &mut record) {
            Ok(0) if log.get_ref().limit() == 0 => {
                return Err(io::Error::other(format!("it is longer than {} MiB", MAX_LOG_BYTES >> 20)));
            }
            Ok(0) => return Ok(errors),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(errors),
            Err(error) if error.kind() == ErrorKind::BrokenPipe && overruns < MAX_OVERRUNS => overruns += 1,
            Err(error) => return Err(error),
        }
        let Some((since_boot, kind)) = parse_record(&String::from_utf8_lossy(&record)) else { continue };
        let age = uptime.saturating_sub(since_boot);
        let is_of_the_last_day = age <= MAX_AGE;
        if is_of_the_last_day || matches!(kind, LoggedKind::Xid { .. }) {
            let at = (now - age).max(SystemTime::UNIX_EPOCH);
            remember(&mut errors, LoggedError { at, since_boot, is_of_the_last_day, kind });
        }
    }
}

fn remember(log: &mut KernelLog, error: LoggedError) {
    log.errors.retain(|earlier| earlier.kind != error.kind);
    if log.errors.len() == MAX_LOGGED_ERRORS {
        log.is_cut |= log.errors.remove(0).is_of_the_last_day;
    }
    log.errors.push(error);
}

/// A record is `priority,sequence,microseconds,flags;message`. Returns its time since boot, and the error.
fn parse_record(record: &str) -> Option<(Duration, LoggedKind)> {
    let (header, message) = record.split_once(';')?;
    let kind = [xid, fallen_off_the_bus, sxid, amdgpu, neuron].iter().find_map(|parse| parse(message))?;
    let [priority, _sequence, microseconds, ..] = header.split(',').collect::<Vec<_>>()[..] else { return None };
    // Only the kernel's own records have a priority below 8.
    if priority.parse::<u32>().ok()? >= 8 {
        return None;
    }
    Some((Duration::from_micros(microseconds.parse().ok()?), kind))
}

/// `NVRM: Xid (PCI:0000:01:00): 79, ...`. Old drivers leave out `PCI:`, and MIG adds ` GPU-I:05` to the address.
fn xid(message: &str) -> Option<LoggedKind> {
    let (place, rest) = message.strip_prefix("NVRM: Xid (")?.split_once("): ")?;
    let address = place.trim_start_matches("PCI:").split([' ', '.']).next()?;
    let card = format!("{address}.0").parse().ok()?;
    let mut code = leading_number(rest)?;
    // These can be so many that they push their cause out of the log.
    if code == CHANNEL_REMOVED
        && let Some((_, cause)) = rest.trim_end().rsplit_once(" caused by previous Xid ")
        && let Ok(cause) = cause.parse()
    {
        code = cause;
    }
    Some(LoggedKind::Xid { card, code, is_marked_nonfatal: rest.contains(" Nonfatal ") })
}

/// `amdgpu 0000:68:00.0: amdgpu: GPU reset begin!`. Some drivers leave out the second `amdgpu: `.
fn amdgpu(message: &str) -> Option<LoggedKind> {
    let (address, rest) = message.strip_prefix("amdgpu ")?.split_once(": ")?;
    let card = address.parse::<BusId>().ok()?.card();
    let text = rest.trim_start_matches("amdgpu: ");
    if text.starts_with("GPU reset begin!") {
        return Some(LoggedKind::AmdReset { card });
    }
    // Before these words come only an event's number, the die, and a count.
    let (before, _) = text.split_once("uncorrectable hardware error")?;
    let count = before.trim_end().trim_end_matches(" new").rsplit([' ', '}']).next();
    let names_a_process = before.to_ascii_lowercase().contains("process");
    if count == Some("0") || names_a_process { None } else { Some(LoggedKind::AmdUncorrectable { card }) }
}

/// `NVRM: GPU 0000:18:00.0: GPU has fallen off the bus.`, or the same in more words.
fn fallen_off_the_bus(message: &str) -> Option<LoggedKind> {
    let rest = message.strip_prefix("NVRM: GPU ").or_else(|| message.strip_prefix("NVRM: The NVIDIA GPU "))?;
    let address = rest.split([' ', '\\']).next()?.trim_end_matches(':');
    let card = address.parse::<BusId>().ok()?.card();
    let kind = LoggedKind::Xid { card, code: FELL_OFF_THE_BUS, is_marked_nonfatal: false };
    if rest.contains("fallen off the bus") { Some(kind) } else { None }
}

/// `nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, ...`
fn sxid(message: &str) -> Option<LoggedKind> {
    let (_, rest) = message.strip_prefix("nvidia-nvswitch")?.split_once(": SXid (PCI:")?;
    let (address, rest) = rest.split_once("): ")?;
    let (code, rest) = rest.split_once(", ")?;
    let kind = LoggedKind::Sxid { switch: address.parse().ok()?, code: code.parse().ok()? };
    if rest.starts_with("Fatal") { Some(kind) } else { None }
}

/// `... NEURON_HW_ERR=SRAM_UNCORRECTABLE_ERROR instance-id=... nd-id=0 ...`
fn neuron(message: &str) -> Option<LoggedKind> {
    let (_, rest) = message.split_once("NEURON_HW_ERR=")?;
    let name = rest.chars().take_while(|c| c.is_ascii_uppercase() || *c == '_').take(64).collect();
    let number = rest.split_once("nd-id=").and_then(|(_, number)| leading_number(number));
    Some(LoggedKind::Neuron { number, name })
}
