-- Who may use each object. Only objects that this script has made are touched, so a DBA's GRANT and REVOKE outlast an
-- update.
--
-- The rule of an update: an object that is new to the database gets no wider access than the objects that already
-- show the same facts there. So each row below names those objects, and the new one goes only to the roles that may
-- use all of them. An object with several rows goes to the roles that any row admits.

-- A view checks EXECUTE against whoever reads it, so its helpers need grants too. One in SQL that runs with its caller's
-- rights shows only what the caller could read without it. The inner ones, which have no path of their own, serve all
-- views. So whoever could execute those before an update gets the new helpers, and a REVOKE of all functions holds.
CREATE FUNCTION gpu_config._helpers() RETURNS TABLE (name text, is_earlier_inner_one boolean) LANGUAGE sql STABLE AS $$
SELECT m.name, p.proconfig IS NULL AND m.id = ANY (gpu_config._earlier_members())
FROM gpu_config._members() m JOIN pg_proc p ON p.oid = m.id
WHERE m.kind = 'function' AND left(m.name, 1) = '_' AND NOT p.prosecdef
$$;

-- "audience" is who gets it in a fresh install. An object with no row is private.
CREATE FUNCTION gpu_config._access_rules() RETURNS TABLE (name text, audience text, follows text)
LANGUAGE sql STABLE AS $$
VALUES
    -- Every release has these.
    ('gpu_configuration', 'PUBLIC', '{}'), ('devices', 'PUBLIC', '{}'), ('hosts', 'PUBLIC', '{}'),
    ('links', 'PUBLIC', '{}'), ('problems', 'PUBLIC', '{}'), ('place_segments', 'PUBLIC', '{}'),
    ('summary', 'PUBLIC', '{}'), ('verify', 'PUBLIC', '{}'), ('changes', 'PUBLIC', '{}'),
    ('visible_devices', 'PUBLIC', '{}'), ('_visible_devices', 'PUBLIC', '{}'), ('_run_probe', 'PUBLIC', '{}'),
    ('_probe_status', 'PUBLIC', '{}'), ('processes', 'pg_monitor', '{}'), ('_run_process_probe', 'pg_monitor', '{}'),

    ('device_details', 'PUBLIC', '{devices}'),
    ('checks', 'PUBLIC', '{devices,hosts,problems}'),
    ('host_settings', 'PUBLIC', '{devices,hosts}'),
    ('verify_strict', 'PUBLIC', '{verify,problems}'),
    ('activity', 'pg_monitor', '{processes}'),
    ('holders', 'pg_monitor', '{processes,activity,devices}'),
    ('claims', 'pg_monitor', '{processes,activity}'),
    ('metrics', 'PUBLIC', '{devices,device_details,checks}'),
    ('fences', 'PUBLIC', '{devices,hosts,host_settings}'),
    ('fence_command', 'PUBLIC', '{devices,hosts,host_settings}'),
    ('unfence_command', 'PUBLIC', '{devices,hosts,host_settings}'),

    -- The public functions read these with the caller's rights. In 0.1.0 they were _segments and _cluster.
    ('_nodes', 'PUBLIC', '{_segments}'),
    ('_status_snapshot', 'PUBLIC', '{_cluster,summary}'),
    ('_status_snapshot', 'PUBLIC', '{_cluster,verify}'),
    ('_status_snapshot', 'PUBLIC', '{_cluster,changes}'),
    ('_fences_snapshot', 'PUBLIC', '{devices,hosts,problems,host_settings,_cluster,_status_snapshot}'),

    -- These refuse a caller who lacks the grant on what they stand for.
    ('_quick_test_snapshot', 'PUBLIC', '{}'), ('_full_test_snapshot', 'PUBLIC', '{}'),
    ('_run_burn_in', 'PUBLIC', '{}'), ('_reserve', 'PUBLIC', '{}')
UNION ALL
SELECT gpu_config._probe_relation(name), 'PUBLIC', '{_probe_all}' FROM gpu_config._sources()
UNION ALL
-- The module's _ask_if_granted refuses such a caller too, and the other two show nothing of a device.
SELECT name, 'PUBLIC', (SELECT coalesce(array_agg(regexp_replace(name, '_retired$', '')), '{}')::text
                        FROM gpu_config._helpers() WHERE is_earlier_inner_one)
FROM (SELECT name FROM gpu_config._helpers()
      UNION ALL
      VALUES ('_ask_if_granted'), ('_timeout_ms'), ('_silent_workers')) helper
$$;

-- Those to others than the grantor, who is the owner unless the grant was passed on. PUBLIC is spelled "public".
CREATE FUNCTION gpu_config._grants(acl aclitem[]) RETURNS TABLE (role name, privilege_type text, is_grantable boolean)
LANGUAGE sql STABLE AS $$
SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END, privilege_type, is_grantable
FROM aclexplode(acl) WHERE grantee <> grantor
$$;

-- "earlier" has the objects of before the update, by their names of then.
CREATE FUNCTION gpu_config._roles_that_may_use_all(names text[], earlier json) RETURNS SETOF name
LANGUAGE sql STABLE AS $$
WITH followed AS (
    SELECT * FROM json_to_recordset(earlier) AS e (id oid, name text, privilege text, acl text) WHERE name = ANY (names)
), candidate AS (
    SELECT DISTINCT (gpu_config._grants(acl::aclitem[])).role FROM followed
)
SELECT role FROM candidate, followed GROUP BY role
HAVING bool_and(CASE privilege WHEN 'SELECT' THEN has_table_privilege(role, id, privilege)
                               ELSE has_function_privilege(role, id, privilege) END)
$$;

DO $$
DECLARE
    rules json := (SELECT json_agg(r) FROM gpu_config._access_rules() r);
    earlier json := (
        SELECT json_agg(e) FROM (
            SELECT id, regexp_replace(name, '_retired$', '') AS name, privilege, acl::text FROM gpu_config._members()
            WHERE kind <> 'type' AND id = ANY (gpu_config._earlier_members()) AND name <> '_members') e);
    member record;
    object text;
    predecessor aclitem[];
    has_rule boolean;
    rule record;
    entry record;
BEGIN
    FOR member IN
        SELECT * FROM gpu_config._members() m WHERE kind <> 'type' AND id <> ALL (gpu_config._earlier_members())
    LOOP
        object := CASE member.privilege WHEN 'SELECT' THEN 'TABLE ' ELSE 'FUNCTION ' END || member.identity;

        -- Whatever the server or ALTER DEFAULT PRIVILEGES has granted.
        FOR entry IN SELECT 'public'::name AS role UNION SELECT role FROM gpu_config._grants(member.acl) LOOP
            EXECUTE format('REVOKE ALL ON %s FROM %I', object, entry.role);
        END LOOP;

        -- An internal object that an update has made anew takes over the grants of the one that it replaces.
        predecessor := (SELECT min(acl) FROM json_to_recordset(earlier) AS e (name text, privilege text, acl text)
                        WHERE name = member.name AND privilege = member.privilege);
        IF predecessor IS NOT NULL THEN
            has_rule := EXISTS (SELECT 1 FROM json_to_recordset(rules) AS r (name text) WHERE name = member.name);
            FOR entry IN
                SELECT * FROM gpu_config._grants(predecessor)
                WHERE privilege_type = member.privilege AND (role <> 'public' OR has_rule)
            LOOP
                EXECUTE format('GRANT %s ON %s TO %I %s', member.privilege, object, entry.role,
                               CASE WHEN entry.is_grantable THEN 'WITH GRANT OPTION' END);
            END LOOP;
            CONTINUE;
        END IF;

        FOR rule IN
            SELECT * FROM json_to_recordset(rules) AS r (name text, audience text, follows text) WHERE name = member.name
        LOOP
            IF earlier IS NOT NULL AND rule.follows <> '{}' THEN
                FOR entry IN SELECT role FROM gpu_config._roles_that_may_use_all(rule.follows::text[], earlier) role LOOP
                    EXECUTE format('GRANT %s ON %s TO %I', member.privilege, object, entry.role);
                END LOOP;
            -- Greenplum 6 has no pg_monitor.
            ELSIF rule.audience = 'PUBLIC' OR EXISTS (SELECT 1 FROM pg_roles WHERE rolname = rule.audience) THEN
                EXECUTE format('GRANT %s ON %s TO %s', member.privilege, object, rule.audience);
            END IF;
        END LOOP;
    END LOOP;
END $$;

DROP FUNCTION gpu_config._roles_that_may_use_all(text[], json);
DROP FUNCTION gpu_config._grants(aclitem[]);
DROP FUNCTION gpu_config._access_rules();
DROP FUNCTION gpu_config._helpers();
