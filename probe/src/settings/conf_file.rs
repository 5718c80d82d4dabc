//! Reads `gpu_config.*` from postgresql.conf and the files that it includes, as the server does.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::conf_line;
use super::definitions::definition;
use super::values::Values;
use crate::model::problem::{Failure, HostStatus};

/// The server's own limit.
const MAX_NESTING: u32 = 10;
const MAX_FILE_BYTES: u64 = 16 << 20;

pub fn read(file: &Path, data_dir: Option<&Path>) -> Result<Values, Failure> {
    let mut values = Values::new();
    include(file, 0, &mut values)?;
    if let Some(data_dir) = data_dir {
        include_if_exists(&data_dir.join("postgresql.auto.conf"), 0, &mut values)?;
    }
    Ok(values)
}

/// Wherever the server's files are. Debian and Patroni name them on its command line, which it keeps.
pub fn read_of_server(data_dir: &Path) -> Result<Values, Failure> {
    let command_line = fs::read_to_string(data_dir.join("postmaster.opts")).unwrap_or_default();
    let mut file = data_dir.join("postgresql.conf");
    let mut overrides = Values::new();
    // Each argument is in double quotes.
    for argument in command_line.split('"').skip(1).step_by(2) {
        let assignment = argument.strip_prefix("--").or(argument.strip_prefix("-c")).unwrap_or(argument);
        let Some((name, value)) = assignment.split_once('=') else { continue };
        let name = name.trim().to_ascii_lowercase().replace('-', "_");
        if name == "config_file" {
            file = data_dir.join(value);
        } else if let Some(name) = name.strip_prefix("gpu_config.") {
            overrides.insert(name.into(), value.into());
        }
    }
    // One that cannot be read is an error, as it may hold fences.
    let mut values = if matches!(file.try_exists(), Ok(false)) { Values::new() } else { read(&file, Some(data_dir))? };
    values.extend(overrides);
    Ok(values)
}

/// The server passes over a file that it cannot open, whatever the cause.
fn include_if_exists(file: &Path, nesting: u32, values: &mut Values) -> Result<(), Failure> {
    if File::open(file).is_ok() { include(file, nesting, values) } else { Ok(()) }
}

fn include(file: &Path, nesting: u32, values: &mut Values) -> Result<(), Failure> {
    let contents = load(file, nesting).map_err(|error| unreadable(file, &error))?;
    let beside = |path: &str| file.parent().unwrap_or(file).join(path);
    for (number, line) in (1..).zip(contents.lines()) {
        let (name, value) = conf_line::split(line);
        match (name.as_str(), &value) {
            ("include", Some(path)) => include(&beside(path), nesting + 1, values)?,
            ("include_if_exists", Some(path)) => include_if_exists(&beside(path), nesting + 1, values)?,
            ("include_dir", Some(path)) => {
                let folder = beside(path);
                for file in conf_files(&folder).map_err(|error| unreadable(&folder, &error))? {
                    include(&file, nesting + 1, values)?;
                }
            }
            _ => {}
        }
        let Some(name) = name.strip_prefix("gpu_config.") else { continue };
        if value.is_none()
            && let Some(setting) = definition(name)
        {
            let place = format!("line {number} of \"{}\"", file.display());
            return Err(setting.refuse(&format!("{place} lacks quotes, so the server will not start again")));
        }
        values.insert(name.into(), value.unwrap_or_default());
    }
    Ok(())
}

fn load(file: &Path, nesting: u32) -> io::Result<String> {
    if nesting > MAX_NESTING {
        return Err(io::Error::other(format!("includes are nested more than {MAX_NESTING} deep")));
    }
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn conf_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".conf") && !name.starts_with('.') && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    let detail = format!("could not read settings from \"{}\": {error}", path.display());
    Failure::new(HostStatus::BadSetting, detail, "Correct the server's configuration files.")
}
