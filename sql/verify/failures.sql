-- A "failure" is one line: the host, how it or its device is not what was asked for, and the remedy.

CREATE FUNCTION gpu_config._failure(hostname text, cause text, remedy text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT gpu_config._printable(hostname || ': ' || rtrim(cause, '.') || '. ' || coalesce(remedy, 'See gpu_config.problems.'))
$$;

-- The problems that speak of a whole host. A device's faults are in its status.
CREATE FUNCTION gpu_config._unread_and_short_failures(snapshot gpu_config._host_report[]) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
SELECT gpu_config._failure(
    hostname, CASE p ->> 'effect' WHEN 'unread' THEN format('could not be read (%s): ', status) ELSE '' END || (p ->> 'detail'),
    p ->> 'hint')
FROM (SELECT hostname, report ->> 'status' AS status, jsonb_array_elements(report -> 'problems') AS p
      FROM gpu_config._each_host(snapshot)) listed
WHERE (p ->> 'effect') IN ('unread', 'shortfall')
$$;

CREATE FUNCTION gpu_config._fault_failures(snapshot gpu_config._host_report[]) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
WITH device AS (
    SELECT hostname, jsonb_array_elements(report -> 'devices') AS d FROM gpu_config._each_host(snapshot)
)
SELECT gpu_config._failure(
    hostname,
    format('%s device %s is %s%s: %s', d ->> 'family', coalesce(d ->> 'device_index', d ->> 'pci_bus_id', '?'),
           d ->> 'status', ' (' || nullif(concat_ws(' at ', d ->> 'uuid', d ->> 'pci_bus_id'), '') || ')',
           d ->> 'cause'),
    d ->> 'hint')
FROM device WHERE (d ->> 'status') <> 'ok' AND (d ->> 'kind') <> 'partition' AND (d -> 'allowed') = 'true'
$$;

CREATE FUNCTION gpu_config._demand_failures(snapshot gpu_config._host_report[], wanted gpu_config._demands)
RETURNS SETOF text LANGUAGE sql STABLE AS $$
SELECT gpu_config._printable(d.hostname) || ': ' || gpu_config._device_label(d) || ' ' || unnest(gpu_config._unmet_demands(d, wanted))
FROM gpu_config._devices(snapshot) d WHERE d.kind <> 'partition' AND d.allowed AND gpu_config._works(d.status)
$$;

CREATE TYPE gpu_config._tally AS (hostname text, status text, is_unread boolean, takes_work boolean, working bigint);

CREATE FUNCTION gpu_config._tallies(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._tally
LANGUAGE sql STABLE AS $$
SELECT hostname, report ->> 'status', gpu_config._is_unread(report), nodes @> '[{"takes_work": true}]',
       (report #>> '{counts,working}')::bigint
FROM gpu_config._each_host(snapshot)
$$;

-- A host that takes no work, as a Citus coordinator, is counted only if it is asked for by name.
CREATE FUNCTION gpu_config._count_failures(tallies gpu_config._tally[], wanted gpu_config._demands)
RETURNS SETOF text LANGUAGE sql STABLE AS $$
SELECT CASE status
    WHEN 'not_probed' THEN gpu_config._failure(hostname, 'could not be read (not_probed): it has no primary segment',
                                            'Run gpu-probe there.')
    ELSE gpu_config._failure(hostname, format('has %s working devices, not %s', working, wanted.devices_per_host),
                          'Compare gpu_config.devices with lspci there; a fenced device does not count.') END
FROM unnest(tallies)
WHERE (status = 'not_probed' AND NOT is_unread AND wanted.hosts IS NOT NULL)
   OR (gpu_config._was_read(status) AND working <> wanted.devices_per_host AND (takes_work OR wanted.hosts IS NOT NULL))
$$;

CREATE FUNCTION gpu_config._empty_failure(tallies gpu_config._tally[]) RETURNS SETOF text LANGUAGE sql STABLE AS $$
SELECT gpu_config._failure(
    array_to_string((array_agg(hostname) FILTER (WHERE status <> 'not_probed'))[1:10], ', ')
        || CASE WHEN count(*) FILTER (WHERE status <> 'not_probed') > 10 THEN ' and others' ELSE '' END,
    'no checked host has a working device',
    'Look for the cards with lspci, and at gpu_config.devices for those that are fenced or not allowed.')
FROM unnest(tallies) HAVING sum(working) = 0 AND bool_or(status <> 'not_probed')
$$;

-- Only for verify_strict. Each "unknown" outcome is part of a problem. The hosts are compared with all of the
-- cluster, whichever are checked.
CREATE FUNCTION gpu_config._warning_failures(results gpu_config._result[], tallies gpu_config._tally[])
RETURNS SETOF text LANGUAGE sql STABLE AS $$
SELECT gpu_config._failure(hostname, format('%s (%s)', detail, check_id), hint) FROM unnest(results)
WHERE outcome = 'failed' AND effect IN ('notice', 'not_known') AND hostname IN (SELECT hostname FROM unnest(tallies))
$$;

-- Only for verify_strict.
CREATE FUNCTION gpu_config._artificial_failures(snapshot gpu_config._host_report[]) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
SELECT gpu_config._failure(hostname, 'its devices are artificial', 'Remove gpu_config.artificial_devices.')
FROM gpu_config._each_host(snapshot) WHERE (report -> 'is_artificial') = 'true'
$$;
