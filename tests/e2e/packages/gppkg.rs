//! The .gppkg, through Greenplum 6's own gppkg, on a cluster in which each host has a GPHOME of its own.

use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::greenplum_cluster::{self, Greenplum};
use harness::greenplum_tools;
use harness::host::{Host, gpus_of_host};
use harness::workspace::{Stage, as_server_user, new_folder, repository, run, skip, target, write_script};

use super::{VERSION, assert_main_job_runs, downloads, manuals_command, require_package_check, tarball, traces};
use crate::upgrade;

/// gppkg installs with dpkg where Python says "Ubuntu", and with rpm anywhere else.
const WITH_DPKG: &str = "Ubuntu";
const WITH_RPM: &str = "CentOS Linux";

/// `ssh [OPTION...] HOST COMMAND`: runs the command here, with that host's GPHOME.
const SSH: &str = r#"
shift $(($# - 2))
exec bash -c "$(printf %s "$2" | sed "s|[^ ]*/greenplum_path.sh|$(dirname "$0")/$1/greenplum_path.sh|")""#;

/// `scp FILE HOST:FILE`
const SCP: &str = r#"exec cp "$1" "${2#*:}""#;

/// A coordinator, and a host with a primary and another with its mirror.
struct Site {
    cluster: Greenplum,
    /// The coordinator's first.
    homes: Vec<PathBuf>,
    /// Holds the stand-ins for ssh and scp, and a link to each host's GPHOME.
    network: PathBuf,
    downloads: PathBuf,
}

/// gppkg runs as the servers' user, and needs that user to own GPHOME.
fn give_to_server_user(home: &Path) {
    let user = run(as_server_user("id").arg("-u"));
    run(Command::new("chown").args(["-R", user.trim()]).arg(home));
}

/// A copy of Greenplum that believes itself on this distribution, and reaches other hosts through `network` alone.
fn stage(distribution: &str, network: &Path) -> PathBuf {
    let pg_config = greenplum_cluster::pg_config();
    if !pg_config.with_file_name("gppkg").exists() {
        skip("only Greenplum 6 comes with gppkg");
    }
    let bin = Stage::of(&pg_config).bin;
    greenplum_tools::add_to(&bin);
    let home = bin.parent().unwrap();
    let pretence = format!("import platform\nplatform.linux_distribution = lambda: ('{distribution}', '', '')\n");
    fs::write(home.join("lib/python/sitecustomize.py"), pretence).unwrap();

    // gppkg looks for scp in a list of its own, and not on PATH.
    let module = home.join("lib/python/gppylib/commands/unix.py");
    let source = fs::read_to_string(&module).unwrap();
    let (before, after) = source.split_once("CMDPATH = [").unwrap();
    fs::write(&module, format!("{before}CMDPATH = ['{}', {after}", network.display())).unwrap();
    write_script(&network.join("ssh"), SSH);
    write_script(&network.join("scp"), SCP);

    give_to_server_user(home);
    home.into()
}

impl Site {
    fn start(distribution: &str) -> Site {
        require_package_check();
        let network = new_folder();
        let mut homes = vec![stage(distribution, &network)];
        let hosts = [1, 2].map(|number| Host::new(&gpus_of_host(number, 2)).without_state_dir());
        let seats = [("sdw1", &hosts[0]), ("sdw2", &hosts[1])];
        let cluster = Greenplum::start(&homes[0].join("bin"), &seats[..1], &seats[1..]);
        for (name, host) in seats {
            // This is where the host's segments look for gpu-probe. It becomes a whole GPHOME, made of links.
            let home = host.folder.join("gphome");
            fs::remove_dir_all(&home).unwrap();
            run(as_server_user("cp").arg("-Rs").arg(&homes[0]).arg(&home));
            symlink(&home, network.join(name)).unwrap();
            homes.push(home);
        }
        Site { cluster, homes, network, downloads: downloads() }
    }

    fn run(&self, command: &str) -> String {
        // dpkg wants the sbin folders, which every user of Ubuntu has on PATH.
        let script = format!("PATH={}:$PATH:/usr/sbin:/sbin\n{command}", self.network.display());
        run(greenplum_tools::command(&self.cluster, &script).current_dir(&self.downloads))
    }

    fn installed_packages(&self) -> Vec<String> {
        let output = self.run(&manuals_command("gppkg -q"));
        output.lines().filter(|line| line.starts_with("gpu_config")).map(String::from).collect()
    }

    fn assert_every_host_has_todays_probe(&self) {
        for home in &self.homes {
            assert_has!(run(Command::new(home.join("bin/gpu-probe")).arg("--version")), VERSION);
        }
    }

    /// Puts today's files among the downloads again, under a later version.
    fn download_later_version(&self, version: &str) {
        let files = target().join(format!("greenplum-{ARCH}"));
        for script in ["packaging/rpm", "packaging/gppkg"] {
            run(Command::new(repository().join(script)).current_dir(&self.downloads).args([version, ARCH]).arg(&files));
        }
    }
}

fn install_update_and_remove(distribution: &str, database_file: &str) {
    let site = Site::start(distribution);
    assert_has!(site.run(&manuals_command("gppkg -i")), "CREATE EXTENSION gpu_config");
    assert_eq!(site.installed_packages(), [format!("gpu_config-{VERSION}")]);
    site.assert_every_host_has_todays_probe();
    assert_has!(run(Command::new("ls").arg(site.homes[1].join("share/packages/database"))), database_file);
    assert_main_job_runs(&site.cluster.coordinator);

    site.download_later_version("99.0.0");
    assert_has!(site.run(&format!("gppkg -a -u dist/gpu_config-99.0.0-gp6-{ARCH}.gppkg")), "ALTER EXTENSION");
    assert_eq!(site.installed_packages(), ["gpu_config-99.0.0"]);
    assert_eq!(site.cluster.coordinator.db().listing("").len(), 2);

    site.run(&manuals_command("gppkg -r"));
    for home in &site.homes {
        assert_eq!(traces(&[&home.join("bin"), &home.join("share")]), [""; 0]);
        assert!(home.join("bin/postgres").exists());
    }
}

fn update_from_the_first_release(distribution: &str) {
    let site = Site::start(distribution);
    for home in &site.homes {
        tarball::unpack_first_release(home);
        give_to_server_user(home);
    }
    upgrade::check_update(&site.cluster.coordinator, || _ = site.run(&manuals_command("gppkg -i")));
    site.assert_every_host_has_todays_probe();
}

#[apply(case)]
fn with_rpm_installs_updates_and_removes_on_every_host() {
    install_update_and_remove(WITH_RPM, "rpmdb");
}

#[apply(case)]
fn with_dpkg_installs_updates_and_removes_on_every_host() {
    install_update_and_remove(WITH_DPKG, "deb");
}

#[apply(case)]
fn with_rpm_over_the_first_release_keeps_everything() {
    update_from_the_first_release(WITH_RPM);
}

#[apply(case)]
fn with_dpkg_over_the_first_release_keeps_everything() {
    update_from_the_first_release(WITH_DPKG);
}
