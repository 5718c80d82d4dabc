//! Errors in /dev/kmsg, for which a plain file stands in.

use harness::host::{Host, code, columns, gpus};

use super::health::{outcome, problems};

const DAY: u64 = 24 * 3600;

/// On a host that has been up for three days. Each message comes with its age in seconds.
pub fn write_log(host: &Host, messages: &[(u64, &str)]) {
    host.write("proc/uptime", format!("{}.25 1.00\n", 3 * DAY));
    let record =
        |(age, message): &(u64, &str)| format!("4,77,{},-;{message}\n SUBSYSTEM=pci\n", (3 * DAY - age) * 1_000_000);
    host.write("dev/kmsg", messages.iter().map(record).collect::<String>());
}

#[apply(case)]
fn hardware_xids_are_warnings_on_their_device() {
    let host = Host::new(&gpus(2));
    for (message, class, hint) in [
        (
            "NVRM: Xid (PCI:0000:1b:00): 48, pid=4242, name=secret, An uncorrectable",
            "48 (memory)",
            "-r -i 0000:1b:00.0",
        ),
        ("NVRM: Xid (0000:1b:00): 119, pid='<unknown>', name=<unknown>, Timeout", "119 (firmware or hang)", "reset"),
        ("NVRM: Xid (PCI:0000:1b:00 GPU-I:05 GPU-CI:00): 94, Contained", "94 (contained memory error)", "application"),
        ("NVRM: Xid (PCI:0000:1b:00): 149, NETIR Fatal XC0 i0 Link 08", "149 (NVLink)", "reset"),
        ("NVRM: Xid (PCI:0000:1b:00): 54, Auxiliary power", "54 (power)", "cables"),
        ("NVRM: Xid (PCI:0000:1b:00): 165, worn out", "165 (power smoothing)", "vendor"),
        (
            "NVRM: Xid (PCI:0000:1b:00): 45, pid=1, name=secret, Ch 01 caused by previous Xid 149",
            "149 (NVLink)",
            "reset",
        ),
        ("NVRM: Xid (PCI:0000:1b:00): 999, new", "999 (other)", "catalogue"),
        ("NVRM: GPU 0000:1b:00.0: GPU has fallen off the bus.", "79 (bus)", "reboot"),
        (
            r"NVRM: The NVIDIA GPU 0000:1b:00.0\x0aNVRM: (PCI ID: 10de:2901) has\x0aNVRM: fallen off the bus",
            "79 (bus)",
            "reboot",
        ),
    ] {
        host.forget_cards();
        write_log(&host, &[(DAY - 60, message)]);
        let report = host.report(&["--checks"]);
        assert_eq!(columns(&report["problems"], "check_id severity pci_bus_id"), ["xid_logged|warning|0000:1b:00.0"]);
        assert_has!(columns(&report["problems"], "detail hint")[0], format!("Xid {class} at 20"), hint);
        let needs_a_reset = ["48 ", "119 ", "79 "].iter().any(|code| class.starts_with(code));
        assert_eq!(columns(&report["devices"], "status"), ["ok", if needs_a_reset { "degraded" } else { "ok" }]);
        assert!(!report.to_string().contains("secret") && !report.to_string().contains("pid="));
    }
}

#[apply(case)]
fn what_is_no_hardware_problem() {
    let host = Host::new(&gpus(1));
    write_log(
        &host,
        &[
            (DAY + 60, "NVRM: Xid (PCI:0000:1a:00): 54, too long ago"),
            (9, "NVRM: Xid (PCI:0000:1a:00): 13, pid=1, name=NVRM: Xid (PCI:0000:1a:00): 79, Graphics Exception"),
            (8, "NVRM: Xid (PCI:0000:1a:00): 45, pid=1, name=job, Ch 01 caused by previous Xid 31"),
            (8, "NVRM: Xid (PCI:0000:1a:00): 163, PSHC disengaged"),
            (8, "NVRM: Xid (PCI:0000:1a:00): 164, PSHC low lifetime"),
            (8, "NVRM: Xid (PCI:0000:1a:00): 31, MMU Fault"),
            (7, "NVRM: Xid (PCI:0000:1a:00): 63, Row Remapper"),
            (6, "NVRM: Xid (PCI:0000:1a:00): 145, RLW Nonfatal XC0 i0 Link 00"),
            (5, "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 46"),
            (4, "python[7]: NVRM: Xid (PCI:0000:1a:00): 79, in another's message"),
            (3, "x\n12,78,259200000000,-;NVRM: Xid (PCI:0000:1a:00): 79, written by a user"),
        ],
    );
    let report = host.report(&["--checks"]);
    assert_eq!((outcome(&report, 0, "xid_logged"), problems(&host)), ("passed".into(), vec![]));
}

#[apply(case)]
fn lost_and_vanished_gpus_switches_and_neuron() {
    let host = Host::new(&gpus(2));
    host.set("gpus/1/faults/handle", code(15)).add_pci("0000:03:00.0", [0x1d0f, 0x7164, 0x0880], Some("neuron-driver"));
    write_log(
        &host,
        &[
            (4, "NVRM: Xid (PCI:0000:1b:00): 79, GPU has fallen off the bus."),
            (3, "NVRM: Xid (PCI:0000:3c:00): 79, GPU has fallen off the bus."),
            (2, "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"),
            (1, "NEURON_HW_ERR=SRAM_UNCORRECTABLE_ERROR instance-id=i-0 nd-id=3 nc-id=0"),
        ],
    );
    let found = columns(&host.report(&[])["problems"], "check_id pci_bus_id detail");
    assert_eq!(found.len(), 5, "{found:?}");
    assert_has!(found[1], "xid_logged|0000:1b:00.0|");
    assert_has!(found[2], "xid_logged|null|", "of the GPU 0000:3c:00.0");
    assert_has!(found[3], "sxid_logged|", "SXid 20034 (fatal) of the NVSwitch 0000:05:00.0");
    assert_has!(found[4], "neuron_error_logged|", "SRAM_UNCORRECTABLE_ERROR of /dev/neuron3");
}

#[apply(case)]
fn closed_log_says_how_to_open_it() {
    let host = Host::new(&gpus(1));
    host.add_node("kmsg", 0o000);
    let report = host.report(&["--checks"]);
    let rows = columns(&report["checks"], "check_id outcome hint");
    assert_has!(rows.iter().find(|row| row.starts_with("xid_logged")).unwrap(), "|not_applicable|", "dmesg_restrict=0");
    assert_eq!(problems(&host), [""; 0]);
}

#[apply(case)]
fn huge_binary_and_endless_logs() {
    let host = Host::new(&gpus(1));
    write_log(&host, &[(1, "NVRM: Xid (PCI:0000:1a:00): 48, at the very end")]);
    let mut random = fastrand::Rng::with_seed(3);
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(1 << 20).collect();
    let end = std::fs::read(host.root().join("dev/kmsg")).unwrap();
    host.write("dev/kmsg", [noise.repeat(40), b"\n".into(), end].concat());
    assert_eq!(problems(&host), ["xid_logged"]);
    host.forget_cards();
    host.link("dev/kmsg", "/dev/zero");
    assert_has!(
        columns(&host.report(&[])["problems"], "check_id detail")[0],
        "incomplete_reading|",
        "longer than 32 MiB"
    );
}

#[apply(case)]
fn full_log_keeps_its_newest_errors() {
    let host = Host::new(&gpus(1));
    let flood: Vec<_> = (1000..3000).map(|code| format!("NVRM: Xid (PCI:0000:3c:00): {code}, other")).collect();
    let mut messages: Vec<_> = flood.iter().map(|message| (60, message.as_str())).collect();
    messages.push((1, "NVRM: Xid (PCI:0000:1a:00): 79, GPU has fallen off the bus."));
    write_log(&host, &messages);
    assert_has!(columns(&host.report(&[])["problems"], "pci_bus_id detail")[0], "0000:1a:00.0|", "Xid 79");
}

#[apply(case)]
fn this_machines_own_log() {
    if !nix::unistd::geteuid().is_root() || std::fs::File::open("/dev/kmsg").is_err() {
        harness::workspace::skip("this needs root and a /dev/kmsg");
    }
    use std::os::unix::process::CommandExt;
    let host = Host::new(&gpus(1));
    host.link("dev/kmsg", "/dev/kmsg");
    let report = harness::host::finish(host.command(&["report", "--checks"]).uid(0)).stdout.parse().unwrap();
    assert_eq!(outcome(&report, 0, "xid_logged"), "passed");
}
