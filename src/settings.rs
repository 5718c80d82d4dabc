//! The `gpu_config.*` settings. They are text here and `gpu-probe` parses them, so that a value
//! means the same on every engine.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use gpu_probe::model::problem::{Failure, HostStatus};
use gpu_probe::settings::definitions::{MAX_AGE, STATE_DIR, TIMEOUT};
use gpu_probe::settings::{self, DEFINITIONS, Definition, Settings};
use pgrx::pg_sys::GucSource::{PGC_S_CLIENT, PGC_S_DEFAULT};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_sys};

use crate::{parallel, probe};

type Value = GucSetting<Option<CString>>;

/// In the order of `DEFINITIONS`.
static VALUES: LazyLock<Vec<&Value>> = LazyLock::new(|| DEFINITIONS.iter().map(new_value).collect());

fn new_value(setting: &Definition) -> &'static Value {
    Box::leak(Box::new(Value::new(Some(kept(setting.default)))))
}

/// A setting that an ordinary user gave on connecting. The server drops that value when the module
/// loads, but has by then forgotten the DBA's.
static DISPLACED: OnceLock<&Definition> = OnceLock::new();

/// The server drops all values if the module first loads during a parallel query, and none can be set again there.
static WERE_DROPPED: AtomicBool = AtomicBool::new(false);

/// The server keeps these pointers for as long as it runs.
fn kept(text: &str) -> &'static CStr {
    Box::leak(CString::new(text).unwrap_or_default().into_boxed_c_str())
}

/// Defining a setting as a superuser's also discards what anyone else has SET before.
pub fn define() {
    for (setting, value) in DEFINITIONS.iter().zip(VALUES.iter()) {
        let name = kept(&format!("gpu_config.{}", setting.name));
        let source = source_of(setting);
        // All sessions must share one record.
        let context = if setting.name == STATE_DIR.name { GucContext::Sighup } else { GucContext::Suset };
        GucRegistry::define_string_guc(name, kept(setting.meaning), c"", value, context, GucFlags::empty());
        if source_of(setting) == source {
            continue;
        }
        // SAFETY: it reads a counter of this process.
        if unsafe { pg_sys::IsInParallelMode() } {
            WERE_DROPPED.store(true, Relaxed);
        } else if source == PGC_S_CLIENT || is_on_the_command_line(setting) {
            let _ = DISPLACED.set(setting);
        } else {
            // The value of a role or database has been dropped, and had hidden that of the files.
            read_files();
        }
    }
    parallel::define_setting();
}

fn is_on_the_command_line(setting: &Definition) -> bool {
    let command_line = std::fs::read_to_string(probe::data_dir().join("postmaster.opts")).unwrap_or_default();
    command_line.replace('-', "_").contains(&format!("gpu_config.{}", setting.name))
}

fn read_files() {
    // SAFETY: as the server does it between two statements.
    unsafe { pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP) }
}

/// The server has been reloaded, and this backend would not notice before its next statement.
pub fn is_outdated() -> bool {
    // SAFETY: a flag that a signal's handler sets.
    unsafe { (&raw const pg_sys::ConfigReloadPending).read_volatile() != 0 }
}

pub fn bring_up_to_date() {
    if is_outdated() {
        // SAFETY: as above.
        unsafe { pg_sys::ConfigReloadPending = 0 };
        read_files();
    }
}

/// The server's settings whose names start with `gpu_config.`, each with the rest of its name in lower case. Those that
/// the module does not define are among them.
fn of_server() -> Vec<(String, &'static pg_sys::config_generic)> {
    const PREFIX: &[u8] = b"gpu_config.";
    // SAFETY: the server's own table of settings, read on its one thread. No caller changes a setting while it holds
    // the result.
    let all = unsafe {
        #[cfg(any(feature = "pg13", feature = "pg14", feature = "pg15"))]
        let (first, count) = (pg_sys::get_guc_variables(), pg_sys::GetNumConfigOptions());
        #[cfg(not(any(feature = "pg13", feature = "pg14", feature = "pg15")))]
        let (first, count) = {
            let mut count = 0;
            (pg_sys::get_guc_variables(&mut count), count)
        };
        std::slice::from_raw_parts(first, count as usize)
    };
    let mut ours = Vec::new();
    for &setting in all {
        // SAFETY: as above.
        let (setting, name) = unsafe { (&*setting, CStr::from_ptr((*setting).name).to_bytes()) };
        if let Some((prefix, rest)) = name.split_at_checked(PREFIX.len())
            && prefix.eq_ignore_ascii_case(PREFIX)
        {
            ours.push((String::from_utf8_lossy(rest).to_ascii_lowercase(), setting));
        }
    }
    ours
}

/// Where the value to reset to came from.
fn source_of(wanted: &Definition) -> pg_sys::GucSource::Type {
    let found = of_server().into_iter().find(|(name, _)| name == wanted.name);
    found.map_or(PGC_S_DEFAULT, |(_, setting)| setting.reset_source)
}

/// The misspelled names that have a value. The server keeps a name after its line is removed, with no source.
pub fn unknown() -> Vec<String> {
    // So that they fit into a variable of the environment.
    const MOST_NAMES: usize = 100;
    const MOST_CHARACTERS: usize = 200;
    let mut names = Vec::new();
    for (name, setting) in of_server() {
        if settings::definition(&name).is_none() && name != parallel::SETTING && setting.source != PGC_S_DEFAULT {
            names.push(name.chars().take(MOST_CHARACTERS).collect());
        }
    }
    names.truncate(MOST_NAMES);
    names
}

/// Why this connection cannot probe as the DBA has configured it, if so.
pub fn refusal() -> Option<Failure> {
    if WERE_DROPPED.load(Relaxed) {
        let detail = "gpu_config was first used during a parallel query, so this process lacks its settings";
        return Some(Failure::new(HostStatus::BadSetting, detail, "Connect again, and use it outside one first."));
    }
    if let Some(setting) = DISPLACED.get() {
        if setting.name == STATE_DIR.name {
            let detail = "only the server's configuration may give gpu_config.state_dir";
            return Some(Failure::new(
                HostStatus::BadSetting,
                detail,
                "Take it from the connection, role or database.",
            ));
        }
        let detail = format!("only a superuser may give gpu_config.{} as a connection option", setting.name);
        return Some(Failure::new(HostStatus::BadSetting, detail, "Connect again without it."));
    }
    // The probe would refuse such a value too, but could not even be started with it.
    current().find_map(|(setting, value)| setting.check_length(value.len()).err())
}

fn current() -> impl Iterator<Item = (&'static Definition, String)> {
    let text = |value: &&Value| value.get().unwrap_or_default().to_string_lossy().into_owned();
    DEFINITIONS.iter().zip(VALUES.iter().map(text))
}

pub fn parsed() -> Result<Settings, Failure> {
    Settings::of_server(current().map(|(setting, value)| (setting.name.into(), value)).collect(), probe::data_dir())
}

/// Of the settings that differ from their defaults.
pub fn flags(is_fresh: bool) -> impl Iterator<Item = String> {
    let used = current().map(move |(setting, value)| {
        (setting, if is_fresh && setting.name == MAX_AGE.name { "0".into() } else { value })
    });
    let changed = used.filter(|(setting, value)| value != setting.default);
    changed.flat_map(|(setting, value)| [format!("--{}", setting.flag()), value])
}

/// The default where the setting is invalid, which the probe then reports.
pub fn timeout() -> Duration {
    let parse = |typed: &str| settings::duration(settings::unquote(typed), Duration::from_millis(1)).ok();
    let typed = current().find(|(setting, _)| setting.name == TIMEOUT.name);
    typed.and_then(|(_, typed)| parse(&typed)).or_else(|| parse(TIMEOUT.default)).unwrap_or_default()
}
