-- An incident opens when a sample reads a failure, and is cleared when one reads a pass of the same card or host.

-- A check that has failed or passed in this sample. A pass has no detail.
CREATE TYPE gpu_history._result AS (
    hostname text, host_key text, pci_bus_id text, uuid text, serial text, check_id text, severity text, detail text);

CREATE FUNCTION gpu_history._failures(failures json, host_keys jsonb, cards gpu_history._card[])
RETURNS gpu_history._result[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        -- A machine that the catalog knows by two names has each of its cards' failures twice.
        SELECT DISTINCT ON (coalesce(uuid, concat(hostname, ' ', pci_bus_id)), check_id)
               ROW(hostname, host_keys ->> hostname, pci_bus_id, uuid, serial, check_id, severity, detail)::gpu_history._result
        FROM (SELECT hostname, pci_bus_id, coalesce(f.uuid, c.uuid) AS uuid, min(serial) AS serial, check_id,
                     min(severity) AS severity, string_agg(observed, '; ' ORDER BY observed) AS detail
              FROM json_to_recordset(failures)
                  AS f (hostname text, pci_bus_id text, uuid text, check_id text, severity text, observed text)
              LEFT JOIN unnest(cards) c USING (hostname, pci_bus_id)
              GROUP BY hostname, pci_bus_id, coalesce(f.uuid, c.uuid), check_id) failure
        ORDER BY coalesce(uuid, concat(hostname, ' ', pci_bus_id)), check_id, hostname);
END $$;

-- Of these checks only. A card that is lost, or whose reading is an old one repeated, passes nothing.
CREATE FUNCTION gpu_history._passes(passes json, host_keys jsonb, cards gpu_history._card[], wanted text[])
RETURNS gpu_history._result[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT ROW(hostname, host_keys ->> hostname, pci_bus_id, uuid, NULL, check_id, NULL, NULL)::gpu_history._result
        FROM json_to_recordset(passes) AS p (hostname text, pci_bus_id text, uuid text, check_ids text),
             unnest(check_ids::text[]) check_id
        WHERE check_id = ANY (wanted) AND ((uuid IS NULL AND pci_bus_id IS NULL)
              OR ARRAY[hostname, pci_bus_id, uuid] IN (SELECT ARRAY[hostname, pci_bus_id, uuid] FROM unnest(cards) WHERE answers)));
END $$;

-- The incidents that each result speaks of. One of a card follows its UUID from place to place. Any other belongs to a
-- place, or to a whole host, on one machine. A host that gives no report has no key, and may be any machine of its name.
CREATE FUNCTION gpu_history._matches(incidents gpu_history._incidents[], results gpu_history._result[])
RETURNS TABLE (incident_id bigint, result gpu_history._result) LANGUAGE sql STABLE AS $$
SELECT incident_id, r FROM unnest(incidents) i JOIN unnest(results) r USING (uuid, check_id)
UNION ALL
SELECT incident_id, r FROM unnest(incidents) i JOIN unnest(results) r USING (hostname, check_id)
WHERE i.uuid IS NULL AND i.pci_bus_id IS NOT DISTINCT FROM r.pci_bus_id AND coalesce(i.host_key = r.host_key, true)
  AND (r.uuid IS NULL OR r.pci_bus_id IS NOT NULL)
$$;

CREATE FUNCTION gpu_history._follow_incidents(
    taken timestamptz, failures json, passes json, host_keys jsonb, cards gpu_history._card[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    were_open gpu_history._incidents[] := ARRAY(SELECT i FROM gpu_history._incidents i WHERE cleared_at IS NULL);
    failed gpu_history._result[] := gpu_history._failures(failures, host_keys, cards);
    passed gpu_history._result[];
    last_id bigint;
BEGIN
    IF cardinality(were_open) > 0 THEN
        passed := gpu_history._passes(passes, host_keys, cards, ARRAY(SELECT DISTINCT check_id FROM unnest(were_open)));
        UPDATE gpu_history._incidents i
        SET hostname = f.hostname, host_key = coalesce(f.host_key, i.host_key), pci_bus_id = f.pci_bus_id,
            serial = coalesce(f.serial, i.serial), severity = f.severity, detail = f.detail,
            last_seen = CASE WHEN taken < first_seen THEN last_seen ELSE taken END
        FROM (SELECT incident_id, (result).* FROM gpu_history._matches(were_open, failed)) f
        WHERE f.incident_id = i.incident_id AND cleared_at IS NULL;
        UPDATE gpu_history._incidents i SET cleared_at = greatest(last_seen, taken)
        FROM (SELECT incident_id FROM gpu_history._matches(were_open, passed)
              EXCEPT SELECT incident_id FROM gpu_history._matches(were_open, failed)) mended
        WHERE mended.incident_id = i.incident_id AND cleared_at IS NULL;
    END IF;
    IF cardinality(failed) > 0 THEN
        last_id := (SELECT coalesce(max(incident_id), 0) FROM gpu_history._incidents);
        INSERT INTO gpu_history._incidents
            (incident_id, first_seen, last_seen, hostname, host_key, pci_bus_id, uuid, serial, check_id, severity, detail)
        SELECT last_id + row_number() OVER (), taken, taken, *
        FROM (SELECT * FROM unnest(failed) EXCEPT SELECT (result).* FROM gpu_history._matches(were_open, failed)) begun;
    END IF;
END $$;
