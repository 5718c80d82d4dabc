//! Writes the files that are made from the source, so that each fact is stated once.

mod scripts;
mod tables;

use std::path::PathBuf;
use std::{fs, io};

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use gpu_probe::cli::Cli;

#[derive(Parser)]
struct Arguments {
    /// Gets the man pages, the shell completions, and for each engine a folder of scripts
    output: PathBuf,
    /// The folder of each engine. Run this from the repository's root
    engines: Vec<PathBuf>,
}

fn main() -> io::Result<()> {
    let Arguments { output, engines } = Arguments::parse();
    fs::create_dir_all(&output)?;
    clap_mangen::generate_to(Cli::command(), &output)?;
    clap_mangen::generate_to(gpu_report::cli::Cli::command(), &output)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut Cli::command(), "gpu-probe", &output)?;
    }
    let generated_sql = output.join("tables.sql");
    fs::write(&generated_sql, tables::sql())?;
    for engine in engines {
        scripts::write(&engine, &generated_sql, &output.join(engine.file_name().unwrap_or_default()))?;
    }
    Ok(())
}
