//! Measures each speed target as a ratio or a difference within one run, with the shared report off.

mod burn_in;
mod citus;
mod claims;
mod faults;
mod history;
mod mock;
mod probe;
mod release;
mod report;
mod scale;
mod servers;

use std::panic::{catch_unwind, resume_unwind};

use clap::Parser;
use harness::workspace::{Skip, remove_scratch};

#[derive(Parser)]
struct Arguments {
    /// Run only the measures with this in their name
    #[arg(default_value = "")]
    only: String,
}

const MEASURES: &[(&str, fn())] = &[
    ("floor", probe::against_the_floor),
    ("release_server", release::on_one_server),
    ("release_greenplum", release::on_greenplum),
    ("release_scale", scale::against_the_last_release),
    ("mock_nvidia_smi", mock::against_nvidia_smi),
    ("mock_verdicts", mock::verdicts_on_one_server),
    ("slow_gpus", probe::slow_gpus),
    ("bus", probe::bus_scan),
    ("bad_gpu", faults::one_bad_gpu),
    ("cancel", faults::cancel),
    ("tensorflow", servers::against_tensorflow),
    ("greenplum_bare", servers::against_a_bare_create_table),
    ("greenplum_verdicts", servers::verdicts_on_greenplum),
    ("greenplum_madlib", mock::against_madlib),
    ("citus_bare", citus::against_a_bare_command),
    ("citus_slow", citus::slow_workers),
    ("scale_views", scale::ten_times),
    ("scale_details", scale::against_devices),
    ("claims_server", claims::on_one_server),
    ("claims_greenplum", claims::on_greenplum),
    ("burn_in_gpus", burn_in::eight_gpus),
    ("burn_in_hosts", burn_in::comparison),
    ("history_postgresql", history::when_full),
    ("history_greenplum", history::space_on_greenplum),
    ("report_views", report::against_its_views),
    ("report_drawing", report::drawing),
    ("scale_segments", scale::ten_times_the_segments),
    ("connection", servers::ten_thousand_calls),
];

fn show(what: &str, figure: String, target: &str, is_met: bool) {
    println!("{:6} {what}: {figure} (target: {target})", if is_met { "met" } else { "MISSED" });
}

fn show_ratio(what: &str, [ours, theirs]: [f64; 2], most: f64) {
    let ratio = ours / theirs;
    show(what, format!("{ratio:.2} x ({ours:.1} / {theirs:.1} ms)"), &format!("{most} x"), ratio <= most);
}

fn main() {
    let Arguments { only } = Arguments::parse();
    for (name, measure) in MEASURES.iter().filter(|(name, _)| name.contains(&only)) {
        match catch_unwind(measure).map_err(|payload| payload.downcast::<Skip>()) {
            Ok(()) => {}
            Err(Ok(skip)) => println!("skipped {name}: {}", skip.0),
            Err(Err(payload)) => resume_unwind(payload),
        }
    }
    remove_scratch();
}
