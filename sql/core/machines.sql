-- A catalog may know one machine by several names, as gpaddmirrors and gprecoverseg can write an address in
-- place of a hostname. Its devices' UUIDs give it away.

-- The hosts whose devices an earlier host has too. Totals leave them out, so that they count each device once.
CREATE FUNCTION gpu_config._second_names(snapshot gpu_config._host_report[]) RETURNS SETOF text LANGUAGE sql STABLE AS $$
WITH device AS (
    SELECT hostname, jsonb_array_elements(report -> 'devices') ->> 'uuid' AS uuid FROM gpu_config._each_host(snapshot)
), owned AS (
    SELECT hostname, min(hostname COLLATE "C") OVER (PARTITION BY uuid) AS first_name FROM device WHERE uuid IS NOT NULL
)
SELECT DISTINCT hostname FROM owned WHERE hostname <> first_name
$$;
