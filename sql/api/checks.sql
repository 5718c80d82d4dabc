CREATE TYPE gpu_config._check AS (
    hostname text, uuid text, pci_bus_id text, check_id text, severity text, outcome text, observed text, hint text);

-- A group has one result, and the positions of the devices that share it, counted from 0.
CREATE FUNCTION gpu_config._checks_of_groups(host_name text, report jsonb) RETURNS SETOF gpu_config._check
LANGUAGE sql STABLE AS $$
SELECT host_name, uuids[place + 1], bus_ids[place + 1], check_id, severity, outcome, observed, hint
FROM (SELECT array_agg(uuid) AS uuids, array_agg(pci_bus_id) AS bus_ids
      FROM jsonb_to_recordset(report -> 'devices') AS d (uuid text, pci_bus_id text)) device,
     (SELECT check_id, severity, outcome, observed, hint,
             -- A result of the host names no device, and no device is at -1.
             unnest(CASE devices WHEN '[]' THEN '{-1}' ELSE translate(devices, '[]', '{}') END::int[]) AS place
      FROM jsonb_to_recordset(report -> 'outcomes')
          AS g (check_id text, severity text, outcome text, observed text, hint text, devices text)) result
$$;

CREATE FUNCTION gpu_config._checks_view(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._check
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    results gpu_config._result[] := gpu_config._results(snapshot, true);
    host gpu_config._host_report;
BEGIN
    -- What has failed comes from the same results as "problems" does, so that the two cannot disagree.
    RETURN QUERY
    SELECT hostname, uuid, pci_bus_id, check_id, severity, outcome, observed, CASE WHEN outcome <> 'passed' THEN hint END
    FROM unnest(results);
    FOREACH host IN ARRAY snapshot LOOP
        RETURN QUERY SELECT * FROM gpu_config._checks_of_groups(host.hostname, host.report);
    END LOOP;
END $$;

CREATE OR REPLACE VIEW gpu_config.checks AS
SELECT (result).* FROM (SELECT gpu_config._checks_view(snapshot) AS result FROM gpu_config._outcomes_snapshot) listed;
COMMENT ON VIEW gpu_config.checks IS
'One row for each check on a device or host: passed, failed, accepted, unknown or not_applicable.';
