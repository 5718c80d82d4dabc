//! The manual's questions, and the dashboard's.

use std::fs;

use harness::five_hosts::FiveHosts;
use harness::workspace::{repository, run, target};
use serde_json::{Value, json};

use super::{History, sample_at};
use crate::manual;

const QUESTIONS: [&str; 6] = ["How busy", "Who used", "What is held", "Do we need", "When did", "Is it getting"];

/// As a block of the manual.
fn answer(history: &History, question: &str) -> String {
    let answer = run(history.server.tool("psql").arg("-Xc").arg(&manual::recipe_on("history.md", question, "sql")[0]));
    let lines: Vec<&str> = answer.lines().map(str::trim_end).take_while(|line| !line.starts_with('(')).collect();
    assert!(lines.len() > 2, "{question}");
    format!("```text\n{}\n```\n", lines.join("\n"))
}

#[apply(case)]
fn manual_shows_the_real_answers() {
    let mut history = History::of(2);
    let [(_ann, of_ann), (_bob, of_bob)] = [("ann", 12_000), ("bob", 4096)].map(|(role, mib)| history.job(role, mib));
    // The day starts at a full hour, and the last questions look back from now.
    for quarter in 0..=96 {
        let bob_is_there = (32..64).contains(&quarter);
        history
            .host
            .set("gpus/0/processes", json!([of_ann]))
            .set("gpus/0/utilization", 90)
            .set("gpus/0/energy", quarter * 200_000_000_i64);
        history
            .host
            .set("gpus/1/processes", if bob_is_there { json!([of_bob]) } else { json!([]) })
            .set("gpus/1/utilization", 0);
        history.sample(15 * quarter);
    }
    let mut draft = QUESTIONS[..4].iter().map(|question| answer(&history, question)).collect::<String>();
    for (age, path, value) in [
        ("3 hours", "corrected_errors", 900),
        ("100 minutes", "ecc_errors", 1),
        ("30 minutes", "corrected_errors", 5000),
    ] {
        sample_at(&mut history.db, &format!("now() - interval '{age}' - interval '1 second'"));
        history.host.set(&format!("gpus/1/{path}"), value);
        sample_at(&mut history.db, &format!("now() - interval '{age}'"));
    }
    draft.extend(QUESTIONS[4..].iter().map(|question| answer(&history, question)));
    fs::write(target().join("answers.md"), &draft).unwrap();
    for answer in draft.split_inclusive("\n```\n") {
        assert!(manual::page("history.md").contains(answer), "the manual lacks {answer}");
    }
}

#[apply(case)]
fn every_question_and_panel_runs(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("CREATE EXTENSION gpu_history");
    cluster.hosts[0].set("gpus/0/ecc_errors", 1).set("gpus/1/processes", json!([[4_000_001, 1]]));
    db.rows("SELECT gpu_history.take_sample()");
    db.rows("SELECT gpu_history.take_sample()");
    for question in QUESTIONS {
        db.rows(&manual::recipe_on("history.md", question, "sql")[0]);
    }
    let dashboard: Value =
        fs::read_to_string(repository().join("history/grafana-dashboard.json")).unwrap().parse().unwrap();
    let mut empty = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        let sql = with_macros_filled_in(panel["targets"][0]["rawSql"].as_str().unwrap());
        if db.rows(&sql).is_empty() {
            empty.push(sql);
        }
    }
    db.rows("DROP EXTENSION gpu_history");
    assert_eq!(empty, [""; 0]);
}

/// As Grafana's PostgreSQL data source does, for the last day.
fn with_macros_filled_in(sql: &str) -> String {
    let mut sql =
        sql.replace("$__timeGroupAlias(taken, $__interval)", r#"floor(extract(epoch from taken)/60)*60 AS "time""#);
    for column in ["taken", "hour"] {
        sql = sql
            .replace(&format!("$__timeFilter({column})"), &format!("{column} BETWEEN $__timeFrom() AND $__timeTo()"));
    }
    sql.replace("$__timeFrom()", "(now() - interval '1 day')").replace("$__timeTo()", "now()")
}
