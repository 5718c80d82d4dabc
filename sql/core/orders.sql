-- An "order" tells one host to do something: to burn in, to fence or to claim. probe/src/order.rs has their keys. The
-- engine's _give_orders takes them to the hosts, and works only for the extension's owner.
--
-- So a definer's function gives them. It sets no path, which the segment processes that it starts on Greenplum would
-- keep. It has no operator, qualifies every name and type, and leaves all other work to functions that do set one.

-- The one node of each host that runs the probe. That is Greenplum's own choice, and on Citus a worker if there is one.
CREATE FUNCTION gpu_config._speakers(nodes json) RETURNS TABLE (hostname text, node_id int, port int)
LANGUAGE sql STABLE AS $$
SELECT DISTINCT ON (gpu_config._normalize(n.hostname))
       min(n.hostname COLLATE "C") OVER (PARTITION BY gpu_config._normalize(n.hostname)) COLLATE "default", n.node_id, n.port
FROM json_to_recordset(nodes) AS n (hostname text, node_id int, port int, is_probed boolean, is_local boolean)
WHERE is_probed ORDER BY gpu_config._normalize(n.hostname), is_local, n.node_id
$$;

-- As hex digits, no caller's text can mean anything to a shell or to another database's encoding.
CREATE FUNCTION gpu_config._encode_order(one_order json) RETURNS text LANGUAGE sql STABLE AS $$
SELECT encode(convert_to(one_order::text, 'UTF8'), 'hex')
$$;

-- The same order for these hosts, or with NULL for all.
CREATE FUNCTION gpu_config._orders_for(nodes json, hostnames text[], one_order json) RETURNS json LANGUAGE sql STABLE AS $$
SELECT coalesce(json_object_agg(node_id, CASE WHEN hostnames IS NULL OR gpu_config._normalize(hostname) IN (
                                                  SELECT gpu_config._normalize(h) FROM unnest(hostnames) h)
                                              THEN gpu_config._encode_order(one_order) END), '{}')
FROM gpu_config._speakers(nodes)
$$;

-- The hosts that the caller means, as the catalog spells them. NULL stands for all.
CREATE FUNCTION gpu_config._named_hosts(typed text[], nodes json) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    all_hosts gpu_config._host_report[] := gpu_config._assemble_snapshot(nodes, '{}');
    wanted text[] := gpu_config._resolve_hosts(typed, gpu_config._local_hostname(all_hosts));
BEGIN
    PERFORM gpu_config._require_hosts(wanted, ARRAY(SELECT hostname FROM unnest(all_hosts)));
    RETURN CASE WHEN typed IS NOT NULL THEN ARRAY(SELECT hostname FROM unnest(gpu_config._filter_hosts(all_hosts, wanted))) END;
END $$;

-- Why a host has not done as it was told: its own refusal, or why it gave no reply. NULL if it has.
CREATE FUNCTION gpu_config._refusal(report jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
SELECT CASE WHEN (report -> 'reply') ? 'sqlstate' THEN report -> 'reply'
            WHEN NOT report ? 'reply' THEN json_build_object(
                'sqlstate', CASE report ->> 'status' WHEN 'bad_setting' THEN '22023' ELSE '08006' END,
                'message', coalesce(report #>> '{problems,0,detail}', 'no primary segment runs there'),
                'hint', report #>> '{problems,0,hint}')::jsonb END
$$;

-- A definer's function cannot tell who has called it. So it takes a "pass": the statement's own time, as a domain that
-- only a role with the grant on the public function can give a value.
CREATE FUNCTION gpu_config._require_pass(pass timestamptz) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pass IS DISTINCT FROM statement_timestamp() THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for an internal function',
            HINT = 'Call the functions whose names do not start with an underscore.';
    END IF;
END $$;
