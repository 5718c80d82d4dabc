-- The cluster at a glance, after Arena's "top node". Each function gives its lines as an array.

CREATE TYPE gpu_config._sums AS (
    devices bigint, devices_in_use numeric, devices_unhealthy bigint, hosts_unread text[], hosts_with_unknown_use text[],
    devices_fenced bigint);

CREATE FUNCTION gpu_config._totals(snapshot gpu_config._host_report[], hosts gpu_config._host_row[])
RETURNS gpu_config._sums LANGUAGE plpgsql STABLE AS $$
DECLARE
    machines gpu_config._host_report[] := ARRAY(
        SELECT host FROM unnest(snapshot) host WHERE hostname NOT IN (SELECT * FROM gpu_config._second_names(snapshot)));
    totals gpu_config._sums;
BEGIN
    SELECT sum(h.devices), gpu_config._trim_scale(sum(h.devices_in_use)), sum(h.devices_unhealthy)
    INTO totals.devices, totals.devices_in_use, totals.devices_unhealthy
    FROM unnest(hosts) h WHERE hostname IN (SELECT hostname FROM unnest(machines));
    SELECT coalesce(array_agg(hostname), '{}') INTO totals.hosts_unread
    FROM unnest(snapshot) WHERE gpu_config._is_unread(report);
    SELECT coalesce(array_agg(hostname), '{}') INTO totals.hosts_with_unknown_use
    FROM unnest(hosts) WHERE gpu_config._was_read(status) AND devices_in_use IS NULL;
    SELECT coalesce(sum((report #>> '{policy,absent_fenced_devices}')::int), 0) + (
        SELECT count(*) FROM (SELECT jsonb_array_elements(report -> 'devices') AS d FROM unnest(machines)
                              WHERE (report -> 'devices') @> '[{"is_fenced": true}]') listed
        WHERE (d -> 'is_fenced') = 'true' AND (d ->> 'kind') <> 'partition')
    INTO totals.devices_fenced FROM unnest(machines);
    -- The sum of the others would pass for the whole.
    IF EXISTS (SELECT 1 FROM unnest(hosts) WHERE devices > 0 AND devices_in_use IS NULL) THEN
        totals.devices_in_use := NULL;
    END IF;
    RETURN totals;
END $$;

CREATE FUNCTION gpu_config._ratio(part numeric, total numeric) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT coalesce(part::text, '?') || '/' || coalesce(total::text, '?')
       || coalesce(' (' || round(100 * part / nullif(total, 0), 1) || '%)', '')
$$;

CREATE FUNCTION gpu_config._summary_table(hosts gpu_config._host_row[]) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    header constant text[] := '{HOST,ADDRESS,ROLE,STATUS,TOTAL,IN_USE,MODE,UNHEALTHY}';
    shown_columns int[] := '{1,2,3,4,5,6}';
BEGIN
    IF (SELECT count(DISTINCT mode) > 1 FROM unnest(hosts) WHERE mode <> 'none') THEN
        shown_columns := shown_columns || 7;
    END IF;
    IF EXISTS (SELECT 1 FROM unnest(hosts) WHERE devices_unhealthy > 0) THEN
        shown_columns := shown_columns || 8;
    END IF;
    RETURN ARRAY(
        WITH line AS (
            SELECT NULL::text AS hostname, header AS cells, '' AS unknown_cell
            UNION ALL
            SELECT hostname,
                   ARRAY[hostname, address, role, status, devices::text, devices_in_use::text, mode,
                         devices_unhealthy::text],
                   CASE status WHEN 'not_probed' THEN '-' ELSE '?' END
            FROM unnest(hosts)
        ), cell AS (
            SELECT hostname, col, gpu_config._printable(coalesce(cells[col], unknown_cell)) AS words
            FROM line, unnest(shown_columns) col
        ), padded AS (
            SELECT hostname, col, rpad(words, max(length(words)) OVER (PARTITION BY col)) AS words FROM cell
        )
        SELECT rtrim(string_agg(words, '  ' ORDER BY col)) FROM padded
        GROUP BY hostname ORDER BY hostname COLLATE "C" NULLS FIRST);
END $$;

CREATE FUNCTION gpu_config._summary_footer(totals gpu_config._sums) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    lines text[];
BEGIN
    lines := ARRAY['In use/total: ' || gpu_config._ratio(totals.devices_in_use, totals.devices)];
    IF totals.devices_unhealthy > 0 THEN
        lines := lines || ('Unhealthy/total: ' || gpu_config._ratio(totals.devices_unhealthy, totals.devices));
    END IF;
    IF totals.devices_fenced > 0 THEN
        lines := lines || ('Fenced: ' || totals.devices_fenced);
    END IF;
    IF totals.hosts_unread <> '{}' THEN
        lines := lines || ('Could not be read: ' || gpu_config._printable(array_to_string(totals.hosts_unread, ', ')));
    END IF;
    IF totals.hosts_with_unknown_use <> '{}' THEN
        lines := lines || ('Use is not known on: ' || gpu_config._printable(array_to_string(totals.hosts_with_unknown_use, ', ')));
    END IF;
    RETURN lines;
END $$;

-- A JSON scalar or array is also YAML, whatever text it holds. (WITH ORDINALITY crashes Greenplum 6's ORCA.)
CREATE FUNCTION gpu_config._yaml_mapping(object json, first_prefix text) RETURNS SETOF text LANGUAGE sql STABLE AS $$
SELECT CASE WHEN row_number() OVER () = 1 THEN first_prefix ELSE repeat(' ', length(first_prefix)) END
       || key || ': ' || value
FROM json_each(object)
$$;

-- Checks the arguments, and gives the format's name.
CREATE FUNCTION gpu_config._summary_style(format text, hosts text[]) RETURNS text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    style text := coalesce(gpu_config._normalize(format), 'table');
    known text[] := ARRAY(SELECT DISTINCT hostname COLLATE "C" FROM gpu_config._nodes ORDER BY 1);
    local_hostname text := (SELECT min(hostname) FROM gpu_config._nodes WHERE is_local);
BEGIN
    IF style NOT IN ('table', 'json', 'yaml') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'unknown format "' || left(format, 100) || '"', HINT = 'Valid formats are table, json and yaml.';
    END IF;
    PERFORM gpu_config._require_hosts(gpu_config._resolve_hosts(hosts, coalesce(local_hostname, 'localhost')), known);
    RETURN style;
END $$;

CREATE FUNCTION gpu_config._summary_lines(snapshot gpu_config._host_report[], style text, hosts text[]) RETURNS text[]
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    chosen gpu_config._host_report[] :=
        gpu_config._filter_hosts(snapshot, gpu_config._resolve_hosts(hosts, gpu_config._local_hostname(snapshot)));
    shown gpu_config._host_row[] := gpu_config._host_rows(chosen);
    totals gpu_config._sums;
BEGIN
    totals := gpu_config._totals(chosen, shown);
    IF style = 'table' THEN
        RETURN gpu_config._summary_table(shown) || gpu_config._summary_footer(totals);
    ELSIF style = 'json' THEN
        RETURN ARRAY[json_build_object('hosts', shown, 'totals', totals)::text];
    END IF;
    RETURN ARRAY['hosts:'] || ARRAY(SELECT gpu_config._yaml_mapping(row_to_json(h), '  - ') FROM unnest(shown) h)
        || ARRAY['totals:'] || ARRAY(SELECT gpu_config._yaml_mapping(row_to_json(totals), '  '));
END $$;

CREATE OR REPLACE FUNCTION gpu_config.summary(format text DEFAULT 'table', hosts text[] DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    style pg_catalog.text := gpu_config._summary_style(format, hosts);
    hosts_now gpu_config._host_report[];
    lines pg_catalog.text[];
BEGIN
    SELECT snapshot INTO hosts_now FROM gpu_config._status_snapshot;
    lines := gpu_config._summary_lines(hosts_now, style, hosts);
    RETURN QUERY SELECT pg_catalog.unnest(lines);
END $$;
COMMENT ON FUNCTION gpu_config.summary(text, text[]) IS
'A line for each host and the cluster''s totals, as a table, json or yaml.';
