-- Inventory is for everyone. Process data has relations of its own, which are not.
-- ALTER DEFAULT PRIVILEGES may have opened new relations to anyone, so those are closed first.

DO $$
DECLARE
    private constant text[] := '{processes,_cluster_with_processes,_probe_processes,_sessions}';
    relation record;
    grantee text;
BEGIN
    FOR relation IN
        SELECT c.oid::regclass AS name, c.relname = ANY (private) AS is_private, c.relacl, c.relowner
        FROM pg_class c
        JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'gpu_config'
        WHERE c.relkind <> 'c'
    LOOP
        IF relation.is_private THEN
            FOR grantee IN
                SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(a.grantee)) END
                FROM aclexplode(relation.relacl) a WHERE a.grantee <> relation.relowner
            LOOP
                EXECUTE format('REVOKE ALL ON %s FROM %s', relation.name, grantee);
            END LOOP;
        ELSE
            EXECUTE format('GRANT SELECT ON %s TO PUBLIC', relation.name);
        END IF;
    END LOOP;

    -- Greenplum 6 has no such role.
    IF EXISTS (SELECT 1 FROM pg_roles WHERE rolname = 'pg_monitor') THEN
        GRANT SELECT ON gpu_config.processes TO pg_monitor;
    END IF;
END $$;
