\echo Use "CREATE EXTENSION gpu_config" to load this file. \quit

-- Views bind names as they are created, and each function that a view or a public function calls
-- copies this path. Without it, a user's own public.unnest(text[]) could run as whoever reads a view.
--
-- Two rules follow on Greenplum 6. A segment process that starts while a function's own path is in
-- force keeps that path, so a function that reaches the segments has none, and qualifies every name.
-- And each return from a function with a path costs the session's next statement a round trip to
-- the segments, so inner functions inherit it, and outer ones are PL/pgSQL, which returns once.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
DECLARE
    is_trusted boolean := (
        SELECT r.rolsuper OR n.oid = (SELECT extnamespace FROM pg_extension WHERE extname = 'gpu_config')
        FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner
        WHERE n.nspname = 'gpu_config');
BEGIN
    IF is_trusted IS NULL THEN
        CREATE SCHEMA gpu_config;
    ELSIF NOT is_trusted THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "gpu_config" belongs to a user who is not a superuser',
            DETAIL = 'Its owner could replace the extension''s functions.',
            HINT = 'Rename or drop the schema, or give it to a superuser.';
    END IF;
END $$;

GRANT USAGE ON SCHEMA gpu_config TO PUBLIC;
