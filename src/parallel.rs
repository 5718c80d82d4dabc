//! Gives a parallel worker its leader's variables. The server starts a worker with its own environment, and then hands
//! it the leader's settings. So the variables travel in a hidden setting, which no statement can set or roll back.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_guard, pg_sys};

/// What follows `gpu_config.`.
pub const SETTING: &str = "session_variables";
const FULL_NAME: &CStr = c"gpu_config.session_variables";

static VALUE: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(Some(c""));

pub fn define_setting() {
    let meaning = c"The environment variables that this session has changed";
    let flags = GucFlags::NO_SHOW_ALL | GucFlags::DISALLOW_IN_FILE;
    // SAFETY: the hook is guarded, and raises no error.
    unsafe {
        let hook = Some(take_variables as _);
        GucRegistry::define_string_guc_with_hooks(
            FULL_NAME,
            meaning,
            c"",
            &VALUE,
            GucContext::Sighup,
            flags,
            None,
            hook,
            None,
        );
    }
}

/// For the workers of later queries.
pub fn pass_on(variables: &BTreeMap<&str, Option<String>>) {
    let json = CString::new(serde_json::json!(variables).to_string()).unwrap_or_default();
    // SAFETY: called on the backend's one thread. No setting may change during a parallel query.
    unsafe {
        if !pg_sys::IsInParallelMode() {
            let (context, source) = (pg_sys::GucContext::PGC_SIGHUP, pg_sys::GucSource::PGC_S_OVERRIDE);
            pg_sys::SetConfigOption(FULL_NAME.as_ptr(), json.as_ptr(), context, source);
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn take_variables(json: *const c_char, _extra: *mut c_void) {
    // SAFETY: the server gives a string or null, and a worker has one thread while it starts.
    unsafe {
        if pg_sys::ParallelWorkerNumber < 0 || json.is_null() {
            return;
        }
        let variables: BTreeMap<String, Option<String>> =
            serde_json::from_slice(CStr::from_ptr(json).to_bytes()).unwrap_or_default();
        for (name, value) in variables {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }
}
