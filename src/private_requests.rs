//! The requests that need a grant, and the orders.

use std::time::Duration;

use gpu_probe::device_test::job::TestLimits;
use gpu_probe::order::{self, Order};
use gpu_probe::request::{Privacy, Request};
use pgrx::{FromDatum, IntoDatum, direct_function_call, pg_sys};

use crate::error::Error;
use crate::{probe, settings};

/// This server's own answer to any request or order, for a caller who has the privilege. The caller is the extension's
/// owner on another role's behalf, so the paths stay hidden.
pub fn report(argument: &str) -> Result<String, Error> {
    let order = argument.strip_prefix(order::FLAG).and_then(|rest| Order::decode(rest.strip_prefix('=')?).ok());
    let request = match order {
        Some(Order::BurnIn { milliseconds, devices }) => Request::ordered_burn_in(milliseconds, &devices).ok(),
        Some(_) => Some(Request::STATUS),
        None => Request::from_argument(argument),
    };
    let more_time = match request.ok_or_else(|| Error::UnknownRequest(argument.into()))? {
        Request::Test { thoroughness, .. } => TestLimits::of(thoroughness, settings::timeout()).total(),
        _ => Duration::ZERO,
    };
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
