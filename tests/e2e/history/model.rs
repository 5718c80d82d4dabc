//! The views against a plain model, over seeded runs of samples, gaps, steps of the clock, faults, dumps and restores.

use std::collections::BTreeMap;

use fastrand::Rng;
use harness::host::{code, gpus};
use serde_json::{Value, json};

use super::{History, dump, restore, sample_at};

const CARDS: usize = 3;
const ROLES: [&str; 2] = ["ann", "bob"];
const HOUR: f64 = 3600.0;
const LONGEST_STEP: f64 = 900.0;
const KEPT_SAMPLES: f64 = 30.0 * HOUR;
const KEPT_SUMMARIES: f64 = 60.0 * HOUR;

#[derive(Clone, Copy, Default)]
struct Card {
    is_lost: bool,
    /// Of each role. 0 is no process.
    mib: [u64; 2],
    utilization: u32,
    /// None where it cannot be read.
    has_ecc_error: Option<bool>,
    replays: u32,
}

struct Sample {
    /// In seconds from the start.
    time: f64,
    /// Its clock was wrong, so the time before it is not counted.
    is_redated: bool,
    /// Those that answered.
    cards: [Option<Card>; CARDS],
}

/// By what they are of, such as "held 3600 2" for the second hour of the third card.
type Figures = BTreeMap<String, f64>;

fn add(figures: &mut Figures, name: String, amount: f64) {
    if amount > 0.0 {
        *figures.entry(name).or_default() += amount;
    }
}

fn hour_of(time: f64) -> f64 {
    (time / HOUR).floor() * HOUR
}

fn is_gap(earlier: &Sample, later: &Sample) -> bool {
    later.is_redated || !(0.0..=LONGEST_STEP).contains(&(later.time - earlier.time))
}

fn model_usage(samples: &[Sample], since: f64, figures: &mut Figures) {
    for (earlier, later) in samples.iter().zip(&samples[1..]).filter(|(earlier, later)| !is_gap(earlier, later)) {
        let turn = hour_of(later.time).max(earlier.time);
        for (hour, seconds) in [(hour_of(earlier.time), turn - earlier.time), (hour_of(later.time), later.time - turn)]
        {
            for number in (0..CARDS).filter(|&number| hour >= since && later.cards[number].is_some()) {
                let Some(card) = earlier.cards[number] else { continue };
                let all_mib: u64 = card.mib.iter().sum();
                let held = if all_mib > 0 { seconds } else { 0.0 };
                add(figures, format!("observed {hour} {number}"), seconds);
                add(figures, format!("held {hour} {number}"), held);
                add(figures, format!("idle {hour} {number}"), if card.utilization == 0 { held } else { 0.0 });
                add(figures, format!("busy {hour} {number}"), seconds * f64::from(card.utilization));
                for (role, mib) in ROLES.iter().zip(card.mib).filter(|(_, mib)| *mib > 0) {
                    add(figures, format!("{role} {hour} {number}"), seconds * mib as f64 / all_mib as f64);
                }
            }
        }
    }
}

fn model_rises(samples: &[Sample], now: f64, figures: &mut Figures) {
    let latest = samples.last().unwrap().time;
    for number in 0..CARDS {
        let read: Vec<(&Sample, Card)> =
            samples.iter().filter_map(|sample| Some((sample, sample.cards[number]?))).collect();
        for ((earlier, old), (later, new)) in read.iter().zip(read.iter().skip(1)) {
            let amount = f64::from(if new.replays < old.replays { new.replays } else { new.replays - old.replays });
            let is_spread = is_gap(earlier, later) && earlier.time < later.time;
            for (name, start) in [("day", now - 24.0 * HOUR), ("week", now - 168.0 * HOUR)] {
                let part = if is_spread { ((later.time - start) / (later.time - earlier.time)).min(1.0) } else { 1.0 };
                if later.time > start && later.time <= latest {
                    add(figures, format!("{name} {number}"), amount * part);
                }
            }
        }
    }
}

/// Only those that are open or that began within the retention, as the test asks for no others.
fn model_incidents(samples: &[Sample], since: f64, figures: &mut Figures) {
    for number in 0..CARDS {
        let mut open_since = None;
        for sample in samples {
            match (sample.cards[number].and_then(|card| card.has_ecc_error), open_since) {
                (Some(true), None) => open_since = Some(sample.time),
                (Some(false), Some(began)) => {
                    add(figures, format!("cleared {} {number}", f64::floor(began)), f64::from(began >= since));
                    open_since = None;
                }
                _ => {}
            }
        }
        if let Some(began) = open_since {
            add(figures, format!("open {} {number}", began.floor()), 1.0);
        }
    }
}

fn model(samples: &[Sample], now: f64) -> Figures {
    let (latest, previous) = (samples[samples.len() - 1].time, samples[samples.len().saturating_sub(2)].time);
    let trusted = if latest - previous > LONGEST_STEP { previous } else { latest };
    let (mut figures, since) = (Figures::new(), hour_of(trusted - KEPT_SUMMARIES));
    model_usage(samples, since, &mut figures);
    model_rises(samples, now, &mut figures);
    model_incidents(samples, since, &mut figures);
    for sample in samples.iter().filter(|sample| sample.time >= trusted - KEPT_SAMPLES) {
        for (number, card) in sample.cards.iter().enumerate().filter_map(|(number, card)| Some((number, (*card)?))) {
            add(&mut figures, format!("sampled {} {number}", sample.time.floor()), f64::from(card.utilization) + 1.0);
        }
    }
    figures
}

/// The same figures from the views. `@(time)` is in whole seconds from the start, and `#` is the card's number.
const FIGURES: [&str; 10] = [
    "'observed', @(hour), #, observed_seconds FROM gpu_history.device_usage",
    "'held', @(hour), #, held_seconds FROM gpu_history.device_usage",
    "'idle', @(hour), #, idle_held_seconds FROM gpu_history.device_usage",
    "'busy', @(hour), #, coalesce(observed_seconds * utilization_percent, 0) FROM gpu_history.device_usage",
    "usename, @(hour), #, device_seconds FROM gpu_history.role_usage",
    "'day', #, last_day FROM gpu_history.trends WHERE name = 'pcie_replays_total'",
    "'week', #, last_week FROM gpu_history.trends WHERE name = 'pcie_replays_total'",
    "'open', @(first_seen), #, 1 FROM gpu_history.incidents WHERE check_id = 'ecc_uncorrectable' AND cleared_at IS NULL",
    "'cleared', @(first_seen), #, 1 FROM gpu_history.incidents WHERE check_id = 'ecc_uncorrectable' AND cleared_at IS NOT NULL
         AND first_seen >= (SELECT summaries_since FROM gpu_history._clock)",
    "'sampled', @(taken), #, 100 * value + 1 FROM gpu_history.samples WHERE name = 'utilization_ratio'",
];

fn compare(history: &mut History, samples: &[Sample], context: &str) {
    let start = history.start.clone();
    history.db.rows(&format!(
        "BEGIN; CREATE FUNCTION pg_temp.seconds(timestamptz) RETURNS bigint LANGUAGE sql
         AS 'SELECT floor(extract(epoch FROM $1 - {start}))'"
    ));
    let now = history.db.one(&format!("SELECT extract(epoch FROM now() - {start})")).parse().unwrap();
    let mut seen = Figures::new();
    for query in FIGURES {
        for row in history
            .db
            .rows(&format!("SELECT {}", query.replace('@', "pg_temp.seconds").replace('#', "substr(uuid, 6, 1)")))
        {
            let (name, amount) = row.rsplit_once('|').unwrap();
            add(&mut seen, name.replace('|', " "), amount.parse().unwrap());
        }
    }
    history.db.rows("ROLLBACK");
    let expected = model(samples, now);
    for name in seen.keys().chain(expected.keys()) {
        let [seen, expected] = [&seen, &expected].map(|figures| figures.get(name).copied().unwrap_or(0.0));
        assert!((seen - expected).abs() < 0.011, "{context}: {name} is {seen}, where the model has {expected}");
    }
}

fn change(card: &mut Card, random: &mut Rng) {
    match random.u8(..12) {
        0 => card.is_lost = !card.is_lost && random.bool(),
        1 | 2 => card.has_ecc_error = [Some(true), Some(false), None][random.usize(..3)],
        3..=5 => card.mib[random.usize(..2)] = [0, 300, 15_000][random.usize(..3)],
        6 | 7 => card.utilization = [0, 40, 100][random.usize(..3)],
        8 | 9 => card.replays += random.u32(1..500),
        10 => card.replays /= 2,
        _ => card.is_lost = false,
    }
}

/// Shows the cards to the stand-in, and gives those that will answer. The last may be off the bus, or the driver down.
fn play(history: &History, cards: &[Card; CARDS], pids: &[Value], random: &mut Rng) -> [Option<Card>; CARDS] {
    let (present, is_unread) = (CARDS - usize::from(random.u8(..10) == 0), random.u8(..15) == 0);
    let mut scenario = gpus(present);
    for (gpu, card) in scenario["gpus"].as_array_mut().unwrap().iter_mut().zip(cards) {
        gpu["processes"] =
            pids.iter().zip(card.mib).filter(|(_, mib)| *mib > 0).map(|process| json!(process)).collect();
        (gpu["utilization"], gpu["pcie_replays"]) = (card.utilization.into(), card.replays.into());
        match card.has_ecc_error {
            Some(has_error) => gpu["ecc_errors"] = u8::from(has_error).into(),
            None => gpu["faults"]["ecc"] = code(999),
        }
        if card.is_lost {
            gpu["faults"]["handle"] = code(15);
        }
    }
    if is_unread {
        scenario["faults"]["init"] = code(18);
    }
    history.host.reset(&scenario);
    for pid in pids {
        history.host.show_process(pid.as_u64().unwrap() as u32);
    }
    std::array::from_fn(|number| Some(cards[number]).filter(|card| number < present && !is_unread && !card.is_lost))
}

fn run_with(seed: u64) {
    let (mut history, mut random) = (History::of(CARDS), Rng::with_seed(seed));
    history.db.rows(&format!("SELECT gpu_history.set_retention('{KEPT_SAMPLES} seconds', '{KEPT_SUMMARIES} seconds')"));
    let jobs = ROLES.map(|role| history.job(role, 0));
    let pids = Vec::from_iter(jobs.iter().map(|(_, process)| process[0].clone()));
    let (mut cards, mut samples) = ([Card::default(); CARDS], Vec::<Sample>::new());
    let mut take = |history: &mut History, random: &mut Rng, time: f64, is_redated: bool, told: f64| {
        cards.iter_mut().for_each(|card| change(card, random));
        let cards = play(history, &cards, &pids, random);
        sample_at(&mut history.db, &format!("{} + interval '{told} seconds'", history.start));
        Sample { time, is_redated, cards }
    };

    // It ends about now, which is 48 hours after the start.
    let mut time = -40.0 * HOUR + 0.25;
    for step in 0.. {
        let (last, is_steady) =
            (time, samples.len() > 1 && !is_gap(&samples[samples.len() - 2], &samples[samples.len() - 1]));
        // No two samples have the same time.
        time += 0.001;
        match random.u8(..20) {
            0..=2 => time += 60.0 * f64::from(random.u32(16..600)),
            3 if is_steady => time -= 60.0 * f64::from(random.u32(16..40)),
            4 if is_steady => {
                time += 60.0 * f64::from(random.u32(1..15));
                let wrong = last + 2.0 * 365.0 * 24.0 * HOUR * if random.bool() { 1.0 } else { -1.0 };
                samples.push(take(&mut history, &mut random, (last + time) / 2.0, true, wrong));
            }
            _ => time += 60.0 * f64::from(random.u32(1..15)),
        }
        if time > 47.0 * HOUR {
            return assert!(step > 50, "seed {seed} has only {step} steps");
        }
        samples.push(take(&mut history, &mut random, time, false, time));
        if random.u8(..40) == 0 {
            let database = history.db.one("SELECT current_database()");
            history.db = restore(&history.server, &dump(&history.server, &[&database]), &format!("restored_{step}"));
        }
        compare(&mut history, &samples, &format!("seed {seed}, step {step}"));
    }
}

#[apply(case)]
fn views_agree_with_a_plain_model() {
    (1..=3).for_each(run_with);
}
