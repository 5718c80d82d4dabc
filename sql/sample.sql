-- All that gpu_history records, from one run of each probe. The history is updated apart from this extension, so it reads
-- only the view _sample, whose JSON may gain keys and must lose none.

-- Whether the host's report leaves out nothing that it should have.
CREATE FUNCTION gpu_config._is_read_in_full(report jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
SELECT gpu_config._was_read(report ->> 'status') AND NOT (report -> 'problems') @> '[{"effect": "unread"}]'
$$;

-- A row for each process and for each claim.
CREATE FUNCTION gpu_config._sampled_holders(snapshot gpu_config._host_report[], sessions json, session_processes json)
RETURNS json LANGUAGE sql STABLE AS $$
SELECT json_agg(holder) FROM (
    SELECT hostname, device_uuid AS uuid, pci_bus_id, usename, datname, application_name, os_user, extra ? 'claimed_bytes' AS is_claim,
           coalesce((extra ->> 'claimed_bytes')::bigint, memory_used_bytes) AS memory_bytes
    FROM gpu_config._processes_view(snapshot, sessions, session_processes)) holder
$$;

-- For each card and host, the checks that were seen to pass.
CREATE FUNCTION gpu_config._sampled_passes(snapshot gpu_config._host_report[], results gpu_config._check[]) RETURNS json
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- These have a row only when they fail.
    silent_checks constant text[] := '{incomplete_reading,unknown_setting,allowed_device_missing,named_device_missing,
        fence_outdated,host_down,host_failed_over,named_uuid_missing,named_host_missing,mirror_without_device}';
    -- One host can pass these merely because another's cards went unread.
    comparisons constant text[] := '{driver_differs,model_differs,memory_differs,vbios_differs,ecc_mode_differs,
        power_limit_differs,fewer_devices,named_uuid_missing,named_host_missing,mirror_without_device}';
    is_any_card_unread boolean := EXISTS (
        SELECT 1 FROM (SELECT jsonb_array_elements(report -> 'problems') AS p FROM unnest(snapshot)) listed
        WHERE (p ->> 'effect') IN ('unread', 'shortfall') OR (p ->> 'check_id') IN ('device_lost', 'device_unavailable'));
    hosts_read text[] := ARRAY(SELECT hostname FROM unnest(snapshot) WHERE gpu_config._is_read_in_full(report));
BEGIN
    RETURN (
        SELECT json_agg(subject) FROM (
            SELECT hostname, uuid, pci_bus_id, array_agg(check_id)::text AS check_ids
            FROM (SELECT hostname, uuid, pci_bus_id, check_id FROM unnest(results) WHERE outcome = 'passed'
                  UNION ALL
                  SELECT hostname, NULL, NULL, check_id FROM unnest(hosts_read) hostname, unnest(silent_checks) check_id
                  UNION ALL
                  -- These fail on the host for a card that has no name, and pass only on its cards.
                  SELECT hostname, NULL, NULL, check_id FROM unnest(results) JOIN unnest(hosts_read) hostname USING (hostname)
                  WHERE check_id IN ('xid_logged', 'amdgpu_error_logged', 'device_lost', 'device_unavailable', 'record_unreadable')
                    AND outcome <> 'not_applicable'
                  GROUP BY hostname, check_id HAVING bool_and(outcome = 'passed')) pass
            WHERE NOT (is_any_card_unread AND check_id = ANY (comparisons))
            GROUP BY hostname, uuid, pci_bus_id) subject);
END $$;

CREATE FUNCTION gpu_config._sample_view(
    snapshot gpu_config._host_report[], sessions json, session_processes json,
    OUT host_keys jsonb, OUT devices json, OUT holders json, OUT failures json, OUT passes json)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    results gpu_config._check[] := ARRAY(SELECT c FROM gpu_config._checks_view(snapshot) c);
BEGIN
    host_keys := (SELECT json_object_agg(hostname, report -> 'host_key') FROM unnest(snapshot));
    devices := (
        SELECT json_agg(device) FROM (
            SELECT hostname, d ->> 'uuid' AS uuid, d ->> 'pci_bus_id' AS pci_bus_id, d #>> '{card,serial}' AS serial,
                   coalesce(d #>> '{card,model}', d #>> '{card,name}') AS model, d -> 'values' AS metrics
            FROM (SELECT hostname, jsonb_array_elements(report -> 'metrics') AS d FROM unnest(snapshot)) listed) device);
    holders := gpu_config._sampled_holders(snapshot, sessions, session_processes);
    failures := (SELECT json_agg(r) FROM unnest(results) r WHERE outcome IN ('failed', 'accepted'));
    passes := gpu_config._sampled_passes(snapshot, results);
END $$;

CREATE VIEW gpu_config._sample AS
SELECT (sample).* FROM (
    SELECT gpu_config._sample_view(snapshot, (SELECT json_agg(s) FROM gpu_config._sessions s),
                                   (SELECT json_agg(p) FROM gpu_config._session_processes p)) AS sample
    FROM gpu_config._sample_snapshot OFFSET 0) listed;
