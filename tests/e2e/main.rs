//! All tests that need the built programs. `make test ONLY=word` runs those with a word in their name.
//!
//! They do not use `#[test]`, as that cannot say "skipped" once a test has begun, nor run one test on several engines.

#[macro_use(apply)]
extern crate macro_rules_attribute;

/// `#[apply(case)]` makes a function a test. One that takes a cluster runs once on each engine.
macro_rules! case {
    ($(#[$meta:meta])* fn $name:ident() $body:block) => {
        $(#[$meta])* fn $name() $body
        inventory::submit!(crate::Case(concat!(module_path!(), "::", stringify!($name)), crate::Test::Alone($name)));
    };
    ($(#[$meta:meta])* fn $name:ident($cluster:ident: $type:ty) $body:block) => {
        $(#[$meta])* fn $name($cluster: $type) $body
        inventory::submit!(crate::Case(concat!(module_path!(), "::", stringify!($name)), crate::Test::OnCluster($name)));
    };
}

macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "{:?} is not in:\n{text}", $part);)+
    }};
}

mod citus;
mod cluster;
mod failover;
mod greenplum;
mod history;
mod manual;
mod mixed_versions;
mod monitoring;
mod packages;
mod postgresql;
mod probe;
mod reference;
mod repair;
mod report;
mod segment_claims;
mod structure;
mod upgrade;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::ExitCode;

use harness::five_hosts::FiveHosts;
use harness::workspace::{Skip, remove_scratch};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

struct Case(&'static str, Test);

enum Test {
    Alone(fn()),
    OnCluster(fn(&FiveHosts)),
}

inventory::collect!(Case);

fn may_skip(reason: &str) -> bool {
    if std::env::var("NO_SKIPS").unwrap_or_default().is_empty() {
        return true;
    }
    let Some(file) = std::env::var_os("ALLOWED_SKIPS") else { return false };
    std::fs::read_to_string(file).unwrap().lines().any(|line| !line.is_empty() && reason.starts_with(line))
}

fn run(test: impl FnOnce()) -> Result<Completion, Failed> {
    let Err(payload) = catch_unwind(AssertUnwindSafe(test)) else { return Ok(Completion::Completed) };
    match payload.downcast::<Skip>() {
        Ok(skip) if !may_skip(&skip.0) => {
            Err(format!("NO_SKIPS is set, and this test would be skipped: {}", skip.0).into())
        }
        Ok(skip) => Ok(Completion::ignored_with(format!("skipped: {}", skip.0))),
        Err(payload) => resume_unwind(payload),
    }
}

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for Case(path, test) in inventory::iter::<Case> {
        let name = path.trim_start_matches("e2e::");
        match *test {
            Test::Alone(test) => trials.push(Trial::ignorable_test(name, move || run(test))),
            Test::OnCluster(test) => {
                for engine in cluster::ENGINES.into_iter().filter(|engine| engine.runs(name)) {
                    let name = format!("{name}::{}", engine.name);
                    trials.push(Trial::ignorable_test(name, move || run(|| engine.run(test))));
                }
            }
        }
    }
    trials.sort_by(|one, other| one.name().cmp(other.name()));
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);
    cluster::stop();
    remove_scratch();
    conclusion.exit_code()
}
