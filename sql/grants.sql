-- Inventory is for everyone. Process data and the backend's environment have objects of their own,
-- which are not. Every grant is spelled out, as ALTER DEFAULT PRIVILEGES may have changed the usual ones.

DO $$
DECLARE
    private constant text[] := '{processes,_cluster_with_processes,_probe_processes,_sessions,_run_process_probe,
                                 set_visible_devices,_set_visible_devices}';
    member record;
    grantee text;
BEGIN
    FOR member IN
        SELECT coalesce('TABLE ' || c.oid::regclass, 'FUNCTION ' || p.oid::regprocedure) AS object,
               CASE WHEN p.oid IS NULL THEN 'SELECT' ELSE 'EXECUTE' END AS privilege,
               coalesce(relname, proname) AS name, coalesce(relacl, proacl) AS acl, coalesce(relowner, proowner) AS owner
        FROM pg_depend d
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'gpu_config' AND d.deptype = 'e'
        LEFT JOIN pg_class c ON d.classid = 'pg_class'::regclass AND d.objid = c.oid AND c.relkind <> 'c'
        LEFT JOIN pg_proc p ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid
        WHERE coalesce(c.oid, p.oid) IS NOT NULL
    LOOP
        IF member.name <> ALL (private) THEN
            EXECUTE format('GRANT %s ON %s TO PUBLIC', member.privilege, member.object);
            CONTINUE;
        END IF;
        FOR grantee IN
            SELECT 'PUBLIC' UNION
            SELECT quote_ident(pg_get_userbyid(a.grantee)) FROM aclexplode(member.acl) a WHERE a.grantee NOT IN (0, member.owner)
        LOOP
            EXECUTE format('REVOKE ALL ON %s FROM %s', member.object, grantee);
        END LOOP;
        -- Greenplum 6 has no such role.
        IF member.name IN ('processes', '_run_process_probe') AND EXISTS (SELECT 1 FROM pg_roles WHERE rolname = 'pg_monitor') THEN
            EXECUTE format('GRANT %s ON %s TO pg_monitor', member.privilege, member.object);
        END IF;
    END LOOP;
END $$;
