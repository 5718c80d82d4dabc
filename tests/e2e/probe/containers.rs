//! A container or a job that was given two of a host's four GPUs.

use std::fs;
use std::process::Command;

use harness::host::{Host, code, columns, finish, gpus};
use harness::workspace::{built, skip};

use super::health::problems;
use super::through_both;
use super::usual_machines::add_amd_card;

const GPUS: &str = "proc/driver/nvidia/gpus";

fn show_in_proc(host: &Host, minors: std::ops::Range<u32>) {
    for minor in minors {
        let information = format!("Model: \t\t Tesla P100\nDevice Minor: \t {minor}\n");
        host.write(&format!("{GPUS}/0000:{:x}:00.0/information", 0x1a + minor), information);
    }
}

/// On the host's own /proc, with the nodes of two GPUs, and a neighbour's Xid in the log.
fn with_two_nodes() -> Host {
    let host = Host::new(&gpus(4));
    host.play(&gpus(2));
    for node in ["nvidiactl", "nvidia-uvm", "nvidia0", "nvidia1"] {
        host.add_node(node, 0o666);
    }
    host.write("sys/module/nvidia/version", "535.104.05");
    host.write("proc/uptime", "9.0 9.0");
    host.write("dev/kmsg", "4,1,1,-;NVRM: Xid (PCI:0000:1d:00): 48, An uncorrectable\n");
    host
}

fn in_container(host: Host) -> Host {
    host.write("proc/1/comm", "postgres\n");
    host.write("proc/2/comm", "postgres\n");
    host
}

#[apply(case)]
fn lists_its_own_and_nothing_of_its_neighbours() {
    // With no /proc/driver, as in a sandbox; as the toolkit leaves it; and as CDI leaves it.
    for shown in [0, 2, 4] {
        let host = in_container(with_two_nodes());
        show_in_proc(&host, 0..shown);
        through_both(&host, || {
            assert_eq!((host.devices("status"), problems(&host)), (vec!["ok".to_string(); 2], vec![]));
            assert_has!(
                host.probe(&["check", "--expected-devices", "2"]).stdout,
                "GPU OK: no problems (devices: 2 ok)"
            );
        });
        assert_has!(host.probe(&["test"]).stdout, "8 passed, 0 failed, 0 skipped");
    }
}

#[apply(case)]
fn its_own_faults_still_count() {
    let host = in_container(with_two_nodes());
    show_in_proc(&host, 0..2);
    host.set("gpus/1/faults/handle", code(15));
    through_both(&host, || assert_eq!(host.devices("status pci_bus_id"), ["ok|0000:1a:00.0", "lost|0000:1b:00.0"]));
    host.play(&gpus(1));
    through_both(&host, || assert_eq!(problems(&host), ["device_unavailable"]));

    fs::remove_dir_all(host.root().join("sys/bus/pci/devices/0000:1b:00.0")).unwrap();
    host.configure("gpu_config.expected_devices = 2");
    assert_eq!(problems(&host), ["devices_missing"]);
}

#[apply(case)]
fn outside_a_container_a_card_that_is_not_offered_is_a_fault() {
    let host = with_two_nodes();
    show_in_proc(&host, 0..4);
    through_both(&host, || assert_eq!(problems(&host), ["device_unavailable", "device_unavailable", "xid_logged"]));
    // A pod may share the host's processes.
    host.write("run/secrets/kubernetes.io/serviceaccount/namespace", "default");
    assert_eq!(problems(&host), [""; 0]);
}

#[apply(case)]
fn container_that_was_given_none_has_no_devices() {
    let host = in_container(with_two_nodes());
    show_in_proc(&host, 0..4);
    host.play(&serde_json::json!({ "faults": { "init": code(9) } }));
    assert_eq!(host.report(&[])["status"], "driver_not_loaded");
    for node in ["nvidiactl", "nvidia-uvm", "nvidia0", "nvidia1"] {
        fs::remove_file(host.root().join("dev").join(node)).unwrap();
    }
    assert_eq!(host.report(&[])["status"], "no_devices");
}

#[apply(case)]
fn amd_cards_go_by_their_render_nodes() {
    let host = in_container(Host::new(&gpus(0)));
    for number in 0..3 {
        add_amd_card(&host, number, 0x740f);
    }
    for minor in [128, 130] {
        fs::remove_file(host.root().join(format!("dev/dri/renderD{minor}"))).unwrap();
    }
    fs::remove_dir_all(host.root().join("sys/class/kfd/kfd/topology/nodes/3")).unwrap();
    assert_eq!(host.devices("pci_bus_id status selector"), ["0000:71:00.0|ok|0"]);
    fs::remove_file(host.root().join("dev/kfd")).unwrap();
    assert_has!(host.devices("pci_bus_id status").concat(), "0000:71:00.0|unavailable");
}

/// Runs a script as root, with the host's root in `$ROOT`. `"$@"` is a probe that prints a report.
fn statuses_from_script(host: &Host, namespaces: &[&str], script: &str) -> Vec<String> {
    let mut shell = Command::new("unshare");
    shell.args(namespaces).args(["sh", "-ec", script, "sh"]).env("ROOT", host.root());
    let run = finish(shell.arg(built("gpu-probe")).arg("--config").arg(host.conf_file()).arg("report"));
    let report: serde_json::Value = run.stdout.parse().unwrap_or_else(|_| panic!("{}", run.stderr));
    columns(&report["devices"], "status")
}

fn require(what: &str, script: &str) {
    if !Command::new("sh").args(["-ec", script]).output().unwrap().status.success() {
        skip(&format!("this user may not make {what}"));
    }
}

#[apply(case)]
fn in_a_real_mount_and_pid_namespace() {
    require("namespaces", "unshare --mount --pid --fork --mount-proc mount -t tmpfs none /proc/driver");
    let host = with_two_nodes();
    show_in_proc(&host, 0..2);
    fs::rename(host.root().join("proc/driver"), host.root().join("toolkit")).unwrap();
    let script = r#"mount -t proc proc "$ROOT/proc"; mount --bind "$ROOT/toolkit" "$ROOT/proc/driver"; "$@" || true"#;
    assert_eq!(statuses_from_script(&host, &["--mount", "--pid", "--fork"], script), ["ok"; 2]);
}

/// As Slurm does it. Any real node serves, as the probe only asks whether it may open it.
#[apply(case)]
fn under_a_real_device_cgroup() {
    let group = format!("/sys/fs/cgroup/devices/gpu_config-test-{}", std::process::id());
    require("a device cgroup of version 1", &format!("test -f /sys/fs/cgroup/devices/devices.deny; mkdir {group}"));
    let host = with_two_nodes();
    show_in_proc(&host, 0..4);
    for node in ["dev/nvidia2", "dev/nvidia3"] {
        host.link(node, "/dev/full");
    }
    let script = format!(r#"echo 'c 1:7 rwm' >{group}/devices.deny; echo $$ >{group}/cgroup.procs; "$@" || true"#);
    let mut answers = vec![statuses_from_script(&host, &[], &script)];
    host.play(&gpus(4));
    answers.push(statuses_from_script(host.set("gpus/3/faults/handle", code(4)), &[], &script));
    host.link("dev/nvidiactl", "/dev/full");
    let host = in_container(host);
    let mut barred = Command::new("sh");
    let barred = finish(
        barred.args(["-ec", &script, "sh"]).arg(built("gpu-probe")).arg("--config").arg(host.conf_file()).arg("check"),
    );
    harness::workspace::eventually("the cgroup is empty", || fs::remove_dir(&group).is_ok());
    assert_eq!(answers, [["ok"; 2]; 2]);
    assert_has!(barred.stdout, "GPU CRITICAL", "/dev/nvidiactl", "Recreate the container");
}
