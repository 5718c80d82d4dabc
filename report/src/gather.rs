//! Runs each step on the server, and reads only the documented views and functions.

mod card;
mod history;
mod session;

use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::Deserialize;
use session::{Name, Scope, Session, sql_array, sql_text};

use crate::cli::Asked;
use crate::data::{FORMAT, Report, Site, Test};
use crate::psql::literal;

/// Results that do not apply are counted, as a large cluster has some hundred thousand.
const CHECKS: &str = "
    SELECT CASE WHEN is_single THEN hostname END AS hostname, CASE WHEN is_single THEN uuid END AS uuid,
           CASE WHEN is_single THEN pci_bus_id END AS pci_bus_id, check_id, severity, outcome, observed, hint, count(*)
    FROM (SELECT *, outcome <> 'not_applicable' AS is_single FROM gpu_config.checks) checks
    WHERE outcome <> 'passed' AND {here} GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 ORDER BY 1, 3, 4, 7";
const DEVICES: &str = "
    SELECT hostname, kind, uuid, pci_bus_id, name, serial, driver_version, memory_total_bytes, allowed, status
    FROM gpu_config.devices WHERE {here} ORDER BY hostname, pci_bus_id, kind = 'partition', device_index";
const HOSTS: &str = "SELECT hostname, role, status FROM gpu_config.hosts WHERE {hosts} ORDER BY 1";
const FENCES: &str = "
    SELECT *, extra ->> 'reason' AS reason, extra ->> 'fenced_at' AS fenced_at
    FROM gpu_config.fences WHERE {here} ORDER BY hostname, entry";
const SITE: &str = "
    SELECT (SELECT nullif(setting, '') FROM pg_settings WHERE name = 'cluster_name') AS cluster_name,
           current_database() AS database, current_setting('port')::int AS port";
const MACHINE: &str = "SELECT machine_name AS name FROM gpu_config.host_settings WHERE hostname = 'localhost' AND machine_name IS NOT NULL LIMIT 1";
const COORDINATOR: &str = "SELECT hostname AS name FROM gpu_config.hosts WHERE role LIKE 'coordinator%'";
const LINKS: &str = "SELECT hostname, uuid, peer_uuid, link FROM gpu_config.links WHERE {hosts}";

pub fn report(dbname: Option<&str>, asked: Asked) -> Result<Report> {
    let (mut session, versions) = Session::open(dbname)?;
    session.scope = Scope::of_hosts(&mut session, asked.hosts.as_deref())?;
    let mut card = asked.device.as_deref().map(|typed| card::find(&mut session, typed)).transpose()?;
    if let Some(card) = &card {
        session.scope = Scope::of_card(card);
    }

    let mut tests = Vec::new();
    if asked.test.is_some() || asked.burn_in.is_some() {
        // A mistake in the arguments should not show only after the tests.
        verify(&mut session, &asked)?;
        tests = test(&mut session, &asked)?;
    }
    eprintln!("Verifying the hosts...");
    let verify_failures = verify(&mut session, &asked)?;
    eprintln!("Reading the devices and their checks...");
    let mut checks = session.read("gpu_config.checks", CHECKS)?;
    if let Some(card) = &mut card {
        card::complete(&mut session, card)?;
        card::count_what_its_fence_excuses(&mut session, card, &mut checks)?;
    }
    Ok(Report {
        format: FORMAT,
        made_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        versions,
        site: Some(site(&mut session)?),
        verify_failures,
        hosts: session.read("gpu_config.hosts", HOSTS)?,
        devices: session.read("gpu_config.devices", DEVICES)?,
        checks,
        fences: session.read("gpu_config.fences", FENCES)?,
        links: if asked.burn_in.is_some() && card.is_none() {
            session.read("gpu_config.links", LINKS)?
        } else {
            Vec::new()
        },
        history: history::read(&mut session, asked.days_of_history(), card.as_ref())?,
        kept: session.kept,
        tests,
        card,
        asked,
    })
}

fn site(session: &mut Session) -> Result<Site> {
    let mut machine: Option<Name> = session.read("gpu_config.host_settings", MACHINE)?.pop();
    if machine.is_none() {
        machine = session.read("gpu_config.hosts", COORDINATOR)?.pop();
    }
    Ok(Site { machine: machine.map(|Name { name }| name), ..session.psql.row(SITE)? })
}

/// The server catches the error, as psql would give it in the user's language.
fn verify(session: &mut Session, asked: &Asked) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Verdict {
        failures: String,
    }
    let arguments = [
        sql_text(asked.devices_per_host),
        sql_text(asked.model.as_ref()),
        sql_text(asked.min_memory_gib),
        sql_text(asked.min_driver.as_ref()),
        sql_array(session.scope.hosts.as_deref()),
    ];
    let block = format!(
        "DECLARE
             failures text := '';
         BEGIN
             BEGIN
                 PERFORM gpu_config.verify_strict({});
             EXCEPTION WHEN object_not_in_prerequisite_state THEN
                 GET STACKED DIAGNOSTICS failures = PG_EXCEPTION_DETAIL;
                 failures := coalesce(nullif(failures, ''), SQLERRM);
             END;
             PERFORM set_config('gpu_report.failures', failures, false);
         END",
        arguments.join(", ")
    );
    session.psql.run(&format!("DO {};", literal(&block))).context("verify_strict could not be run")?;
    let Verdict { failures } = session.psql.row("SELECT current_setting('gpu_report.failures') AS failures")?;
    Ok(failures.lines().map(String::from).collect())
}

/// The table is temporary, so it ends with the session, however that ends.
fn test(session: &mut Session, asked: &Asked) -> Result<Vec<Test>> {
    let (function, arguments) = match &asked.burn_in {
        Some(duration) => {
            eprintln!("Burning in for {duration}, and a minute or two more...");
            let milliseconds = humantime::parse_duration(duration)?.as_millis();
            let (hosts, device) = (session.scope.hosts.as_deref(), session.scope.pci_bus_id.as_ref());
            let (hosts, devices) = (sql_array(hosts), sql_array(device.map(std::slice::from_ref)));
            ("burn_in", format!("{milliseconds} * interval '1 ms', {hosts}, {devices}"))
        }
        None => {
            eprintln!("Testing the devices...");
            ("test_devices", sql_text(asked.test.as_ref()))
        }
    };
    let call = format!("SELECT gpu_config.{function}('pg_temp.gpu_report', {arguments});");
    session.psql.run(&call).with_context(|| format!("{function} could not be run"))?;
    // A row with no bus id says that the host could not be tested.
    let query = "SELECT * FROM pg_temp.gpu_report WHERE {here} OR ({hosts} AND pci_bus_id IS NULL) ORDER BY hostname, pci_bus_id, uuid";
    session.psql.rows(&session.scope.fill_in(query))
}
