-- A "unit" is something that work can be put on: a device, or one of its partitions. The probe has judged each, by the
-- same rules as for a claim, and probe/src/model/unit.rs has the meaning of its keys.

CREATE TYPE gpu_config._unit AS (
    hostname text,
    -- The same under every name of its machine, where it has a UUID.
    key text,
    place bigint, uuid text, selector text, label text, refusal text, fault text, hint text,
    -- The lowest is given out first: free units come before held ones, and among each, sound ones before impaired ones.
    tier integer,
    is_exclusive boolean, is_partition boolean, is_claimed boolean, memory_key text, bundle_key text,
    total_bytes bigint, used_bytes bigint, pci_bus_id text, device_index integer,
    -- Only for a claim: how many segments it still has room for, and what a refusal would say of it.
    room integer, why_taken text);

CREATE FUNCTION gpu_config._units(snapshot gpu_config._host_report[], wanted_family text, quantity numeric)
RETURNS SETOF gpu_config._unit LANGUAGE sql STABLE AS $$
WITH device AS (
    SELECT hostname, d, row_number() OVER () AS place, d ->> 'uuid' AS uuid, (d ->> 'kind') = 'partition' AS is_partition
    FROM (SELECT hostname, jsonb_array_elements(report -> 'devices') AS d FROM unnest(snapshot)) listed
    WHERE (d ->> 'family') = wanted_family
)
SELECT hostname, coalesce(uuid, hostname || ' ' || place), place, uuid, d ->> 'selector',
       format('%s %s %s', wanted_family, CASE WHEN is_partition THEN 'partition' ELSE 'device' END,
              concat_ws(' ', d ->> 'device_index', 'at ' || (d ->> 'pci_bus_id'), '(' || uuid || ')')),
       d ->> 'refusal', d ->> 'detail', d ->> 'hint',
       2 * (d ? 'is_held' OR d ? 'is_claimed')::int + ((d ->> 'fitness') = 'last')::int,
       (d -> 'is_exclusive') = 'true', is_partition, d ? 'is_claimed',
       coalesce(d ->> 'memory_key', uuid, hostname || ' ' || place), d ->> 'bundle_key',
       (d ->> 'memory_total_bytes')::bigint, (d ->> 'memory_used_bytes')::bigint, d ->> 'pci_bus_id', (d ->> 'device_index')::int,
       CASE WHEN quantity < 1 AND (d -> 'memory_total_bytes') <> 'null'
                THEN floor((d #>> '{room,free_bytes}')::numeric / greatest(floor((d ->> 'memory_total_bytes')::numeric * quantity), 1))
            ELSE (d #>> '{room,is_free}')::boolean::int END::int,
       d #>> '{room,why_taken}'
FROM device
$$;
