//! An update opens no new door to what a DBA has revoked.

use std::collections::BTreeSet;

use harness::server::{SUPERUSER, Server};

use super::{new_database, on_greenplum, on_postgresql};

/// Each member's name, and a query of it. A function is called with each text that could make it probe.
const EVERY_OBJECT: &str = "
    WITH member AS (
        SELECT objid FROM pg_depend
        WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'gpu_config'))
    SELECT relname::text, 'SELECT * FROM ' || oid::regclass FROM pg_class WHERE oid IN (TABLE member) AND relkind <> 'c'
    UNION
    SELECT proname::text, format('SELECT %s.%I(%s)', nspname, proname, (
        SELECT string_agg(quote_nullable(CASE WHEN type = 'text'::regtype THEN request END) || '::' || type::regtype, ', ')
        FROM unnest(proargtypes::oid[]) type))
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace, unnest(ARRAY[NULL, '', '--checks', 'json']) request
    WHERE p.oid IN (TABLE member)";

const ALL_TABLES: &str = "REVOKE ALL ON ALL TABLES IN SCHEMA gpu_config FROM PUBLIC";
const ALL_FUNCTIONS: &str = "REVOKE ALL ON ALL FUNCTIONS IN SCHEMA gpu_config FROM PUBLIC";
const BY_NAME: &str = "
    DO $$
    DECLARE
        object text;
    BEGIN
        FOR object IN
            SELECT 'TABLE ' || c.oid::regclass FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE nspname = 'gpu_config' AND relname !~ '^_'
            UNION ALL
            SELECT 'FUNCTION ' || p.oid::regprocedure FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
            WHERE nspname = 'gpu_config' AND proname !~ '^_'
        LOOP
            EXECUTE 'REVOKE ALL ON ' || object || ' FROM PUBLIC';
        END LOOP;
    END $$";

/// The objects that tell this role something of a device, or give it a verdict.
fn doors(server: &Server, role: &str, database: &str) -> BTreeSet<String> {
    let mut db = server.db_as(role, database);
    let mut open = BTreeSet::new();
    for row in server.db_as(SUPERUSER, database).rows(EVERY_OBJECT) {
        let (name, query) = row.split_once('|').unwrap();
        let said = match db.try_rows(&format!("BEGIN; {query}")) {
            Ok(rows) => rows.concat(),
            Err(error) => error.as_db_error().unwrap().detail().unwrap_or_default().into(),
        };
        db.rows("ROLLBACK");
        if ["abcdef", "0000:1a:00.0", "verified", "535.104", "max_errors"].iter().any(|fact| said.contains(fact)) {
            open.insert(name.to_string());
        }
    }
    // It shows just what its caller can get from _run_probe, and every view needs it.
    if open.contains("_run_probe") {
        open.remove("_ask_nodes");
    }
    open
}

fn no_new_door(server: &Server, install: &dyn Fn()) {
    server.db().rows("CREATE USER ann; CREATE USER bob");
    let everything = format!(
        "{ALL_TABLES}; {ALL_FUNCTIONS}; GRANT SELECT ON ALL TABLES IN SCHEMA gpu_config TO bob;
         GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA gpu_config TO bob"
    );
    let revokes = [("tables", ALL_TABLES), ("names", BY_NAME), ("everything", &everything)];
    for (database, revoke) in revokes {
        new_database(server, database).rows(revoke);
    }
    new_database(server, "one_view").rows("REVOKE SELECT ON gpu_config.devices FROM PUBLIC");
    new_database(server, "one_helper").rows(
        "DO $$ BEGIN EXECUTE (SELECT 'REVOKE ALL ON FUNCTION ' || oid::regprocedure || ' FROM PUBLIC' FROM pg_proc
                              WHERE proname = '_summary_style'); END $$",
    );
    let before = revokes.map(|(database, _)| doors(server, "ann", database));
    assert_eq!(before[2], BTreeSet::new());
    install();

    let update = |database: &str| server.db_as(SUPERUSER, database).rows("ALTER EXTENSION gpu_config UPDATE");
    for ((database, _), before) in revokes.into_iter().zip(before) {
        update(database);
        let after = doors(server, "ann", database);
        assert_eq!(after.difference(&before).collect::<Vec<_>>(), [""; 0], "in {database}");
    }
    let of_bob = doors(server, "bob", "everything");
    for kept_or_gained in ["devices", "verify", "summary", "checks", "device_details", "host_settings", "verify_strict"]
    {
        assert!(of_bob.contains(kept_or_gained), "{kept_or_gained}: {of_bob:?}");
    }
    update("one_view");
    let of_ann = doors(server, "ann", "one_view");
    assert!(of_ann.contains("verify") && of_ann.contains("hosts") && !of_ann.contains("devices"), "{of_ann:?}");
    update("one_helper");
    let of_ann = doors(server, "ann", "one_helper");
    assert!(of_ann.contains("verify") && !of_ann.contains("summary"), "{of_ann:?}");
}

#[apply(case)]
fn stays_revoked_on_postgresql() {
    on_postgresql(no_new_door);
}

#[apply(case)]
fn stays_revoked_on_greenplum() {
    on_greenplum(no_new_door);
}
