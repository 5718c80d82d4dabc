-- What a claim does with its hosts' answers. It takes turns until it is first and its devices have room, and then asks
-- for the grant. If any host refuses that, it takes another turn. These functions reach no segment.

CREATE TYPE gpu_config._claim_call AS (
    nodes json, own_processes json, quoted_name text, family text, quantity numeric, role_limit text,
    began timestamptz, deadline timestamptz,
    -- The orders to give next, and their kind. There are none once it is granted.
    orders json, step text,
    -- What it has learned: how many devices it counts as, how many segments get one, and each host's version.
    amount numeric, segments integer, versions json, has_found_no_room boolean,
    has_tried_a_grant boolean, setbacks integer, statement text);

CREATE FUNCTION gpu_config._new_claim_call(own_processes json) RETURNS gpu_config._claim_call LANGUAGE sql AS $$
SELECT ROW((SELECT json_agg(n) FROM gpu_config._nodes n), own_processes, NULL, '', NULL, NULL, clock_timestamp(), NULL,
           NULL, NULL, 0, 0, '{}', false, false, 0, NULL)::gpu_config._claim_call
$$;

-- An order for each host, with the keys of "common", and those that "by_host" has under its name. With "by_host", a host
-- that is not in it gets none. The claim lives as long as the session's first process on a segment, which is its writer.
CREATE FUNCTION gpu_config._claim_orders(call gpu_config._claim_call, common json, by_host json) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    session_id int := current_setting('gp_session_id');
    database_id bigint := (SELECT oid::bigint FROM pg_database WHERE datname = current_database());
    role_id bigint := (SELECT oid::bigint FROM pg_roles WHERE rolname = session_user);
    speaker record;
    claimant json;
    node_ids text[] := '{}';
    orders text[] := '{}';
BEGIN
    FOR speaker IN
        SELECT DISTINCT ON (node_id) * FROM gpu_config._speakers(call.nodes)
        LEFT JOIN json_to_recordset(coalesce(call.own_processes, '[]')) AS p (node_id int, pid int, started numeric) USING (node_id)
        ORDER BY node_id, started
    LOOP
        claimant := json_build_object(
            'pid', pg_backend_pid(), 'local_pid', CASE WHEN session_id > 0 THEN speaker.pid ELSE pg_backend_pid() END,
            'port', speaker.port, 'sess_id', CASE WHEN session_id > 0 THEN session_id END, 'database', database_id,
            'role', role_id, 'family', call.family, 'began', (extract(epoch FROM call.began) * 1e6)::bigint,
            'amount', call.amount, 'limit', call.role_limit, 'has_found_no_room', call.has_found_no_room,
            'has_tried_a_grant', call.has_tried_a_grant);
        node_ids := node_ids || speaker.node_id::text;
        orders := array_append(orders, CASE WHEN by_host IS NULL OR (by_host -> speaker.hostname) IS NOT NULL THEN (
            SELECT gpu_config._encode_order(json_object_agg(key, value)) FROM (
                SELECT * FROM json_each(common) UNION ALL SELECT * FROM json_each(by_host -> speaker.hostname)
                UNION ALL SELECT 'claimant', claimant) keys) END);
    END LOOP;
    RETURN json_object(node_ids, orders);
END $$;

CREATE FUNCTION gpu_config._release_orders(call gpu_config._claim_call, keeps_grant boolean) RETURNS json
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    RETURN gpu_config._claim_orders(call, json_build_object('kind', 'release', 'keeps_grant', keeps_grant), NULL);
END $$;

CREATE FUNCTION gpu_config._with_turn(call gpu_config._claim_call) RETURNS gpu_config._claim_call LANGUAGE plpgsql AS $$
DECLARE
    by_host json := (SELECT json_object_agg(hostname, json_build_object('version', call.versions ->> hostname))
                     FROM gpu_config._speakers(call.nodes));
BEGIN
    call.step := 'turn';
    call.orders := gpu_config._claim_orders(
        call, json_build_object('kind', 'take_turn', 'may_wait', clock_timestamp() < call.deadline), by_host);
    RETURN call;
END $$;

-- Any role can SET a name that Greenplum does not know, so the limit is read where ALTER ROLE and ALTER DATABASE put it.
CREATE FUNCTION gpu_config._role_limit() RETURNS text LANGUAGE sql STABLE AS $$
SELECT substr(assignment, strpos(assignment, '=') + 1)
FROM (SELECT setrole, setdatabase, unnest(setconfig) AS assignment FROM pg_db_role_setting
      WHERE setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
        AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))) stored
WHERE gpu_config._normalize(split_part(assignment, '=', 1)) = 'gpu_config.claim_limit'
ORDER BY setrole = 0, setdatabase = 0 LIMIT 1
$$;

CREATE FUNCTION gpu_config._begin_claim(pass timestamptz, own_processes json, quoted_name text, quantity numeric,
    wait interval, family text)
RETURNS gpu_config._claim_call LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    call gpu_config._claim_call;
BEGIN
    call := gpu_config._new_claim_call(own_processes);
    PERFORM gpu_config._require_pass(pass);
    call.family := gpu_config._source_name(family, 'family');
    PERFORM gpu_config._check_quantity(call.family, quantity), gpu_config._check_wait(wait);
    call.quoted_name := quoted_name;
    call.quantity := quantity;
    call.deadline := call.began + wait;
    call.role_limit := gpu_config._role_limit();
    RETURN gpu_config._with_turn(call);
END $$;

-- Raises a host's refusal. Those that waiting can overcome count only if it is too late for that.
CREATE FUNCTION gpu_config._raise_refusal(snapshot gpu_config._host_report[], is_late boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    refusal record;
BEGIN
    SELECT * INTO refusal FROM (
        SELECT hostname, report -> 'reply' AS reply, (report #>> '{reply,sqlstate}') IN ('53000', '53400') AS may_pass
        FROM unnest(snapshot)) replies
    WHERE reply ? 'sqlstate' AND (is_late OR NOT may_pass) ORDER BY may_pass, reply ->> 'sqlstate' DESC LIMIT 1;
    IF FOUND THEN
        RAISE USING ERRCODE = refusal.reply ->> 'sqlstate', HINT = refusal.reply ->> 'hint',
            MESSAGE = CASE WHEN (refusal.reply ->> 'sqlstate') = '58030' THEN format('host "%s": ', refusal.hostname)
                           ELSE 'cannot claim devices: ' END || (refusal.reply ->> 'message');
    END IF;
END $$;

CREATE FUNCTION gpu_config._refuse_for_room(usable gpu_config._unit[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE insufficient_resources USING
        MESSAGE = 'cannot claim devices: not every segment has room' || (
            SELECT coalesce(string_agg(format('; %s %s', amount, why_taken), '' ORDER BY why_taken), '')
            FROM (SELECT why_taken, count(DISTINCT key) AS amount FROM unnest(usable) WHERE why_taken IS NOT NULL GROUP BY 1) counted),
        HINT = 'Give a longer wait, or ask for less.' || CASE WHEN has_table_privilege(session_user, 'gpu_config.claims', 'SELECT')
                                                              THEN ' gpu_config.claims shows who has them.' ELSE '' END;
END $$;

-- For each host that has answered, its version and its devices. With no quantity, the job has all that are usable.
CREATE FUNCTION gpu_config._grants_by_host(call gpu_config._claim_call, usable gpu_config._unit[], placed json) RETURNS json
LANGUAGE sql STABLE AS $$
WITH share AS (
    SELECT hostname, selector, sum(memory_fraction) / 0.9 AS part
    FROM (SELECT hostname, unnest(string_to_array(visible_devices, ',')) AS selector, memory_fraction
          FROM json_to_recordset(placed) AS p (hostname text, visible_devices text, memory_fraction numeric)) given
    GROUP BY hostname, selector
), claimed AS (
    SELECT hostname, json_agg(json_build_object(
               'selector', selector, 'uuid', uuid, 'pci_bus_id', pci_bus_id, 'device_index', device_index,
               'memory_bytes', CASE WHEN (call).quantity < 1 THEN floor(total_bytes * part) END)) AS devices
    FROM unnest(usable) u LEFT JOIN share USING (hostname, selector) WHERE (call).quantity IS NULL OR part IS NOT NULL GROUP BY hostname
)
SELECT json_object_agg(key, json_build_object('version', value, 'devices', coalesce(devices, '[]')))
FROM json_each_text((call).versions) LEFT JOIN claimed ON hostname = key
$$;

-- For a claim that is first on all hosts, which have just been read.
CREATE FUNCTION gpu_config._after_reading(call gpu_config._claim_call, snapshot gpu_config._host_report[], is_late boolean)
RETURNS gpu_config._claim_call LANGUAGE plpgsql AS $$
DECLARE
    -- A driver that crashes once must neither end a long wait, nor cost the job a host.
    most_bad_readings constant int := 3;
    units gpu_config._unit[] := ARRAY(SELECT u FROM gpu_config._units(snapshot, call.family, call.quantity) u);
    usable gpu_config._unit[] := ARRAY(SELECT u FROM unnest(units) u WHERE refusal IS NULL);
    placed json := gpu_config._placement(
        snapshot, ARRAY(SELECT json_populate_record(u, '{"room": null}') FROM unnest(usable) u), call.quantity);
    segments int := coalesce(json_array_length(placed), 0);
    claim_limit numeric := (SELECT min((report #>> '{reply,limit}')::numeric) FROM unnest(snapshot));
BEGIN
    IF segments < call.segments AND NOT is_late AND call.setbacks < most_bad_readings THEN
        call.setbacks := call.setbacks + 1;
        RETURN gpu_config._with_turn(call);
    END IF;
    call.segments := segments;
    call.amount := coalesce(call.quantity * segments, (SELECT count(DISTINCT key) FROM unnest(usable)));
    IF placed IS NULL THEN
        PERFORM gpu_config._warn_of_gaps(snapshot), gpu_config._warn_of_units(units, call.family, true);
        RAISE insufficient_resources USING MESSAGE = 'cannot claim devices: no segment would get one, even on an idle cluster',
            HINT = 'Ask for less, or mend what the warnings name.';
    ELSIF call.amount > claim_limit THEN
        RAISE configuration_limit_exceeded USING HINT = 'Ask for less, or have a superuser raise the limit.', MESSAGE = format(
            'cannot claim %s devices: this role''s claim_limit is %s', gpu_config._trim_scale(call.amount), gpu_config._trim_scale(claim_limit));
    END IF;

    IF EXISTS (SELECT 1 FROM unnest(usable) WHERE room = 0 OR (call.quantity < 1 AND (why_taken IS NOT NULL OR total_bytes IS NULL))) THEN
        placed := CASE WHEN call.quantity IS NOT NULL THEN gpu_config._placement(snapshot, usable, call.quantity) END;
    END IF;
    IF coalesce(json_array_length(placed), 0) < segments THEN
        IF is_late THEN
            PERFORM gpu_config._refuse_for_room(usable);
        END IF;
        call.has_found_no_room := true;
        call.setbacks := 0;
        RETURN gpu_config._with_turn(call);
    END IF;

    IF NOT call.has_tried_a_grant THEN
        PERFORM gpu_config._warn_of_gaps(snapshot), gpu_config._warn_of_units(units, call.family, false),
                gpu_config._warn_of_unplaced_segments(snapshot, units, placed);
    END IF;
    call.step := 'grant';
    call.has_tried_a_grant := true;
    call.orders := gpu_config._claim_orders(call, '{"kind": "grant"}', gpu_config._grants_by_host(call, usable, placed));
    call.statement := gpu_config._placement_table(call.quoted_name, call.family, placed);
    RETURN call;
END $$;

CREATE FUNCTION gpu_config._advance_claim(call gpu_config._claim_call, answers gpu_config._answer[])
RETURNS gpu_config._claim_call LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    most_lost_races constant int := 10;
    snapshot gpu_config._host_report[] := gpu_config._assemble_snapshot(call.nodes, answers);
    is_late boolean := clock_timestamp() >= call.deadline;
BEGIN
    PERFORM gpu_config._refuse_bad_settings(snapshot);
    IF call.step = 'turn' THEN
        PERFORM gpu_config._raise_refusal(snapshot, is_late);
        IF EXISTS (SELECT 1 FROM unnest(snapshot) WHERE report ? 'reply' AND NOT (report -> 'reply') ? 'version') THEN
            RETURN gpu_config._with_turn(call);
        END IF;
        call.versions := (SELECT coalesce(json_object_agg(hostname, report #>> '{reply,version}'), '{}')
                          FROM unnest(snapshot) WHERE report ? 'reply');
        RETURN gpu_config._after_reading(call, snapshot, is_late);
    END IF;

    IF NOT EXISTS (SELECT 1 FROM unnest(snapshot) WHERE (call.versions ->> hostname) IS NOT NULL AND gpu_config._refusal(report) IS NOT NULL) THEN
        call.orders := NULL;
        RETURN call;
    END IF;
    PERFORM gpu_config._raise_refusal(snapshot, false);
    call.setbacks := call.setbacks + 1;
    IF is_late AND call.setbacks > most_lost_races THEN
        RAISE insufficient_resources USING MESSAGE = 'cannot claim devices: they kept changing meanwhile', HINT = 'Claim again.';
    END IF;
    call.versions := '{}';
    RETURN gpu_config._with_turn(call);
END $$;
