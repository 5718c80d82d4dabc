//! The extension `gpu_history`. Samples come from the real views, at times that the tests choose.

mod claims;
mod clock;
mod dumps;
mod incidents;
mod keeping;
mod model;
mod privileges;
mod questions;
mod sums;
mod update;

use std::path::{Path, PathBuf};

use harness::db::Db;
use harness::host::{Host, gpus};
use harness::server::{SUPERUSER, Server};
use harness::workspace::{new_folder, run};
use serde_json::json;

/// Minutes count from here. It is a full hour, two days ago.
const START: &str = "(gpu_history._hour(now()) - interval '48 hours')";
const TAKE: &str = "SELECT gpu_history.take_sample()";
const VIEWS: [&str; 6] = ["device_usage", "role_usage", "incidents", "trends", "cards", "samples"];
const INCIDENTS: &str = "@first_seen @last_seen @cleared_at check_id serial";

fn everything(db: &mut Db) -> Vec<Vec<String>> {
    VIEWS.map(|view| db.rows(&format!("SELECT v::text FROM gpu_history.{view} v ORDER BY 1"))).into()
}

/// Restores a plain dump into a new database, and stops at any error.
fn restore(server: &Server, dump: &Path, database: &str) -> Db {
    server.db().rows(&format!("CREATE DATABASE {database} TEMPLATE template0"));
    run(server.tool("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-d", database, "-f"]).arg(dump));
    server.db_as(SUPERUSER, database)
}

fn dump(server: &Server, arguments: &[&str]) -> PathBuf {
    let file = new_folder().join("dump.sql");
    run(server.tool("pg_dump").args(arguments).arg("-f").arg(&file));
    file
}

/// What `take_sample` does, at this time.
pub fn sample_at(db: &mut Db, time: &str) {
    db.rows(&format!(
        "DO $$ DECLARE s record; BEGIN SELECT * INTO s FROM gpu_config._sample;
         PERFORM gpu_history._record({time}, s.host_keys, s.devices, s.holders, s.failures, s.passes); END $$"
    ));
}

struct History {
    host: Host,
    server: Server,
    db: Db,
    /// `START`, as it was when the test began.
    start: String,
}

impl History {
    fn of(count: usize) -> History {
        let host = Host::new(&gpus(count));
        let server = Server::on(&host);
        host.reload_on_configure(server.pid());
        let mut db = server.db();
        db.rows("CREATE EXTENSION gpu_history");
        let start = format!("to_timestamp({})", db.one(&format!("SELECT extract(epoch FROM {START})::bigint")));
        History { host, server, db, start }
    }

    fn sample(&mut self, minute: i64) {
        sample_at(&mut self.db, &format!("{} + {minute} * interval '1 minute'", self.start));
    }

    /// A session has the settings of its start.
    fn configure(&mut self, settings: &str) {
        self.host.configure(settings);
        self.db = self.server.db();
    }

    /// In the columns, `@name` is that time as a minute.
    fn rows(&mut self, columns: &str, from: &str) -> Vec<String> {
        let column = |name: &str| match name.strip_prefix('@') {
            Some(time) => format!("(extract(epoch FROM {time} - {}) / 60)::int", self.start),
            None => name.into(),
        };
        let columns: Vec<String> = columns.split(' ').map(column).collect();
        let order: Vec<String> = (1..=columns.len()).map(|place| place.to_string()).collect();
        self.db.rows(&format!("SELECT {} FROM gpu_history.{from} ORDER BY {}", columns.join(","), order.join(",")))
    }

    /// A session of a new role, and its entry for a device's processes.
    fn job(&mut self, role: &str, mib: u64) -> (Db, serde_json::Value) {
        self.db.rows(&format!("CREATE USER {role}"));
        let mut session = self.server.db_as(role, "postgres");
        let pid: u32 =
            session.one(&format!("SET application_name = '{role}_job'; SELECT pg_backend_pid()")).parse().unwrap();
        self.host.show_process(pid);
        (session, json!([pid, mib]))
    }
}
