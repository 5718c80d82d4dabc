-- From the arguments of burn_in to the order that the probes get. It holds only numbers, and names that the probes
-- themselves have given, and never the caller's text.

-- The hosts as the catalog spells them. NULL stands for all.
CREATE FUNCTION gpu_config._hosts_to_burn_in(typed text[], nodes json) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    all_hosts gpu_config._host_report[] := gpu_config._assemble_snapshot(nodes, '{}');
    wanted text[] := gpu_config._resolve_hosts(typed, gpu_config._local_hostname(all_hosts));
BEGIN
    PERFORM gpu_config._require_hosts(wanted, ARRAY(SELECT hostname FROM unnest(all_hosts)));
    RETURN CASE WHEN typed IS NOT NULL THEN ARRAY(SELECT hostname FROM unnest(gpu_config._filter_hosts(all_hosts, wanted))) END;
END $$;

-- The devices that the caller's names stand for, and their hosts. A bus id counts on every host of the snapshot.
CREATE FUNCTION gpu_config._devices_to_burn_in(typed text[], snapshot gpu_config._host_report[],
    OUT names text[], OUT hostnames text[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    devices gpu_config._device[] := ARRAY(SELECT d FROM gpu_config._devices(snapshot) d);
    one text;
    name text;
    holders text[];
BEGIN
    FOREACH one IN ARRAY typed LOOP
        SELECT min(id), array_agg(hostname) INTO name, holders
        FROM (SELECT hostname, unnest(ARRAY[uuid, pci_bus_id]) AS id FROM unnest(devices)) named
        WHERE gpu_config._device_key(id) = gpu_config._device_key(one) AND id COLLATE "C" ~ '^[A-Za-z0-9:./-]+$';
        IF name IS NULL THEN
            PERFORM gpu_config._warn_of_gaps(snapshot);
            RAISE invalid_parameter_value USING
                MESSAGE = format('unknown device %s', coalesce('"' || left(one, 100) || '"', 'NULL')),
                HINT = 'Give a UUID or a bus id that gpu_config.devices shows on the hosts to be tested.';
        END IF;
        names := names || name;
        hostnames := hostnames || holders;
    END LOOP;
END $$;

-- Checks the arguments but the devices, for which the hosts must be read.
CREATE FUNCTION gpu_config._check_burn_in(output_table text, duration interval, hosts text[], devices text[],
    callers_schema name, OUT quoted_name text, OUT hostnames text[], OUT nodes json)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    quoted_name := gpu_config._new_table_name(output_table, callers_schema);
    IF duration IS NULL OR extract(epoch FROM duration) NOT BETWEEN 1 AND 24 * 3600 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('a burn-in cannot last %s', coalesce(duration::text, 'NULL')),
            HINT = 'Give a duration from 1 second to 24 hours.';
    ELSIF cardinality(devices) NOT BETWEEN 1 AND 256 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot name %s devices', cardinality(devices)), HINT = 'Name 1 to 256, or give NULL for all.';
    END IF;
    nodes := (SELECT json_agg(n) FROM gpu_config._nodes n);
    hostnames := gpu_config._hosts_to_burn_in(hosts, nodes);
END $$;

-- "hosts_now" is needed only with devices. Gives the query that tests, and the hosts that it is for.
CREATE FUNCTION gpu_config._plan_burn_in(duration interval, hosts text[], devices text[], nodes json,
    hosts_now gpu_config._host_report[], OUT query text, OUT hostnames text[])
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    names text[];
    node_ids int[];
BEGIN
    hostnames := hosts;
    IF devices IS NOT NULL THEN
        SELECT * INTO names, hostnames FROM gpu_config._devices_to_burn_in(devices, gpu_config._filter_hosts(hosts_now, hosts));
    END IF;
    IF hostnames IS NOT NULL THEN
        SELECT coalesce(array_agg(node_id), '{}') INTO node_ids
        FROM json_to_recordset(nodes) AS n (node_id int, hostname text, is_probed boolean)
        WHERE is_probed AND gpu_config._normalize(hostname) IN (SELECT gpu_config._normalize(h) FROM unnest(hostnames) h);
    END IF;
    query := gpu_config._burn_in_query(json_build_object(
        'milliseconds', (extract(epoch FROM duration) * 1000)::bigint, 'nodes', node_ids, 'devices', names));
    RAISE NOTICE 'the burn-in loads the GPUs for % s, and its other tests should add a minute or two',
                 gpu_config._trim_scale(extract(epoch FROM duration)::numeric);
END $$;
