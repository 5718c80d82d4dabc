//! Draws a report as one page of HTML. The modules below arrange the data, and the templates escape all of it.

mod charts;
mod findings;
mod map;
mod speeds;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use minijinja::{Environment, Value, context};
use serde::Serialize;

use crate::data::Report;
use crate::verdict::Fault;

const TEMPLATES: [(&str, &str); 7] = [
    ("base.html", include_str!("../templates/base.html")),
    ("cluster.html", include_str!("../templates/cluster.html")),
    ("card.html", include_str!("../templates/card.html")),
    ("parts.html", include_str!("../templates/parts.html")),
    ("speeds.html", include_str!("../templates/speeds.html")),
    ("history.html", include_str!("../templates/history.html")),
    ("style.css", include_str!("../templates/style.css")),
];

/// Checks or tests that were not run, for one reason.
#[derive(Default, Serialize)]
struct Gap<'a> {
    names: BTreeSet<&'a str>,
    hint: Option<&'a str>,
    /// The most devices or hosts that lack one of them.
    most: u64,
}

pub fn draw(report: &Report, faults: &[Fault]) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    templates.add_filter("known", |value: Value| if value.is_none() { "–".into() } else { value });
    templates.add_filter("gib", |bytes: Option<f64>| bytes.map(|bytes| format!("{:.1} GiB", bytes / 2_f64.powi(30))));
    templates
        .add_filter("digits", |number: Option<f64>, digits: usize| number.map(|number| format!("{number:.digits$}")));
    templates
        .add_filter("minute", |time: Option<&str>| time.map(|time| time.get(..16).unwrap_or(time).replace('T', " ")));
    let local_name = report.machine_of("localhost").to_string();
    templates.add_filter(
        "machine",
        move |name: Value| if name.as_str() == Some("localhost") { local_name.as_str().into() } else { name },
    );
    for (name, source) in TEMPLATES {
        templates.add_template(name, source)?;
    }

    let Report { made_at, versions, site, asked, devices, fences, history, card, kept, .. } = report;
    let periods = history.as_ref().map(|history| charts::use_over_time(&history.periods)).transpose()?;
    let page = context! {
        made_at, versions, site, asked, devices, fences, history, card, kept,
        days => asked.days_of_history(),
        is_artificial => devices.iter().any(|device| device.name.as_deref() == Some("Artificial")),
        map => map::of(report, faults),
        findings => findings::of(report, faults),
        incidents => findings::incidents(report),
        speeds => speeds::of(report)?,
        use_over_time => periods.map(Value::from_safe_string),
        accepted => Vec::from_iter(report.checks.iter().filter(|check| check.outcome == "accepted")),
        tests => if card.is_some() { &report.tests[..] } else { &[] },
        tests_passed => report.tests.iter().filter(|test| test.outcome == "passed").count(),
        gaps => gaps(report),
        unprobed => Vec::from_iter(report.hosts.iter().filter(|host| host.status == "not_probed")),
    };
    Ok(templates.get_template(if card.is_some() { "card.html" } else { "cluster.html" })?.render(page)?)
}

/// By their reason.
fn gaps(report: &Report) -> BTreeMap<&str, Gap<'_>> {
    let mut counts: BTreeMap<(&str, &str), (u64, Option<&str>)> = BTreeMap::new();
    for check in report.checks.iter().filter(|check| ["unknown", "not_applicable"].contains(&check.outcome.as_str())) {
        let (count, hint) = counts.entry((check.observed.as_deref().unwrap_or_default(), &check.check_id)).or_default();
        (*count, *hint) = (count.saturating_add(check.count), check.hint.as_deref());
    }
    for test in report.tests.iter().filter(|test| test.outcome == "skipped") {
        counts.entry((test.detail.as_deref().unwrap_or_default(), &test.test)).or_default().0 += 1;
    }
    let mut gaps: BTreeMap<&str, Gap> = BTreeMap::new();
    for ((reason, name), (count, hint)) in counts {
        let gap = gaps.entry(reason).or_default();
        gap.names.insert(name);
        (gap.most, gap.hint) = (gap.most.max(count), gap.hint.or(hint));
    }
    gaps
}
