CREATE TYPE gpu_config._setting AS (hostname text, name text, value text, machine_name text);

CREATE FUNCTION gpu_config._host_settings_view(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._setting
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- Greenplum 6 has no pg_monitor.
    may_see_paths boolean := EXISTS (
        SELECT 1 FROM pg_roles
        WHERE (rolname = current_user AND rolsuper) OR (rolname = 'pg_monitor' AND pg_has_role(oid, 'USAGE')));
BEGIN
    PERFORM gpu_config._warn_of_gaps(snapshot);
    RETURN QUERY
    SELECT hostname, s ->> 'name', CASE WHEN may_see_paths OR (s -> 'is_path') = 'false' THEN s ->> 'value' END, machine
    FROM (SELECT hostname, report #>> '{policy,machine_name}' AS machine, jsonb_array_elements(report -> 'settings') AS s
          FROM unnest(snapshot)) listed;
END $$;

CREATE OR REPLACE VIEW gpu_config.host_settings AS
SELECT (setting).* FROM (
    SELECT gpu_config._host_settings_view(snapshot) AS setting FROM gpu_config._settings_snapshot) listed;
COMMENT ON VIEW gpu_config.host_settings IS
'One row for each host and setting, as the probe there used it. Paths are NULL but for superusers and pg_monitor.';
