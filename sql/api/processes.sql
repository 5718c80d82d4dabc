CREATE TYPE gpu_config._process AS (
    hostname text, uuid text, pid integer, process_name text, memory_used_bytes bigint,
    datname text, usename text, state text, query text,
    session_pid integer, global_pid bigint, sess_id integer, query_start timestamptz,
    device_uuid text, pci_bus_id text, os_user text, application_name text, state_change timestamptz,
    utilization_percent numeric, extra jsonb);

CREATE FUNCTION gpu_config._processes_view(snapshot gpu_config._host_report[], sessions json, session_processes json)
RETURNS SETOF gpu_config._process LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM gpu_config._warn_of_gaps(snapshot);
    RETURN QUERY
    WITH process AS (
        SELECT hostname, jsonb_array_elements(report -> 'processes') AS p FROM unnest(snapshot)
    ), node AS (
        SELECT hostname, jsonb_array_elements(nodes) AS n FROM unnest(snapshot)
    ), device AS (
        SELECT DISTINCT ON (hostname, d ->> 'uuid') hostname, d ->> 'uuid' AS uuid, d ->> 'parent_uuid' AS parent_uuid,
               d ->> 'pci_bus_id' AS pci_bus_id, (d ->> 'utilization_percent')::numeric AS utilization
        FROM (SELECT hostname, jsonb_array_elements(report -> 'devices') AS d FROM unnest(snapshot)
              WHERE (report -> 'processes') <> '[]') listed
    )
    SELECT process.hostname, p ->> 'uuid', (p ->> 'pid')::int, p ->> 'process_name',
           (p ->> 'memory_used_bytes')::bigint, gpu_config._valid_text(s.datname), gpu_config._valid_text(s.usename),
           s.state, gpu_config._valid_text(s.query),
           s.session_pid, s.global_pid, s.sess_id, s.query_start,
           coalesce(device.parent_uuid, device.uuid), coalesce(device.pci_bus_id, p #>> '{claim,pci_bus_id}'), p ->> 'os_user', s.application_name,
           s.state_change, device.utilization,
           CASE WHEN p ? 'claim' THEN json_build_object('claimed_bytes', p #> '{claim,memory_bytes}') ELSE '{}' END::jsonb
    FROM process
    LEFT JOIN device ON device.hostname = process.hostname AND device.uuid = (p ->> 'uuid')
    -- A backend is this cluster's if its postmaster has the port of one of the host's nodes.
    LEFT JOIN node ON node.hostname = process.hostname AND (n ->> 'port') = (p #>> '{backend,port}')
    LEFT JOIN json_to_recordset(coalesce(session_processes, '[]')) AS part (node_id int, pid int, key text)
        ON part.node_id = (n ->> 'node_id')::int AND part.pid::text = (p #>> '{backend,pid}')
    LEFT JOIN json_to_recordset(coalesce(sessions, '[]'))
        AS s (node_id int, key text, datname text, usename text, state text, query text,
              session_pid int, global_pid bigint, sess_id int, query_start timestamptz, application_name text,
              state_change timestamptz)
        ON s.key = coalesce(part.key, p #>> '{backend,pid}')
        AND n IS NOT NULL AND (s.node_id IS NULL OR s.node_id = (n ->> 'node_id')::int);
END $$;

-- Sessions come from an uncorrelated scalar subquery for the same reason as nodes do.
CREATE VIEW gpu_config._activity AS
SELECT (process).* FROM (
    SELECT gpu_config._processes_view(snapshot, (SELECT json_agg(s) FROM gpu_config._sessions s),
                                      (SELECT json_agg(p) FROM gpu_config._session_processes p)) AS process
    FROM gpu_config._processes_snapshot) listed;

CREATE OR REPLACE VIEW gpu_config.processes AS
SELECT hostname, uuid, pid, process_name, memory_used_bytes, datname, usename, state, query FROM gpu_config._activity;
COMMENT ON VIEW gpu_config.processes IS
'One row for each compute process on a device, or claim that has none, with the session and query where it belongs to this cluster.';

CREATE OR REPLACE VIEW gpu_config.activity AS
SELECT hostname, uuid, pid, process_name, memory_used_bytes, datname, usename, state, query,
       session_pid, global_pid, sess_id, query_start
FROM gpu_config._activity;
COMMENT ON VIEW gpu_config.activity IS
'The rows of gpu_config.processes, with the session_pid, or on Citus the global_pid, that pg_cancel_backend takes.';

CREATE OR REPLACE VIEW gpu_config.holders AS SELECT * FROM gpu_config._activity;
COMMENT ON VIEW gpu_config.holders IS
'The rows of gpu_config.activity, with the whole card, its place and its use, and the process''s user and application.';
