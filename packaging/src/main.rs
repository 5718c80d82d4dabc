//! Writes the files that derive from gpu-probe's tables and flags, so that each fact has one source.

use std::path::PathBuf;
use std::{fs, io};

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use gpu_probe::cli::Cli;
use gpu_probe::family::Quantity;
use gpu_probe::report::FORMAT;
use gpu_probe::source::Source;
use serde_json::{Value, json};

#[derive(Parser)]
struct Arguments {
    /// Where to write sources.sql, the man pages and the shell completions
    folder: PathBuf,
}

fn main() -> io::Result<()> {
    let Arguments { folder } = Arguments::parse();
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("sources.sql"), sources_sql())?;
    clap_mangen::generate_to(Cli::command(), &folder)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut Cli::command(), "gpu-probe", &folder)?;
    }
    Ok(())
}

fn sources_sql() -> String {
    let rows: Vec<String> = Source::all().map(|(name, source)| source_row(name, source).to_string()).collect();
    format!(
        "-- Generated from gpu-probe's table of families.

CREATE FUNCTION gpu_config._report_format() RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT {FORMAT}';

CREATE FUNCTION gpu_config._sources()
RETURNS TABLE (name text, aliases jsonb, variable text, whole boolean, quantities jsonb)
LANGUAGE sql IMMUTABLE AS $sql$
SELECT * FROM json_to_recordset($json$[
{}
]$json$) AS source (name text, aliases jsonb, variable text, whole boolean, quantities jsonb)
$sql$;
",
        rows.join(",\n")
    )
}

/// Only a family has a variable and a quantity rule.
fn source_row(name: &str, source: Source) -> Value {
    let mut row = json!({ "name": name, "aliases": source.aliases() });
    if let Source::Family(family) = source {
        row["variable"] = family.variable.into();
        row["whole"] = matches!(family.quantity, Quantity::Whole).into();
        if let Quantity::OneOf(quantities) = family.quantity {
            row["quantities"] = quantities.into();
        }
    }
    row
}
