//! Seeded random hosts, read by the real probe and placed by the real SQL.

use std::collections::BTreeMap;

use fastrand::Rng;
use harness::db::{Db, literal};
use harness::host::{Host, code, finish, gpus_of_host, mig_uuid, uuid_on_host};
use harness::server::Server;
use serde_json::{Value, json};

const QUANTITIES: [Option<f64>; 6] = [None, Some(0.25), Some(0.3), Some(1.0), Some(2.0), Some(3.0)];

/// What the test knows of a GPU or MIG instance that may be assigned.
#[derive(Debug)]
struct Unit {
    uuid: String,
    /// Units with the same one share their memory.
    memory: String,
    is_exclusive: bool,
    is_impaired: bool,
}

struct RandomHost {
    host: Host,
    visible_devices: String,
    usable: Vec<Unit>,
}

fn random_host(number: usize, random: &mut Rng) -> RandomHost {
    let count = random.usize(0..7);
    let host = Host::new(&gpus_of_host(number, count));
    let (mut usable, mut visible, mut fenced) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..count {
        let uuid = uuid_on_host(number, index);
        let set = |key: &str, value: Value| _ = host.set(&format!("gpus/{index}/{key}"), value);
        let mut unit = Unit { uuid: uuid.clone(), memory: uuid.clone(), is_exclusive: false, is_impaired: false };
        match random.usize(..14) {
            0 => set("faults/handle", code(15)),
            // Hidden.
            1 => {}
            2 => {
                set("ecc_errors", json!(1));
                visible.push(uuid);
            }
            3 => {
                fenced.push(uuid.clone());
                visible.push(uuid);
            }
            4 => {
                let uuids = [0, 1].map(|place| mig_uuid(2 * index + place).replace("abcdef", &format!("{number:06x}")));
                let instances =
                    uuids.clone().map(|uuid| json!({ "name": "1c.2g.10gb", "uuid": uuid, "gpu_instance": 1 }));
                set("mig", json!(instances));
                usable.extend(uuids.clone().map(|uuid| Unit { uuid, memory: unit.memory.clone(), ..unit }));
                visible.extend(uuids);
            }
            kind => {
                (unit.is_exclusive, unit.is_impaired) = (kind == 5, kind == 6);
                set("compute_mode", json!(if unit.is_exclusive { 3 } else { 0 }));
                set("thermal_slowdown", json!(unit.is_impaired));
                usable.push(unit);
                visible.push(uuid);
            }
        }
    }
    host.configure(&format!("gpu_config.excluded_devices = '{}'", fenced.join(",")));
    RandomHost { host, visible_devices: visible.join(","), usable }
}

/// A row of a snapshot, in SQL.
fn host_report(number: usize, random_host: &RandomHost, segments: usize, stride: usize) -> String {
    let mut probe = random_host.host.command(&["report"]);
    let report = finish(probe.env("CUDA_VISIBLE_DEVICES", &random_host.visible_devices)).stdout;
    let node = |rank: usize| json!({ "dbid": rank, "content": rank * stride + 100 * number, "takes_work": true });
    let nodes: Value = (0..segments).map(node).collect();
    format!("ROW('{number}', '', '', '{nodes}', {})::gpu_config._host_report", literal(&report))
}

/// Each row's host, devices and memory fraction.
fn place(db: &mut Db, snapshot: &str, quantity: Option<f64>) -> Vec<(usize, Vec<String>, f64)> {
    let placed = db.one(&format!(
        "SELECT coalesce(gpu_config._placement(s, ARRAY(SELECT gpu_config._units(s, 'nvidia', NULL)), {}), '[]')
         FROM (SELECT ARRAY[{snapshot}] AS s) snapshot",
        json!(quantity)
    ));
    let mut rows = Vec::new();
    for row in placed.parse::<Value>().unwrap().as_array().unwrap() {
        let devices = row["visible_devices"].as_str().unwrap().split(',').map(String::from).collect();
        rows.push((
            row["hostname"].as_str().unwrap().parse().unwrap(),
            devices,
            row["memory_fraction"].as_f64().unwrap(),
        ));
    }
    rows
}

fn check_host(usable: &[Unit], segments: usize, quantity: Option<f64>, rows: &[(&[String], f64)]) {
    let context = format!("{segments} segments, {quantity:?} each, on {usable:?}: {rows:?}");
    let (mut loads, mut promised) = (vec![0; usable.len()], BTreeMap::<&str, f64>::new());
    for (devices, fraction) in rows {
        assert_eq!(devices.len(), quantity.unwrap_or(1.0).ceil() as usize, "{context}");
        for device in *devices {
            let place = usable.iter().position(|unit| unit.uuid == *device).expect(&context);
            loads[place] += 1;
            *promised.entry(&usable[place].memory).or_default() += fraction;
        }
    }
    assert!(promised.values().all(|share| *share < 0.900_001), "{context}");
    assert!(quantity.is_some() || promised.values().all(|share| *share > 0.899_9), "{context}");

    let turns = quantity.map_or(segments, |quantity| (1.0 / quantity) as usize);
    let seats: usize = usable.iter().map(|unit| if unit.is_exclusive { 1 } else { turns }).sum();
    let whole_gpus = usable.iter().filter(|unit| unit.uuid == unit.memory).count();
    let fitting = match quantity {
        Some(quantity) if quantity > 1.0 => whole_gpus / quantity as usize,
        _ => seats,
    };
    assert_eq!(rows.len(), segments.min(fitting), "{context}");

    for (unit, load) in usable.iter().zip(&loads) {
        assert!(!unit.is_exclusive || *load <= 1, "{context}");
        for (other, other_load) in usable.iter().zip(&loads) {
            let are_equal = (unit.is_exclusive, unit.is_impaired) == (other.is_exclusive, other.is_impaired);
            assert!(!are_equal || load - other_load <= 1, "{context}");
            let is_passed_over = unit.is_impaired && *load > 0 && !other.is_impaired && *other_load == 0;
            assert!(!is_passed_over || other.uuid != other.memory, "{context}");
        }
    }
}

#[apply(case)]
fn only_usable_devices_each_promised_once_and_evenly() {
    let (_host, server) = super::server(0);
    let (mut db, mut random) = (server.db(), Rng::with_seed(2));
    for _ in 0..25 {
        let hosts: Vec<_> = (0..3).map(|number| (random_host(number, &mut random), random.usize(1..12))).collect();
        let mut reports = Vec::new();
        for (number, (host, segments)) in hosts.iter().enumerate() {
            reports.push(host_report(number, host, *segments, random.usize(1..5)));
        }
        for quantity in QUANTITIES {
            let rows = place(&mut db, &reports.join(","), quantity);
            for (number, (host, segments)) in hosts.iter().enumerate() {
                let own: Vec<_> = rows.iter().filter(|row| row.0 == number).map(|row| (&row.1[..], row.2)).collect();
                check_host(&host.usable, *segments, quantity, &own);
            }
        }
    }
}

#[apply(case)]
fn set_visible_devices_accepts_every_row() {
    let (mut random, mut accepted) = (Rng::with_seed(3), 0);
    for _ in 0..6 {
        let RandomHost { host, visible_devices, .. } = random_host(0, &mut random);
        let server = Server::with_environment(&host, &[("CUDA_VISIBLE_DEVICES", &visible_devices)]);
        let mut db = server.db();
        let snapshot = host_report(0, &RandomHost { host, visible_devices, usable: Vec::new() }, 8, 1);
        for quantity in [None, Some(2.0)] {
            for (_, devices, _) in place(&mut db, &snapshot, quantity) {
                let ids = format!("{{{}}}", devices.join(","));
                db.rows(&format!("SELECT gpu_config.set_visible_devices('nvidia', '{ids}')"));
                assert_eq!(db.one("SELECT gpu_config.visible_devices('nvidia')"), ids);
                accepted += 1;
            }
        }
    }
    assert!(accepted > 20);
}
