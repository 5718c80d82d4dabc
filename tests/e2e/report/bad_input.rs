use std::fs;

use harness::host::{Host, finish, gpus};
use harness::release;
use harness::server::{Server, pg_config};
use harness::workspace::{Stage, new_folder};
use serde_json::Value;

use super::{Made, command, from_saved, report};

#[track_caller]
fn assert_refused(made: Made, cause: &str) {
    assert_has!(made.said, cause);
    assert_eq!(made.with_status(2).folder.read_dir().unwrap().count(), 0);
}

#[apply(case)]
fn each_mistake_has_its_cause_and_leaves_no_file() {
    let host = Host::new(&gpus(1));
    let server = Server::on(&host);
    let cases: [(&[&str], &str); 10] = [
        (&["-d", "port=1"], "could not connect"),
        (&["-d", "template1"], "CREATE EXTENSION gpu_config"),
        (&["--min-driver", "new", "--burn-in", "1h"], "min_driver"),
        (&["--min-memory-gib", "nan"], "not a number"),
        (&["--test", "hard"], "unknown level"),
        (&["--burn-in", "2days"], "cannot last"),
        (&["--test", "quick", "--burn-in", "1s"], "cannot be used with"),
        (&["--device", "0000:99:00.0"], "no host has the device"),
        (&["--days", "0"], "--days"),
        (&["--from", "/none", "--model", "A"], "cannot be used with"),
    ];
    for (arguments, cause) in cases {
        assert_refused(report(&server, arguments), cause);
    }
    for path in ["/none/page.html".into(), new_folder()] {
        let run = finish(command(&server).args(["--burn-in", "1h", "-o"]).arg(path));
        assert_eq!(run.code, 2);
        assert_has!(run.stderr, "cannot be written");
    }
    assert!(host.calls("cuInit").is_empty());
}

#[apply(case)]
fn older_extension_is_named() {
    let stage = Stage::of(&pg_config());
    release::install(release::SECOND, &stage);
    let mut server = Server::prepare(&stage.bin, &Host::new(&gpus(1)));
    server.start();
    server.db().rows("CREATE EXTENSION gpu_config");
    assert_refused(report(&server, &[]), "has gpu_config 0.2.0: run ALTER EXTENSION");
}

#[apply(case)]
fn damaged_or_newer_data_is_refused() {
    let saved =
        fs::read_to_string(harness::workspace::repository().join("tests/fixtures/report-format-1.json")).unwrap();
    let mut without_verdict: Value = saved.parse().unwrap();
    without_verdict.as_object_mut().unwrap().remove("verify_failures");
    for damaged in ["", "[]", &saved[..saved.len() / 2], &without_verdict.to_string()] {
        assert_refused(from_saved(damaged), "is damaged");
    }
    assert_refused(from_saved(r#"{"format": 2}"#), "needs a newer gpu-report");
}

#[apply(case)]
fn every_text_stays_text_and_no_number_breaks_a_chart() {
    fn spoil(value: &mut Value, key: &str, number: f64) {
        match value {
            Value::Object(members) => members.iter_mut().for_each(|(key, member)| spoil(member, key, number)),
            Value::Array(items) => items.iter_mut().for_each(|item| spoil(item, key, number)),
            Value::String(text) if !["outcome", "severity", "test"].contains(&key) => *text += "\"'><i>é",
            Value::Number(old) if old.is_f64() => *value = number.into(),
            _ => {}
        }
    }
    let saved =
        fs::read_to_string(harness::workspace::repository().join("tests/fixtures/report-format-1.json")).unwrap();
    for number in [0.0, -1.0, 1e300] {
        let mut data: Value = saved.parse().unwrap();
        spoil(&mut data, "", number);
        let page = from_saved(&data.to_string()).with_status(1).page();
        assert!(page.contains("&lt;i&gt;") && !page.contains("<i>"));
    }
}

#[apply(case)]
fn arguments_stay_text_in_sql() {
    let server = Server::on(&Host::new(&gpus(1)));
    let odd = "a'); \\! echo $$ :x {here} \\";
    let made = report(&server, &["--model", odd, "--hosts", &format!("localhost,{odd}")]).with_status(1);
    assert_has!(made.said, format!("{odd}: verify_strict: is not a host"));
}

#[apply(case)]
fn files_are_handled_as_other_tools_do() {
    let (server, folder) = (Server::on(&Host::new(&gpus(1))), new_folder());
    let script = r#"set -e; umask 022; cd "$1"
        install -m 600 /dev/null page; gpu-report -o page --json data -d client_encoding=LATIN1; stat -c %a page
        printf '\357\273\277' | cat - data >bom; gpu-report --from bom -o page
        if gpu-report --from data -o ./data || gpu-report --json both -o both; then exit 1; fi
        mkfifo pipe; cat pipe >copy & timeout 60 gpu-report --from data -o pipe; wait; cmp copy page"#;
    let run = crate::manual::run_line(&server, &script.replace("$1", folder.to_str().unwrap()));
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert_has!(run.stdout, "\n600\n");
}

#[apply(case)]
fn no_password_is_read_from_its_own_sql() {
    let server = Server::on(&Host::new(&gpus(1)));
    server.db().rows("CREATE USER pat PASSWORD 'open sesame'");
    fs::write(server.data.join("pg_hba.conf"), "local all pat md5\n").unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(server.pid()), nix::sys::signal::Signal::SIGHUP).unwrap();
    assert_has!(
        crate::manual::run_line(&server, "setsid -w gpu-report -d user=pat -o page").stderr,
        "no password supplied"
    );
}
