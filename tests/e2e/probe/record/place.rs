//! Where the record is. The default place is tried for real, in a mount namespace with its own password file.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use gpu_probe::os::container::is_container;
use harness::host::{Host, Run, columns, finish, gpus, gpus_of_host, uuid, uuid_on_host};
use harness::workspace::{NOBODY, built, new_folder, run, skip, skip_if_emulated};
use serde_json::Value;

const IN_HOME: &str = ".local/state/gpu_config";

/// This machine's own /proc and /sys, with the stand-in driver, and a home and an id of its own.
struct Machine {
    host: Host,
    data_dir: PathBuf,
}

fn folder_of_nobody() -> PathBuf {
    if !nix::unistd::geteuid().is_root() {
        skip("this needs root");
    }
    let folder = new_folder();
    chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
    folder
}

impl Machine {
    fn new(scenario: &Value, id: u32, home: &Path) -> Machine {
        skip_if_emulated("a mount namespace would hide the emulator");
        if !Command::new("unshare")
            .args(["--mount", "mount", "-t", "tmpfs", "none", "/mnt"])
            .output()
            .unwrap()
            .status
            .success()
        {
            skip("this machine does not allow a mount namespace");
        }
        if is_container(Path::new("/")) || !Path::new("/etc/machine-id").exists() {
            skip("this machine does not allow a test of a host's defaults, as it is a container or has no id");
        }
        let host = Host::new(scenario);
        fs::write(
            host.folder.join("passwd"),
            format!("dba:x:{NOBODY}:{NOBODY}::{}:/bin/sh\nroot:x:0:0::/root:/bin/sh\n", home.display()),
        )
        .unwrap();
        fs::write(host.folder.join("machine-id"), format!("{id:032x}\n")).unwrap();
        Machine { host, data_dir: folder_of_nobody() }
    }

    /// In the script, `probe` is gpu-probe as the server's user, `root` the same as root, and `$server` its flag.
    fn shell(&self, script: &str) -> Run {
        let (folder, program) = (self.host.folder.display(), built("gpu-probe"));
        let prelude = format!(
            "mount --bind {folder}/passwd /etc/passwd; mount --bind {folder}/machine-id /etc/machine-id
             root() {{ {0} --nvml-path {folder} \"$@\"; }}
             probe() {{ setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups {0} --nvml-path {folder} \"$@\"; }}
             server=--data-dir={1}; export HOME={folder} XDG_STATE_HOME={folder}; cd /\n",
            program.display(),
            self.data_dir.display()
        );
        finish(Command::new("unshare").args(["--mount", "sh", "-c", &(prelude + script)]))
    }

    /// Of the last line that the script prints.
    fn report(&self, script: &str) -> Value {
        let run = self.shell(script);
        serde_json::from_str(run.stdout.lines().last().unwrap_or_else(|| panic!("{}", run.stderr))).unwrap()
    }

    fn folder_in_use(&self) -> PathBuf {
        let settings = columns(&self.report("probe report --settings $server")["settings"], "name value");
        settings.iter().find_map(|row| row.strip_prefix("state_dir|")).unwrap().into()
    }

    fn allowed(&self) -> Vec<String> {
        columns(&self.report("probe report $server")["devices"], "allowed")
    }
}

#[apply(case)]
fn default_is_the_home_of_the_password_file_also_for_root() {
    let home = folder_of_nobody();
    let machine = Machine::new(&gpus(2), 1, &home);
    assert_has!(machine.shell(&format!("root fence {}", uuid(0))).stderr, "no folder for the host's record");
    assert_has!(machine.shell(&format!("root fence {} $server", uuid(0))).stdout, home.join(IN_HOME).display());
    assert_eq!(run(Command::new("find").args([&home, &machine.data_dir]).args(["!", "-uid", &NOBODY.to_string()])), "");
    assert_eq!(home.join(IN_HOME).metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!((machine.folder_in_use(), machine.allowed()), (home.join(IN_HOME), vec!["false".into(), "true".into()]));

    machine.host.set("gpus/0/ecc_errors", 1);
    assert_eq!([machine.shell("probe check").code, machine.shell("root check").code], [0, 2]);
    machine.shell(&format!("probe unfence {}", uuid(0)));
    assert_eq!(machine.allowed(), ["true"; 2]);
}

#[apply(case)]
fn two_hosts_share_one_home_and_nothing_else() {
    let home = folder_of_nobody();
    let [large, small] =
        [(1, 4), (2, 2)].map(|(number, count)| Machine::new(&gpus_of_host(number, count), number as u32, &home));
    large.host.set("gpus/1/faults/uuid", harness::host::code(15));
    for id in [&uuid_on_host(1, 0), "0000:1b:00.0"] {
        assert_eq!(large.shell(&format!("probe fence {id}")).code, 0);
    }
    let of_small = small.report("probe report --fences");
    assert_eq!((&of_small["status"], &of_small["policy"]["fences"]), (&"ok".into(), &Value::Null));
    assert_eq!(small.allowed(), ["true"; 2]);

    // The card itself is moved to the other host.
    small.host.set("gpus/1/uuid", uuid_on_host(1, 0));
    assert_eq!(small.allowed(), ["true", "false"]);
}

#[apply(case)]
fn home_that_cannot_be_written_gives_way_to_the_data_directory_until_it_can() {
    let home = folder_of_nobody();
    fs::set_permissions(&home, fs::Permissions::from_mode(0o555)).unwrap();
    let machine = Machine::new(&gpus(1), 1, &home);
    assert_eq!(machine.shell(&format!("probe fence {}", uuid(0))).code, 1);
    assert_eq!(machine.shell(&format!("probe fence {} $server", uuid(0))).code, 0);
    assert_eq!(machine.folder_in_use(), machine.data_dir.join("gpu_config.state"));

    fs::set_permissions(&home, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!((machine.folder_in_use(), machine.allowed()), (home.join(IN_HOME), vec!["false".into()]));
}

#[apply(case)]
fn home_that_was_in_use_and_has_gone_is_no_reason_to_look_elsewhere() {
    let home = folder_of_nobody();
    let machine = Machine::new(&gpus(1), 1, &home);
    machine.shell(&format!("probe fence {} $server", uuid(0)));
    for mode in ["777", "555", "000"] {
        let report =
            machine.report(&format!("mount -t tmpfs -o mode={mode} none {}; probe report $server", home.display()));
        assert_eq!(columns(&report["devices"], "fitness"), ["unfit"], "{mode}");
        assert_has!(columns(&report["problems"], "check_id hint")[0], "record_unreadable|Mount", IN_HOME);
    }
    assert_eq!(machine.allowed(), ["false"]);
}

#[apply(case)]
fn full_disk_loses_no_fence_and_no_wrong_result() {
    let home = folder_of_nobody();
    let machine = Machine::new(&gpus(3), 1, &home);
    let home = home.display();
    let begin = format!("mount -t tmpfs -o size=64k,uid={NOBODY} none {home}; probe fence {} $server", uuid(0));
    let fill = format!("cat /dev/zero >{home}/filler 2>/dev/null");
    let on_a_full_disk =
        machine.shell(&format!("{begin}; {fill}; probe fence {} $server; probe test $server; probe $server", uuid(1)));
    assert_has!(on_a_full_disk.stderr, "No space left on device");
    assert_has!(on_a_full_disk.stdout, "busy: it may be claimed");
    assert_eq!(on_a_full_disk.stdout.matches("ok, fenced").count(), 1);

    // The disk fills once the test has begun.
    machine.host.set("gpus/2/cuda/wrong_result", true).set("gpus/2/faults/cuInit/sleep_ms", 1500);
    let await_booking = format!("until grep -qs granted {home}/{IN_HOME}/hosts/*.claims.json; do sleep 0.02; done");
    let report =
        machine.report(&format!("{begin}; probe test $server & {await_booking}; {fill}; wait; probe report $server"));
    assert_eq!(columns(&report["devices"], "fitness"), ["fit", "fit", "unfit"]);
}

#[apply(case)]
fn record_follows_a_new_state_dir_and_a_copied_data_directory_does_not_bring_it() {
    let (host, data_dir, copy) = (Host::new(&gpus(1)), new_folder(), new_folder());
    let allowed = |data_dir: &Path, state_dir: &Path| {
        let flags = [format!("--data-dir={}", data_dir.display()), format!("--state-dir={}", state_dir.display())];
        columns(&host.report(&[&flags[0], &flags[1]])["devices"], "allowed status").concat()
    };
    host.probe(&["fence", &uuid(0), "--data-dir", data_dir.to_str().unwrap()]);
    run(Command::new("cp").arg("-a").arg(data_dir.join(".")).arg(&copy));
    assert_eq!(allowed(&copy, &new_folder()), "true|ok");
    assert_eq!(allowed(&data_dir, &new_folder().join("new")), "false|ok");
    for (folder, cause) in [("relative", "does not start with a /"), ("/proc/state", "cannot be made")] {
        assert_has!(host.probe(&["--state-dir", folder]).stderr, "invalid gpu_config.state_dir", cause);
    }
}

#[apply(case)]
fn data_directory_names_its_servers_configuration() {
    let (host, data_dir) = (Host::new(&gpus(2)), new_folder());
    host.configure("gpu_config.excluded_devices = '0'");
    let allowed = |more: &[&str]| {
        let run = finish(
            harness::workspace::as_server_user(built("gpu-probe"))
                .arg("report")
                .arg("--data-dir")
                .arg(&data_dir)
                .args(more),
        );
        columns(&serde_json::from_str::<Value>(&run.stdout).unwrap()["devices"], "allowed")
    };
    fs::copy(host.conf_file(), data_dir.join("postgresql.conf")).unwrap();
    assert_eq!(allowed(&[]), ["false", "true"]);

    // As Debian starts its servers.
    host.configure("gpu_config.excluded_devices = '1'");
    let conf_file = host.conf_file().display().to_string();
    fs::write(
        data_dir.join("postmaster.opts"),
        format!("/bin/postgres \"-D\" \"/data\" \"-c\" \"config_file={conf_file}\"\n"),
    )
    .unwrap();
    assert_eq!(allowed(&[]), ["true", "false"]);
    assert_eq!(allowed(&["--config", data_dir.join("postgresql.conf").to_str().unwrap()]), ["false", "true"]);
}
