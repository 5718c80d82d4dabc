//! Writes a fence into the host's record, or lifts it.

use std::io;

use crate::assess::fences::{self, Nameable};
use crate::collect::Context;
use crate::model::claim::Claim;
use crate::model::clock;
use crate::model::judged::JudgedDevice;
use crate::model::remembered::StoredFence;
use crate::model::report::Reply;
use crate::model::sanitize::clean;
use crate::request::Request;
use crate::settings::excluded::FenceEntry;
use crate::settings::unquote;
use crate::state::cards;
use crate::state::claims::{self, Book};
use crate::state::folder::Folder;

const MOST_CHARACTERS: usize = 1000;

fn quoted(typed: &str) -> String {
    format!("\"{}\"", clean(typed).unwrap_or_default().chars().take(100).collect::<String>())
}

fn unknown(typed: &str) -> Reply {
    let hint = "Give a UUID, a MIG UUID, a bus id or a serial number from gpu_config.devices or gpu_config.fences.";
    Reply::refused("22023", format!("unknown device {}", quoted(typed)), hint)
}

pub fn set(
    context: &mut Context,
    folder: &Folder,
    typed: &str,
    reason: Option<String>,
    author: String,
) -> io::Result<Reply> {
    if reason.as_ref().is_some_and(|reason| reason.chars().count() > MOST_CHARACTERS) {
        return Ok(Reply::refused(
            "22023",
            "the reason is too long",
            format!("Keep it to {MOST_CHARACTERS} characters."),
        ));
    }
    let reading = context.read_and_close(&Request::STATUS);
    let host = context.judge(&reading, &Request::STATUS);
    let mut named = fences::nameable(&host, &context.settings);
    named.retain(|card| card.is_called(unquote(typed)));
    // A bus id means the card that is there, and not one that was.
    if named.iter().any(|card| card.device.is_some()) {
        named.retain(|card| card.device.is_some());
    }
    let target = match &named[..] {
        [] => return Ok(unknown(typed)),
        [first, rest @ ..] if rest.iter().all(|other| other.card.place == first.card.place) => first,
        several => {
            let labels: Vec<String> = several.iter().map(|named| named.card.label()).collect();
            let message = format!("device {} is ambiguous: it is {}", quoted(typed), labels.join(" and "));
            return Ok(Reply::refused("22023", message, "Give a UUID or a bus id."));
        }
    };

    let fenced_at = humantime::format_rfc3339_seconds(clock::now()).to_string();
    let host_key = folder.host_key.clone();
    let new = StoredFence { card: target.card.clone(), host_key, reason, fenced_by: author, fenced_at };
    write(folder, target, new)?;

    // A claim looks at the record under the book's lock. So once we have had that lock, no later one gets this card.
    let claims = Book::open(folder).and_then(|mut book| book.write(claims::pause_briefly(), |claims| claims.clone()));
    let has_claim = |device: &JudgedDevice| {
        let is_on_it =
            |claim: &Claim| device.record.with_partitions().any(|part| claim.part_on(&part.device).is_some());
        claims.as_ref().ok().map(|claims| claims.iter().any(is_on_it))
    };
    let usage = match target.device.map(|device| (device.has_process(), has_claim(device))) {
        None => "it is not there",
        Some((Some(true), _) | (_, Some(true))) => "it is still in use",
        Some((Some(false), Some(false))) => "it is not in use",
        Some(_) => "whether it is in use is not known",
    };
    Ok(Reply::done(format!("fenced {}; {usage}", target.card.label())))
}

/// A card that is fenced again keeps its fence, unless a new reason is given.
fn write(folder: &Folder, target: &Nameable, mut new: StoredFence) -> io::Result<()> {
    let earlier: Vec<&StoredFence> = target.fences.iter().filter_map(|entry| entry.stored.as_ref()).collect();
    if let Some(&first) = earlier.first() {
        // A card that is lost by now was fenced by its UUID.
        let card = if new.card.uuid.is_some() { new.card.clone() } else { first.card.clone() };
        new = StoredFence {
            card,
            host_key: new.host_key.clone(),
            ..if new.reason.is_some() { new } else { first.clone() }
        };
    }
    let name = new.file().ok_or_else(|| io::Error::other("the card has neither a UUID nor a bus id"))?;
    cards::change(folder, &name, |card| card.fence = Some(new))?;
    // A card that was fenced while it was lost can now be named.
    for outdated in earlier.iter().filter_map(|fence| fence.file()).filter(|other| *other != name) {
        cards::change(folder, &outdated, |card| card.fence = None)?;
    }
    Ok(())
}

pub fn lift(context: &mut Context, folder: &Folder, typed: &str) -> io::Result<Reply> {
    let reading = context.read_and_close(&Request::STATUS);
    let host = context.judge(&reading, &Request::STATUS);
    let mut named = fences::nameable(&host, &context.settings);
    named.retain(|card| card.is_called(unquote(typed)));
    let entries: Vec<&FenceEntry> = named.iter().flat_map(|card| card.fences.clone()).collect();
    let Some(fenced) = named.iter().find(|card| !card.fences.is_empty()) else {
        if let Some(file) = named.iter().find_map(|card| reading.remembered.unreadable_of(&card.device?.record.device))
        {
            return Ok(Reply::refused("58030", &file.cause, &file.hint));
        }
        let not_fenced =
            Reply::refused("22023", format!("device {} is not fenced", quoted(typed)), "See gpu_config.fences.");
        return Ok(if named.is_empty() { unknown(typed) } else { not_fenced });
    };

    let of_setting = |spelled: &String| entries.iter().any(|entry| entry.stored.is_none() && entry.spelled == *spelled);
    let (lifted, kept): (Vec<String>, Vec<String>) =
        context.settings.excluded_entries().into_iter().partition(of_setting);
    if !lifted.is_empty() {
        let message = format!("{} is fenced by gpu_config.excluded_devices", fenced.card.label());
        return Ok(Reply::refused("55000", message, format!("Give that setting the value '{}'.", kept.join(","))));
    }
    for name in entries.iter().filter_map(|entry| entry.stored.as_ref()?.file()) {
        cards::change(folder, &name, |card| card.fence = None)?;
    }
    Ok(Reply::done(format!("lifted the fence of {}", fenced.card.label())))
}
