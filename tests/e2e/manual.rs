//! The manual's examples, and the right answer to each recipe.

use std::fs;
use std::path::PathBuf;

use harness::db::Db;
use harness::host::{Host, Run, code, finish};
use harness::server::Server;
use harness::workspace::{built, new_folder, repository};
use serde_json::json;

pub fn blocks(markdown: &str, language: &str) -> Vec<String> {
    let fence = format!("```{language}\n");
    markdown.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

/// Their recipes have tests of their own, which know the right answers.
const RECIPE_PAGES: [&str; 5] = ["accept.md", "history.md", "repair.md", "jobs.md", "monitoring.md"];

pub fn page(name: &str) -> String {
    fs::read_to_string(repository().join("docs").join(name)).unwrap()
}

/// The Markdown files of one folder of the repository.
pub fn pages_in(folder: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(repository().join(folder)).unwrap().map(|page| page.unwrap().path());
    let mut pages: Vec<_> = files.filter(|file| file.extension().is_some_and(|ending| ending == "md")).collect();
    pages.sort();
    pages
}

/// Those for users.
pub fn pages() -> Vec<PathBuf> {
    [vec![repository().join("README.md")], pages_in("docs")].concat()
}

/// The code blocks of the section whose heading starts so.
pub fn recipe(heading: &str, language: &str) -> Vec<String> {
    let name = RECIPE_PAGES.iter().find(|name| page(name).contains(&format!("\n## {heading}"))).expect(heading);
    recipe_on(name, heading, language)
}

/// Runs a line of the manual in a shell, where the server's programs are on PATH.
pub fn run_line(server: &Server, line: &str) -> Run {
    let mut shell = server.tool("/bin/sh");
    shell
        .env("PATH", format!("{}:{}:/usr/bin:/bin", server.bin.display(), built("").display()))
        .current_dir(new_folder());
    finish(shell.args(["-c", line]))
}

pub fn recipe_on(page_name: &str, heading: &str, language: &str) -> Vec<String> {
    blocks(page(page_name).split("\n## ").find(|section| section.starts_with(heading)).expect(heading), language)
}

pub fn lines_that_start(prefix: &str) -> Vec<String> {
    let manual: String = pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    manual.lines().filter(|line| line.starts_with(prefix)).map(String::from).collect()
}

/// The SQL of each page but the recipes. A block whose first line is `-- <engine> only.` is for that engine.
pub fn examples(engine: &str) -> Vec<Vec<String>> {
    let pages = pages().into_iter().filter(|page| !RECIPE_PAGES.iter().any(|name| page.ends_with(name)));
    let is_for_engine = |sql: &String| !sql.contains(" only.\n") || sql.starts_with(&format!("-- {engine} only."));
    let of_page = |page| blocks(&fs::read_to_string(page).unwrap(), "sql").into_iter().filter(is_for_engine).collect();
    let examples: Vec<Vec<String>> = pages.map(of_page).collect();
    assert!(examples.concat().len() >= 10);
    examples
}

/// Holds the rows of an example to what it must give on healthy hosts: four GPUs alone, or the 14 of the five hosts.
pub fn assert_right_rows(db: &mut Db, sql: &str, rows: &[String], devices: usize) {
    // A function that returns nothing gives one empty row.
    let rows: Vec<&str> = rows.iter().map(String::as_str).filter(|row| !row.is_empty()).collect();
    let mut count = |source: &str| db.one(&format!("SELECT count(*) FROM {source}")).parse::<usize>().unwrap();
    let is_right = if sql.contains("FROM host_gpu_mapping WHERE") {
        count("host_gpu_mapping") == devices
            && rows.len() == if devices == 4 { 0 } else { 2 }
            && rows.iter().all(|row| row.starts_with("phoenix1|device: "))
    } else if sql.contains("gpu_configuration('host_gpu_mapping_nvidia'") {
        count("host_gpu_mapping_nvidia WHERE gpu_descr LIKE 'GPU %'") == devices
    } else if sql.contains("TABLE segments_to_use") {
        count("segments_to_use") == 16
    } else if sql.contains("FROM tested") {
        rows.is_empty() && count("tested") == 4 * devices
    } else if sql.contains("FROM burned") {
        rows.len() == 1 && rows[0].contains(" 0 failed") && count("burned WHERE test = 'under_load'") == devices
    } else if sql.contains("summary()") {
        rows.last() == Some(&format!("In use/total: 0/{devices} (0.0%)").as_str())
    } else if sql.contains("verify(") {
        rows.len() == 1 && rows[0].starts_with("verified") && rows[0].ends_with(&format!("devices {devices}"))
    } else if sql.contains("SHOW gpu_config.max_age") {
        rows == ["0"]
    } else if sql.contains("set_visible_devices") {
        rows.last() == Some(&"{1}")
    } else {
        // An example that gives rows needs a case above.
        rows.is_empty()
    };
    assert!(is_right, "{sql}{rows:#?}");
}

/// One host with four GPUs and one segment, or the five hosts.
pub struct Site<'a> {
    pub hosts: &'a [Host],
    pub first_host: &'a str,
    pub connect: &'a dyn Fn() -> Db,
    /// Gives the pid of the session's process on the first host.
    pub pid_query: &'a str,
}

pub const RECIPES: [fn(&Site); 2] = [pick_segments, compare_drivers];
/// These need `pid_query`.
pub const RECIPES_WITH_A_HOLDER: [fn(&Site); 1] = [find_holder];

impl Site<'_> {
    fn alone_or_of_five<T>(&self, alone: T, of_five: T) -> T {
        if self.hosts.len() == 1 { alone } else { of_five }
    }

    fn break_first_host(&self) {
        self.hosts[0].set("faults/init", code(18));
    }
}

fn pick_segments(site: &Site) {
    let (mut db, sql) = ((site.connect)(), recipe("Pick", "sql").remove(0));
    assert_eq!(db.rows(&sql)[1..].len(), site.alone_or_of_five(1, 16));
    site.break_first_host();
    db.rows("DROP TABLE segments_to_use, placed_segments");
    assert_eq!(db.rows(&sql)[1..].len(), site.alone_or_of_five(0, 12));
    assert_has!(db.warnings()[0], site.first_host);

    site.hosts[0].set("faults", json!({})).configure("gpu_config.excluded_devices = '3'");
    let mut db = (site.connect)();
    db.rows("DROP TABLE segments_to_use, placed_segments");
    assert_eq!(db.rows(&sql)[1..].len(), site.alone_or_of_five(0, 12));
}

fn find_holder(site: &Site) {
    let (mut holder, mut db, sql) =
        ((site.connect)(), (site.connect)(), recipe_on("monitoring.md", "Find", "sql").remove(0));
    let pid: u32 = holder.one(site.pid_query).parse().unwrap();
    site.hosts[0].show_process(pid);
    site.hosts[0].set("gpus/1/processes", json!([[pid, 1]]));
    let found =
        format!("{}|GPU-b1fc40ca-c7c6-bc86-f20f-6e9a62cda3f8|{pid}|1048576|dba|{}", site.first_host, site.pid_query);
    assert_eq!(db.one(&sql), found);
    site.hosts.last().unwrap().set("faults/init", code(18));
    assert_eq!(db.rows(&sql), site.alone_or_of_five(vec![], vec![found]));
    assert_has!(db.warnings()[0], "does not match");
}

fn compare_drivers(site: &Site) {
    let (mut db, sql) = ((site.connect)(), recipe("Compare", "sql"));
    db.rows(&sql[0]);
    site.hosts.iter().for_each(|host| _ = host.set("driver", "550.54.14"));
    let mut count = |start: &str, end: &str| {
        let rows = db.rows(&sql[1]);
        (rows.iter().filter(|row| row.starts_with(start) && row.ends_with(end)).count(), rows.len())
    };
    let devices = site.alone_or_of_five(4, 14);
    assert_eq!(count("changed|", "|driver_version 535.104.05 -> 550.54.14"), (devices, devices));
    site.break_first_host();
    assert_eq!(count(&format!("unknown|{}", site.first_host), "driver_mismatch"), (4, devices));
}
