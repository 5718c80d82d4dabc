//! The `gpu_config.*` settings. They are text here and `gpu-probe` parses them, so that a value
//! means the same on every engine.

use std::ffi::{CStr, CString};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use gpu_probe::model::problem::{Failure, HostStatus};
use gpu_probe::settings::definitions::{MAX_AGE, TIMEOUT};
use gpu_probe::settings::{self, DEFINITIONS, Definition};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_sys};

type Value = GucSetting<Option<CString>>;

/// In the order of `DEFINITIONS`.
static VALUES: LazyLock<Vec<&Value>> = LazyLock::new(|| DEFINITIONS.iter().map(new_value).collect());

fn new_value(setting: &Definition) -> &'static Value {
    Box::leak(Box::new(Value::new(Some(kept(setting.default)))))
}

/// A setting that an ordinary user gave on connecting. The server drops that value when the module
/// loads, but has by then forgotten the DBA's.
static DISPLACED: OnceLock<&Definition> = OnceLock::new();

/// The server keeps these pointers for as long as it runs.
fn kept(text: &str) -> &'static CStr {
    Box::leak(CString::new(text).unwrap_or_default().into_boxed_c_str())
}

/// Defining a setting as a superuser's also discards what anyone else has SET before.
pub fn define() {
    for (setting, value) in DEFINITIONS.iter().zip(VALUES.iter()) {
        let name = kept(&format!("gpu_config.{}", setting.name));
        let was_passed = is_from_client(setting);
        GucRegistry::define_string_guc(name, kept(setting.meaning), c"", value, GucContext::Suset, GucFlags::empty());
        if was_passed && !is_from_client(setting) {
            let _ = DISPLACED.set(setting);
        }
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

/// Whether the value to reset to came with the connection's options.
fn is_from_client(wanted: &Definition) -> bool {
    let is_it = |(name, setting): &(String, &pg_sys::config_generic)| {
        name == wanted.name && setting.reset_source == pg_sys::GucSource::PGC_S_CLIENT
    };
    of_server().iter().any(is_it)
}

/// The misspelled names that have a value. The server keeps a name after its line is removed, with no source.
pub fn unknown() -> Vec<String> {
    // So that they fit into a variable of the environment.
    const MOST_NAMES: usize = 100;
    const MOST_CHARACTERS: usize = 200;
    let mut names = Vec::new();
    for (name, setting) in of_server() {
        if settings::definition(&name).is_none() && setting.source != pg_sys::GucSource::PGC_S_DEFAULT {
            names.push(name.chars().take(MOST_CHARACTERS).collect());
        }
    }
    names.truncate(MOST_NAMES);
    names
}

/// Why this connection cannot probe as the DBA has configured it, if so.
pub fn refusal() -> Option<Failure> {
    if let Some(setting) = DISPLACED.get() {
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
