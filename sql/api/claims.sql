CREATE TYPE gpu_config._claim AS (
    hostname text, uuid text, pid integer, datname text, usename text, memory_bytes bigint, since timestamptz,
    granted boolean, extra jsonb);

-- A host's book also has the claims of other servers, whose sessions have no names here.
CREATE FUNCTION gpu_config._claims_view(snapshot gpu_config._host_report[], sessions json) RETURNS SETOF gpu_config._claim
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM gpu_config._warn(snapshot, '{host_unreadable,host_down,host_failed_over,record_unreadable}');
    RETURN QUERY
    WITH claim AS (
        SELECT hostname, jsonb_array_elements(report -> 'claims') AS c FROM unnest(snapshot)
    ), node AS (
        SELECT hostname, jsonb_array_elements(nodes) AS n FROM unnest(snapshot)
    ), once AS (
        -- A session of Greenplum waits on all hosts.
        SELECT DISTINCT ON (CASE WHEN (c -> 'granted') = 'true' OR (c -> 'sess_id') = 'null' THEN hostname END,
                            c ->> 'pid', c ->> 'sess_id', c ->> 'selector') *
        FROM claim
        ORDER BY CASE WHEN (c -> 'granted') = 'true' OR (c -> 'sess_id') = 'null' THEN hostname END,
                 c ->> 'pid', c ->> 'sess_id', c ->> 'selector', hostname
    )
    SELECT once.hostname, c ->> 'uuid', (c ->> 'pid')::int, gpu_config._valid_text(s.datname), gpu_config._valid_text(s.usename),
           (c ->> 'memory_bytes')::bigint, to_timestamp((c ->> 'seconds')::float8), (c ->> 'granted')::boolean,
           json_build_object('port', c -> 'port', 'family', c -> 'family', 'selector', c -> 'selector')::jsonb
    FROM once
    LEFT JOIN node ON node.hostname = once.hostname AND (n -> 'port') = (c -> 'port')
    LEFT JOIN json_to_recordset(coalesce(sessions, '[]')) AS s (node_id int, key text, datname text, usename text)
        ON s.key = coalesce('session ' || (c ->> 'sess_id'), c ->> 'pid')
        AND n IS NOT NULL AND (s.node_id IS NULL OR s.node_id = (n ->> 'node_id')::int);
END $$;

CREATE OR REPLACE VIEW gpu_config.claims AS
SELECT (claim).* FROM (
    SELECT gpu_config._claims_view(snapshot, (SELECT json_agg(s) FROM gpu_config._sessions s)) AS claim
    FROM gpu_config._claims_snapshot) listed;
COMMENT ON VIEW gpu_config.claims IS 'One row for each claimed device and its session, and for each session that waits.';
