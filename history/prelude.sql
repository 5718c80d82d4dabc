\echo Use "CREATE EXTENSION gpu_history" or "ALTER EXTENSION gpu_history UPDATE" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_with_oids = off;

DO $$
BEGIN
    IF to_regclass('gpu_config._sample') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the extension gpu_config of this database is too old for gpu_history',
            HINT = 'Run ALTER EXTENSION gpu_config UPDATE first.';
    END IF;
    -- A column store, which may be the caller's default, takes no key.
    PERFORM set_config(name, CASE name WHEN 'default_table_access_method' THEN 'heap' ELSE 'blocksize=32768' END, true)
    FROM pg_settings WHERE name IN ('default_table_access_method', 'gp_default_storage_options');
    -- For privileges.sql.
    PERFORM set_config('gpu_history.earlier_members', coalesce(array_agg(objid), '{}')::text, true)
    FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'gpu_history');
END $$;
