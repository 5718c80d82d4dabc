CREATE TYPE gpu_config._details AS (
    hostname text, uuid text, pci_bus_id text, vbios_version text, cuda_version text, compute_mode text,
    persistence_mode boolean, ecc_enabled boolean, ecc_uncorrectable_errors bigint, pcie_width integer,
    pcie_max_width integer, pcie_generation integer, pcie_max_generation integer, power_limit_watts numeric,
    memory_temperature_celsius numeric, links_active integer);

CREATE FUNCTION gpu_config._device_details_view(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._details
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM gpu_config._warn_of_gaps(snapshot);
    RETURN QUERY
    SELECT (details).* FROM (
        SELECT jsonb_populate_record(
            ROW(hostname, d ->> 'uuid', d ->> 'pci_bus_id', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                NULL, NULL)::gpu_config._details,
            coalesce(nullif(d -> 'details', 'null'), '{}')) AS details
        FROM (SELECT hostname, jsonb_array_elements(report -> 'devices') AS d FROM unnest(snapshot)) device
        WHERE (d ->> 'kind') <> 'partition' OFFSET 0) listed;
END $$;

CREATE OR REPLACE VIEW gpu_config.device_details AS
SELECT (details).* FROM (
    SELECT gpu_config._device_details_view(snapshot) AS details FROM gpu_config._details_snapshot) listed;
COMMENT ON VIEW gpu_config.device_details IS
'One row for each whole device, with its firmware, modes, links and limits. Unknown is NULL.';
