//! The requests that need a grant: the processes on the devices, the device test and the burn-in.

use gpu_probe::device_test::job::TestLimits;
use gpu_probe::request::{Privacy, Request};
use pgrx::{FromDatum, IntoDatum, direct_function_call, pg_sys};

use crate::error::Error;
use crate::{probe, settings};

/// A superuser has the privileges of every role.
pub fn may_see_paths() -> bool {
    // SAFETY: called in a transaction, on the backend's one thread.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), pg_sys::get_role_oid(c"pg_monitor".as_ptr(), false)) }
}

/// This server's own answer, for a caller who has the privilege. The caller is the extension's owner on another role's
/// behalf, so the paths stay hidden.
pub fn process_report() -> String {
    probe::Call { arguments: &["--processes"], ..Default::default() }.report()
}

/// The same, for a device test or a burn-in.
pub fn test_report(argument: &str) -> Result<String, Error> {
    let Some(Request::Test { thoroughness, .. }) = Request::from_argument(argument) else {
        return Err(Error::UnknownRequest(argument.into()));
    };
    let more_time = TestLimits::of(thoroughness, settings::timeout()).total();
    Ok(probe::Call { arguments: &[argument], more_time, ..Default::default() }.report())
}

/// SQL cannot do this: a definer's function does not know who called it, and a caller's cannot call a private one.
pub fn ask_if_granted(argument: &str) -> Result<String, Error> {
    // The function whose EXECUTE privilege stands for the request.
    let guard = match Request::from_argument(argument).map(|request| request.privacy()) {
        Some(Privacy::Processes) => "gpu_config._run_process_probe()",
        Some(Privacy::Test) => "gpu_config.test_devices(pg_catalog.text, pg_catalog.text)",
        Some(Privacy::BurnIn) => "gpu_config.burn_in(pg_catalog.text, interval, pg_catalog.text[], pg_catalog.text[])",
        _ => return Err(Error::UnknownRequest(argument.into())),
    };
    // SAFETY: the server's own functions, with arguments of their types. The call by oid checks no privilege, and
    // runs the function as its owner.
    unsafe {
        let arguments = [guard.into_datum(), "EXECUTE".into_datum()];
        if direct_function_call::<bool>(pg_sys::has_function_privilege_name, &arguments) != Some(true) {
            return Err(Error::NotGranted(guard));
        }
        let name = c"gpu_config._ask_nodes_as_owner(pg_catalog.text)".into_datum();
        let function: pg_sys::Oid = direct_function_call(pg_sys::regprocedurein, &[name]).unwrap_or_default();
        let argument = argument.into_datum().unwrap_or(pg_sys::Datum::null());
        let answers = pg_sys::OidFunctionCall1Coll(function, pg_sys::DEFAULT_COLLATION_OID, argument);
        Ok(String::from_datum(answers, false).unwrap_or_default())
    }
}
