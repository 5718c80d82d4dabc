CREATE TYPE gpu_config._process AS (
    hostname text, uuid text, pid integer, process_name text, memory_used_bytes bigint,
    datname text, usename text, state text, query text);

-- A backend is this cluster's if its postmaster has the port of one of the host's segments.
CREATE FUNCTION gpu_config._processes(cluster gpu_config._host[], sessions json) RETURNS SETOF gpu_config._process
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM gpu_config._warn_of_gaps(cluster);
    RETURN QUERY
    SELECT hostname, p ->> 'uuid', (p ->> 'pid')::int, p ->> 'process_name', (p ->> 'memory_used_bytes')::bigint,
           s.datname, s.usename, s.state, s.query
    FROM (SELECT hostname, segments, jsonb_array_elements(report -> 'processes') AS p FROM unnest(cluster)) listed
    LEFT JOIN json_to_recordset(coalesce(sessions, '[]')) AS s (id bigint, datname text, usename text, state text, query text)
        ON s.id = (p -> 'backend' ->> (SELECT gpu_config._session_key()))::bigint
        AND segments @> json_build_array(json_build_object('port', p #> '{backend,port}'))::jsonb;
END $$;

-- Sessions come from an uncorrelated scalar subquery for the same reason as segments do.
CREATE VIEW gpu_config.processes AS
SELECT (process).* FROM (
    SELECT gpu_config._processes(cluster, (SELECT json_agg(s) FROM gpu_config._sessions s)) AS process
    FROM gpu_config._cluster_with_processes) listed;
COMMENT ON VIEW gpu_config.processes IS
'One row for each compute process on a device, with the session and query where it belongs to this cluster.';
