//! The manual's reference pages cannot drift from the product.

use std::fs;

use gpu_probe::checks::{self, Check};
use gpu_probe::model::metric::Metric;
use gpu_probe::model::problem::{Effect, Severity};
use gpu_probe::settings::DEFINITIONS;
use harness::workspace::{repository, target};
use strum::VariantArray;

use crate::manual::{page, pages_in};

const HEADINGS: [(Effect, &str); 7] = [
    (Effect::NoWork, "No work can run"),
    (Effect::Untrusted, "Results cannot be trusted"),
    (Effect::Impaired, "Impaired"),
    (Effect::Notice, "Worth a look"),
    (Effect::NotKnown, "Not known"),
    (Effect::Unread, "The host was not read"),
    (Effect::Shortfall, "The host falls short"),
];

fn row(check: &Check) -> String {
    let severity = if check.severity == Severity::Error { "error" } else { "warning" };
    format!("| `{}` | {severity} | {} |\n", check.id, check.fails_when)
}

#[apply(case)]
fn list_of_checks_is_the_table_in_the_code() {
    let written = page("checks.md");
    let mut expected = written.split("\n## ").next().unwrap().to_string();
    for (effect, heading) in HEADINGS {
        expected += &format!("\n## {heading}\n\n| `check_id` | Severity | It fails when |\n|---|---|---|\n");
        expected.extend(checks::all().filter(|check| check.effect == effect).map(row));
    }
    let draft = target().join("checks.md");
    fs::write(&draft, &expected).unwrap();
    assert!(written == expected, "see: diff docs/checks.md {}", draft.display());
}

#[apply(case)]
fn every_column_has_its_type_and_meaning() {
    let interface = fs::read_to_string(repository().join("tests/interface.txt")).unwrap();
    let views = page("views.md");
    let section = |view: &str| views.split("\n## ").find(|text| text.starts_with(&format!("{view}\n"))).expect(view);
    let mut count = 0;
    for line in interface.lines().filter_map(|line| line.strip_prefix("column ")) {
        let (relation, rest) = line.split_once('.').unwrap();
        let (column, type_name) = rest.split_once(' ').unwrap();
        let text = match relation {
            // The page says once what these are.
            _ if ["hostname", "extra"].contains(&column) => continue,
            _ if ["uuid", "pci_bus_id"].contains(&column) && type_name == "text" => continue,
            "output_table" | "test_table" | "tested_table" => continue,
            "placement_table" => page("sql.md"),
            "processes" | "activity" => section("holders").into(),
            view => section(view).into(),
        };
        assert_has!(
            text,
            format!("| `{column}` | {} | ", type_name.replace("timestamp with time zone", "timestamptz"))
        );
        count += 1;
    }
    assert!(count > 100);
}

#[apply(case)]
fn list_of_metrics_is_the_table_in_the_code() {
    let list: String = Metric::VARIANTS.iter().map(|metric| format!("- `{metric}`: {}\n", metric.meaning())).collect();
    assert!(page("views.md").contains(&format!("\n\n{list}\n")), "views.md should have:\n{list}");
}

#[apply(case)]
fn every_setting_is_described() {
    for definition in DEFINITIONS {
        assert_has!(page("settings.md").replace("| [`", "| `"), format!("\n| `{}`", definition.name));
    }
}

#[apply(case)]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-").replace([',', '`', '.', '?', '\''], "")
    };
    for path in [pages_in("."), pages_in("docs"), pages_in("docs/contributing")].concat() {
        let text = fs::read_to_string(&path).unwrap();
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let other = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let other = fs::read(other).unwrap_or_else(|_| panic!("{path:?} links to {link}"));
            let other = String::from_utf8_lossy(&other);
            let has_heading = other.lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            assert!(wanted.is_empty() || has_heading, "{path:?} links to {link}");
        }
    }
}
