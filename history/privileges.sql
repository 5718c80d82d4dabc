-- Who may use each object that this script has made. Older ones keep what the DBA has granted and revoked.

DO $$
DECLARE
    earlier constant oid[] := current_setting('gpu_history.earlier_members');
    owner constant name := (SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = current_database());
    member record;
    grantee_name text;
BEGIN
    FOR member IN
        SELECT coalesce('FUNCTION ' || p.oid::regprocedure, 'TABLE ' || c.oid::regclass) AS object,
               coalesce(proname, relname) AS name, relkind, coalesce(proacl, relacl) AS acl
        FROM pg_depend
        LEFT JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid
        LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid AND relkind IN ('r', 'v')
        WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'gpu_history')
          AND coalesce(p.oid, c.oid) IS NOT NULL AND objid <> ALL (earlier)
    LOOP
        -- Whatever the server or ALTER DEFAULT PRIVILEGES has granted.
        FOR grantee_name IN
            SELECT 'PUBLIC' UNION
            SELECT quote_ident(pg_get_userbyid(grantee)) FROM aclexplode(member.acl) WHERE grantee NOT IN (0, grantor)
        LOOP
            EXECUTE format('REVOKE ALL ON %s FROM %s', member.object, grantee_name);
        END LOOP;

        IF member.name IN ('_may_read', '_may_plan') THEN
            EXECUTE format('GRANT EXECUTE ON %s TO PUBLIC', member.object);
        ELSIF member.relkind = 'v' AND left(member.name, 1) <> '_' THEN
            EXECUTE format('GRANT SELECT ON %s TO PUBLIC', member.object);
        -- Or the owner could no longer dump the database.
        ELSIF member.relkind = 'r' AND earlier = '{}' THEN
            EXECUTE format('GRANT SELECT ON %s TO %I', member.object, owner);
        END IF;
    END LOOP;

    -- Before PostgreSQL 17, a role stays in pg_init_privs when it is dropped, which breaks every later restore.
    -- Greenplum 7 is left alone, as this would reach only its coordinator, and gpcheckcat would then fail.
    IF current_setting('server_version_num')::int BETWEEN 130000 AND 169999 THEN
        DELETE FROM pg_init_privs WHERE classoid = 'pg_class'::regclass
            AND objoid IN (SELECT unnest(extconfig) FROM pg_extension WHERE extname = 'gpu_history');
    END IF;
END $$;
