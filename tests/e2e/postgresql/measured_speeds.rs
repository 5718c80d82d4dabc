//! The medians of a burn-in, on what nvbandwidth measured on real machines.

use std::fs;

use harness::db::{Db, literal};
use harness::workspace::{repository, skip};
use serde_json::{Value, json};

use super::server;

/// The rows of one host's probe. With `is_sick`, all that its first GPU takes part in runs at half speed.
fn rows(cells: &[&str], is_sick: bool) -> Vec<Value> {
    let figures = |text: &str| Vec::from_iter(text.split_whitespace().map(|figure| figure.parse::<f64>().ok()));
    let row = |test: &str, link: f64, gpus: [usize; 2], speed: f64| {
        let value = if is_sick && gpus.contains(&0) { speed / 2.0 } else { speed };
        json!({ "test": test, "outcome": "passed", "value": value, "comparison": { "likeness": format!("{test} {link}") } })
    };
    let mut rows = Vec::new();
    for (gpu, (to_device, to_host)) in figures(cells[5]).into_iter().zip(figures(cells[6])).enumerate() {
        rows.push(row("bandwidth", 0.0, [gpu; 2], to_device.unwrap().min(to_host.unwrap())));
    }
    for (gpu, speed) in figures(cells[7]).into_iter().enumerate() {
        rows.extend(speed.map(|speed| row("memory_speed", 0.0, [gpu; 2], speed)));
    }
    for (from, line) in cells[8].split('/').enumerate() {
        for (to, speed) in figures(line).into_iter().enumerate() {
            let nvlinks = |speed: f64| if cells[1].contains("V100") { (speed / 24.0).round() } else { 0.0 };
            rows.extend(speed.map(|speed| row("peer_copy", nvlinks(speed), [from, to], speed)));
        }
    }
    rows
}

fn failures(db: &mut Db, hosts: [Vec<Value>; 3]) -> Vec<String> {
    db.rows(&format!(
        "SELECT DISTINCT (result).hostname, (result).test FROM gpu_config._judged_rows(ARRAY(
             SELECT ROW(place, NULL, NULL, NULL, jsonb_build_object('tests', tests))::gpu_config._host_report
             FROM jsonb_array_elements({}) WITH ORDINALITY AS host (tests, place)))
         WHERE (result).outcome = 'failed' ORDER BY 2",
        literal(&json!(hosts).to_string())
    ))
}

#[apply(case)]
fn each_machine_passes_beside_its_copies_and_fails_with_one_gpu_at_half_speed() {
    let Ok(table) = fs::read_to_string(repository().join("../shared/real-machines/copy-speeds.tsv")) else {
        skip("no ../shared/real-machines beside this checkout");
    };
    let (_host, server) = server(0);
    let mut db = server.db();
    let sound: Vec<&str> = table.lines().skip(1).filter(|line| !line.starts_with("ovh/t2-180")).collect();
    assert!(sound.len() > 160);
    for line in sound {
        let cells: Vec<&str> = line.split('\t').collect();
        assert_eq!(failures(&mut db, [false; 3].map(|is_sick| rows(&cells, is_sick))), [""; 0], "{line}");
        let measured = [(5, "1|bandwidth"), (7, "1|memory_speed"), (8, "1|peer_copy")];
        let expected = measured.into_iter().filter(|(cell, _)| !cells[*cell].is_empty()).map(|(_, failure)| failure);
        let found = failures(&mut db, [true, false, false].map(|is_sick| rows(&cells, is_sick)));
        assert_eq!(found, expected.collect::<Vec<_>>(), "{line}");
    }
}
