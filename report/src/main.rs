use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use gpu_report::cli::Cli;
use gpu_report::data::Report;
use gpu_report::{gather, output, page, verdict};

fn main() -> ExitCode {
    match run(&Cli::parse()) {
        Ok(is_accepted) => ExitCode::from(u8::from(!is_accepted)),
        Err(error) => {
            eprintln!("gpu-report: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(cli: &Cli) -> Result<bool> {
    // Before a burn-in, which may take hours.
    for path in cli.json.iter().chain([&cli.output]) {
        output::check(path)?;
    }
    let is_also_data = cli.json.iter().chain(&cli.from).any(|data| output::is_same_file(data, &cli.output));
    ensure!(!is_also_data, "{} is given both for the page and for the data", cli.output.display());
    let report = match &cli.from {
        Some(path) => Report::load(path)?,
        None => gather::report(cli.dbname.as_deref(), cli.asked.clone())?,
    };
    let faults = verdict::faults(&report);
    let page = page::draw(&report, &faults)?;
    if let Some(path) = &cli.json {
        output::write(path, &serde_json::to_vec(&report)?)?;
    }
    output::write(&cli.output, page.as_bytes())?;

    let mut lines = vec![if faults.is_empty() { "ACCEPTED" } else { "NOT ACCEPTED" }.to_string()];
    let uuids = report.uuids_by_place();
    for verdict::Fault { hostname, pci_bus_id, name, detail, hint, .. } in &faults {
        let card = uuids.get(&(hostname, *pci_bus_id)).map(|uuid| format!(" ({uuid})")).unwrap_or_default();
        let place = pci_bus_id.map_or(hostname.to_string(), |bus_id| format!("{hostname} {bus_id}"));
        lines.push(
            format!("  {place}: {name}: {detail}{card}. {}", hint.unwrap_or_default()).replace(char::is_control, "?"),
        );
    }
    // The verdict stands even if nobody reads it.
    let _ = writeln!(io::stdout(), "{}\nThe page is {}", lines.join("\n"), cli.output.display());
    Ok(faults.is_empty())
}
