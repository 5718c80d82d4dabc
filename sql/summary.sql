-- The cluster at a glance, after Arena's "top node".

CREATE FUNCTION gpu_config._totals(hosts gpu_config._host_row[], OUT devices bigint, OUT devices_in_use numeric,
    OUT devices_unhealthy bigint, OUT hosts_unread text[], OUT hosts_with_unknown_use text[]) LANGUAGE sql STABLE AS $$
SELECT sum(h.devices),
       gpu_config._shortest(sum(h.devices_in_use)), sum(h.devices_unhealthy),
       coalesce(array_agg(hostname) FILTER (WHERE gpu_config._is_unread(status)), '{}'),
       coalesce(array_agg(hostname) FILTER (WHERE status IN ('ok', 'degraded') AND h.devices_in_use IS NULL), '{}')
FROM unnest(hosts) h
$$;

CREATE FUNCTION gpu_config._ratio(part numeric, total numeric) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT coalesce(part::text, '?') || '/' || coalesce(total::text, '?')
       || coalesce(' (' || round(100 * part / greatest(total, 1), 1) || '%)', '')
$$;

CREATE FUNCTION gpu_config._summary_table(hosts gpu_config._host_row[]) RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
DECLARE
    totals record;
    shows_mode boolean := (SELECT count(DISTINCT mode) > 1 FROM unnest(hosts) WHERE mode <> 'none');
    shows_unhealthy boolean := EXISTS (SELECT 1 FROM unnest(hosts) WHERE devices_unhealthy > 0);
BEGIN
    totals := gpu_config._totals(hosts);
    RETURN QUERY
    WITH line AS (
        SELECT NULL::text AS hostname, '{HOST,ADDRESS,ROLE,STATUS,TOTAL,IN_USE,MODE,UNHEALTHY}'::text[] AS cells, '' AS blank
        UNION ALL
        SELECT hostname, ARRAY[hostname, address, role, status, devices::text, devices_in_use::text, mode, devices_unhealthy::text],
               CASE status WHEN 'not_probed' THEN '-' ELSE '?' END
        FROM unnest(hosts)
    ), padded AS (
        SELECT hostname, col, rpad(cell, max(length(cell)) OVER (PARTITION BY col)) AS cell
        FROM (SELECT hostname, col, coalesce(cells[col], blank) AS cell FROM line, generate_series(1, 8) col) cell
        WHERE (col <> 7 OR shows_mode) AND (col <> 8 OR shows_unhealthy)
    )
    SELECT rtrim(string_agg(cell, '  ' ORDER BY col)) FROM padded GROUP BY hostname ORDER BY hostname NULLS FIRST;

    RETURN QUERY SELECT footer FROM unnest(ARRAY[
        'In use/total: ' || gpu_config._ratio(totals.devices_in_use, totals.devices),
        CASE WHEN shows_unhealthy THEN 'Unhealthy/total: ' || gpu_config._ratio(totals.devices_unhealthy, totals.devices) END,
        'Could not be read: ' || nullif(array_to_string(totals.hosts_unread, ', '), ''),
        'Use is not known on: ' || nullif(array_to_string(totals.hosts_with_unknown_use, ', '), '')]) footer
    WHERE footer IS NOT NULL;
END $$;

-- A JSON scalar or array is also YAML, whatever text it holds. (WITH ORDINALITY crashes Greenplum 6's ORCA.)
CREATE FUNCTION gpu_config._yaml_mapping(object json, first_prefix text) RETURNS SETOF text LANGUAGE sql STABLE AS $$
SELECT CASE WHEN row_number() OVER () = 1 THEN first_prefix ELSE repeat(' ', length(first_prefix)) END || key || ': ' || value
FROM json_each(object)
$$;

-- Checks the arguments, and gives the format's name.
CREATE FUNCTION gpu_config._summary_style(format text, hosts text[]) RETURNS text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    style text := coalesce(gpu_config._word(format), 'table');
    known text[] := ARRAY(SELECT DISTINCT hostname FROM gpu_config._segments ORDER BY 1);
    unknown text[] := gpu_config._unknown_hosts(hosts, known);
BEGIN
    IF style NOT IN ('table', 'json', 'yaml') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'unknown format "' || left(format, 100) || '"', HINT = 'Valid formats are table, json and yaml.';
    ELSIF unknown <> '{}' OR hosts = '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = coalesce('unknown host "' || left(unknown[1], 100) || '"', 'the list of hosts is empty'),
            HINT = 'Valid hosts are ' || array_to_string(known, ', ') || '.';
    END IF;
    RETURN style;
END $$;

CREATE FUNCTION gpu_config._summary(cluster gpu_config._host[], style text, hosts text[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    shown gpu_config._host_row[] := ARRAY(SELECT gpu_config._hosts(gpu_config._only(cluster, hosts)));
BEGIN
    IF style = 'table' THEN
        RETURN QUERY SELECT gpu_config._summary_table(shown);
    ELSIF style = 'json' THEN
        RETURN NEXT json_build_object('hosts', shown, 'totals', gpu_config._totals(shown))::text;
    ELSE
        RETURN NEXT 'hosts:';
        RETURN QUERY SELECT gpu_config._yaml_mapping(row_to_json(h), '  - ') FROM unnest(shown) h;
        RETURN NEXT 'totals:';
        RETURN QUERY SELECT gpu_config._yaml_mapping(row_to_json(gpu_config._totals(shown)), '  ');
    END IF;
END $$;

CREATE FUNCTION gpu_config.summary(format text DEFAULT 'table', hosts text[] DEFAULT NULL) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    style pg_catalog.text := gpu_config._summary_style(format, hosts);
    picture gpu_config._host[];
BEGIN
    SELECT cluster INTO picture FROM gpu_config._cluster;
    RETURN QUERY SELECT * FROM gpu_config._summary(picture, style, hosts);
END $$;
COMMENT ON FUNCTION gpu_config.summary(text, text[]) IS 'A line for each host and the cluster''s totals, as a table, json or yaml.';
