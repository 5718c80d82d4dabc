//! `tests/interface.txt` is what programs may rely on. Lines may be added to it, never taken away.

use std::collections::BTreeSet;
use std::process::Command;

use gpu_probe::checks;
use gpu_probe::model::device::DeviceStatus;
use gpu_probe::model::metric::Metric;
use gpu_probe::model::problem::HostStatus;
use gpu_probe::request::Request;
use harness::db::PUBLIC_OBJECTS;
use harness::workspace::{built, repository, run};
use serde_json::{Value, json};
use strum::VariantArray;

use super::server;

const HISTORY_OBJECTS: &str = "
    SELECT format('history %s.%s %s', table_name, column_name, data_type) FROM information_schema.columns
    WHERE table_schema = 'gpu_history' AND table_name !~ '^_';
    SELECT format('history %s(%s)', proname, pg_get_function_arguments(oid)) FROM pg_proc
    WHERE pronamespace = 'gpu_history'::regnamespace AND proname !~ '^_'";

fn flags(help: &str) -> impl Iterator<Item = &str> {
    help.lines().filter_map(|line| line.split_whitespace().take(2).find(|word| word.starts_with("--")))
}

fn keys(prefix: &str, json: &Value, found: &mut BTreeSet<String>) {
    match json {
        Value::Object(members) => {
            members.iter().for_each(|(key, value)| keys(&format!("{prefix}.{key}"), value, found))
        }
        Value::Array(items) => items.iter().for_each(|item| keys(&format!("{prefix}[]"), item, found)),
        // A listing has no details.
        Value::Null if prefix.ends_with(".details") => {}
        _ => _ = found.insert(prefix.into()),
    }
}

#[apply(case)]
fn matches_the_snapshot() {
    let (host, server) = server(2);
    let mut db = server.db();
    let pid: u32 = db.one("SELECT pg_backend_pid()").parse().unwrap();
    host.show_process(pid);
    host.set("gpus/0/processes", json!([[pid, 1]])).set("gpus/0/narrow_link", true);
    db.rows("SELECT gpu_configuration('output_table'), gpu_config.place_segments('placement_table')");
    db.rows("SELECT gpu_config.test_devices('test_table'), gpu_config.burn_in('tested_table', '1s')");
    let mut lines = db.rows(&format!("SET IntervalStyle = postgres; {PUBLIC_OBJECTS}"));
    lines.extend(db.rows(
        "SELECT format('column %s.%s %s', attrelid::regclass, attname, atttypid::regtype) FROM pg_attribute
         WHERE attrelid IN ('output_table'::regclass, 'placement_table'::regclass, 'test_table'::regclass, 'tested_table'::regclass) AND attnum > 0 ORDER BY attrelid::regclass::text, attnum;
         SELECT format('setting %s %L', name, boot_val) FROM pg_settings WHERE name LIKE 'gpu_config.%' ORDER BY name;
         SELECT 'source ' || jsonb_array_elements_text(to_jsonb(name) || aliases) FROM gpu_config._sources()",
    ));
    let mut sorted = BTreeSet::new();
    for command in ["burn-in", "check", "list", "metrics", "report", "test"] {
        let help = host.probe(&[command, "--help"]).stdout;
        sorted.extend(flags(&help).map(|flag| format!("flag gpu-probe {command} {flag}")));
    }
    let help = run(Command::new(built("gpu-report")).arg("--help"));
    sorted.extend(flags(&help).map(|flag| format!("flag gpu-report {flag}")));
    sorted.extend(Metric::VARIANTS.iter().map(|metric| format!("metric {metric}")));
    db.rows("CREATE EXTENSION gpu_history");
    sorted.extend(db.rows(HISTORY_OBJECTS));
    for argument in Request::named().into_iter().map(|(_, argument, _)| argument).chain(["nvidia".into()]) {
        keys("json report", &host.report(&Vec::from_iter(argument.split_whitespace())), &mut sorted);
    }
    keys("json summary", &db.one("SELECT gpu_config.summary('json')").parse().unwrap(), &mut sorted);
    lines.extend(sorted);
    lines.extend(checks::all().map(|check| format!("check {} {}", check.id, json!(check.severity))));
    lines.extend(DeviceStatus::ALL.map(|status| format!("value devices.status {}", json!(status))));
    lines.extend(HostStatus::ALL.map(|status| format!("value hosts.status {}", json!(status))));
    lines.push(db.one("SELECT 'value hosts.status ' || (gpu_config._unprobed_report() -> 'status')::text"));

    let (file, current) = (repository().join("tests/interface.txt"), lines.join("\n") + "\n");
    let draft = harness::workspace::target().join("interface.txt");
    std::fs::write(&draft, &current).unwrap();
    assert!(
        std::fs::read_to_string(&file).is_ok_and(|kept| kept == current),
        "see: diff {} {}",
        file.display(),
        draft.display()
    );
}

#[apply(case)]
fn every_public_object_has_a_comment() {
    let (_host, server) = server(0);
    let commented = server.db().rows(
        "SELECT obj_description(objid, classid::regclass::name) IS NOT NULL
         FROM pg_depend, pg_identify_object(classid, objid, 0) o
         WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'gpu_config') AND deptype = 'e'
           AND o.type IN ('view', 'function') AND o.identity !~ '^gpu_config[.]_'",
    );
    assert_eq!(commented, ["t"; 30]);
}
