use harness::five_hosts::FiveHosts;
use harness::host::code;
use harness::workspace::{built, eventually, is_alive};

fn assert_named(cluster: &FiveHosts, status: &str, words: &str) {
    let mut db = cluster.db();
    assert_eq!(db.listing("nvidia").len(), 12);
    let warnings = db.warnings();
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_has!(warnings[0], "host \"phoenix1\"", words);
    assert!(warnings[0].ends_with('.'), "{warnings:?}");
    let statuses = db.rows("SELECT status FROM gpu_config.hosts ORDER BY hostname");
    let coordinator = if cluster.is_citus() { "no_devices" } else { "not_probed" };
    assert_eq!(statuses, [coordinator, "ok", status, "no_devices", "ok", "ok"]);
}

#[apply(case)]
fn sick_driver(cluster: &FiveHosts) {
    let host = &cluster.hosts[1];
    host.set("faults/init", code(18));
    assert_named(cluster, "driver_mismatch", "does not match");
    host.set("faults/init", "crash");
    assert_named(cluster, "probe_failed", "SIGSEGV");
    host.set("faults/init", "hang").configure("gpu_config.timeout = '500ms'");
    assert_named(cluster, "timeout", "did not answer within 500ms");
    eventually("the workers end", || !host.calls("init").into_iter().any(is_alive));
}

#[apply(case)]
fn sick_probe_through_external_tables(cluster: &FiveHosts) {
    for (script, words) in [
        ("kill -SEGV $$", "exit status 139"),
        ("exit 0", "exit status 0"),
        (r"printf 'two\tlines\n\\. \377' >&2; exit 1", "two lines"),
        (r#"printf '{"format":1,"status":"ok","devices":[{}'"#, "gave no report"),
        (r#"echo '{"format":2,"probe_version":"9.0.0"}'"#, "gpu-probe 9.0.0 writes report format 2"),
        (r#"echo '{"format":0,"probe_version":"0.0.1"}'"#, "gpu-probe 0.0.1 writes report format 0"),
    ] {
        cluster.replace_probe(1, script);
        assert_named(cluster, "probe_failed", words);
    }
    std::fs::remove_file(cluster.hosts[1].folder.join("gphome/bin/gpu-probe")).unwrap();
    assert_named(cluster, "probe_failed", "exit status 127");
}

#[apply(case)]
fn malformed_report_costs_only_its_host(cluster: &FiveHosts) {
    let probe = built("gpu-probe").display().to_string();
    let mut scripts =
        Vec::from([r#"{"format":1, oops ]}"#, r#"{"format":1,"x":[]}"#].map(|text| format!("echo '{text}'")));
    for edit in [
        r#"s/"status":"ok"/"status":"fine"/"#,
        r#"s/"status":"ok"/"status":null/"#,
        r#"s/"devices":/"cards":/"#,
        r#"s/"probed_at":"/&"/"#,
        r#"s/"memory_total_bytes":/&0/"#,
        r#"s/Tesla/\\u0000/"#,
        r#"s/Tesla/\\ud83d/"#,
        r#"s/Tesla/\\x/"#,
        r#"s/"name":/&,/"#,
    ] {
        scripts.push(format!("{probe} \"$@\" | sed '{edit}'"));
    }
    for script in scripts {
        cluster.replace_probe(1, &script);
        assert_named(cluster, "probe_failed", "gave no report");
        assert_has!(super::misses(cluster, "verify()").join("\n"), "phoenix1: could not be read");
    }
}

#[apply(case)]
fn newer_probe_of_the_same_format_is_read(cluster: &FiveHosts) {
    // Each of these keys looks like one that has a value of another type.
    let more_keys = r#"s/"kind":/"pcie_slot":"A","recent_errors":[],"spare_watts":{"in_use":2,"values":null},&/g"#;
    let devices = "SELECT * FROM gpu_config.devices ORDER BY uuid";
    let mut db = cluster.db();
    let expected = db.rows(devices);
    for version in ["0.10.0", "10.0.0"] {
        claim_version(cluster, version, more_keys);
        assert_eq!(db.rows(devices), expected);
        assert_has!(db.one("SELECT gpu_config.verify_strict()"), "devices 14");
        assert_eq!(db.warnings(), [""; 0]);
    }
}

/// Makes the probe of phoenix1 give this version, and edits its report further.
fn claim_version(cluster: &FiveHosts, version: &str, edit: &str) {
    let sed = format!(r#"sed 's/"probe_version":"[^"]*"/"probe_version":"{version}"/; {edit}'"#);
    cluster.replace_probe(1, &format!("{} \"$@\" | {sed}", built("gpu-probe").display()));
}

#[apply(case)]
fn older_probe_fails_its_host(cluster: &FiveHosts) {
    for version in ["0.3.99", "0", "unknown"] {
        claim_version(cluster, version, "");
        assert_named(cluster, "probe_failed", &format!("gpu-probe {version} is too old"));
    }
}

#[apply(case)]
fn noise_on_stderr_costs_no_report(cluster: &FiveHosts) {
    let probe = built("gpu-probe").display().to_string();
    cluster.replace_probe(0, &format!("LD_PRELOAD=/stale/library.so exec {probe} \"$@\""));
    cluster.replace_probe(1, &format!(r#"printf 'no \377 newline' >&2; {probe} "$@"; printf 'after\n\\.\n' >&2"#));
    let mut db = cluster.db();
    assert_eq!(db.listing("nvidia").len(), 14);
    assert_eq!(db.rows("SELECT * FROM gpu_config.problems"), [""; 0]);
    assert_eq!(db.warnings(), [""; 0]);
}
