CREATE TYPE gpu_config._metric AS (
    hostname text, uuid text, pci_bus_id text, name text, kind text, value double precision, since timestamptz, extra jsonb);

CREATE FUNCTION gpu_config._metrics_view(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._metric
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM gpu_config._warn_of_gaps(snapshot);
    RETURN QUERY
    SELECT hostname, uuid, pci_bus_id, v ->> 'name', CASE WHEN right(v ->> 'name', 6) = '_total' THEN 'counter' ELSE 'gauge' END,
           (v ->> 'value')::float8, to_timestamp((v ->> 'since')::float8), CASE WHEN (v ->> 'name') = 'up' THEN card ELSE '{}' END
    FROM (SELECT hostname, d ->> 'uuid' AS uuid, d ->> 'pci_bus_id' AS pci_bus_id, d -> 'card' AS card,
                 jsonb_array_elements(d -> 'values') AS v
          FROM (SELECT hostname, jsonb_array_elements(report -> 'metrics') AS d FROM unnest(snapshot)) device) listed
    WHERE jsonb_typeof(v -> 'value') = 'number';
END $$;

CREATE OR REPLACE VIEW gpu_config.metrics AS
SELECT (metric).* FROM (SELECT gpu_config._metrics_view(snapshot) AS metric FROM gpu_config._metrics_snapshot) listed;
COMMENT ON VIEW gpu_config.metrics IS 'One row for each known number of each whole device, named as Prometheus names them.';
