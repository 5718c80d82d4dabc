-- fence and unfence find the card's host, and give it an order. That host knows what the id names, and keeps the fence.

-- Raises why a host has not done as it was told.
CREATE FUNCTION gpu_config._refuse_fence(hostname text, refusal jsonb) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_unreached boolean := (refusal ->> 'sqlstate') = '08006';
BEGIN
    RAISE USING ERRCODE = refusal ->> 'sqlstate',
        MESSAGE = format('host "%s"%s: %s', hostname, CASE WHEN is_unreached THEN ' cannot be reached' END, refusal ->> 'message'),
        HINT = concat_ws(' ', refusal ->> 'hint', CASE WHEN is_unreached THEN
            'If the card is on this host, run gpu-probe fence or unfence there. If not, give its own host as the second argument.' END);
END $$;

-- The hosts that answer to an id best. A card that has been moved is where it is now, and a fence is lifted where it is.
CREATE FUNCTION gpu_config._hosts_with_card(snapshot gpu_config._host_report[], wanted text, is_to_lift boolean)
RETURNS TABLE (hostname text, is_fenced boolean, has_the_uuid boolean) LANGUAGE sql STABLE AS $$
WITH host AS (
    SELECT h.hostname,
           wanted IN (SELECT gpu_config._device_key(jsonb_array_elements_text(report #> '{policy,card_ids}'))) AS knows_it,
           wanted IN (SELECT gpu_config._device_key(jsonb_array_elements_text(report #> '{policy,fenced_ids}'))) AS is_fenced,
           coalesce(wanted IN (SELECT gpu_config._device_key(jsonb_array_elements(report -> 'devices') ->> 'uuid')), false) AS has_the_uuid
    FROM unnest(snapshot) h
)
SELECT ranked.hostname, ranked.is_fenced, ranked.has_the_uuid
FROM (SELECT *, rank() OVER (ORDER BY is_to_lift AND host.is_fenced DESC, host.has_the_uuid DESC) FROM host WHERE knows_it) ranked
WHERE rank = 1 ORDER BY 1
$$;

CREATE FUNCTION gpu_config._host_of_card(snapshot gpu_config._host_report[], device text, host text, is_to_lift boolean)
RETURNS text LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    named text[] := gpu_config._resolve_hosts(CASE WHEN host IS NOT NULL THEN ARRAY[host] END, gpu_config._local_hostname(snapshot));
    chosen gpu_config._host_report[] := gpu_config._filter_hosts(snapshot, named);
    quoted text := coalesce('"' || left(device, 100) || '"', 'NULL');
    wanted text := gpu_config._device_key(left(device, 200));
    card record;
    silent gpu_config._host_report;
BEGIN
    PERFORM gpu_config._require_hosts(named, ARRAY(SELECT hostname FROM unnest(snapshot)));
    SELECT array_agg(hostname) AS hostnames, bool_and(is_fenced) AS is_fenced, bool_and(has_the_uuid) AS has_the_uuid
    INTO card FROM gpu_config._hosts_with_card(chosen, wanted, is_to_lift);
    SELECT * INTO silent FROM unnest(chosen)
    WHERE (report #>> '{policy,machine_name}') IS NULL AND (gpu_config._is_unread(report) OR host IS NOT NULL) LIMIT 1;

    -- Any host may have a card at a bus id, so one that is silent leaves it open which is meant.
    IF silent.hostname IS NOT NULL AND (card.hostnames IS NULL OR (strpos(wanted, ':') > 0 AND NOT (is_to_lift AND card.is_fenced))) THEN
        PERFORM gpu_config._refuse_fence(silent.hostname, gpu_config._refusal(silent.report));
    ELSIF card.hostnames IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('unknown device %s', quoted),
            HINT = 'Give a UUID, a MIG UUID, a bus id or a serial number from gpu_config.devices or gpu_config.fences.';
    ELSIF is_to_lift AND NOT card.is_fenced THEN
        RAISE invalid_parameter_value USING MESSAGE = format('device %s is not fenced', quoted), HINT = 'See gpu_config.fences.';
    -- Several hosts with one UUID are one machine that the catalog knows by several names.
    ELSIF cardinality(card.hostnames) > 1 AND NOT card.has_the_uuid THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('device %s is ambiguous: it is on %s', quoted, array_to_string(card.hostnames, ', ')),
            HINT = 'Give its host as the second argument, or its UUID.';
    END IF;
    RETURN card.hostnames[1];
END $$;

-- Gives the card's host, unless the hosts must be read to find it.
CREATE FUNCTION gpu_config._check_fence(device text, host text, reason text, OUT nodes json, OUT hostname text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF device IS NULL OR length(device) > 200 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('unknown device %s', coalesce('"' || left(device, 100) || '"', 'NULL')),
            HINT = 'Give a UUID, a MIG UUID, a bus id or a serial number from gpu_config.devices or gpu_config.fences.';
    ELSIF length(reason) > 1000 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the reason is too long', HINT = 'Keep it to 1,000 characters.';
    END IF;
    nodes := (SELECT json_agg(n) FROM gpu_config._nodes n);
    IF host IS NOT NULL THEN
        hostname := (gpu_config._named_hosts(ARRAY[host], nodes))[1];
    ELSIF json_array_length(nodes) = 1 THEN
        hostname := nodes -> 0 ->> 'hostname';
    END IF;
END $$;

CREATE FUNCTION gpu_config._fence_orders(nodes json, hostname text, is_to_lift boolean, device text, reason text) RETURNS json
LANGUAGE sql SET search_path FROM CURRENT AS $$
SELECT gpu_config._orders_for(nodes, ARRAY[hostname], json_build_object(
    'kind', CASE WHEN is_to_lift THEN 'unfence' ELSE 'fence' END, 'device', device, 'reason', reason,
    'author', gpu_config._valid_text(session_user)))
$$;

CREATE FUNCTION gpu_config._fence_reply(nodes json, answers gpu_config._answer[], hostname text) RETURNS text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    host gpu_config._host_report;
BEGIN
    host := (gpu_config._filter_hosts(gpu_config._assemble_snapshot(nodes, answers), ARRAY[hostname]))[1];
    IF gpu_config._refusal(host.report) IS NOT NULL THEN
        PERFORM gpu_config._refuse_fence(hostname, gpu_config._refusal(host.report));
    END IF;
    RETURN format('host "%s": %s', hostname, host.report #>> '{reply,message}');
END $$;

-- It runs as the extension's owner, by the rules of core/orders.sql.
CREATE FUNCTION gpu_config._change_fence(is_to_lift boolean, device text, host text, reason text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    checked pg_catalog.record;
    hosts_now gpu_config._host_report[];
    orders pg_catalog.json;
    answers gpu_config._answer[];
BEGIN
    checked := gpu_config._check_fence(device, host, reason);
    IF checked.hostname IS NULL THEN
        SELECT snapshot INTO hosts_now FROM gpu_config._fences_snapshot;
        checked.hostname := gpu_config._host_of_card(hosts_now, device, host, is_to_lift);
    END IF;
    orders := gpu_config._fence_orders(checked.nodes, checked.hostname, is_to_lift, device, reason);
    answers := gpu_config._give_orders(orders);
    RETURN gpu_config._fence_reply(checked.nodes, answers, checked.hostname);
END $$;

CREATE OR REPLACE FUNCTION gpu_config.fence(device text, host text DEFAULT NULL, reason text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN RETURN gpu_config._change_fence(false, device, host, reason); END $$;
COMMENT ON FUNCTION gpu_config.fence(text, text, text) IS
'Takes a card out of use at once, by UUID, MIG UUID, bus id or serial number. A rollback does not undo it.';

CREATE OR REPLACE FUNCTION gpu_config.unfence(device text, host text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN RETURN gpu_config._change_fence(true, device, host, NULL); END $$;
COMMENT ON FUNCTION gpu_config.unfence(text, text) IS 'Lifts the fence of a card at once. A rollback does not undo it.';

CREATE FUNCTION gpu_config._fence_command(snapshot gpu_config._host_report[], device text, host text, is_to_lift boolean)
RETURNS text LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    RETURN gpu_config._command_for(format('SELECT gpu_config.%s(%L, %L)', CASE WHEN is_to_lift THEN 'unfence' ELSE 'fence' END,
                                          btrim(device, E' \t\r\n'), gpu_config._host_of_card(snapshot, device, host, is_to_lift)));
END $$;

CREATE OR REPLACE FUNCTION gpu_config.fence_command(device text, host text DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    hosts_now gpu_config._host_report[];
BEGIN
    SELECT snapshot INTO hosts_now FROM gpu_config._fences_snapshot;
    RETURN NEXT gpu_config._fence_command(hosts_now, device, host, false);
END $$;
COMMENT ON FUNCTION gpu_config.fence_command(text, text) IS 'The call of gpu_config.fence for a card, as text. It changes nothing itself.';

CREATE OR REPLACE FUNCTION gpu_config.unfence_command(device text, host text DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    hosts_now gpu_config._host_report[];
BEGIN
    SELECT snapshot INTO hosts_now FROM gpu_config._fences_snapshot;
    RETURN NEXT gpu_config._fence_command(hosts_now, device, host, true);
END $$;
COMMENT ON FUNCTION gpu_config.unfence_command(text, text) IS 'The call of gpu_config.unfence for a card, as text. It changes nothing itself.';
