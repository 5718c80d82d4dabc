-- From the arguments of burn_in to the hosts and devices that it is for.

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
    callers_schema name, OUT quoted_name text, OUT hostnames text[])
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
    hostnames := gpu_config._named_hosts(hosts, (SELECT json_agg(n) FROM gpu_config._nodes n));
END $$;

-- "hosts_now" is needed only with devices.
CREATE FUNCTION gpu_config._plan_burn_in(pass timestamptz, duration interval, hosts text[], devices text[],
    hosts_now gpu_config._host_report[], OUT nodes json, OUT hostnames text[], OUT milliseconds bigint, OUT orders json)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    names text[];
BEGIN
    PERFORM gpu_config._require_pass(pass);
    nodes := (SELECT json_agg(n) FROM gpu_config._nodes n);
    hostnames := hosts;
    IF devices IS NOT NULL THEN
        SELECT * INTO names, hostnames FROM gpu_config._devices_to_burn_in(devices, gpu_config._filter_hosts(hosts_now, hosts));
    END IF;
    milliseconds := extract(epoch FROM duration) * 1000;
    orders := gpu_config._orders_for(nodes, hostnames, json_build_object('kind', 'burn_in', 'milliseconds', milliseconds, 'devices', names));
    RAISE NOTICE 'the burn-in loads the GPUs for % s, and its other tests should add a minute or two',
                 gpu_config._trim_scale(milliseconds / 1000.0);
END $$;
