//! The manual's command lines for `gpu-probe check`, and its output as Nagios reads it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use harness::host::{Host, Run, finish, gpus};
use harness::workspace::{as_server_user, built, eventually, new_folder, write_script};

use super::{Daemon, recipe, replaced, unpacked};

/// A `gpu-probe` that reads this host, in the folder `bin` of the host's own folder.
fn probe_on(host: &Host) -> PathBuf {
    let (script, program, settings) = (host.folder.join("bin/gpu-probe"), built("gpu-probe"), host.conf_file());
    write_script(&script, &format!("exec {} --config {} \"$@\"", program.display(), settings.display()));
    script
}

fn run_on(host: &Host, command_line: &str) -> Run {
    let path = format!("{}:/usr/bin:/bin", probe_on(host).with_file_name("").display());
    finish(as_server_user("sh").env("PATH", path).env("GPHOME", &host.folder).args(["-c", command_line]))
}

#[apply(case)]
fn sample_output_is_real() {
    let host = Host::new(&gpus(2));
    host.set("gpus/1/ecc_errors", 2);
    let run = run_on(&host, &recipe("Check one", "sh")[0]);
    let sample = recipe("Check one", "text").remove(0);
    assert_eq!((run.code, run.stdout.lines().count()), (2, sample.lines().count()), "{}", run.stdout);
    for (line, shown) in run.stdout.lines().zip(sample.lines()) {
        match shown.strip_suffix("...") {
            Some(start) => assert!(line.starts_with(start), "{line}"),
            None => assert_eq!(line, shown),
        }
    }
}

/// gpssh itself is not run, as it needs an ssh server. It hands the quoted command to a shell on each host.
#[apply(case)]
fn one_command_serves_every_host() {
    let command_line = replaced(&recipe("Check every", "sh")[0], "gpssh -f all_hosts ", "sh -c ");
    for (name, count, expected) in [
        ("mdw", 0, "GPU OK: no problems (no accelerator was found)\n"),
        ("sdw1", 4, "GPU OK: no problems (devices: 4 ok)\n"),
        ("sdw2", 3, "GPU CRITICAL: devices_missing (devices: 3 ok)\n"),
        ("sdw3", 0, "GPU CRITICAL: devices_missing (no accelerator was found)\n"),
    ] {
        let output = run_on(&Host::new(&gpus(count)).named(name), &command_line).stdout;
        assert!(output.starts_with(expected) && output.lines().count() == 1, "{output}");
    }
}

/// Icinga itself is not run, as it needs libraries that are not installed.
#[apply(case)]
fn icingas_command_takes_the_count_of_its_host() {
    let (host, definition) = (Host::new(&gpus(2)), recipe("Alert through Icinga", "icinga").remove(0));
    let array = definition.lines().find_map(|line| line.trim().strip_prefix("command = ")).unwrap();
    let array =
        replaced(array, r#"/usr/bin/sudo", "-u", "postgres", "/usr/bin/gpu-probe"#, probe_on(&host).to_str().unwrap());
    for (count, status) in [("2", 0), ("3", 2)] {
        let words: Vec<String> = serde_json::from_str(&replaced(&array, "$gpus$", count)).unwrap();
        assert_eq!(finish(Command::new(&words[0]).args(&words[1..])).code, status);
    }
}

/// What the manual's service needs around it. Nagios checks each second here, and notifies nobody.
const SITE: &str = "
define host {
    host_name           sdw1
    address             127.0.0.1
    max_check_attempts  1
}
define hostgroup {
    hostgroup_name      gpu-hosts
    members             sdw1
}
define service {
    name                generic-service
    register            0
    max_check_attempts  1
    check_interval      1
    retry_interval      1
}
define contact {
    contact_name        nobody
    host_notification_commands     none
    service_notification_commands  none
}
define command {
    command_name        none
    command_line        /bin/true
}
";

/// NRPE only carries the output, so here Nagios runs NRPE's command itself.
#[apply(case)]
fn nagios_reads_the_state_the_details_and_the_figures() {
    let (host, folder) = (Host::new(&gpus(4)), new_folder());
    let for_nrpe = replaced(&recipe("Alert through Nagios", "ini")[0], "command[check_gpu]=", "");
    let for_sudo = replaced(&for_nrpe, "/usr/bin/sudo -u postgres ", "");
    assert_has!(recipe("Alert through Nagios", "text")[0], format!("(postgres) NOPASSWD: {for_sudo}"));
    let command_line = replaced(&for_sudo, "/usr/bin/gpu-probe", probe_on(&host).to_str().unwrap());
    let through_nrpe = "/usr/lib/nagios/plugins/check_nrpe -H $HOSTADDRESS$ -c check_gpu -t 40\n";
    let objects = replaced(&recipe("Alert through Nagios", "nagios")[0], through_nrpe, &command_line);
    fs::write(folder.join("objects"), objects + SITE).unwrap();

    let mut settings = "interval_length=1\nstatus_update_interval=2\nuse_syslog=0\ncheck_for_updates=0\n\
                        check_external_commands=0\nretain_state_information=0\ncheck_workers=1\n"
        .to_string();
    for (name, file) in [
        ("cfg_file", "objects"),
        ("status_file", "status"),
        ("log_file", "log"),
        ("lock_file", "lock"),
        ("object_cache_file", "cache"),
        ("query_socket", "socket"),
        ("command_file", "commands"),
        ("temp_file", "temporary"),
        ("temp_path", "."),
        ("check_result_path", "."),
    ] {
        settings += &format!("{name}={}\n", folder.join(file).display());
    }
    fs::write(folder.join("nagios.cfg"), settings).unwrap();
    let mut nagios = as_server_user(unpacked("usr/sbin/nagios4"));
    let _nagios = Daemon::start(nagios.arg(folder.join("nagios.cfg")), &folder.join("output"));
    let await_service = |output: &str| {
        let mut service = String::new();
        eventually(output, || {
            let status = fs::read_to_string(folder.join("status")).unwrap_or_default();
            service = status.split("servicestatus {").nth(1).unwrap_or_default().into();
            service.contains(&format!("\tplugin_output={output}\n"))
        });
        service
    };

    assert_has!(await_service("GPU OK: no problems (devices: 4 ok)"), "\tcurrent_state=0\n");
    host.set("gpus/0/name", "P100 | forged=1").set("gpus/0/ecc_errors", 1);
    let service = await_service("GPU CRITICAL: ecc_uncorrectable at 0000:1a:00.0 (devices: 3 ok, 1 degraded)");
    let field = |name: &str| service.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap();
    assert_eq!(field("current_state="), "2");
    assert_has!(field("long_plugin_output="), "hint: ", "P100 / forged=1", "nvidia GPU 3");
    let figures: Vec<&str> = field("performance_data=").split_whitespace().collect();
    assert_eq!((figures.len(), figures[1], figures[19]), (20, "errors=1;;0;0", "'0000:1d:00.0_watts'=30;;;0"));
}
