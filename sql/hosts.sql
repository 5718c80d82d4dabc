CREATE TYPE gpu_config._host_row AS (
    hostname text, address text, role text, status text, detail text, segments integer, devices integer,
    devices_in_use numeric, devices_unhealthy integer, mode text, driver_version text, cpu text, memory_bytes bigint,
    probed_at timestamptz, probe_ms integer);

-- 2.50 as 2.5, and 4.00 as 4. (trim_scale came with PostgreSQL 13.)
CREATE FUNCTION gpu_config._shortest(amount numeric) RETURNS numeric LANGUAGE sql IMMUTABLE AS $$
SELECT rtrim(rtrim(round(amount, 6)::text, '0'), '.')::numeric
$$;

CREATE FUNCTION gpu_config._host_row_of(host gpu_config._host) RETURNS gpu_config._host_row LANGUAGE sql STABLE AS $$
WITH whole AS (
    -- Partitions follow their device in the report, and each counts as its share of it.
    SELECT bool_or(kind = 'partition') AS is_partitioned,
           bool_or(kind <> 'partition' AND status <> 'ok' AND is_allowed) AS is_unhealthy,
           bool_or(kind <> 'partition' AND status IN ('ok', 'degraded')) AS works,
           CASE WHEN bool_and(in_use IS NOT NULL) THEN
               coalesce(avg(CASE WHEN kind = 'partition' THEN in_use::int END), max(in_use::int)) END AS share_in_use
    FROM (SELECT *, sum((kind <> 'partition')::int) OVER (ORDER BY position) AS device_number
          FROM (SELECT d ->> 'kind' AS kind, d ->> 'status' AS status, (d ->> 'in_use')::boolean AS in_use,
                       d -> 'allowed' = 'true' AS is_allowed, row_number() OVER () AS position
                FROM jsonb_array_elements(host.report -> 'devices') d) parsed) numbered
    GROUP BY device_number
), counted AS (
    SELECT host.report ->> 'status' AS status, count(*)::int AS devices, count(*) FILTER (WHERE works) AS working,
           (count(*) FILTER (WHERE is_unhealthy))::int AS unhealthy, bool_or(is_partitioned) AS has_partitions,
           CASE WHEN bool_and(share_in_use IS NOT NULL OR NOT works) IS NOT FALSE THEN coalesce(sum(share_in_use), 0) END AS in_use,
           (SELECT count(*)::int FROM jsonb_array_elements(host.segments) s WHERE s -> 'is_worker' = 'true') AS segments,
           host.report ->> 'status' IN ('ok', 'no_devices', 'degraded') AS was_read
    FROM whole
)
SELECT host.hostname, host.address, host.role, status,
       CASE status
           WHEN 'ok' THEN NULL
           WHEN 'no_devices' THEN 'no accelerator was found. If one should be there, look for it with lspci.'
           WHEN 'not_probed' THEN 'no primary segment runs on this host. Run gpu-probe there to see its devices.'
           ELSE (SELECT string_agg((p ->> 'detail') || '. ' || (p ->> 'hint'), ' ')
                 FROM jsonb_array_elements(host.report -> 'problems') p) END,
       segments,
       CASE WHEN was_read OR devices > 0 THEN devices END,
       CASE WHEN was_read OR working > 0 THEN gpu_config._shortest(round(in_use, 2)) END,
       CASE WHEN was_read OR devices > 0 THEN unhealthy END,
       CASE WHEN NOT was_read AND working = 0 THEN NULL
            WHEN devices = 0 THEN 'none'
            WHEN segments > devices OR has_partitions THEN 'share'
            WHEN host.report -> 'has_fabric' = 'true' THEN 'topology'
            ELSE 'exclusive' END,
       (SELECT CASE WHEN jsonb_array_length(host.report -> 'drivers') = 1 THEN min(d ->> 'version')
                    ELSE string_agg((d ->> 'family') || ' ' || (d ->> 'version'), ', ') END
        FROM jsonb_array_elements(host.report -> 'drivers') d),
       host.report ->> 'cpu', (host.report ->> 'memory_bytes')::bigint,
       (host.report ->> 'probed_at')::timestamptz, (host.report ->> 'probe_ms')::int
FROM counted
$$;

CREATE FUNCTION gpu_config._hosts(cluster gpu_config._host[]) RETURNS SETOF gpu_config._host_row
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY
    SELECT (one).* FROM (SELECT gpu_config._host_row_of(host) AS one FROM unnest(cluster) host OFFSET 0) listed;
END $$;

CREATE VIEW gpu_config.hosts AS
SELECT (host).* FROM (SELECT gpu_config._hosts(cluster) AS host FROM gpu_config._cluster) listed;
COMMENT ON VIEW gpu_config.hosts IS 'One row for each host, also one that could not be read. Unknown is NULL.';
