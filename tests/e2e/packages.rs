//! Installations outside the checkout. Most need `make package-check`, as they are slow or change this machine.

mod deb;
mod gppkg;
mod rpm;
mod source;
mod tarball;

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::greenplum_cluster::Greenplum;
use harness::host::{Host, finish, gpus};
use harness::release;
use harness::server::Server;
use harness::workspace::{new_folder, repository, run, skip};
use serde_json::Value;

use crate::manual;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn require_package_check() {
    if std::env::var_os("PACKAGE_CHECK").is_none() {
        skip("only under make package-check");
    }
}

/// A new folder with the packages, as a user has after a download.
fn downloads() -> PathBuf {
    let folder = new_folder();
    run(Command::new("cp").arg("-R").arg(repository().join("dist/.")).arg(&folder));
    folder
}

/// The one command of the manual that starts so, for this machine's architecture.
fn manuals_command(start: &str) -> String {
    let mut lines = manual::lines_that_start(start);
    lines.dedup();
    assert_eq!(lines.len(), 1, "{start}: {lines:?}");
    lines[0].replace("x86_64", ARCH)
}

/// Runs one of the packaging scripts that 0.1.0 had, in its own tree. Returns the folder of its packages.
fn package_first_release(script: &str, arguments: &[&str]) -> PathBuf {
    let tree = release::tree(release::FIRST);
    let mut command = Command::new(tree.join("packaging").join(script));
    command.current_dir(&tree).env_remove("CARGO_TARGET_DIR").env_remove("MAKEFLAGS");
    run(command.args(arguments).arg("0.1.0").arg(tree.join("target")));
    tree.join("dist")
}

/// On a server whose only host has two GPUs.
fn assert_main_job_runs(server: &Server) {
    let mut db = server.db();
    db.rows("CREATE EXTENSION gpu_config");
    assert_eq!(db.one("SELECT extversion FROM pg_extension WHERE extname = 'gpu_config'"), VERSION);
    assert_eq!(db.listing("").len(), 2);
    db.rows("CREATE EXTENSION gpu_history");
    db.rows("SELECT gpu_history.take_sample()");
    assert_eq!(db.one("SELECT count(*) FROM gpu_history.cards"), "2");
    let page = new_folder().join("page.html");
    assert_has!(run(server.tool("gpu-report").args(["--devices-per-host=2", "-o"]).arg(&page)), "ACCEPTED");
    assert_has!(fs::read_to_string(page).unwrap(), db.one("SELECT max(uuid) FROM gpu_config.devices"));
    let share = PathBuf::from(run(server.tool("pg_config").arg("--sharedir")).trim());
    assert!(share.join("gpu_config/grafana-dashboard.json").exists());
}

fn start_postgresql(bin: &Path) -> Server {
    let mut server = Server::prepare(bin, &Host::new(&gpus(2)));
    server.start();
    server
}

/// It may begin with the files of the first release, which has no `state_dir`.
fn start_greenplum(bin: &Path) -> Greenplum {
    Greenplum::start(bin, &[("sdw1", &Host::new(&gpus(2)).without_state_dir())], &[])
}

/// Whatever has one of our names.
fn traces(folders: &[&Path]) -> Vec<String> {
    let names = ["-regextype", "egrep", "-regex", ".*gpu[-_](config|history|probe|report)[^/]*"];
    let found = finish(Command::new("find").arg("-H").args(folders).args(names)).stdout;
    found.lines().map(String::from).collect()
}

#[apply(case)]
fn meta_json_has_the_version() {
    let meta: Value = fs::read_to_string(repository().join("META.json")).unwrap().parse().unwrap();
    assert_eq!([&meta["version"], &meta["provides"]["gpu_config"]["version"]], [VERSION; 2]);
}

#[apply(case)]
fn glibc_check_names_what_would_not_run() {
    let folder = new_folder();
    // Like gpu-report, it loads no library at run time.
    fs::write(folder.join("main.c"), "int main(void) { return 0; }").unwrap();
    let check = |linking: &str, glibc: &str| {
        run(Command::new("cc").current_dir(&folder).args([linking, "main.c", "-o", "program"]));
        finish(Command::new(repository().join("packaging/check-glibc")).arg(folder.join("program")).arg(glibc))
    };
    assert_eq!(check("-pie", "9.0").code, 0);
    for (linking, glibc, reason) in [("-pie", "2.0", "which is newer than 2.0"), ("-static", "9.0", "is static")] {
        let refusal = check(linking, glibc);
        assert_eq!(refusal.code, 1);
        assert_has!(refusal.stderr, reason);
    }
}
