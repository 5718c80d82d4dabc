-- Compares today's devices with a saved copy. Baselines of earlier releases must keep working, so
-- no column is ever added to the required ones.

CREATE FUNCTION gpu_config._baseline_query(saved regclass) RETURNS text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    required constant text[] :=
        '{hostname,family,kind,device_index,uuid,pci_bus_id,name,driver_version,memory_total_bytes,status}';
    remedy constant text := 'Save a baseline with CREATE TABLE ... AS SELECT * FROM gpu_config.devices.';
    missing text[] := ARRAY(SELECT c FROM unnest(required) c WHERE c NOT IN (
        SELECT attname::text FROM pg_attribute WHERE attrelid = saved AND NOT attisdropped));
BEGIN
    IF saved IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the baseline is null', HINT = remedy;
    ELSIF missing <> '{}' THEN
        RAISE undefined_column USING HINT = remedy,
            MESSAGE = format('baseline %s has no column "%s"', saved, array_to_string(missing, '", "'));
    END IF;
    RETURN (SELECT format('SELECT pg_catalog.json_agg(d) FROM (SELECT %s FROM %I.%I) d', array_to_string(required, ', '), nspname, relname)
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = saved);
END $$;

CREATE FUNCTION gpu_config._check_one_snapshot(saved regclass, devices jsonb) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    repeated text := (SELECT d ->> 'uuid' FROM jsonb_array_elements(devices) d WHERE (d ->> 'uuid') IS NOT NULL
                      GROUP BY d ->> 'hostname', d ->> 'uuid' HAVING count(*) > 1 LIMIT 1);
BEGIN
    IF repeated IS NOT NULL THEN
        RAISE cardinality_violation USING MESSAGE = format('baseline %s has device "%s" more than once', saved, repeated),
            HINT = 'Give one snapshot, such as a view of one moment of a history table.';
    END IF;
END $$;

CREATE TYPE gpu_config._pair AS (was jsonb, now jsonb);

-- Joins the devices that are still single and agree on all the given keys, unless they differ in both UUID and bus id.
CREATE FUNCTION gpu_config._pair_up(pairs gpu_config._pair[], keys text[]) RETURNS gpu_config._pair[]
LANGUAGE sql STABLE AS $$
WITH keyed AS (
    SELECT was, now, CASE WHEN was IS NULL OR now IS NULL THEN (
        SELECT CASE WHEN count(coalesce(was, now) ->> k) = count(*) THEN string_agg(coalesce(was, now) ->> k, ' ') END
        FROM unnest(keys) k) END AS key
    FROM unnest(pairs)
), ranked AS (
    SELECT *, row_number() OVER (PARTITION BY key, was IS NULL ORDER BY coalesce(was, now) -> 'device_index') AS rank
    FROM keyed WHERE key IS NOT NULL
), matched AS (
    SELECT max(was::text)::jsonb AS was, max(now::text)::jsonb AS now FROM ranked GROUP BY key, rank
), checked AS (
    SELECT *, (was ->> 'uuid') <> (now ->> 'uuid') AND (was ->> 'pci_bus_id') <> (now ->> 'pci_bus_id') AS are_strangers FROM matched
)
SELECT ARRAY(
    SELECT ROW(was, now)::gpu_config._pair FROM keyed WHERE key IS NULL
    UNION ALL
    SELECT unnest(CASE WHEN are_strangers THEN ARRAY[ROW(was, NULL)::gpu_config._pair, ROW(NULL, now)::gpu_config._pair]
                       ELSE ARRAY[ROW(was, now)::gpu_config._pair] END) FROM checked)
$$;

-- A fact that is no longer known, as of a lost device, has not changed.
CREATE FUNCTION gpu_config._altered(was jsonb, now jsonb, facts text[]) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT string_agg(format('%s %s -> %s', fact, was ->> fact, now ->> fact), '; ') FROM unnest(facts) fact
WHERE (was ->> fact) <> (now ->> fact)
  AND (fact <> 'name' OR (was ->> 'status' IN ('ok', 'degraded') AND now ->> 'status' IN ('ok', 'degraded')))
  -- nvidia-smi gives whole MiB, and NVML bytes.
  AND CASE WHEN fact = 'memory_total_bytes' THEN abs((was ->> fact)::numeric - (now ->> fact)::numeric) >= 1048576 ELSE true END
$$;

CREATE FUNCTION gpu_config._changes(saved jsonb, picture gpu_config._host[])
RETURNS TABLE (change text, hostname text, uuid text, detail text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
#variable_conflict use_column
DECLARE
    statuses jsonb := (SELECT json_object_agg(hostname, report ->> 'status') FROM unnest(picture));
    pairs gpu_config._pair[];
BEGIN
    pairs := ARRAY(
        SELECT ROW(d, NULL)::gpu_config._pair FROM jsonb_array_elements(saved) d
        UNION ALL
        -- On a host that could not be read, that a device does not work says nothing about the device.
        SELECT ROW(NULL, row_to_json(d)::jsonb)::gpu_config._pair FROM gpu_config._devices(picture) d
        WHERE d.status IN ('ok', 'degraded') OR NOT gpu_config._is_unread(statuses ->> d.hostname));
    pairs := gpu_config._pair_up(pairs, '{hostname,uuid}');
    pairs := gpu_config._pair_up(pairs, '{uuid}');
    pairs := gpu_config._pair_up(pairs, '{hostname,kind,pci_bus_id}');
    pairs := gpu_config._pair_up(pairs, '{hostname,kind,family,device_index}');

    RETURN QUERY
    WITH compared AS (
        SELECT was, now, coalesce(now, was) AS device, statuses ->> (was ->> 'hostname') AS host_status,
               gpu_config._altered(was, now, '{hostname,pci_bus_id}') AS movement,
               gpu_config._altered(was, now, '{uuid,name,memory_total_bytes,driver_version,device_index,status}') AS alteration,
               -- A lost device cannot list its partitions.
               bool_or(now ->> 'status' IN ('lost', 'unavailable'))
                   OVER (PARTITION BY coalesce(now, was) ->> 'hostname', coalesce(now, was) ->> 'pci_bus_id') AS is_out_of_reach
        FROM unnest(pairs)
    ), judged AS (
        SELECT CASE WHEN was IS NULL THEN 'added'
                    WHEN now IS NOT NULL THEN CASE WHEN movement IS NOT NULL THEN 'moved' WHEN alteration IS NOT NULL THEN 'changed' END
                    WHEN host_status NOT IN ('ok', 'degraded', 'no_devices') OR is_out_of_reach THEN 'unknown'
                    ELSE 'removed' END AS change, *
        FROM compared
    )
    SELECT change, device ->> 'hostname', coalesce(now ->> 'uuid', was ->> 'uuid'),
           CASE WHEN change IN ('moved', 'changed') THEN concat_ws('; ', movement, alteration)
                ELSE concat_ws(' at ', device ->> 'name', device ->> 'pci_bus_id') || CASE
                    WHEN change = 'unknown' THEN ': its host is ' || host_status
                    WHEN change = 'removed' AND host_status IS NULL THEN ': its host has left the cluster' ELSE '' END END
    FROM judged WHERE change IS NOT NULL
    UNION ALL
    SELECT 'unknown', key, NULL, 'devices may have been added: the host is ' || value FROM jsonb_each_text(statuses)
    WHERE gpu_config._is_unread(value) AND key NOT IN (SELECT device ->> 'hostname' FROM judged WHERE change = 'unknown')
    ORDER BY 2, 1, 3;
END $$;

CREATE FUNCTION gpu_config.changes(baseline regclass) RETURNS TABLE (change text, hostname text, uuid text, detail text)
LANGUAGE plpgsql AS $$
DECLARE
    saved pg_catalog.jsonb;
    picture gpu_config._host[];
BEGIN
    EXECUTE gpu_config._baseline_query(baseline) INTO saved;
    PERFORM gpu_config._check_one_snapshot(baseline, saved);
    SELECT cluster INTO picture FROM gpu_config._cluster;
    RETURN QUERY SELECT * FROM gpu_config._changes(saved, picture);
END $$;
COMMENT ON FUNCTION gpu_config.changes(regclass) IS
'How gpu_config.devices differs from a saved copy: added, removed, moved, changed or unknown.';
