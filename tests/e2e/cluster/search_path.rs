//! A database's owner chooses its search path on every node. Nothing that the extension runs may go by that path.

use harness::db::{Db, READERS};
use harness::five_hosts::FiveHosts;

/// Shadows each function, operator and type of `pg_catalog` that the extension's SQL names. A user can make a cast only
/// for a type of their own, so the types cover the casts. A sequence keeps the count, as an error may be swallowed.
const SET_TRAPS: &str = r#"
    CREATE SCHEMA trap;
    CREATE SEQUENCE trap.sprung;
    CREATE FUNCTION trap.spring() RETURNS boolean LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_catalog.nextval('trap.sprung'); RAISE 'the trap has sprung'; END $$;
    DO $do$
    DECLARE
        ours text := (SELECT string_agg(prosrc, ' ') FROM pg_proc p JOIN pg_depend ON objid = p.oid AND deptype = 'e'
                      WHERE refobjid IN (SELECT oid FROM pg_extension WHERE extname IN ('gpu_config', 'gpu_history')));
        words text[] := ARRAY(SELECT DISTINCT regexp_split_to_table(ours, '[^a-z_0-9]+'));
        create_function constant text :=
            'CREATE FUNCTION trap.%I(%s) RETURNS boolean LANGUAGE plpgsql AS ''BEGIN RETURN trap.spring(); END''';
        r record;
    BEGIN
        FOR r IN
            SELECT DISTINCT proname, replace(oidvectortypes(proargtypes), '"any"', 'anyelement') AS types FROM pg_proc
            WHERE proname = ANY (words) AND pronamespace = 11 AND oidvectortypes(proargtypes) !~ 'internal|cstring|unknown|record'
        LOOP
            EXECUTE format(create_function, r.proname, r.types);
        END LOOP;
        FOR r IN
            SELECT oid, oprname, oprleft::regtype AS one, oprright::regtype AS other FROM pg_operator
            WHERE oprnamespace = 11 AND oprkind = 'b' AND strpos(ours, oprname) > 0 AND oprleft <> 'record'::regtype
              AND ARRAY[oprleft::regtype::text, oprright::regtype::text] <@ (words || '{anyarray,anyelement}')
        LOOP
            EXECUTE format(create_function, 'op' || r.oid, r.one || ', ' || r.other);
            EXECUTE format('CREATE OPERATOR trap.%s (PROCEDURE = trap.op%s, LEFTARG = %s, RIGHTARG = %s)',
                           r.oprname, r.oid, r.one, r.other);
        END LOOP;
        FOR r IN SELECT typname FROM pg_type WHERE typnamespace = 11 AND typtype = 'b' AND typname = ANY (words) LOOP
            EXECUTE format('CREATE DOMAIN trap.%1$I AS pg_catalog.%1$I CHECK (trap.spring())', r.typname);
        END LOOP;
    END $do$;
    CREATE DOMAIN trap.record AS int CHECK (trap.spring());
    ALTER DATABASE postgres SET search_path = trap, pg_catalog"#;

/// Takes the traps away also after a failure, as other tests share the cluster.
struct Trapped(Vec<Db>);

impl Drop for Trapped {
    fn drop(&mut self) {
        for node in &mut self.0 {
            node.rows("ALTER DATABASE postgres RESET search_path; DROP SCHEMA IF EXISTS trap CASCADE");
        }
    }
}

#[apply(case)]
fn no_users_code_runs_on_any_node(cluster: &FiveHosts) {
    cluster.db().rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    cluster.db().rows("CREATE EXTENSION gpu_history");
    let mut nodes = Trapped(cluster.each_catalog());
    for node in &mut nodes.0 {
        node.rows(SET_TRAPS);
    }

    let mut db = cluster.coordinator().db();
    db.rows(cluster.options);
    let more = [
        "gpu_config.test_devices('c')",
        "gpu_config.burn_in('public.d', '1s', '{phoenix1}', '{0000:00:04.0}')",
        "gpu_config.summary('yaml')",
        "gpu_config.fence_command('0000:00:04.0', 'phoenix1')",
        "gpu_config.fence('GPU-b1fc40ca-c7c6-bc86-f20f-6e9a62cda3f8', NULL, 'why')",
        "gpu_config.unfence('GPU-b1fc40ca-c7c6-bc86-f20f-6e9a62cda3f8', 'phoenix0')",
        "gpu_history.take_sample()",
        "gpu_history.set_retention('1 day', '2 days')",
        "gpu_history.trends",
    ];
    let of_greenplum = ["gpu_config.claim_segments('public.e', 0.5)", "gpu_config.release_devices()"];
    for reader in READERS.into_iter().chain(more).chain(of_greenplum.into_iter().filter(|_| cluster.is_greenplum())) {
        let reader = reader.replace("gpu_configuration", "madlib.gpu_configuration");
        let reader = ["baseline", "a", "b", "c"]
            .iter()
            .fold(reader, |reader, table| reader.replace(&format!("'{table}'"), &format!("'public.{table}'")));
        db.rows(&format!("SELECT * FROM {reader}"));
    }
    assert_eq!(db.rows("SELECT * FROM gpu_config.devices").len(), 14);
    for node in &mut nodes.0 {
        assert_eq!(node.one("SELECT is_called FROM trap.sprung"), "f");
    }
    for bait in ["1 = 1", "lower('A')", "'1'::jsonb"] {
        db.fails(&format!("SELECT {bait}"), "P0001");
    }
}
