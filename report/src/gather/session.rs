//! A connection that knows what its role may read, and which hosts or which card the page is about.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::data::{Card, Versions};
use crate::psql::{Psql, literal};

const OLDER_RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];

const EXTENSIONS: &str = "
    SELECT (SELECT extversion FROM pg_extension WHERE extname = 'gpu_config') AS gpu_config,
           EXISTS (SELECT 1 FROM pg_extension WHERE extname = 'gpu_history') AS has_history,
           substring(version() FROM '^(.*?)(?: on |$)') AS server";
const CLOSED_VIEWS: &str = "
    SELECT nspname || '.' || relname AS name FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname IN ('gpu_config', 'gpu_history') AND relkind = 'v'
      AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))";

pub struct Session {
    pub psql: Psql,
    pub scope: Scope,
    pub has_history: bool,
    /// The closed views that the page has needed.
    pub kept: Vec<String>,
    closed: Vec<String>,
}

#[derive(Deserialize)]
pub struct Name {
    pub name: String,
}

impl Session {
    pub fn open(dbname: Option<&str>) -> Result<(Session, Versions)> {
        #[derive(Deserialize)]
        struct Extensions {
            gpu_config: Option<String>,
            has_history: bool,
            server: String,
        }
        let mut psql = Psql::connect(dbname)?;
        let Extensions { gpu_config, has_history, server } = psql.row(EXTENSIONS)?;
        let Some(gpu_config) = gpu_config else {
            bail!("this database lacks the extension: run CREATE EXTENSION gpu_config, or name another with -d");
        };
        if OLDER_RELEASES.contains(&gpu_config.as_str()) {
            bail!("this database has gpu_config {gpu_config}: run ALTER EXTENSION gpu_config UPDATE");
        }
        let closed = psql.rows(CLOSED_VIEWS)?.into_iter().map(|Name { name }| name).collect();
        let session = Session { psql, scope: Scope::default(), has_history, kept: Vec::new(), closed };
        Ok((session, Versions { gpu_report: env!("CARGO_PKG_VERSION").into(), gpu_config, server }))
    }

    /// Gives no rows if the role may not read one of the `views`, which are parted by blanks.
    pub fn read<T: DeserializeOwned>(&mut self, views: &str, query: &str) -> Result<Vec<T>> {
        let Some(closed) = self.closed.iter().find(|closed| views.split(' ').any(|view| view == *closed)) else {
            return self.psql.rows(&self.scope.fill_in(query));
        };
        if !self.kept.contains(closed) {
            self.kept.push(closed.clone());
        }
        Ok(Vec::new())
    }
}

/// With neither, it is the whole cluster.
#[derive(Default)]
pub struct Scope {
    pub hosts: Option<Vec<String>>,
    pub pci_bus_id: Option<String>,
}

impl Scope {
    /// As in `verify_strict`, "localhost" also means a Citus coordinator.
    pub fn of_hosts(session: &mut Session, typed: Option<&[String]>) -> Result<Scope> {
        let Some(typed) = typed else { return Ok(Scope::default()) };
        let mut hosts: Vec<String> =
            typed.iter().filter(|host| !host.is_empty()).map(|host| host.to_ascii_lowercase()).collect();
        if let Some(local) = hosts.iter_mut().find(|host| *host == "localhost") {
            let query = "SELECT hostname AS name FROM gpu_config.hosts
                         WHERE lower(hostname) = 'localhost' OR (role LIKE 'coordinator%' AND status <> 'not_probed')
                         ORDER BY lower(hostname) = 'localhost'";
            if let Some(Name { name }) = session.read("gpu_config.hosts", query)?.pop() {
                *local = name.to_ascii_lowercase();
            }
        }
        Ok(Scope { hosts: Some(hosts), pci_bus_id: None })
    }

    /// A card that has no place matches no row.
    pub fn of_card(card: &Card) -> Scope {
        Scope {
            hosts: Some(vec![card.hostname.to_ascii_lowercase()]),
            pci_bus_id: Some(card.pci_bus_id.clone().unwrap_or_default()),
        }
    }

    /// `{hosts}` becomes the condition on a row's host, and `{here}` that on its host and its card.
    pub fn fill_in(&self, query: &str) -> String {
        let hosts = match &self.hosts {
            Some(hosts) => format!("lower(hostname COLLATE \"C\") = ANY ({})", sql_array(Some(hosts))),
            None => "true".into(),
        };
        let card = self.pci_bus_id.as_ref().map_or("true".into(), |bus_id| format!("pci_bus_id = {}", literal(bus_id)));
        query.replace("{hosts}", &hosts).replace("{here}", &format!("({hosts} AND {card})"))
    }
}

/// The server converts it to the type that it needs.
pub fn sql_text(value: Option<impl ToString>) -> String {
    value.map_or("NULL".into(), |value| literal(&value.to_string()))
}

pub fn sql_array(texts: Option<&[String]>) -> String {
    let literals = |texts: &[String]| texts.iter().map(|text| literal(text)).collect::<Vec<_>>().join(", ");
    texts.map_or("NULL".into(), |texts| format!("ARRAY[{}]::text[]", literals(texts)))
}
