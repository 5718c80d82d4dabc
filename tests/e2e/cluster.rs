//! On the five hosts of MADlib's acceptance run. Each test runs on Greenplum with each optimizer, on Citus,
//! and on a current and an old PostgreSQL with the command of Greenplum's engine file run through a shell.

mod acceptance;
mod bad_hosts;
pub mod broken;
mod burn_in;
mod changes;
mod checks;
mod device_test;
mod examples;
mod fences;
mod greenplum_only;
mod peers;
mod placement;
mod policy;
mod problems;
mod search_path;
mod shapes;
mod summary;
mod verify;

use std::sync::{Mutex, PoisonError};

use harness::five_hosts::FiveHosts;
use harness::server::pg_config;
use harness::workspace::skip;

type Test = fn(&FiveHosts);

#[derive(Clone, Copy)]
pub struct Engine {
    pub name: &'static str,
    options: &'static str,
    cluster: &'static Mutex<Option<FiveHosts>>,
    start: fn() -> FiveHosts,
}

static GREENPLUM: Mutex<Option<FiveHosts>> = Mutex::new(None);
static CITUS: Mutex<Option<FiveHosts>> = Mutex::new(None);
static OLDEST: Mutex<Option<FiveHosts>> = Mutex::new(None);
static SHELL: Mutex<Option<FiveHosts>> = Mutex::new(None);

pub const ENGINES: [Engine; 5] = [
    Engine { name: "citus", options: "", cluster: &CITUS, start: FiveHosts::on_citus },
    Engine { name: "shell", options: "", cluster: &SHELL, start: || FiveHosts::through_a_shell(&pg_config()) },
    Engine { name: "shell_oldest", options: "", cluster: &OLDEST, start: on_oldest_postgresql },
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
    let Some(pg_config) = std::env::var_os("OLDEST_PG_CONFIG") else {
        skip("OLDEST_PG_CONFIG names no server as old as Greenplum's");
    };
    FiveHosts::through_a_shell(pg_config.as_ref())
}

impl Engine {
    /// The tests in `greenplum_only` are about Greenplum itself, and some others about external tables, which Citus has not.
    /// The shell engine has neither roles nor a cancel that reaches its hosts.
    pub fn runs(self, test_name: &str) -> bool {
        if test_name.starts_with("cluster::greenplum_only::") {
            return self.name.starts_with("greenplum");
        }
        if test_name.ends_with("_on_real_nodes") {
            return !self.name.starts_with("shell");
        }
        self.name != "citus" || !test_name.ends_with("_through_external_tables")
    }

    pub fn run(self, test: Test) {
        let mut cluster = self.cluster.lock().unwrap_or_else(PoisonError::into_inner);
        let cluster = cluster.get_or_insert_with(self.start);
        cluster.options = self.options;
        cluster.reset();
        test(cluster);
    }
}

pub fn stop() {
    for cluster in [&CITUS, &GREENPLUM, &OLDEST, &SHELL] {
        cluster.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

fn driver_starts(cluster: &FiveHosts) -> Vec<usize> {
    cluster.hosts.iter().map(|host| host.calls("init").len()).collect()
}

/// Of a query that must fail as `verify` does.
fn misses(cluster: &FiveHosts, call: &str) -> Vec<String> {
    let error = cluster.db().fails(&format!("SELECT gpu_config.{call}"), "55000");
    error.detail().unwrap().lines().map(String::from).collect()
}

fn problems(cluster: &FiveHosts) -> Vec<String> {
    cluster.db().rows("SELECT hostname, check_id FROM gpu_config.problems ORDER BY 1, 2")
}
