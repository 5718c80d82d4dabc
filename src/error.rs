//! The module's errors, each with its SQLSTATE and remedy.

use gpu_probe::model::problem::{Failure, HostStatus};
use pgrx::pg_sys::panic::ErrorReport;
use pgrx::{PgLogLevel, PgSqlErrorCode};

pub enum Error {
    UnknownRequest(String),
    NotGranted(&'static str),
    UnknownFamily(String),
    BadId {
        variable: &'static str,
        id: Option<String>,
    },
    Widens {
        variable: &'static str,
        wanted: String,
        started_with: Vec<(&'static str, String)>,
    },
    UnknownUuid {
        variable: &'static str,
        id: String,
    },
    HostUnread {
        variable: &'static str,
        failure: Failure,
    },
    NoStartingEnvironment(procfs::ProcError),
    /// With the device's label.
    Fenced(String),
    BeyondClaim {
        id: String,
        claimed: String,
    },
    RuntimeStarted,
    /// With the selectors, and why they do not do.
    AlreadyClaimed {
        claimed: String,
        why: &'static str,
    },
    /// The backend has started CUDA on these selectors.
    BoundToBadDevice(String),
    NoRoom {
        demand: String,
        why: String,
        hint: String,
    },
    OverLimit {
        demand: String,
        why: String,
        hint: &'static str,
    },
    ClaimUnread(Failure),
    Book(std::io::Error),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::Book(error)
    }
}

pub fn warn(message: String, hint: &str) {
    let report = ErrorReport::new(PgSqlErrorCode::ERRCODE_WARNING, message, "gpu_config");
    report.set_hint(hint).report(PgLogLevel::WARNING);
}

impl Error {
    pub fn raise(self) -> ! {
        // A pool would hand such a backend to one client after another.
        let level = if matches!(self, Error::BoundToBadDevice(_)) { PgLogLevel::FATAL } else { PgLogLevel::ERROR };
        let (code, message, hint) = match self {
            Error::UnknownRequest(argument) => (
                PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
                format!("unknown request \"{argument}\""),
                "Call the functions and views whose names do not start with an underscore.".into(),
            ),
            Error::NotGranted(function) => (
                PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE,
                format!("permission denied for function {function}"),
                format!("A superuser can GRANT EXECUTE ON FUNCTION {function}."),
            ),
            Error::UnknownFamily(name) => (
                PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
                format!("unknown family \"{name}\""),
                "Valid families are the values of gpu_config.devices.family.".into(),
            ),
            Error::BadId { variable, id } => (
                PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
                format!("invalid or repeated id {} for {variable}", id.map_or("NULL".into(), |id| format!("\"{id}\""))),
                "Give each device once, as one element: a number, or for NVIDIA and AMD a UUID. \
                 NVIDIA takes numbers or UUIDs, but not both."
                    .into(),
            ),
            Error::Widens { variable, wanted, started_with } => (
                PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE,
                format!(
                    "cannot set {variable} to \"{wanted}\": the server was started with {}",
                    describe_values(variable, &started_with)
                ),
                "Choose among those devices, or restart the server with another value. \
                 If you did choose one of them, see its detail in gpu_config.devices."
                    .into(),
            ),
            Error::UnknownUuid { variable, id } => (
                PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
                format!("id \"{id}\" for {variable} does not name one device of this host"),
                "Take the id from gpu_config.devices.selector, in a row of this host.".into(),
            ),
            Error::HostUnread { variable, failure } => (
                code_of(failure.status),
                format!("could not read this host's devices to check the ids for {variable}: {}", failure.detail),
                failure.hint,
            ),
            Error::NoStartingEnvironment(error) => (
                PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format!("could not read the environment that the server was started with: {error}"),
                "Make /proc readable by the server's user.".into(),
            ),
            Error::Fenced(device) => (
                PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format!("{device} is fenced"),
                "Choose another device, or make the placement table again. See gpu_config.fences.".into(),
            ),
            Error::BeyondClaim { id, claimed } => (
                PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE,
                format!("id \"{id}\" is not within this session's claim of \"{claimed}\""),
                "Choose among the claimed devices, or call gpu_config.release_devices() first.".into(),
            ),
            Error::RuntimeStarted => (
                PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                "this backend has already started CUDA or another runtime, and cannot move to other devices".into(),
                "Use a new connection, and claim before any code starts the runtime.".into(),
            ),
            Error::AlreadyClaimed { claimed, why } => (
                PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format!("this backend already has a claim of \"{claimed}\", {why}"),
                "Call gpu_config.release_devices() first. If the backend has started CUDA, use a new connection."
                    .into(),
            ),
            Error::NoRoom { demand, why, hint } => {
                (PgSqlErrorCode::ERRCODE_INSUFFICIENT_RESOURCES, format!("cannot claim {demand}: {why}"), hint)
            }
            Error::OverLimit { demand, why, hint } => {
                (PgSqlErrorCode::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, format!("cannot claim {demand}: {why}"), hint.into())
            }
            Error::BoundToBadDevice(claimed) => (
                PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                format!("this backend has started CUDA on \"{claimed}\", which is now fenced or faulty, so it ends"),
                "Connect again, and claim again.".into(),
            ),
            Error::ClaimUnread(failure) => (
                code_of(failure.status),
                format!("could not read this host's devices to claim any: {}", failure.detail),
                failure.hint,
            ),
            Error::Book(error) => (
                PgSqlErrorCode::ERRCODE_IO_ERROR,
                format!("could not use the host's book of claims: {}", crate::listing::ascii(&error.to_string())),
                "See that the folder of gpu_config.state_dir is there and has room. If its files were removed, end the \
                 sessions that have claims."
                    .into(),
            ),
        };
        ErrorReport::new(code, message, "gpu_config").set_hint(hint).report(level);
        unreachable!("an ERROR does not return")
    }
}

fn code_of(status: HostStatus) -> PgSqlErrorCode {
    match status {
        HostStatus::BadSetting => PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
        HostStatus::Timeout | HostStatus::ProbeFailed => PgSqlErrorCode::ERRCODE_EXTERNAL_ROUTINE_EXCEPTION,
        _ => PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
    }
}

/// The message has already named `variable`.
fn describe_values(variable: &str, values: &[(&str, String)]) -> String {
    let mut described = Vec::new();
    for (name, value) in values {
        described.push(if *name == variable { format!("\"{value}\"") } else { format!("{name}=\"{value}\"") });
    }
    described.join(" and ")
}
