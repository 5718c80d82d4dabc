//! A connection that gives rows as text and keeps the server's warnings.

use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use postgres::error::DbError;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};

/// A caller's settings that change how SQL is read, planned or stored. No answer may depend on them.
const HOSTILE_SETTINGS: [(&str, &str); 19] = [
    ("array_nulls", "off"),
    ("backslash_quote", "off"),
    ("DateStyle", "German, DMY"),
    ("default_with_oids", "on"),
    ("enable_hashagg", "off"),
    ("enable_hashjoin", "off"),
    ("enable_material", "off"),
    ("extra_float_digits", "-10"),
    ("force_parallel_mode", "on"),
    ("gp_create_table_random_default_distribution", "on"),
    ("gp_default_storage_options", "compresstype=zlib,blocksize=65536"),
    ("IntervalStyle", "sql_standard"),
    ("operator_precedence_warning", "on"),
    ("plpgsql.extra_errors", "all"),
    ("plpgsql.variable_conflict", "use_column"),
    ("standard_conforming_strings", "off"),
    ("TimeZone", "Pacific/Chatham"),
    ("transform_null_equals", "on"),
    ("work_mem", "64kB"),
];

pub struct Db {
    pub client: Client,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Db {
    pub fn try_connect(
        socket_folder: &Path,
        port: u16,
        user: &str,
        database: &str,
        options: &str,
    ) -> Result<Db, postgres::Error> {
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        let heard = warnings.clone();
        let mut config = Config::new();
        config.host_path(socket_folder).port(port).user(user).dbname(database).options(options).notice_callback(
            move |notice| {
                if notice.severity() == "WARNING" {
                    heard.lock().unwrap().push(format!(
                        "{} HINT: {}",
                        notice.message(),
                        notice.hint().unwrap_or_default()
                    ));
                }
            },
        );
        let mut db = Db { client: config.connect(NoTls)?, warnings };
        if std::env::var_os("HOSTILE").is_some() && options.is_empty() {
            db.try_to_turn_hostile()?;
        }
        Ok(db)
    }

    /// Each of the settings that this server has.
    pub fn turn_hostile(&mut self) {
        self.try_to_turn_hostile().unwrap();
    }

    /// A test may crash the server while another thread connects.
    fn try_to_turn_hostile(&mut self) -> Result<(), postgres::Error> {
        let known = self.try_rows("SELECT name FROM pg_settings")?;
        for (name, value) in HOSTILE_SETTINGS {
            // From PostgreSQL 12 on, default_with_oids is hidden and cannot be turned on.
            if known.iter().any(|known| known == name) || name.contains('.') {
                self.try_rows(&format!("SET {name} = '{value}'"))?;
            }
        }
        self.warnings();
        Ok(())
    }

    pub fn try_rows(&mut self, sql: &str) -> Result<Vec<String>, postgres::Error> {
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|column| row.get(column).unwrap_or("null")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        };
        Ok(self.client.simple_query(sql)?.into_iter().filter_map(row).collect())
    }

    /// Columns are joined by `|`.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}\n{error:?}"),
        }
    }

    #[track_caller]
    pub fn one(&mut self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql}: {rows:?}");
        rows.remove(0)
    }

    /// The error, which must have this SQLSTATE.
    #[track_caller]
    pub fn fails(&mut self, sql: &str, sqlstate: &str) -> DbError {
        let error = self.try_rows(sql).expect_err(sql).as_db_error().unwrap().clone();
        assert_eq!(error.code().code(), sqlstate, "{sql}: {error}");
        error
    }

    /// Cancels as `pg_cancel_backend` does, with one signal. A client's request makes the server send two,
    /// and on a busy machine the second can cancel the next statement.
    pub fn canceller(&mut self) -> impl Fn() + use<> {
        let backend = Pid::from_raw(self.one("SELECT pg_backend_pid()").parse().unwrap());
        move || killpg(backend, Signal::SIGINT).unwrap()
    }

    /// Those since the last call.
    pub fn warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap())
    }

    /// The rows that gpu_configuration stores for a source.
    #[track_caller]
    pub fn listing(&mut self, source: &str) -> Vec<String> {
        self.rows(&format!("SELECT gpu_configuration('listing', {})", literal(source)));
        let rows = self.rows("SELECT hostname, gpu_descr FROM listing ORDER BY hostname, gpu_descr COLLATE \"C\"");
        self.rows("DROP TABLE listing");
        rows
    }
}

/// In the form that reads the same whatever `standard_conforming_strings` says.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\'', "''").replace('\\', r"\\"))
}

/// One line for each public function, and for each column of a public view.
pub const PUBLIC_OBJECTS: &str = r"
    WITH member AS (
        SELECT objid FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'gpu_config'))
    SELECT line FROM (
        SELECT 1 AS part, proname AS name, pronargs AS place,
               format('function %s(%s) returns %s', proname, pg_get_function_arguments(oid), pg_get_function_result(oid)) AS line
        FROM pg_proc WHERE oid IN (TABLE member)
        UNION ALL
        SELECT 2, relname, attnum, format('column %s.%s %s', relname, attname, atttypid::regtype)
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 WHERE c.oid IN (TABLE member)) objects
    WHERE name !~ '^_' ORDER BY part, name, place";

/// Everything that probes. It needs a table `baseline`, and the last two make `a` and `b`.
pub const READERS: [&str; 19] = [
    "gpu_config.devices",
    "gpu_config.hosts",
    "gpu_config.links",
    "gpu_config.processes",
    "gpu_config.problems",
    "gpu_config.checks",
    "gpu_config.device_details",
    "gpu_config.activity",
    "gpu_config.holders",
    "gpu_config.fences",
    "gpu_config.claims",
    "gpu_config.metrics",
    "gpu_config.host_settings",
    "gpu_config.summary()",
    "gpu_config.verify()",
    "gpu_config.verify_strict()",
    "gpu_config.changes('baseline')",
    "gpu_config.place_segments('a')",
    "gpu_configuration('b')",
];

/// Of one of `READERS`.
pub fn needs_the_driver(reader: &str) -> bool {
    !["gpu_config.host_settings", "gpu_config.claims"].contains(&reader)
}
