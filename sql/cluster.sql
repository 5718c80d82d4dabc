-- One picture of the cluster: each host with its segments and its report.
--
-- Everything public is a function of one such picture, and those functions read no table. So a
-- call probes each host once, and Greenplum can run them in any slice of any plan. For the same
-- reason they have no EXCEPTION block, whose subtransaction Greenplum would send to busy segments.

CREATE TYPE gpu_config._host AS (hostname text, address text, role text, segments jsonb, report jsonb);

CREATE FUNCTION gpu_config._unread_report(status text, detail text, hint text) RETURNS jsonb LANGUAGE sql STABLE AS $$
SELECT json_build_object(
    'status', status, 'drivers', '[]'::json, 'devices', '[]'::json, 'descriptions', '[]'::json,
    'links', '[]'::json, 'processes', '[]'::json,
    'problems', CASE WHEN detail IS NULL THEN '[]'::json ELSE json_build_array(json_build_object(
        'check_id', 'host_unreadable', 'severity', 'error', 'detail', detail, 'hint', hint)) END)::jsonb
$$;

-- "failure" is what the engine saw in place of a report.
CREATE FUNCTION gpu_config._report(output text, failure text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    reinstall constant text := 'Install the same version of gpu_config on every host.';
    their_format text := substring(output FROM '^\{"format":([0-9]+)');
BEGIN
    IF their_format IS NULL THEN
        RETURN gpu_config._unread_report('probe_failed',
            'gpu-probe gave no report: ' || coalesce(failure, 'no segment of the host answered'), reinstall);
    ELSIF their_format <> gpu_config._report_format()::text THEN
        RETURN gpu_config._unread_report('probe_failed', format(
            'gpu-probe %s writes report format %s, and this extension reads format %s',
            substring(output FROM '"probe_version":"([^"]*)"'), their_format, gpu_config._report_format()), reinstall);
    ELSIF right(output, 2) <> ']}' THEN
        RETURN gpu_config._unread_report('probe_failed', 'gpu-probe gave no report: its output is cut short', reinstall);
    ELSIF getdatabaseencoding() <> 'UTF8' THEN
        -- JSON takes an escape beyond ASCII only in a UTF8 database.
        output := regexp_replace(output, E'\\\\u(?!00[0-7])[0-9a-f]{4}', '?', 'g');
    END IF;
    RETURN output::jsonb;
END $$;

-- Its arguments are the rows of _segments and of one _probe_* relation, which the engine supplies.
CREATE FUNCTION gpu_config._assemble(segments json, answers json) RETURNS gpu_config._host[] LANGUAGE sql STABLE AS $$
WITH segment AS (
    SELECT * FROM json_to_recordset(segments)
    AS s (dbid int, content int, role text, hostname text, address text, port int, is_worker boolean)
), host AS (
    SELECT min(s.hostname) AS hostname, min(s.address) AS address, string_agg(s.role, ',') AS roles,
           json_agg(s) AS segments, bool_or(s.is_worker) AS is_probed, max(a.output) AS output, max(a.failure) AS failure
    FROM segment s
    LEFT JOIN json_to_recordset(coalesce(answers, '[]')) AS a (content int, failure text, output text)
        ON a.content = s.content AND s.is_worker
    GROUP BY lower(s.hostname)
)
SELECT ARRAY(
    SELECT ROW(
        hostname, address,
        concat_ws(',', substring(roles FROM 'coordinator'), substring(roles FROM 'standby'),
                  substring(roles FROM 'primary'), substring(roles FROM 'mirror')),
        segments::jsonb,
        CASE WHEN is_probed THEN gpu_config._report(output, failure)
             ELSE gpu_config._unread_report('not_probed', NULL, NULL) END)::gpu_config._host
    FROM host ORDER BY hostname)
$$;

CREATE FUNCTION gpu_config._is_unread(status text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
SELECT status NOT IN ('ok', 'no_devices', 'degraded', 'not_probed')
$$;

-- With no check_ids, warns of every problem.
CREATE FUNCTION gpu_config._warn(cluster gpu_config._host[], check_ids text[]) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    host gpu_config._host;
    problem jsonb;
BEGIN
    FOREACH host IN ARRAY cluster LOOP
        CONTINUE WHEN host.report -> 'problems' = '[]';
        FOR problem IN SELECT jsonb_array_elements(host.report -> 'problems') LOOP
            CONTINUE WHEN problem ->> 'check_id' <> ALL (check_ids) AND check_ids IS NOT NULL;
            RAISE WARNING 'host "%": %', host.hostname, problem ->> 'detail' USING HINT = problem ->> 'hint';
        END LOOP;
    END LOOP;
END $$;

-- A view has no row for what could not be read, so it says so aloud.
CREATE FUNCTION gpu_config._warn_of_gaps(cluster gpu_config._host[]) RETURNS void LANGUAGE sql STABLE AS $$
SELECT gpu_config._warn(cluster, '{host_unreadable,incomplete_reading}')
$$;

CREATE FUNCTION gpu_config._probe_name(request text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT 'gpu_config.' || quote_ident('_probe_' || replace(request, '-', '_'))
$$;

-- Each is a relation of the engine's, with what it passes to gpu-probe report.
CREATE FUNCTION gpu_config._requests() RETURNS TABLE (request text, argument text) LANGUAGE sql IMMUTABLE AS $$
SELECT name, name FROM gpu_config._sources()
UNION ALL VALUES ('status', ''), ('links', '--links'), ('processes', '--processes')
$$;

CREATE FUNCTION gpu_config._answers_query(source text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN format('SELECT pg_catalog.json_agg(p) FROM %s p', gpu_config._probe_name(source));
END $$;

-- The picture for a function that writes a table: a bad setting is an error, and each other problem a warning.
CREATE FUNCTION gpu_config._listing(answers json) RETURNS gpu_config._host[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    segments json := (SELECT json_agg(s) FROM gpu_config._segments s);
    cluster gpu_config._host[] := gpu_config._assemble(segments, answers);
    host gpu_config._host;
BEGIN
    FOREACH host IN ARRAY cluster LOOP
        IF host.report ->> 'status' = 'bad_setting' THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('host "%s": %s', host.hostname, host.report #>> '{problems,0,detail}'),
                HINT = host.report #>> '{problems,0,hint}';
        END IF;
    END LOOP;
    PERFORM gpu_config._warn(cluster, NULL);
    RETURN cluster;
END $$;
