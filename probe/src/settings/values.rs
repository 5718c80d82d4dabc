//! Reads each kind of value as people type it. An error is the cause, for `Definition::refuse`.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use crate::model::limits::MAX_DEVICES;

const MAX_DURATION: Duration = Duration::from_secs(3600);

/// Values as typed, by setting name.
pub type Values = BTreeMap<String, String>;

/// gpconfig needs inner quotes, so people also type them where nothing takes them off.
pub fn unquote(typed: &str) -> &str {
    let typed = typed.trim();
    for quote in ['\'', '"'] {
        if let Some(inner) = typed.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)) {
            return inner.trim();
        }
    }
    typed
}

pub fn file_or_folder(typed: &str, file_name: &str) -> Result<Option<PathBuf>, String> {
    if typed.is_empty() {
        return Ok(None);
    }
    let path = path::absolute(typed).map_err(|error| format!("\"{typed}\": {error}"))?;
    let file = if path.is_dir() { path.join(file_name) } else { path };
    match file.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(Some(file)),
        Ok(_) => Err(format!("tried \"{}\": not a file", file.display())),
        Err(error) => Err(format!("tried \"{}\": {error}", file.display())),
    }
}

pub fn nvidia_smi_file(typed: &str) -> Result<Option<PathBuf>, String> {
    match file_or_folder(typed, "nvidia-smi")? {
        Some(file) if which::which(&file).is_err() => Err(format!("tried \"{}\": not executable", file.display())),
        file => Ok(file),
    }
}

pub fn folder(typed: &str) -> Result<PathBuf, String> {
    let path = Path::new(if typed.is_empty() { "/" } else { typed });
    if path.is_dir() { Ok(path.into()) } else { Err(format!("\"{typed}\" is not a folder")) }
}

/// Each caller has a working folder of its own, so the path must be a full one.
pub fn full_path(typed: &str) -> Result<Option<PathBuf>, String> {
    match Path::new(typed) {
        _ if typed.is_empty() => Ok(None),
        path if path.is_absolute() => Ok(Some(path.components().collect())),
        _ => Err(format!("\"{typed}\" does not start with a /")),
    }
}

pub fn claim_limit(typed: &str) -> Result<Option<f64>, String> {
    match typed.parse::<f64>() {
        _ if typed.is_empty() => Ok(None),
        Ok(limit) if limit.is_finite() && limit >= 0.0 => Ok(Some(limit)),
        _ => Err(format!("\"{typed}\" is not a number of devices")),
    }
}

pub fn device_count(typed: &str) -> Result<u32, String> {
    let count = typed.parse().ok().filter(|&count: &u32| count as usize <= MAX_DEVICES);
    count.ok_or_else(|| format!("\"{typed}\" is not a whole number from 0 to {MAX_DEVICES}"))
}

/// YARN spells "no limit" as a negative number.
pub fn error_limit(typed: &str) -> Result<Option<u32>, String> {
    let limit: i32 = typed.parse().map_err(|_| format!("\"{typed}\" is not a whole number"))?;
    Ok(u32::try_from(limit).ok().filter(|&limit| limit > 0))
}

/// A bare number is in seconds.
pub fn any_duration(typed: &str) -> Result<Duration, humantime::DurationError> {
    let unit = if typed.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    humantime::parse_duration(&format!("{}{unit}", typed.to_ascii_lowercase()))
}

pub fn duration(typed: &str, least: Duration) -> Result<Duration, String> {
    any_duration(typed).ok().filter(|duration| (least..=MAX_DURATION).contains(duration)).ok_or_else(|| {
        format!(
            "\"{typed}\" is not a duration from {} to 1h, such as 500ms, 30s or 2min",
            humantime::format_duration(least)
        )
    })
}
