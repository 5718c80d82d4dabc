//! What a DBA types.

use std::time::Duration;

use gpu_probe::model::bus_id::BusId;
use gpu_probe::settings::allowed::Allowed;
use gpu_probe::settings::excluded::Fences;
use gpu_probe::settings::{Machine, accepted, conf_line, duration, unquote};
use gpu_probe::settings::{conf_file, expected};

use crate::files;

/// Neither letter case, nor blanks around a value, may change what it means.
pub fn value(typed: &str) {
    if let Ok(id) = typed.parse::<BusId>() {
        assert_eq!(id.to_string().parse(), Ok(id));
    }
    let sloppy = format!(" {}\r\n", typed.to_ascii_uppercase());
    for (name, is_alone) in [("sdw1", false), ("mdw.example.com", true)] {
        let machine = Machine { name: name.into(), is_alone };
        assert_eq!(meanings(typed, &machine), meanings(&sloppy, &machine));
    }
}

/// What each setting makes of the value, if it takes it.
fn meanings(typed: &str, machine: &Machine) -> [Option<String>; 5] {
    let value = unquote(typed);
    let meanings = [
        Allowed::parse(value, machine).map(|allowed| format!("{allowed:?}")),
        Fences::parse(value, machine).map(|excluded| format!("{excluded:?}")),
        accepted::parse(value, machine).map(|accepted| format!("{accepted:?}")),
        expected::parse(value, machine).map(|count| format!("{count:?}")),
        duration(value, Duration::ZERO).map(|duration| format!("{duration:?}")),
    ];
    // An entry keeps its spelling for messages.
    meanings.map(|meaning| meaning.ok().map(|text| text.to_ascii_lowercase()))
}

pub fn conf_file(contents: &[u8]) {
    let text = String::from_utf8_lossy(contents);
    // Any text comes back from between quotes.
    let quoted = text.replace('\\', "\\\\").replace('\'', "''").replace('\n', "\\n");
    assert_eq!(conf_line::split(&format!("name = '{quoted}'")).1.as_deref(), Some(&*text));

    if !text.lines().any(includes_a_foreign_file) {
        files::write("conf/extra.conf", b"gpu_config.timeout = 5s\n");
        let _ = conf_file::read(&files::write("conf/main", contents), None);
    }
}

/// The fuzzer must not read this machine's own files.
fn includes_a_foreign_file(line: &str) -> bool {
    let (name, path) = conf_line::split(line);
    name.starts_with("include") && path.is_some_and(|path| path.starts_with('/') || path.contains(".."))
}
