//! Builds one engine's install script, its update scripts and the control file, and those of gpu_history.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the placeholders in the `\ir` lines stand for.
struct Places {
    engine: PathBuf,
    generated: PathBuf,
    migration: PathBuf,
}

pub fn write(engine: &Path, generated_sql: &Path, output: &Path) -> io::Result<()> {
    // Or the scripts of an earlier version would be installed too.
    if output.exists() {
        fs::remove_dir_all(output)?;
    }
    fs::create_dir_all(output)?;
    let control = fs::read_to_string("gpu_config.control")?.replace("@VERSION@", VERSION);
    fs::write(output.join("gpu_config.control"), control)?;

    let mut places = Places {
        engine: path::absolute(engine)?,
        generated: path::absolute(generated_sql)?,
        migration: PathBuf::new(),
    };
    fs::write(output.join(format!("gpu_config--{VERSION}.sql")), expand("sql/install.sql".as_ref(), &places)?)?;

    // Each is named after the release that it updates from.
    for migration in fs::read_dir("sql/migrations")? {
        places.migration = path::absolute(migration?.path())?;
        let release = places.migration.file_stem().unwrap_or_default().display();
        let script = expand("sql/update.sql".as_ref(), &places)?;
        fs::write(output.join(format!("gpu_config--{release}--{VERSION}.sql")), script)?;
    }
    write_history(&places, output)
}

/// An earlier release has an install script too, which makes the tables that its dumps fill.
fn write_history(places: &Places, output: &Path) -> io::Result<()> {
    let control = fs::read_to_string("history/gpu_history.control")?.replace("@VERSION@", VERSION);
    fs::write(output.join("gpu_history.control"), control)?;
    let write_script = |versions: &str, source: &Path| {
        fs::write(output.join(format!("gpu_history--{versions}.sql")), expand(source, places)?)
    };
    write_script(VERSION, "history/install.sql".as_ref())?;
    for folder in fs::read_dir("history/releases")? {
        let folder = folder?;
        let release = folder.file_name().display().to_string();
        write_script(&release, &folder.path().join("install.sql"))?;
        write_script(&format!("{release}--{VERSION}"), &folder.path().join("update.sql"))?;
    }
    Ok(())
}

/// Replaces each `\ir` line with the file that it names, as psql would.
fn expand(file: &Path, places: &Places) -> io::Result<String> {
    let source = fs::read_to_string(file).map_err(|error| io::Error::other(format!("{}: {error}", file.display())))?;
    let mut script = String::new();
    for line in source.lines() {
        if let Some(name) = line.strip_prefix("\\ir ") {
            let name = name
                .replace("@engine@", &places.engine.to_string_lossy())
                .replace("@generated@", &places.generated.to_string_lossy())
                .replace("@migration@", &places.migration.to_string_lossy());
            script += &expand(&file.with_file_name("").join(name), places)?;
        } else if !is_shell_comment(file, line) {
            script += line;
        }
        script.push('\n');
    }
    Ok(script)
}

/// Greenplum stores a command once for each table, and sends it with each query.
fn is_shell_comment(file: &Path, line: &str) -> bool {
    file.extension().is_some_and(|extension| extension == "sh") && line.trim_start().starts_with('#')
}
