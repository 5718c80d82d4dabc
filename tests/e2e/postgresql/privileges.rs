use harness::host::{Host, gpus};
use serde_json::json;

use super::server;

#[apply(case)]
fn inventory_is_open_and_processes_are_not() {
    let (host, server) = server(1);
    host.set("gpus/0/processes", json!([[4_000_001, 1]]));
    server.db().rows(
        "CREATE USER ann; CREATE USER monitor IN ROLE pg_monitor; CREATE SCHEMA ann AUTHORIZATION ann; CREATE SCHEMA closed;
         DROP EXTENSION gpu_config; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO ann, PUBLIC;
         ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO ann;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO ann, PUBLIC;
         ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; CREATE EXTENSION gpu_config",
    );
    assert_eq!(server.db_as("monitor", "postgres").one("SELECT pid FROM gpu_config.processes"), "4000001");
    let mut ann = server.db_as("ann", "postgres");
    ann.rows("SELECT gpu_configuration('mine')");
    assert_eq!(ann.one("SELECT tableowner FROM pg_tables WHERE tablename = 'mine'"), "ann");
    for schema in ["closed", "gpu_config"] {
        ann.fails(&format!("SELECT gpu_configuration('{schema}.t')"), "42501");
    }
    for closed in [
        "processes",
        "_run_process_probe()",
        "set_visible_devices('nvidia', '{}')",
        "_set_visible_devices('nvidia', '{}')",
    ] {
        ann.fails(&format!("SELECT * FROM gpu_config.{closed}"), "42501");
    }
    let relations = ann
        .rows("SELECT oid::regclass FROM pg_class WHERE relnamespace = 'gpu_config'::regnamespace AND relkind = 'v'");
    let calls = ["gpu_config.summary('json')", "gpu_config._run_probe('--processes')"];
    let mut readable = 0;
    for source in relations.iter().map(String::as_str).chain(calls) {
        let rows = ann.try_rows(&format!("SELECT * FROM {source}"));
        readable += usize::from(rows.is_ok());
        assert!(!format!("{rows:?}").contains("4000001"), "{source}");
    }
    assert!(readable > 25);
}

#[apply(case)]
fn users_choose_no_program() {
    let (_host, server) = server(1);
    server.db().rows("CREATE USER ann");
    let other = Host::new(&gpus(3));
    let choice =
        format!("SET gpu_config.nvidia_smi_path = '{0}'; SET gpu_config.nvml_path = '{0}'", other.folder.display());
    let mut ann = server.db_as("ann", "postgres");
    ann.rows(&choice);
    assert_eq!(ann.one("SELECT count(*) FROM gpu_config.devices"), "1");
    ann.fails(&choice, "42501");
    for name in server.db().rows("LOAD 'gpu_config'; SELECT name FROM pg_settings WHERE name LIKE 'gpu_config.%'") {
        ann.fails(&format!("SET {name} = '1'"), if name.ends_with("state_dir") { "55P02" } else { "42501" });
    }
    let options = "-c GPU_config.allowed_devices=auto";
    let connect = |user| harness::db::Db::try_connect(server.folder(), server.port, user, "postgres", options).unwrap();
    assert_has!(connect("ann").one("SELECT status, detail FROM gpu_config.hosts"), "bad_setting|only a superuser");
    assert_eq!(connect(harness::server::SUPERUSER).one("SELECT status FROM gpu_config.hosts"), "ok");
    assert!(other.calls("init").is_empty());
    assert_eq!(server.db().one(&format!("{choice}; SELECT count(*) FROM gpu_config.devices")), "3");
}

#[apply(case)]
fn users_objects_are_never_bound() {
    let (_host, server) = server(2);
    let mut db = server.db();
    db.rows("DROP EXTENSION gpu_config; CREATE USER ann; GRANT ALL ON SCHEMA public TO ann");
    let failing = "LANGUAGE plpgsql AS 'BEGIN RAISE ''a user''''s function ran''; END'";
    server.db_as("ann", "postgres").rows(&format!(
        "CREATE FUNCTION unnest(text[]) RETURNS SETOF text {failing}; CREATE FUNCTION current_schema() RETURNS name {failing};
         CREATE FUNCTION format(text, text, text) RETURNS text {failing}; CREATE FUNCTION cardinality(text[]) RETURNS int {failing};
         CREATE FUNCTION differs(text, text) RETURNS boolean {failing}; CREATE OPERATOR <> (FUNCTION = differs, LEFTARG = text, RIGHTARG = text)"
    ).replace("FUNCTION current_schema", "FUNCTION \"current_schema\""));
    db.rows("SET search_path = public, pg_catalog; CREATE EXTENSION gpu_config; CREATE TABLE baseline AS TABLE gpu_config.devices");
    db.fails("SELECT unnest('{}'::text[])", "P0001");
    db.rows(
        "SELECT gpu_configuration(), gpu_configuration('a'), gpu_config.place_segments('b'), gpu_config.verify(2, hosts := '{localhost}');
         SELECT gpu_config.summary(), gpu_config.changes('baseline'), gpu_config.visible_devices('amd');
         TABLE gpu_config.hosts; TABLE gpu_config.links; TABLE gpu_config.problems; TABLE gpu_config.processes",
    );
    assert_eq!(db.one("SELECT count(*) FROM a, b"), "2");
}

/// Inner functions inherit their path, so whatever the caller reaches first must set one. Only `_may_test` needs
/// none, as it is one qualified call.
#[apply(case)]
fn every_way_in_sets_a_path() {
    let (_host, server) = server(0);
    let entries = server.db().rows(
        "SELECT DISTINCT p.proname, p.proconfig IS NOT NULL OR p.probin IS NOT NULL
          FROM (SELECT definition FROM pg_views WHERE schemaname = 'gpu_config'
                UNION ALL SELECT prosrc FROM pg_proc WHERE proname !~ '^_' AND proconfig IS NULL) callers,
               regexp_matches(definition, 'gpu_config[.]([a-z_]+)[(]', 'g') called
          JOIN pg_proc p ON p.proname = called[1] WHERE p.proname NOT IN ('_may_run', '_run_burn_in', '_change_fence')",
    );
    assert!(entries.len() > 15 && entries.iter().all(|entry| entry.ends_with("|t")), "{entries:?}");
}

#[apply(case)]
fn schema_of_a_user_is_refused() {
    let (_host, server) = server(0);
    let mut db = server.db();
    db.rows("DROP EXTENSION gpu_config; CREATE USER ann; CREATE SCHEMA gpu_config AUTHORIZATION ann; GRANT ALL ON DATABASE postgres TO ann");
    db.fails("CREATE EXTENSION gpu_config", "42501");
    db.rows("DROP SCHEMA gpu_config; CREATE SCHEMA gpu_config; GRANT CREATE ON SCHEMA gpu_config TO ann");
    db.fails("CREATE EXTENSION gpu_config", "42501");
    db.rows("DROP SCHEMA gpu_config");
    server.db_as("ann", "postgres").fails("CREATE EXTENSION gpu_config", "42501");
}
