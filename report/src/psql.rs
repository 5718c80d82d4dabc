//! One session of psql, which knows every way in which a user may want to connect.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, anyhow};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, Signal, signal};
use serde::de::DeserializeOwned;

/// No user's object may stand in for the server's own, and no setting may change how the rows are written.
const SETTINGS: &str = "SET search_path = pg_catalog, pg_temp; SET client_min_messages = error; SET TimeZone = UTC;
                        SET extra_float_digits = 0; SET client_encoding = UTF8;";
/// The server then ends our work even if psql is killed.
const WATCH_CLIENT: &str =
    "SELECT set_config(name, '1000', false) FROM pg_settings WHERE name = 'client_connection_check_interval';";
/// No row of JSON looks like this.
const END: &str = "end";

pub struct Psql {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

/// In the form that reads the same whatever the server's settings. A brace is written as its code, so that no text
/// can be taken for a placeholder of a query.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('{', r"\173"))
}

impl Psql {
    pub fn connect(dbname: Option<&str>) -> Result<Psql> {
        let beside = std::env::current_exe()?.with_file_name("psql");
        let program = which::which(beside).or_else(|_| which::which("psql"));
        let mut command = Command::new(program.context("psql is neither beside this program nor on PATH")?);
        command.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]);
        // With no terminal, psql would take our first line of SQL for the password.
        command.args(File::open("/dev/tty").is_err().then_some("--no-password"));
        command.args(dbname.map(|dbname| format!("--dbname={dbname}")));
        command.env("PGCLIENTENCODING", "UTF8").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // However this program ends, psql then cancels the work on the server. So it must outlive a closed terminal.
        // SAFETY: the calls only set flags of the new process.
        unsafe {
            command.pre_exec(|| {
                for fatal in [Signal::SIGHUP, Signal::SIGTERM, Signal::SIGQUIT] {
                    signal(fatal, SigHandler::SigIgn)?;
                }
                Ok(prctl::set_pdeathsig(Signal::SIGINT)?)
            })
        };
        let mut process = command.spawn().context("psql could not be started")?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).context("psql has no pipes")?;
        let mut psql = Psql { process, input, output: BufReader::new(output) };
        psql.run(&format!("{SETTINGS}\n{WATCH_CLIENT}")).context("could not connect")?;
        Ok(psql)
    }

    /// Drops whatever the statements give.
    pub fn run(&mut self, statements: &str) -> Result<()> {
        self.exchange(statements, |_| Ok(()))
    }

    pub fn rows<T: DeserializeOwned>(&mut self, query: &str) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.exchange(&format!("SELECT row_to_json(answer) FROM ({query}) answer;"), |line| {
            rows.push(serde_json::from_str(line).with_context(|| format!("the server gave the odd row {line}"))?);
            Ok(())
        })?;
        Ok(rows)
    }

    pub fn row<T: DeserializeOwned>(&mut self, query: &str) -> Result<T> {
        self.rows(query)?.pop().context("the server gave no row")
    }

    fn exchange(&mut self, statements: &str, mut take_line: impl FnMut(&str) -> Result<()>) -> Result<()> {
        // If psql has ended, its message says why.
        let _ = writeln!(self.input, "{statements}\n\\echo {END}");
        for line in (&mut self.output).lines() {
            match line?.as_str() {
                END => return Ok(()),
                line => take_line(line)?,
            }
        }
        let mut message = Vec::new();
        self.process.stderr.take().map(|mut errors| errors.read_to_end(&mut message));
        let message = String::from_utf8_lossy(&message);
        // What follows is the place in the extension's code.
        Err(anyhow!("{}", message.split("\nCONTEXT:").next().unwrap_or_default().trim()))
    }
}
