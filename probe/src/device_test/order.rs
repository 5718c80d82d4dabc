//! What a caller wants tested, and how hard.

use std::time::Duration;

use serde::Deserialize;

use super::job::{BURN_IN_DURATIONS, TestLevel, TestLimits, Thoroughness};
use crate::settings::device_key::DeviceKey;

/// What comes before the order in the text of Greenplum's query.
const MARK: &str = "-- order: ";

#[derive(Clone)]
pub struct Order {
    pub thoroughness: Thoroughness,
    /// As typed, and as understood. With none, all devices are tested, but for the fenced ones.
    pub devices: Vec<(String, DeviceKey)>,
    /// It goes to several hosts, so this one may lack a device that it names.
    pub is_for_cluster: bool,
}

/// As `gpu_config.burn_in` writes it.
#[derive(Deserialize)]
struct FromSql {
    milliseconds: u64,
    devices: Option<Vec<String>>,
    /// The ids of the nodes that it is for, unless it is for all.
    nodes: Option<Vec<i32>>,
}

/// A bare number means seconds, as in the settings.
pub fn parse_duration(typed: &str) -> Result<Duration, String> {
    let typed = crate::settings::unquote(typed).to_ascii_lowercase();
    let with_unit = if typed.parse::<f64>().is_ok() { typed + "s" } else { typed };
    in_range(humantime::parse_duration(&with_unit).map_err(|error| error.to_string())?)
}

fn in_range(duration: Duration) -> Result<Duration, String> {
    if BURN_IN_DURATIONS.contains(&duration) { Ok(duration) } else { Err("a burn-in lasts from 1s to 24h".into()) }
}

pub fn parse_device(typed: &str) -> Result<(String, DeviceKey), String> {
    let typed = crate::settings::unquote(typed);
    Ok((typed.into(), DeviceKey::parse(typed).ok_or("it is not a UUID, a PCI bus id or an index")?))
}

impl Order {
    pub fn test(level: TestLevel) -> Order {
        Order { thoroughness: Thoroughness { level, load: None }, devices: Vec::new(), is_for_cluster: false }
    }

    pub fn burn_in(duration: Duration, devices: &[(String, DeviceKey)]) -> Order {
        let thoroughness = Thoroughness { level: TestLevel::Full, load: Some(duration) };
        Order { thoroughness, devices: devices.into(), is_for_cluster: false }
    }

    /// Nothing, if it is for other hosts. The command of a Greenplum table is fixed, so there `json` is empty, and the
    /// order is at the end of the query, which Greenplum puts into the environment.
    pub fn from_sql(json: &str) -> Result<Option<Order>, String> {
        let query = std::env::var("GP_QUERY_STRING").unwrap_or_default();
        let json = if json.is_empty() { query.rsplit_once(MARK).ok_or("the query has no order")?.1 } else { json };
        let FromSql { milliseconds, devices, nodes } = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let own_node = std::env::var("GP_SEGMENT_ID").ok().and_then(|id| id.parse().ok());
        if nodes.zip(own_node).is_some_and(|(nodes, own)| !nodes.contains(&own)) {
            return Ok(None);
        }
        let devices: Result<Vec<_>, _> = devices.iter().flatten().map(|device| parse_device(device)).collect();
        Ok(Some(Order {
            is_for_cluster: true,
            ..Order::burn_in(in_range(Duration::from_millis(milliseconds))?, &devices?)
        }))
    }

    /// The most that it takes beyond reading the host.
    pub fn time_limit(&self, timeout: Duration) -> Duration {
        TestLimits::of(self.thoroughness, timeout).total()
    }
}
