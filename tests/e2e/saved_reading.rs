//! Judges a reading that is kept in a file, which shows that judging needs nothing else of the host.

use std::fs;
use std::path::PathBuf;

use clap::Parser;
use gpu_probe::assess::{Caller, judge, report};
use gpu_probe::checks::accepted::Accepted;
use gpu_probe::read;
use gpu_probe::reading::Reading;
use gpu_probe::request::Request;
use gpu_probe::settings::{Flags, Settings};

#[derive(Parser)]
struct Arguments {
    file: PathBuf,
    /// Read the host into the file first
    #[arg(long)]
    save: bool,
    #[command(flatten)]
    flags: Flags,
}

fn main() {
    let Arguments { file, save, flags } = Arguments::parse();
    let (request, settings) = (&Request::Checks, Settings::resolve(&flags).unwrap());
    let reading: Reading = if save {
        read::host(request, &settings, None, Default::default()).0
    } else {
        serde_json::from_slice(&fs::read(&file).unwrap()).unwrap()
    };
    fs::write(file, serde_json::to_vec(&reading).unwrap()).unwrap();
    let caller = Caller { request, settings: &settings, accepted: &Accepted::default(), environment: &|_| None };
    println!("{}", serde_json::json!(report(&judge(&reading, &caller), &caller)));
}
