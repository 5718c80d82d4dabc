//! The SQL that repeats gpu-probe's tables and rules.

use gpu_probe::checks::host_rows::{HOST_DOWN, HOST_FAILED_OVER};
use gpu_probe::checks::{self, Check, Rule};
use gpu_probe::device_test::medians::{self, FEWEST_FOR_A_MEDIAN};
use gpu_probe::device_test::result::Test;
use gpu_probe::family::Quantity;
use gpu_probe::model::device::DeviceStatus;
use gpu_probe::model::problem::{Failure, HostStatus};
use gpu_probe::model::report::{FORMAT, Report, VERSION};
use gpu_probe::order;
use gpu_probe::request::Request;
use gpu_probe::source::Source;
use serde::Serialize;
use serde_json::{Value, json};
use strum::VariantArray;

pub fn sql() -> String {
    let working = DeviceStatus::ALL.into_iter().filter(|status| status.works());
    let read = HostStatus::ALL.into_iter().filter(|status| status.was_read());
    [
        "-- Generated from gpu-probe's tables.\n".into(),
        function("_report_format() RETURNS integer", &FORMAT.to_string()),
        function("_own_version() RETURNS text", &format!("'{VERSION}'::text")),
        function("_works(status text) RETURNS boolean", &format!("status IN ({})", literals(working))),
        function("_was_read(status text) RETURNS boolean", &format!("status IN ({})", literals(read))),
        function("_is_host_status(status text) RETURNS boolean", &format!("status IN ({})", literals(HostStatus::ALL))),
        failed_report(),
        unprobed_report("_unprobed_report", None),
        unprobed_report("_host_down_report", Some((HOST_DOWN, "the catalog has all of its segments as down"))),
        unprobed_report("_host_failed_over_report", Some((HOST_FAILED_OVER, "all of its primaries have failed over"))),
        table("_sources", "name text, aliases jsonb, variable text, whole boolean, quantities jsonb", sources()),
        table("_requests", "name text, argument text, privacy text, is_listing boolean", requests()),
        check_named(),
        function("_fewest_for_a_median() RETURNS integer", &FEWEST_FOR_A_MEDIAN.to_string()),
        speed_rules(),
    ]
    .join("\n")
}

fn function(signature: &str, selected: &str) -> String {
    format!("CREATE FUNCTION gpu_config.{signature}\nLANGUAGE sql IMMUTABLE AS $sql$\nSELECT {selected}\n$sql$;\n")
}

fn table(name: &str, columns: &str, rows: Vec<Value>) -> String {
    let rows: Vec<String> = rows.iter().map(Value::to_string).collect();
    let selected = format!("* FROM json_to_recordset($json$[\n{}\n]$json$) AS t ({columns})", rows.join(",\n"));
    function(&format!("{name}() RETURNS TABLE ({columns})"), &selected)
}

fn literals(statuses: impl IntoIterator<Item = impl Serialize>) -> String {
    statuses.into_iter().map(|status| json!(status).to_string().replace('"', "'")).collect::<Vec<_>>().join(", ")
}

/// The report that gpu-probe would write, without what only a run can tell.
fn report_without_a_run(failure: Failure) -> Value {
    let mut report = json!(Report::failed(failure));
    for key in ["checks", "known_checks", "known_requests"] {
        report[key] = json!([]);
    }
    for key in ["probe_version", "probed_at", "probe_ms"] {
        report[key] = Value::Null;
    }
    report
}

fn failed_report() -> String {
    let report = report_without_a_run(Failure::new(HostStatus::ProbeFailed, "DETAIL", "HINT"));
    let pattern = report.to_string().replace("\"DETAIL\"", "%1$s").replace("\"HINT\"", "%2$s");
    let selected = format!("format($json${pattern}$json$, to_json(detail), to_json(hint))::jsonb");
    function("_failed_report(detail text, hint text) RETURNS jsonb", &selected)
}

/// `problem` is the check that such a host fails, with the cause.
fn unprobed_report(name: &str, problem: Option<(Check, &str)>) -> String {
    let (check, cause) = problem.unwrap_or((HOST_DOWN, ""));
    let mut report = report_without_a_run(Failure::new(HostStatus::ProbeFailed, cause, check.hint));
    report["status"] = "not_probed".into();
    report["problems"][0]["check_id"] = check.id.into();
    if problem.is_none() {
        report["problems"] = json!([]);
    }
    function(&format!("{name}() RETURNS jsonb"), &format!("$json${report}$json$::jsonb"))
}

/// Only a family has a variable and a quantity rule.
fn sources() -> Vec<Value> {
    let mut rows = Vec::new();
    for (name, source) in Source::all() {
        let mut row = json!({ "name": name, "aliases": source.aliases() });
        if let Source::Family(family) = source {
            row["variable"] = family.variable.into();
            row["whole"] = matches!(family.quantity, Quantity::Whole).into();
            if let Quantity::OneOf(quantities) = family.quantity {
                row["quantities"] = quantities.into();
            }
        }
        rows.push(row);
    }
    rows
}

/// The listings, then the named requests, then the one that carries any order.
fn requests() -> Vec<Value> {
    let listings = Source::all().map(|(name, source)| (name, name.into(), Request::Listing(source)));
    let mut rows = Vec::new();
    for (name, argument, request) in listings.chain(Request::named()) {
        let (privacy, is_listing) = (request.privacy().to_string(), request.source().is_some());
        rows.push(json!({ "name": name, "argument": argument, "privacy": privacy, "is_listing": is_listing }));
    }
    rows.push(json!({ "name": "order", "argument": order::FLAG, "privacy": "order", "is_listing": false }));
    rows
}

/// Of the checks that the SQL judges.
fn check_named() -> String {
    let mut by_id = json!({});
    for check in checks::all().filter(|check| matches!(check.rule, Rule::Cluster)) {
        by_id[check.id] = json!({ "severity": check.severity, "effect": check.effect, "hint": check.hint });
    }
    function("_check_named(id text) RETURNS jsonb", &format!("$json${by_id}$json$::jsonb -> id"))
}

fn speed_rules() -> String {
    let mut by_test = json!({});
    for &test in Test::VARIANTS {
        by_test[test.to_string()] = json!(medians::rule(test));
    }
    function("_speed_rule(test text) RETURNS jsonb", &format!("$json${by_test}$json$::jsonb -> test"))
}
