//! The `gpu_config.*` settings. They are text here and `gpu-probe` parses them, so that a value
//! means the same on every engine.

use std::ffi::{CStr, CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;
use std::time::Duration;

use gpu_probe::settings::{self, DEFINITIONS, Definition};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

type Value = GucSetting<Option<CString>>;

static VALUES: LazyLock<[&Value; DEFINITIONS.len()]> = LazyLock::new(|| {
    DEFINITIONS.each_ref().map(|setting| &*Box::leak(Box::new(Value::new(Some(kept(setting.default))))))
});

/// The server keeps these pointers for as long as it runs.
fn kept(text: &str) -> &'static CStr {
    Box::leak(CString::new(text).unwrap_or_default().into_boxed_c_str())
}

/// Defining a setting as a superuser's also discards what anyone else has SET before.
pub fn define() {
    for (setting, value) in DEFINITIONS.iter().zip(VALUES.iter()) {
        let name = kept(&format!("gpu_config.{}", setting.name));
        GucRegistry::define_string_guc(name, kept(setting.meaning), c"", value, GucContext::Suset, GucFlags::empty());
    }
}

fn current() -> impl Iterator<Item = (&'static Definition, OsString)> {
    let bytes = |value: &&Value| OsString::from_vec(value.get().unwrap_or_default().into_bytes());
    DEFINITIONS.iter().zip(VALUES.iter().map(bytes))
}

pub fn flags() -> impl Iterator<Item = OsString> {
    current().flat_map(|(setting, value)| [format!("--{}", setting.flag()).into(), value])
}

/// Zero where the setting is invalid, as the probe then answers at once.
pub fn timeout() -> Duration {
    let parse = |typed: OsString| settings::duration(settings::unquote(typed.to_str()?), Duration::ZERO).ok();
    current().find(|(setting, _)| setting.name == "timeout").and_then(|(_, typed)| parse(typed)).unwrap_or_default()
}
