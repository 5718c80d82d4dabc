-- Each probe judges its own host. These checks need more than one.

CREATE TYPE gpu_config._problem AS (check_id text, severity text, hostname text, uuid text, detail text, hint text);

-- Each host whose driver or models differ from the most common ones of the family.
CREATE FUNCTION gpu_config._differences(cluster gpu_config._host[]) RETURNS SETOF gpu_config._problem
LANGUAGE sql STABLE AS $$
WITH equipment AS (
    SELECT hostname, family, min(driver_version) AS driver, string_agg(name, ', ' ORDER BY name) AS models
    FROM (SELECT DISTINCT hostname, family, driver_version, name FROM gpu_config._devices(cluster)
          WHERE kind <> 'partition' AND allowed AND status IN ('ok', 'degraded')) kinds
    GROUP BY hostname, family
), traits AS (
    SELECT 'driver_differs'::text AS check_id, hostname, family, 'driver ' || driver AS trait FROM equipment
    UNION ALL
    SELECT 'model_differs', hostname, family, models FROM equipment
), compared AS (
    SELECT *, first_value(trait) OVER (PARTITION BY check_id, family ORDER BY hosts_alike DESC, trait DESC) AS usual
    FROM (SELECT *, count(*) OVER (PARTITION BY check_id, family, trait) AS hosts_alike FROM traits WHERE trait IS NOT NULL) counted
)
SELECT check_id, 'warning'::text, hostname, NULL::text, format('%s: it has %s, where other hosts have %s', family, trait, usual),
       CASE check_id WHEN 'driver_differs' THEN 'Install the same driver on every host.'
                     ELSE 'A distributed job runs at the pace of the slowest model; choose segments that are alike.' END
FROM compared WHERE trait <> usual
$$;

CREATE FUNCTION gpu_config._exposed_primaries(cluster gpu_config._host[]) RETURNS SETOF gpu_config._problem
LANGUAGE sql STABLE AS $$
SELECT 'mirror_without_device'::text, 'warning'::text, gpu_host, NULL::text,
       format('the mirror of segment %s is on %s, which has no device', content, bare_host),
       'After a failover this segment has no device. Move the mirror (gpmovemirrors), or add devices to its host.'::text
FROM (SELECT (segment ->> 'content')::int AS content,
             min(hostname) FILTER (WHERE segment ->> 'role' = 'primary' AND has_devices) AS gpu_host,
             min(hostname) FILTER (WHERE segment ->> 'role' = 'mirror' AND status = 'no_devices') AS bare_host
      FROM (SELECT hostname, report ->> 'status' AS status, report -> 'devices' <> '[]' AS has_devices,
                   jsonb_array_elements(segments) AS segment
            FROM unnest(cluster)) placed
      GROUP BY 1) pairs
WHERE gpu_host IS NOT NULL AND bare_host IS NOT NULL
$$;

CREATE FUNCTION gpu_config._problems(cluster gpu_config._host[]) RETURNS SETOF gpu_config._problem
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY
    SELECT p ->> 'check_id', p ->> 'severity', hostname, p ->> 'uuid', p ->> 'detail', p ->> 'hint'
    FROM (SELECT hostname, jsonb_array_elements(report -> 'problems') AS p FROM unnest(cluster)) listed
    UNION ALL SELECT * FROM gpu_config._differences(cluster)
    UNION ALL SELECT * FROM gpu_config._exposed_primaries(cluster);
END $$;

CREATE VIEW gpu_config.problems AS
SELECT (problem).* FROM (SELECT gpu_config._problems(cluster) AS problem FROM gpu_config._cluster) listed;
COMMENT ON VIEW gpu_config.problems IS 'One row for each finding, with its remedy. Empty means healthy.';
