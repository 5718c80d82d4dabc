//! On the five hosts of MADlib's acceptance run. Each test runs on Greenplum with each optimizer, and
//! on an old PostgreSQL with the command of Greenplum's engine file run through a shell.

mod acceptance;
mod bad_hosts;
mod changes;
mod examples;
mod placement;
mod problems;
mod shapes;
mod summary;
mod verify;

use std::sync::{Mutex, PoisonError};

use suite::five_hosts::FiveHosts;

type Test = fn(&FiveHosts);

pub const CASES: &[&[crate::Case<Test>]] = &[
    acceptance::CASES,
    bad_hosts::CASES,
    changes::CASES,
    examples::CASES,
    placement::CASES,
    problems::CASES,
    shapes::CASES,
    summary::CASES,
    verify::CASES,
];

#[derive(Clone, Copy)]
pub struct Engine {
    pub name: &'static str,
    options: &'static str,
    cluster: &'static Mutex<Option<FiveHosts>>,
    start: fn() -> FiveHosts,
}

static GREENPLUM: Mutex<Option<FiveHosts>> = Mutex::new(None);
static SHELL: Mutex<Option<FiveHosts>> = Mutex::new(None);

pub const ENGINES: [Engine; 3] = [
    Engine { name: "shell", options: "", cluster: &SHELL, start: on_oldest_postgresql },
    Engine {
        name: "greenplum_orca",
        options: "SET optimizer = on",
        cluster: &GREENPLUM,
        start: FiveHosts::on_greenplum,
    },
    Engine {
        name: "greenplum_planner",
        options: "SET optimizer = off",
        cluster: &GREENPLUM,
        start: FiveHosts::on_greenplum,
    },
];

fn on_oldest_postgresql() -> FiveHosts {
    FiveHosts::through_a_shell(
        &std::env::var_os("OLDEST_PG_CONFIG").map_or_else(suite::postgresql::pg_config, Into::into),
    )
}

impl Engine {
    pub fn run(self, test: Test) {
        let mut cluster = self.cluster.lock().unwrap_or_else(PoisonError::into_inner);
        let cluster = cluster.get_or_insert_with(self.start);
        cluster.options = self.options;
        cluster.reset();
        test(cluster);
    }
}

pub fn stop() {
    for cluster in [&GREENPLUM, &SHELL] {
        cluster.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

fn driver_starts(cluster: &FiveHosts) -> Vec<usize> {
    cluster.hosts.iter().map(|host| host.calls("init").len()).collect()
}
