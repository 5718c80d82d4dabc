//! What a caller can ask for. The flags of `gpu-probe report`, the module's guards, and the SQL's relations and
//! snapshots all come from the table here.

use std::time::Duration;

use serde::Deserialize;

use crate::device_test::job::{BURN_IN_DURATIONS, TestLevel, Thoroughness};
use crate::family::{Family, NVIDIA};
use crate::settings::device_key::{DeviceKey, NamedDevice};
use crate::source::{NvidiaInterface, Source};

/// What a report is to hold. All but `Listing`, `Claims` and `Settings` give the status of each device, and add to that.
#[derive(Clone)]
pub enum Request {
    Listing(Source),
    /// Links are asked for apart, as their number grows with the square of the devices'.
    Status {
        links: bool,
        processes: bool,
    },
    Checks,
    Outcomes,
    Details,
    Fences {
        with_authors: bool,
    },
    Claims,
    Metrics,
    Sample,
    Settings {
        with_paths: bool,
    },
    /// A device test or a burn-in. With no device named, it is of all but the fenced ones.
    Test {
        thoroughness: Thoroughness,
        devices: Vec<NamedDevice>,
    },
}

/// The requests that are a flag of `gpu-probe report`, with the flag's name and its help.
pub const FLAGS: [(&str, Request, &str); 11] = [
    ("links", Request::Status { links: true, processes: false }, "Add the path between each pair of devices"),
    ("processes", Request::Status { links: false, processes: true }, "Add the processes that hold each device"),
    ("checks", Request::Checks, "Add the outcome of every check"),
    (
        "outcomes",
        Request::Outcomes,
        "Add the outcome of every check that has not failed, once for all devices that share it",
    ),
    ("details", Request::Details, "Add the CUDA version to each device's details"),
    ("fences", Request::Fences { with_authors: false }, "Add the fences"),
    ("authors", Request::Fences { with_authors: true }, "Add the fences, and who made each"),
    ("claims", Request::Claims, "Give the claims, and read no device"),
    ("metrics", Request::Metrics, "Add each device's metrics"),
    (
        "sample",
        Request::Sample,
        "Add all that gpu_history records: the processes, the outcomes, the metrics and the host's key",
    ),
    (
        "settings",
        Request::Settings { with_paths: true },
        "Give the settings as they hold on this host, and read no device",
    ),
];

/// How the SQL of 0.3.0 asks for a burn-in. Its JSON may follow, after a `=`.
const ORDER_FLAG: &str = "--order";

/// What a role needs in order to get a request's answer.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Privacy {
    Public,
    /// Everyone gets an answer, and only superusers and `pg_monitor` one with the paths in it.
    Paths,
    /// Everyone gets an answer, and only those who may read `holders` one with the authors in it.
    Authors,
    /// The privilege of the view `processes`.
    Processes,
    /// The grant on `test_devices`.
    Test,
    /// The grant on `burn_in`.
    BurnIn,
    /// To be the extension's owner, as `take_sample` is.
    Owner,
}

impl Request {
    pub const STATUS: Request = Request::Status { links: false, processes: false };

    pub fn test(level: TestLevel) -> Request {
        Request::Test { thoroughness: Thoroughness { level, load: None }, devices: Vec::new() }
    }

    pub fn burn_in(duration: Duration, devices: Vec<NamedDevice>) -> Request {
        Request::Test { thoroughness: Thoroughness { level: TestLevel::Full, load: Some(duration) }, devices }
    }

    /// Each request that the SQL makes, with its name and with what follows `gpu-probe report`. The listings are not
    /// among them, as those are named by their source.
    pub fn named() -> Vec<(&'static str, String, Request)> {
        let mut named = vec![("status", String::new(), Request::STATUS)];
        named.extend(FLAGS.map(|(name, request, _)| (name, format!("--{name}"), request)));
        named.extend([
            ("test-quick", "--test=quick".into(), Request::test(TestLevel::Quick)),
            ("test-full", "--test=full".into(), Request::test(TestLevel::Full)),
        ]);
        named
    }

    pub fn from_argument(argument: &str) -> Option<Request> {
        if let Some(rest) = argument.strip_prefix(ORDER_FLAG) {
            return Request::from_order(rest.strip_prefix('=')?).ok()?;
        }
        Request::named().into_iter().find(|(_, own, _)| own == argument).map(|(_, _, request)| request)
    }

    /// A burn-in as the SQL of 0.3.0 orders it, or nothing if it is for other hosts. On Greenplum `json` is empty, and
    /// the order ends the query, which is in the environment.
    pub fn from_order(json: &str) -> Result<Option<Request>, String> {
        #[derive(Deserialize)]
        struct Json {
            milliseconds: u64,
            devices: Option<Vec<String>>,
            /// The ids of the nodes that it is for, unless it is for all.
            nodes: Option<Vec<i32>>,
        }
        let query = std::env::var("GP_QUERY_STRING").unwrap_or_default();
        let json =
            if json.is_empty() { query.rsplit_once("-- order: ").ok_or("the query has no order")?.1 } else { json };
        let order: Json = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let own_node = std::env::var("GP_SEGMENT_ID").ok().and_then(|id| id.parse().ok());
        if order.nodes.zip(own_node).is_some_and(|(nodes, own)| !nodes.contains(&own)) {
            return Ok(None);
        }
        Request::ordered_burn_in(order.milliseconds, &order.devices).map(Some)
    }

    pub fn ordered_burn_in(milliseconds: u64, ids: &Option<Vec<String>>) -> Result<Request, String> {
        let mut devices = Vec::new();
        for typed in ids.iter().flatten() {
            // The order goes to several hosts, so this one may lack the device.
            devices.push(NamedDevice { is_for_one_host: false, ..device_to_test(typed)? });
        }
        Ok(Request::burn_in(burn_in_duration(Duration::from_millis(milliseconds))?, devices))
    }

    pub fn privacy(&self) -> Privacy {
        match self {
            Request::Status { processes: true, .. } | Request::Claims => Privacy::Processes,
            Request::Fences { with_authors: true } => Privacy::Authors,
            Request::Sample => Privacy::Owner,
            Request::Settings { .. } => Privacy::Paths,
            Request::Test { thoroughness, .. } if thoroughness.load.is_some() => Privacy::BurnIn,
            Request::Test { .. } => Privacy::Test,
            Request::Listing(_)
            | Request::Status { .. }
            | Request::Checks
            | Request::Outcomes
            | Request::Details
            | Request::Fences { with_authors: false }
            | Request::Metrics => Privacy::Public,
        }
    }

    /// Whether it also reads what is slow to read, and if a device is in use. A listing reads only what decides
    /// whether a device gets its row, and with what warning.
    pub fn has_status(&self) -> bool {
        !matches!(self, Request::Listing(_) | Request::Claims | Request::Settings { .. })
    }

    /// For this, NVML loads libcuda.
    pub fn has_cuda_version(&self) -> bool {
        matches!(self, Request::Checks | Request::Details)
    }

    pub fn has_processes(&self) -> bool {
        matches!(self, Request::Status { processes: true, .. } | Request::Sample)
    }

    pub fn has_metrics(&self) -> bool {
        matches!(self, Request::Metrics | Request::Sample)
    }

    pub fn source(&self) -> Option<Source> {
        if let Request::Listing(source) = self { Some(*source) } else { None }
    }

    pub fn nvidia_interface(&self) -> Option<NvidiaInterface> {
        if let Request::Listing(Source::NvidiaThrough(interface)) = self { Some(*interface) } else { None }
    }

    pub fn covers(&self, family: &Family) -> bool {
        match self {
            Request::Listing(Source::Tensorflow | Source::NvidiaThrough(_)) => family == NVIDIA,
            Request::Listing(Source::Family(wanted)) => family == *wanted,
            Request::Listing(Source::Cpu | Source::None) | Request::Claims | Request::Settings { .. } => false,
            _ => true,
        }
    }
}

pub fn burn_in_duration(duration: Duration) -> Result<Duration, String> {
    if BURN_IN_DURATIONS.contains(&duration) { Ok(duration) } else { Err("a burn-in lasts from 1s to 24h".into()) }
}

pub fn device_to_test(typed: &str) -> Result<NamedDevice, String> {
    let key = DeviceKey::parse(typed).ok_or("it is not a UUID, a PCI bus id or an index")?;
    Ok(NamedDevice { typed: typed.into(), is_for_one_host: true, key })
}
