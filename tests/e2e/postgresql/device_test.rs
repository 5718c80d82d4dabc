//! `test_devices`. The faults themselves are in `probe::device_test`.

use std::fs;
use std::thread;

use harness::db::{Db, READERS, literal, needs_the_driver};
use harness::host::{Host, code, gpus, uuid};
use harness::server::Server;
use harness::workspace::{eventually, is_alive};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use serde_json::json;

use super::server;

const TEST: &str = "SELECT gpu_config.test_devices('results')";

/// How many rows have each outcome.
fn outcomes(db: &mut Db) -> String {
    db.rows(TEST);
    let counts = db.rows("SELECT outcome, count(*) FROM results GROUP BY 1 ORDER BY 1").join(" ");
    db.rows("DROP TABLE results");
    counts
}

#[apply(case)]
fn writes_a_row_for_each_device_and_test() {
    let (host, server) = server(2);
    host.set("gpus/1/faults/cuInit", code(802));
    let mut db = server.db();
    db.turn_hostile();
    db.rows(TEST);
    let columns =
        "SELECT attname, atttypid::regtype FROM pg_attribute WHERE attrelid = 'results'::regclass AND attnum > 0";
    assert_eq!(
        db.rows(&format!("{columns} ORDER BY attnum")).join(" "),
        "hostname|text uuid|text test|text outcome|text value|numeric unit|text detail|text hint|text pci_bus_id|text"
    );
    let sound = format!("uuid = '{}' AND test <> 'context'", uuid(0));
    assert_eq!(
        db.rows(&format!("SELECT hostname, pci_bus_id, test, outcome, value, unit, hint FROM results WHERE {sound}")),
        [
            "localhost|0000:1a:00.0|kernel|passed|65536|results|null",
            "localhost|0000:1a:00.0|memory|passed|3|MiB|null",
            "localhost|0000:1a:00.0|bandwidth|passed|12|GB/s|null",
        ]
    );
    let failed = db.one("SELECT uuid, test, detail, hint FROM results WHERE outcome = 'failed'");
    assert_has!(failed, format!("{}|context|cuInit gave error 802", uuid(1)), "|Start nvidia-fabricmanager");
    assert_eq!(db.rows("SELECT detail FROM results WHERE outcome = 'skipped'"), ["the context test failed"; 3]);
}

#[apply(case)]
fn level_is_read_as_people_type_it() {
    let (_host, server) = server(1);
    let mut db = server.db();
    for (level, mib) in [("' FULL '", "61"), ("level := 'Quick'", "3"), ("NULL", "3"), ("''", "3")] {
        db.rows(&format!("SELECT gpu_config.test_devices('\"My tests\"', {level})"));
        assert_eq!(db.one("SELECT value FROM \"My tests\" WHERE test = 'memory'; DROP TABLE \"My tests\""), mib);
    }
}

#[apply(case)]
fn bad_arguments_fail_before_anything_runs() {
    let (host, server) = server(1);
    let mut db = server.db();
    db.rows("CREATE TABLE taken ()");
    let tables = db.one("SELECT count(*) FROM pg_class");
    for (name, sqlstate) in
        [("", "22004"), ("a b", "42602"), (&"x".repeat(64), "42622"), ("taken", "42P07"), ("nowhere.t", "3F000")]
    {
        let ours = db.fails(&format!("SELECT gpu_config.test_devices({})", literal(name)), sqlstate);
        let listings = db.fails(&format!("SELECT gpu_configuration({})", literal(name)), sqlstate);
        assert_eq!((ours.message(), ours.hint()), (listings.message(), listings.hint()));
    }
    db.fails("SELECT gpu_config.test_devices(NULL)", "22004");
    for level in ["deep", "quick; true", "--processes", "f\"ull'"] {
        let error = db.fails(&format!("SELECT gpu_config.test_devices('t', {})", literal(level)), "22023");
        assert_has!(error, format!("\"{level}\""), "quick and full");
    }
    db.fails(&format!("BEGIN READ ONLY; {TEST}"), "25006");
    assert_eq!(db.one("ROLLBACK; SELECT count(*) FROM pg_class"), tables);
    assert_eq!([host.calls("init"), host.calls("cuInit")].concat(), [0; 0]);
}

#[apply(case)]
fn only_a_host_without_devices_has_no_row() {
    let (host, server) = server(0);
    let mut db = server.db();
    assert_eq!(outcomes(&mut db), "");
    host.set("faults/init", code(18));
    assert_eq!(outcomes(&mut db), "failed|1");

    host.reset(&gpus(1));
    db.rows(&format!("SET gpu_config.nvml_path = '/no such folder'; {TEST}"));
    let row = db.one("SELECT hostname, uuid, test, outcome, detail FROM results");
    assert_has!(row, "localhost|null|context|failed|the host could not be read: ", "/no such folder");
}

#[apply(case)]
fn one_grant_is_needed_and_is_enough() {
    let (host, server) = server(1);
    let mut dba = server.db();
    dba.rows("CREATE ROLE tester LOGIN IN ROLE pg_monitor; CREATE SCHEMA tester AUTHORIZATION tester");
    let mut tester = server.db_as("tester", "postgres");
    let assert_refused = |tester: &mut Db| {
        host.forget_calls();
        for sql in [
            TEST,
            "TABLE gpu_config._quick_test_snapshot",
            "TABLE gpu_config._probe_test_full",
            "SELECT gpu_config._ask_if_granted('--test=quick')",
            "SELECT gpu_config._ask_nodes('--test=quick')",
            "SELECT gpu_config._ask_nodes_as_owner('--test=quick')",
            "SELECT gpu_config._run_private_probe('--test=quick')",
        ] {
            tester.fails(sql, "42501");
        }
        assert_has!(tester.one("SELECT gpu_config._run_probe('--test=quick')"), "probe_failed");
        assert_eq!(host.calls("cuInit"), [0; 0]);
    };
    assert_refused(&mut tester);

    dba.rows("GRANT EXECUTE ON FUNCTION gpu_config.test_devices(text, text) TO tester");
    tester.rows(TEST);
    assert_eq!(dba.one("SELECT tableowner FROM pg_tables WHERE tablename = 'results'"), "tester");
    assert_eq!(tester.one("SELECT count(*) FROM results WHERE outcome = 'passed'; DROP TABLE results"), "4");

    dba.rows("REVOKE EXECUTE ON FUNCTION gpu_config.test_devices(text, text) FROM tester");
    assert_refused(&mut tester);
}

#[apply(case)]
fn nothing_is_cached() {
    let (host, server) = server(1);
    let mut db = server.db();
    db.rows("SET gpu_config.max_age = '1h'");
    assert_eq!(outcomes(&mut db), "passed|4");
    host.set("gpus/0/cuda/wrong_result", true);
    assert_eq!(outcomes(&mut db), "failed|1 passed|3");
    host.set("gpus/0/processes", json!([[4_000_001, 1]]));
    assert_eq!(outcomes(&mut db), "skipped|4");
}

#[apply(case)]
fn the_servers_variable_counts_and_the_sessions_does_not() {
    let host = Host::new(&gpus(3));
    let server = Server::with_environment(&host, &[("CUDA_VISIBLE_DEVICES", "1,2")]);
    let mut db = server.db();
    db.rows(&format!("SELECT gpu_config.set_visible_devices('nvidia', ARRAY['{}']); {TEST}", uuid(2)));
    assert_eq!(
        db.rows("SELECT detail FROM results WHERE test = 'context' ORDER BY uuid"),
        ["it is hidden by CUDA_VISIBLE_DEVICES", "a context was opened", "a context was opened"]
    );
}

#[apply(case)]
fn others_are_answered_while_a_test_hangs_and_a_cancel_frees_the_device() {
    let (host, server) = server(1);
    let (mut tester, mut other) = (server.db(), server.db());
    let cancel = tester.canceller();
    host.set("faults/fill", "hang");
    thread::scope(|scope| {
        scope.spawn(|| tester.fails(TEST, "57014"));
        eventually("the test hangs", || !host.calls("fill").is_empty());
        host.set("faults", json!({}));

        assert_eq!(other.one("SELECT status FROM gpu_config.devices"), "ok");
        assert_eq!(other.listing("nvidia").len(), 1);
        other.rows("SELECT gpu_config.test_devices('second')");
        assert_eq!(other.rows("SELECT detail FROM second"), ["busy: another caller is testing it"; 4]);
        assert_has!(host.probe(&["test"]).stdout, "busy: another caller is testing it");
        assert!(is_alive(host.calls("fill")[0]));
        cancel();
    });
    eventually("the worker has ended", || !is_alive(host.calls("fill")[0]));
    assert_eq!(outcomes(&mut tester), "passed|4");
}

#[apply(case)]
fn a_crash_or_a_hang_is_a_row_and_leaves_nothing_in_the_backend() {
    let (host, server) = server(2);
    host.set("gpus/0/faults/cuInit", "crash").set("gpus/1/faults/compute", "hang");
    let mut db = server.db();
    // The test outlasts what the backend would wait for a view.
    db.rows("SET gpu_config.timeout = '3s'");
    assert_eq!(outcomes(&mut db), "failed|2 passed|1 skipped|5");
    let maps = fs::read_to_string(format!("/proc/{}/maps", db.one("SELECT pg_backend_pid()"))).unwrap();
    assert!(!maps.contains("libstand_in") && !host.calls("cuInit").into_iter().any(is_alive));
}

/// A real NVML loads it by itself when it is asked for the CUDA version. `probe::nvidia` tests when that is.
#[apply(case)]
fn listings_and_views_never_load_libcuda() {
    let (host, server) = server(2);
    // A copy of its own, as the two stand-ins are otherwise one file.
    host.remove_symbols_from("libcuda.so.1", &[]);
    let watcher = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
    watcher.add_watch(&host.folder.join("libcuda.so.1"), AddWatchFlags::IN_OPEN).unwrap();
    let mut db = server.db();
    db.rows("CREATE TABLE baseline AS TABLE gpu_config.devices");
    for reader in READERS {
        // A strict verdict may be an error, but has read the host by then.
        host.forget_calls();
        let _ = db.try_rows(&format!("SELECT * FROM {reader}"));
        assert!(!host.calls("init").is_empty() || !needs_the_driver(reader), "{reader}");
    }
    assert!(watcher.read_events().is_err());
    db.rows(TEST);
    assert!(watcher.read_events().is_ok());
}
