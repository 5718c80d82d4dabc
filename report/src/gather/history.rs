//! What `gpu_history` has on the last days.

use anyhow::Result;
use serde::Deserialize;

use super::session::{Session, sql_text};
use crate::data::{Card, History, Trend};

/// The history's views need the privileges of what they record.
pub const SOURCES: &str = "gpu_config.metrics gpu_config.devices";

const PERIODS: &str = "
    SELECT start, start + {width} AS end, 100 * sum(held_seconds) / sum(observed_seconds) AS held_percent,
           sum(utilization_percent * observed_seconds) / sum(observed_seconds * (utilization_percent >= 0)::int) AS busy_percent
    FROM (SELECT *, floor(extract(epoch FROM hour) / {width}) * {width} AS start FROM gpu_history.device_usage) usage
    WHERE hour >= {since} AND observed_seconds > 0 AND {whose} GROUP BY start ORDER BY start";
const USERS: &str = "
    SELECT coalesce(usename, os_user) AS name, application_name, sum(device_seconds) / 3600 AS hours,
           sum(idle_held_seconds) / 3600 AS idle_hours, max(peak_memory_bytes) AS peak_memory_bytes
    FROM gpu_history.role_usage WHERE hour >= {since} AND {whose} GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2";
const INCIDENTS: &str = "
    SELECT hostname, pci_bus_id, check_id, first_seen, cleared_at, detail FROM gpu_history.incidents
    WHERE coalesce(cleared_at, last_seen) >= {since} AND {whose} ORDER BY cleared_at IS NOT NULL, first_seen DESC, 1, 2, 3";
const RISING: &str = "
    SELECT *, extract(epoch FROM (extra ->> 'risen_at')::timestamptz) AS at
    FROM gpu_history.trends WHERE is_rising AND {whose} ORDER BY hostname, uuid, name";
const BURN_INS: &str = "
    SELECT uuid, extract(epoch FROM (extra ->> 'burned_in_at')::timestamptz) AS at
    FROM gpu_config.metrics WHERE (extra ->> 'burned_in_at') IS NOT NULL";

pub fn read(session: &mut Session, days: u16, card: Option<&Card>) -> Result<Option<History>> {
    if !session.has_history {
        return Ok(None);
    }
    eprintln!("Reading the history...");
    // A chart has about as many bars as a week has hours.
    let width = (3600 * u32::from(days.div_ceil(7))).to_string();
    let since = format!("now() - {days} * interval '24 hours'");
    // A card's history follows it from place to place, and its vendor is shown every incident.
    let whose = card.map_or("{hosts}".into(), |card| format!("uuid = {}", sql_text(card.uuid.as_ref())));
    let incidents = if card.is_some() { INCIDENTS.replace("{since}", "'-infinity'") } else { INCIDENTS.into() };
    let filled = |query: &str| query.replace("{width}", &width).replace("{since}", &since).replace("{whose}", &whose);
    let mut users = Vec::new();
    if card.is_none() {
        users = session.read("gpu_config.activity gpu_history.role_usage", &filled(USERS))?;
    }
    Ok(Some(History {
        periods: session.read(&format!("{SOURCES} gpu_history.device_usage"), &filled(PERIODS))?,
        incidents: session.read("gpu_config.checks gpu_config.devices gpu_history.incidents", &filled(&incidents))?,
        rising: rising(session, &filled(RISING))?,
        users,
    }))
}

fn rising(session: &mut Session, query: &str) -> Result<Vec<Trend>> {
    #[derive(Deserialize)]
    struct Rise {
        #[serde(flatten)]
        trend: Trend,
        at: Option<f64>,
    }
    #[derive(Deserialize)]
    struct BurnIn {
        uuid: Option<String>,
        at: f64,
    }
    let rises: Vec<Rise> = session.read(&format!("{SOURCES} gpu_history.trends"), query)?;
    let passed: Vec<BurnIn> =
        if rises.is_empty() { Vec::new() } else { session.read("gpu_config.metrics", BURN_INS)? };
    let judge = |Rise { trend, at }| {
        let is_answered =
            passed.iter().any(|burn_in| burn_in.uuid == trend.uuid && at.is_some_and(|at: f64| at < burn_in.at));
        Trend { is_answered, ..trend }
    };
    Ok(rises.into_iter().map(judge).collect())
}
