//! The manual's job in Debian's exporter, and its rules in promtool over the very series that the exporter gave.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;

use harness::five_hosts::FiveHosts;
use harness::host::{Host, code, gpus};
use harness::server::{SUPERUSER, Server};
use harness::workspace::{as_server_user, built, eventually, free_port, new_folder, run};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Daemon, recipe, replaced, unpacked};

const HEADING: &str = "Alert through Prometheus";
const TARGET: &str = r#"job="gpus",instance="db:9237""#;

struct Exporter {
    port: u16,
    log: PathBuf,
    _daemon: Daemon,
}

/// One line of the exporter's page.
#[derive(Debug, PartialEq)]
struct Series {
    labels: String,
    value: f64,
}

impl Series {
    fn label(&self, name: &str) -> &str {
        self.labels.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap().trim_matches('"')
    }
}

fn page_at(port: u16) -> String {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    assert!(page.starts_with("HTTP/1.0 200"), "{page}");
    page
}

impl Exporter {
    fn start(server: &Server, user: &str) -> Exporter {
        let (folder, port) = (new_folder(), free_port());
        let job = replaced(&recipe(HEADING, "yaml")[0], "/var/run/postgresql", server.folder().to_str().unwrap());
        let job = job + &recipe("Graph", "yaml")[0] + &recipe(HEADING, "yaml")[3];
        fs::write(folder.join("job.yml"), replaced(&job, "interval: 1m", "interval: 300ms")).unwrap();
        let mut command = as_server_user(unpacked("usr/bin/prometheus-sql-exporter"));
        command.env("PGUSER", user).env("PGPORT", server.port.to_string()).env("LOGLEVEL", "WARN");
        command.arg("-config.file").arg(folder.join("job.yml")).arg(format!("-web.listen-address=127.0.0.1:{port}"));
        let log = folder.join("log");
        let daemon = Daemon::start(&mut command, &log);
        eventually("the exporter listens", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
        Exporter { port, log, _daemon: daemon }
    }

    fn scrape(&self) -> Vec<Series> {
        let page = page_at(self.port);
        let lines = page.lines().filter_map(|line| line.strip_prefix("sql_gpu{")?.split_once("} "));
        lines.map(|(labels, value)| Series { labels: labels.into(), value: value.parse().unwrap() }).collect()
    }

    /// Waits until it serves the heartbeat and these problems, each as `hostname pci_bus_id check_id severity count`.
    #[track_caller]
    fn await_problems(&self, expected: &[&str]) -> Vec<Series> {
        let mut page = Vec::new();
        eventually(&format!("the exporter serves {expected:?}"), || {
            page = self.scrape();
            let mut problems = Vec::new();
            for series in page.iter().filter(|series| series.label("col") == "problems" && series.value > 0.0) {
                let labels = ["hostname", "pci_bus_id", "check_id", "severity"].map(|name| series.label(name));
                problems.push(format!("{} {}", labels.join(" "), series.value));
            }
            problems.sort();
            !page.is_empty() && problems == expected
        });
        page
    }

    /// Waits until one more run of the query has failed for this cause.
    fn await_failure(&self, cause: &str) {
        let failures = || fs::read_to_string(&self.log).unwrap().matches(cause).count();
        let so_far = failures();
        eventually(&format!("the exporter logs {cause:?}"), || failures() > so_far);
    }
}

fn read_at(page: &[Series]) -> f64 {
    page.iter().find(|series| series.label("col") == "read_at").unwrap().value
}

/// What Prometheus has after scraping this page for ten minutes. Its clock starts at 0, so the time of the reading
/// does too. That time then moves with the clock, unless the exporter was seen to be frozen.
fn ten_minutes_of(page: &[Series], is_frozen: bool) -> Vec<Value> {
    let mut stored = vec![json!({ "series": format!("up{{{TARGET}}}"), "values": "1x10" })];
    for series in page {
        let values = match series.label("col") {
            "read_at" if is_frozen => "0x10".into(),
            "read_at" => "0+60x10".into(),
            _ => format!("{}x10", series.value),
        };
        // Prometheus keeps no empty label.
        let labels: Vec<&str> = series.labels.split(',').filter(|pair| !pair.ends_with("=\"\"")).collect();
        stored.push(json!({ "series": format!("sql_gpu{{{TARGET},{}}}", labels.join(",")), "values": values }));
    }
    stored
}

/// At the tenth minute, exactly these alerts fire.
#[track_caller]
fn assert_alerts(stored: &[Value], expected: &[&str]) {
    let samples: Vec<Value> = expected.iter().map(|labels| json!({ "labels": labels, "value": 1 })).collect();
    let firing = r#"count by (alertname, hostname, pci_bus_id, check_id, severity) (ALERTS{alertstate="firing"})"#;
    let test = json!({
        "rule_files": ["gpu-rules.yml"],
        "tests": [{
            "interval": "1m",
            "input_series": stored,
            "promql_expr_test": [{ "expr": firing, "eval_time": "10m", "exp_samples": samples }],
        }],
    });
    promtool(&["test", "rules"], &test.to_string());
}

/// Runs it on one file, which has the manual's rules beside it.
#[track_caller]
fn promtool(command: &[&str], file: &str) -> String {
    let (folder, promtool) = (new_folder(), unpacked("usr/bin/promtool"));
    fs::write(folder.join("gpu-rules.yml"), &recipe(HEADING, "yaml")[2]).unwrap();
    fs::write(folder.join("file.yml"), file).unwrap();
    let output = run(as_server_user(&promtool).args(command).arg(folder.join("file.yml")));
    fs::remove_file(promtool).unwrap();
    output
}

const STALE: &str = r#"{alertname="GpuReadingStale", check_id="heartbeat", severity="error"}"#;
const MISSING: &str = r#"{alertname="GpuReadingMissing", severity="error"}"#;

#[apply(case)]
fn problems_alert_by_host_and_check_and_then_go_away(cluster: &FiveHosts) {
    let exporter = Exporter::start(cluster.coordinator(), SUPERUSER);
    assert_alerts(&ten_minutes_of(&exporter.await_problems(&[]), false), &[]);

    cluster.hosts[0].set("faults/init", code(18));
    cluster.hosts[3].set("gpus/0/ecc_errors", 1).set("gpus/2/narrow_link", true);
    let page = exporter.await_problems(&[
        "phoenix0  host_unreadable error 1",
        "phoenix3 0000:00:04.0 ecc_uncorrectable error 1",
        "phoenix3 0000:00:06.0 pcie_link_narrow warning 1",
    ]);
    let alerts = [
        r#"{alertname="GpuProblem", hostname="phoenix0", check_id="host_unreadable", severity="error"}"#,
        r#"{alertname="GpuProblem", hostname="phoenix3", pci_bus_id="0000:00:04.0", check_id="ecc_uncorrectable", severity="error"}"#,
        r#"{alertname="GpuProblem", hostname="phoenix3", pci_bus_id="0000:00:06.0", check_id="pcie_link_narrow", severity="warning"}"#,
    ];
    assert_alerts(&ten_minutes_of(&page, false), &alerts);

    cluster.hosts[0].set("faults", json!({}));
    cluster.hosts[3].set("gpus/0/ecc_errors", 0).set("gpus/1/ecc_errors", 0).set("gpus/2/narrow_link", false);
    exporter.await_problems(&[]);
}

#[apply(case)]
fn old_answer_alerts_when_the_query_fails_or_the_server_stops() {
    let host = Host::new(&gpus(1));
    let mut server = Server::on(&host);
    server.db().rows("CREATE ROLE exporter LOGIN");
    let exporter = Exporter::start(&server, "exporter");
    let assert_fresh = || {
        exporter.await_problems(&[]);
        let now: f64 = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        eventually("the exporter reads again", || read_at(&exporter.scrape()) > now);
        assert!(read_at(&exporter.scrape()) < now + 300.0);
    };
    let assert_stale = |cause: &str| {
        exporter.await_failure(cause);
        let page = exporter.await_problems(&[]);
        exporter.await_failure(cause);
        assert_eq!(exporter.scrape(), page);
        assert_alerts(&ten_minutes_of(&page, true), &[STALE]);
    };

    assert_fresh();
    server.db().rows("REVOKE SELECT ON gpu_config.checks FROM PUBLIC");
    assert_stale("permission denied");
    server.db().rows("GRANT SELECT ON gpu_config.checks TO PUBLIC");
    assert_fresh();
    server.stop(Signal::SIGINT);
    assert_stale("no such file or directory");
    server.start();
    assert_fresh();
}

#[apply(case)]
fn no_answer_at_all_alerts() {
    let host = Host::new(&gpus(1));
    let server = Server::on(&host);
    let healthy = ten_minutes_of(&Exporter::start(&server, SUPERUSER).await_problems(&[]), false);
    server.db().rows("DROP EXTENSION gpu_config");
    let exporter = Exporter::start(&server, SUPERUSER);
    exporter.await_failure("does not exist");
    assert_alerts(&ten_minutes_of(&exporter.scrape(), true), &[MISSING]);

    // Another cluster's healthy exporter does not hide one that is down.
    let down = json!({ "series": r#"up{job="gpus",instance="other:9237"}"#, "values": "0x10" });
    assert_alerts(&[healthy, vec![down]].concat(), &[MISSING]);
    assert_alerts(&[], &[MISSING]);
}

#[apply(case)]
fn server_clock_that_runs_ahead_alerts() {
    let heartbeat = format!(r#"sql_gpu{{{TARGET},col="read_at",check_id="heartbeat"}}"#);
    let mut stored = ten_minutes_of(&[], true);
    stored.push(json!({ "series": heartbeat, "values": "86400x10" }));
    assert_alerts(&stored, &[STALE]);
}

#[apply(case)]
fn prometheus_takes_the_configuration() {
    let configuration = &recipe(HEADING, "yaml")[1];
    assert_has!(promtool(&["check", "config"], configuration), "4 rules found");
    assert_has!(configuration, "job_name: gpus\n");
}

#[apply(case)]
fn sql_exporter_serves_the_metrics() {
    let host = Host::new(&gpus(1));
    let server = Server::on(&host);
    let exporter = Exporter::start(&server, SUPERUSER);
    let is_it =
        |line: &str| line.contains(r#"name="temperature_celsius",pci_bus_id="0000:1a:00.0""#) && line.ends_with(" 41");
    eventually("the exporter serves the temperature", || page_at(exporter.port).lines().any(is_it));
}

#[apply(case)]
fn text_passes_promtool_and_goes_through_node_exporter() {
    let (host, folder, port) = (Host::new(&gpus(2)), new_folder(), free_port());
    host.set("gpus/0/fan", 30).set("gpus/0/nvlinks", json!(["switch"])).set("gpus/1/faults/handle", code(15));
    let line = replaced(&recipe("Graph", "sh")[0], "/var/lib/prometheus/node-exporter", folder.to_str().unwrap());
    let probe = format!("{} --config {}", built("gpu-probe").display(), host.conf_file().display());
    run(as_server_user("sh").arg("-c").arg(replaced(&line, "gpu-probe", &probe)));
    let text = fs::File::open(folder.join("gpu.prom")).unwrap();
    run(as_server_user(unpacked("usr/bin/promtool")).args(["check", "metrics"]).stdin(text));

    let mut command = as_server_user(unpacked("usr/bin/prometheus-node-exporter"));
    command
        .args(["--collector.disable-defaults", "--collector.textfile", "--collector.textfile.directory"])
        .arg(&folder);
    let _daemon = Daemon::start(command.arg(format!("--web.listen-address=127.0.0.1:{port}")), &folder.join("log"));
    eventually("the exporter listens", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
    assert_has!(
        page_at(port),
        "node_textfile_scrape_error 0",
        r#"pci_bus_id="0000:1b:00.0",uuid=""} 0"#,
        "# TYPE gpu_pcie_replays_total counter"
    );
}

#[apply(case)]
fn rising_counter_and_stopped_sampler_alert() {
    let host = Host::new(&gpus(2));
    let server = Server::on(&host);
    let mut db = server.db();
    db.rows("CREATE EXTENSION gpu_history");
    let exporter = Exporter::start(&server, SUPERUSER);
    let assert_history_alerts = |check_ids: &[&str], alerts: &[&str]| {
        let mut stored = Vec::new();
        eventually(&format!("the exporter serves {check_ids:?}"), || {
            let page = page_at(exporter.port);
            let own = page.lines().filter(|line| line.starts_with("sql_gpu_history{"));
            stored = own.filter_map(|line| line.strip_suffix(" 1")).map(String::from).collect();
            stored.len() == check_ids.len() && stored.iter().zip(check_ids).all(|(series, id)| series.contains(id))
        });
        let series = |name: &String| json!({ "series": name.replace("hostname=\"\",", ""), "values": "1x10" });
        let healthy = ten_minutes_of(&exporter.await_problems(&[]), false);
        assert_alerts(&[healthy, stored.iter().map(series).collect()].concat(), alerts);
    };
    assert_history_alerts(&["stopped"], &[r#"{alertname="GpuHistoryProblem", check_id="the sampler has stopped"}"#]);
    db.rows("SELECT gpu_history.take_sample()");
    assert_history_alerts(&[], &[]);
    host.set("gpus/1/pcie_replays", 50_000);
    db.rows("SELECT gpu_history.take_sample()");
    let rising = r#"{alertname="GpuHistoryProblem", hostname="localhost", check_id="pcie_replays_total is rising"}"#;
    assert_history_alerts(&["pcie_replays_total"], &[rising]);
    db.rows("SELECT gpu_config.fence('0000:1b:00.0')");
    assert_history_alerts(&[], &[]);
}
