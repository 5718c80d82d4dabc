//! Compares both NVIDIA back ends with nvidia-smi's CSV, which gpu-probe reads for one field only, and their health
//! with each other. Root does so as an ordinary user too. Then it runs the device test and a burn-in.

mod burn_in;
mod device_test;
mod health;
mod record;
mod runner;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Parser;
use comfy_table::{Table, presets};
use gpu_probe::model::bus_id::BusId;
use harness::host::columns;
use harness::timing::medians;
use harness::workspace::{new_folder, remove_scratch, write_script};
use runner::Runner;
use serde_json::Value;

const MIB: f64 = 1_048_576.0;

/// The report's key, nvidia-smi's field, and for a number its unit and how far it may be off,
/// beyond how far nvidia-smi's own reading moved meanwhile.
type Field = (&'static str, &'static str, Option<(f64, f64)>);

const FIELDS: [Field; 12] = [
    ("device_index", "index", None),
    ("uuid", "uuid", None),
    ("name", "name", None),
    ("pci_bus_id", "pci.bus_id", None),
    ("serial", "serial", None),
    ("compute_capability", "compute_cap", None),
    ("driver_version", "driver_version", None),
    ("memory_total_bytes", "memory.total", Some((MIB, 1.0))),
    ("memory_used_bytes", "memory.used", Some((MIB, 2.0))),
    ("utilization_percent", "utilization.gpu", Some((1.0, 10.0))),
    ("temperature_celsius", "temperature.gpu", Some((1.0, 3.0))),
    ("power_watts", "power.draw", Some((1.0, 15.0))),
];

#[derive(Parser)]
struct Arguments {
    /// The gpu-probe to check
    probe: PathBuf,
    /// The folder in which to save what each command printed
    fixtures: PathBuf,
}

fn output(program: &Path, arguments: &[&str]) -> String {
    String::from_utf8_lossy(&Command::new(program).args(arguments).output().expect("a program").stdout).into_owned()
}

/// Nothing, where the tool has no such field or value.
fn query(tool: &Path, index: usize, field: &str) -> Option<String> {
    let text =
        output(tool, &[&format!("--query-gpu={field}"), "--format=csv,noheader,nounits", "-i", &index.to_string()]);
    let text = text.trim();
    let is_known = !text.starts_with('[') && text != "N/A" && !text.contains("not a valid field");
    is_known.then(|| text.parse::<BusId>().map_or(text.into(), |bus_id| bus_id.to_string()))
}

struct Comparison {
    table: Table,
    differences: usize,
}

impl Comparison {
    /// The cells are nvidia-smi's, then each back end's.
    fn add(&mut self, what: &str, cells: [String; 3], slack: Option<f64>) {
        let is_same_word = |(expected, read): (&str, &str)| match (expected.parse::<f64>(), read.parse::<f64>(), slack)
        {
            (Ok(expected), Ok(read), Some(slack)) => (expected - read).abs() <= slack,
            _ => expected == read,
        };
        let is_near = |cell: &String| {
            let (expected, read) = (cells[0].split(' '), cell.split(' '));
            expected.clone().count() == read.clone().count() && expected.zip(read).all(is_same_word)
        };
        let agree = cells.iter().all(is_near);
        self.differences += usize::from(!agree);
        self.table.add_row(
            [if agree { "same" } else { "DIFFERS" }, what].into_iter().chain(cells.iter().map(String::as_str)),
        );
    }
}

fn compare(probe: &Runner, tool: &Path, listed: &str) -> Comparison {
    let mut comparison = Comparison { table: Table::new(), differences: 0 };
    comparison.table.load_style(presets::NOTHING).set_header([
        "",
        "FIELD",
        "NVIDIA-SMI",
        "NVML BACK END",
        "NVIDIA-SMI BACK END",
    ]);
    let read = |backend| probe.json(&["report", "--links", "--processes", "--backend", backend]);
    let count = listed.lines().filter(|line| line.starts_with("GPU ")).count();
    let before: Vec<_> = (0..count).map(|index| FIELDS.map(|(_, field, _)| query(tool, index, field))).collect();
    let reports = ["nvml", "nvidia-smi"].map(read);
    let whole = |report: &Value, index: usize| {
        let is_wanted = |device: &&Value| {
            device["family"] == "nvidia" && device["kind"] == "gpu" && device["device_index"] == index
        };
        report["devices"].as_array().into_iter().flatten().find(is_wanted).cloned().unwrap_or_default()
    };
    for (index, before) in before.into_iter().enumerate() {
        let devices = reports.each_ref().map(|report| whole(report, index));
        for ((key, field, number), before) in FIELDS.into_iter().zip(before) {
            let [nvml, smi] = devices.each_ref().map(|device| match (&device[key], number) {
                (Value::String(text), _) => text.clone(),
                (value, Some((unit, _))) if value.is_number() => {
                    format!("{:.1}", value.as_f64().unwrap_or_default() / unit)
                }
                (value, _) => value.to_string(),
            });
            let expected = query(tool, index, field).unwrap_or("null".into());
            let drift =
                before.and_then(|before| Some((before.parse::<f64>().ok()? - expected.parse::<f64>().ok()?).abs()));
            comparison.add(
                &format!("GPU {index} {field}"),
                [expected, nvml, smi],
                number.map(|(_, slack)| slack + drift.unwrap_or(0.0)),
            );
        }
        // The CSV has none of these, so the XML's reading stands as the expected one.
        for key in ["minor_number", "status", "in_use"] {
            let [nvml, smi] = devices.each_ref().map(|device| device[key].to_string());
            comparison.add(&format!("GPU {index} {key}"), [smi.clone(), nvml, smi], None);
        }
    }
    let [nvml, smi] = ["nvml", "nvidia-smi"].map(|source| probe.text(&["list", source]).trim_end().into());
    comparison.add("-L", [listed.trim_end().into(), nvml, smi], None);
    let sorted = |mut lines: Vec<String>| {
        lines.sort();
        lines.join("\n")
    };
    let [nvml, smi] = reports.each_ref().map(|report| sorted(columns(&report["processes"], "pid")));
    let pids = output(tool, &["--query-compute-apps=pid", "--format=csv,noheader"]);
    comparison.add("processes", [sorted(pids.lines().map(String::from).collect()), nvml, smi], None);
    for (list, keys) in [("links", "link"), ("problems", "check_id")] {
        let [nvml, smi] = reports.each_ref().map(|report| columns(&report[list], keys).join("\n"));
        comparison.add(list, [smi.clone(), nvml, smi], None);
    }
    comparison
}

fn print_timings(probe: &Path, tool: &Path) {
    let commands: [(&Path, &[&str]); 7] = [
        (tool, &["-L"]),
        (probe, &["list", "nvml"]),
        (probe, &["list", "nvidia-smi"]),
        (tool, &["-q", "-x"]),
        (probe, &["report"]),
        (probe, &["report", "--one-by-one"]),
        (probe, &["report", "--backend", "nvidia-smi"]),
    ];
    let record = new_folder().display().to_string();
    let mut runs = commands.map(|(program, arguments)| {
        let all = if program == probe { [arguments, &["--state-dir", &record]].concat() } else { arguments.to_vec() };
        move || drop(output(program, &all))
    });
    let times = medians(9, runs.each_mut().map(|run| run as &mut dyn FnMut()));
    for ((program, arguments), time) in commands.into_iter().zip(times) {
        let name = program.file_name().unwrap_or_default().display();
        println!("{time:9.1} ms  {:5.2} x nvidia-smi -L  {name} {}", time / times[0], arguments.join(" "));
    }
}

/// Gives the number of differences.
fn compare_as_one_user(probe: &Runner, tool: &Runner) -> usize {
    for arguments in [&["-q", "-x"][..], &["nvlink", "-s"], &["topo", "-m"]] {
        tool.text(arguments);
    }
    let mut comparison = compare(probe, &tool.program, &tool.text(&["-L"]));
    println!("Not applicable or unknown:");
    health::compare(probe, &mut comparison);
    let Comparison { table, differences } = comparison;
    println!(
        "\n{}\n\n{differences} differences. On a busy GPU, readings may differ only because they move.\n",
        table.trim_fmt()
    );
    differences
}

/// A program that runs the probe with a record of its own, so that the check leaves nothing in a real one.
fn with_own_record(probe: &Path) -> PathBuf {
    let folder = new_folder();
    write_script(
        &folder.join("gpu-probe"),
        &format!("exec '{}' --state-dir '{}' \"$@\"", probe.display(), folder.display()),
    );
    folder.join("gpu-probe")
}

fn main() -> ExitCode {
    let Arguments { probe, fixtures } = Arguments::parse();
    let tool = gpu_probe::worker::nvidia::smi::find();
    let listed = tool.as_ref().map(|tool| output(tool, &["-L"])).unwrap_or_default();
    let Some(tool) = tool.filter(|_| listed.contains("GPU 0: ")) else {
        println!("Checked nothing: there is no nvidia-smi, or it lists no GPU. {}", listed.trim());
        return ExitCode::FAILURE;
    };
    // The build may be in a folder that is closed to other users.
    let copy = new_folder().join("gpu-probe");
    fs::copy(&probe, &copy).expect("a copy of the probe");

    let is_root = nix::unistd::geteuid().is_root();
    if !is_root {
        println!("skipped: the comparison as root. Run this with sudo to get both.\n");
    }
    let users: &[(&str, bool)] = if is_root { &[("root", false), ("user", true)] } else { &[("user", false)] };
    let mut faults = 0;
    for &(user, is_nobody) in users {
        println!("As {user}:");
        let runner = |program: &Path| Runner { program: program.into(), is_nobody, fixtures: fixtures.join(user) };
        let probe = runner(&with_own_record(&copy));
        faults += compare_as_one_user(&probe, &runner(&tool)) + record::check(&probe);
        let tested = probe.json(&["report", "--test=quick"]);
        let failed = columns(&tested["tests"], "outcome").iter().filter(|outcome| *outcome == "failed").count();
        println!("{failed} rows of the quick device test failed.\n");
        faults += failed + burn_in::check(&probe);
    }
    print_timings(&probe, &tool);
    faults += record::check_runtime() + device_test::check(&with_own_record(&copy));
    remove_scratch();
    println!("The outputs are in {}.", fixtures.display());
    ExitCode::from(u8::from(faults > 0))
}
