//! All tests that need the built programs. `make test ONLY=word` runs those with a word in their name.

/// Lists a module's tests. One that is left out is dead code, which the lints refuse.
macro_rules! cases {
    ($argument:ty: $($test:ident),* $(,)?) => {
        pub const CASES: &[crate::Case<fn(&$argument)>] = &[$((concat!(module_path!(), "::", stringify!($test)), $test)),*];
    };
    ($($test:ident),* $(,)?) => {
        pub const CASES: &[crate::Case] = &[$((concat!(module_path!(), "::", stringify!($test)), $test)),*];
    };
}

macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "{:?} is not in:\n{text}", $part);)+
    }};
}

mod cluster;
mod greenplum;
mod manual;
mod packages;
mod postgresql;
mod probe;
mod upgrade;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};
use suite::workspace::{Skip, remove_scratch};

type Case<Test = fn()> = (&'static str, Test);

fn trial(name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::ignorable_test(name.trim_start_matches("suite::"), || match catch_unwind(AssertUnwindSafe(test)) {
        Ok(()) => Ok(Completion::Completed),
        Err(payload) => match payload.downcast::<Skip>() {
            Ok(skip) => Ok(Completion::ignored_with(format!("skipped: {}", skip.0))),
            Err(payload) => resume_unwind(payload),
        },
    })
}

fn main() -> ExitCode {
    let alone =
        [probe::CASES, postgresql::CASES, &[greenplum::CASES, packages::CASES, upgrade::CASES]].concat().concat();
    let mut trials: Vec<Trial> = alone.into_iter().map(|(name, test)| trial(name, test)).collect();
    for engine in cluster::ENGINES {
        let on_engine = |(name, test)| trial(&format!("{name}::{}", engine.name), move || engine.run(test));
        trials.extend(cluster::CASES.concat().into_iter().map(on_engine));
    }
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);
    cluster::stop();
    remove_scratch();
    conclusion.exit_code()
}
