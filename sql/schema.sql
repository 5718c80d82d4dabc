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
    is_new boolean := NOT EXISTS (SELECT 1 FROM pg_namespace WHERE nspname = 'gpu_config');
    creator text;
BEGIN
    IF is_new THEN
        CREATE SCHEMA gpu_config;
    END IF;
    -- A schema that CREATE EXTENSION names is the DBA's own choice.
    FOR creator IN
        SELECT coalesce(quote_ident(r.rolname), 'PUBLIC')
        FROM (SELECT oid, nspowner AS role FROM pg_namespace WHERE nspname = 'gpu_config'
              UNION SELECT oid, (acl).grantee FROM (SELECT oid, aclexplode(nspacl) AS acl FROM pg_namespace WHERE nspname = 'gpu_config') a
              WHERE (acl).privilege_type = 'CREATE') n
        LEFT JOIN pg_roles r ON r.oid = n.role
        WHERE r.rolsuper IS NOT TRUE AND n.oid <> (SELECT extnamespace FROM pg_extension WHERE extname = 'gpu_config')
    LOOP
        IF NOT is_new THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('%s, who is not a superuser, may create objects in schema "gpu_config"', creator),
                DETAIL = 'They could replace the extension''s functions.',
                HINT = 'Rename or drop the schema, or keep it to superusers.';
        END IF;
        -- ALTER DEFAULT PRIVILEGES has granted it.
        EXECUTE format('REVOKE CREATE ON SCHEMA gpu_config FROM %s', creator);
    END LOOP;
END $$;

GRANT USAGE ON SCHEMA gpu_config TO PUBLIC;
