//! The one table of requests, apart from the listings, which are named by their source. The flags of
//! `gpu-probe report`, the module's guards, and the SQL's relations and snapshots all come from it.

use crate::device_test::job::TestLevel;
use crate::request::{Addition, Depth, Question};

/// The SQL's flag for a burn-in. The order may follow it, after a `=`.
pub const ORDER_FLAG: &str = "--order";

pub struct NamedRequest {
    pub name: &'static str,
    /// What follows `gpu-probe report`.
    pub argument: &'static str,
    pub meaning: &'static str,
    pub privacy: Privacy,
    /// The arguments to try in turn on a probe that is too old for this request.
    pub fallbacks: &'static [&'static str],
    pub question: Question,
}

/// What a role needs in order to get a request's answer.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Privacy {
    Public,
    /// Everyone gets an answer, and only superusers and `pg_monitor` one with the paths in it.
    Paths,
    /// The privilege of the view `processes`.
    Processes,
    /// The grant on `test_devices`.
    Test,
    /// The grant on `burn_in`.
    BurnIn,
    /// To be the extension's owner, as `take_sample` is.
    Owner,
}

const STATUS: NamedRequest = NamedRequest {
    name: "status",
    argument: "",
    meaning: "",
    privacy: Privacy::Public,
    fallbacks: &[],
    question: Question::STATUS,
};

const fn test(name: &'static str, argument: &'static str, level: TestLevel) -> NamedRequest {
    let question = Question::new(Depth::Status, Addition::Test(level));
    NamedRequest { name, argument, privacy: Privacy::Test, fallbacks: &[""], question, ..STATUS }
}

pub static NAMED_REQUESTS: &[NamedRequest] = &[
    STATUS,
    NamedRequest {
        name: "links",
        argument: "--links",
        meaning: "Add the path between each pair of devices",
        question: Question { with_links: true, ..Question::STATUS },
        ..STATUS
    },
    NamedRequest {
        name: "processes",
        argument: "--processes",
        meaning: "Add the processes that hold each device",
        privacy: Privacy::Processes,
        question: Question::new(Depth::Processes, Addition::Nothing),
        ..STATUS
    },
    NamedRequest {
        name: "checks",
        argument: "--checks",
        meaning: "Add the outcome of every check",
        fallbacks: &[""],
        question: Question::new(Depth::Checks, Addition::Checks),
        ..STATUS
    },
    NamedRequest {
        name: "outcomes",
        argument: "--outcomes",
        meaning: "Add the outcome of every check that has not failed, once for all devices that share it",
        fallbacks: &["--checks", ""],
        question: Question::new(Depth::Status, Addition::Outcomes),
        ..STATUS
    },
    NamedRequest {
        name: "details",
        argument: "--details",
        meaning: "Add the CUDA version to each device's details",
        fallbacks: &["--checks", ""],
        question: Question::new(Depth::Checks, Addition::Nothing),
        ..STATUS
    },
    NamedRequest {
        name: "fences",
        argument: "--fences",
        meaning: "Add what each entry of excluded_devices fences",
        fallbacks: &[""],
        question: Question::new(Depth::Status, Addition::Fences),
        ..STATUS
    },
    NamedRequest {
        name: "metrics",
        argument: "--metrics",
        meaning: "Add each device's metrics",
        fallbacks: &[""],
        question: Question::new(Depth::Status, Addition::Metrics),
        ..STATUS
    },
    NamedRequest {
        name: "sample",
        argument: "--sample",
        meaning: "Add all that gpu_history records: the processes, the outcomes, the metrics and the host's key",
        privacy: Privacy::Owner,
        question: Question::new(Depth::Processes, Addition::Sample),
        ..STATUS
    },
    NamedRequest {
        name: "settings",
        argument: "--settings",
        meaning: "Give the settings as they hold on this host, and read no device",
        privacy: Privacy::Paths,
        fallbacks: &[""],
        question: Question::new(Depth::Listing, Addition::Settings { with_paths: true }),
    },
    test("test-quick", "--test=quick", TestLevel::Quick),
    test("test-full", "--test=full", TestLevel::Full),
    NamedRequest { privacy: Privacy::BurnIn, ..test("burn-in", ORDER_FLAG, TestLevel::Full) },
];

impl NamedRequest {
    pub fn with_argument(argument: &str) -> Option<&'static NamedRequest> {
        let has_order = argument.split_once('=').is_some_and(|(flag, _)| flag == ORDER_FLAG);
        NAMED_REQUESTS.iter().find(|request| request.argument == if has_order { ORDER_FLAG } else { argument })
    }
}
