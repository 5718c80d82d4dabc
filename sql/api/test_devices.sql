DO $$
DECLARE
    request text;
BEGIN
    FOR request IN SELECT name FROM gpu_config._requests() WHERE privacy = 'test' LOOP
        EXECUTE format($view$
            CREATE VIEW gpu_config.%I AS
            SELECT gpu_config._snapshot((SELECT json_agg(n) FROM gpu_config._nodes n), array_agg(answer)) AS snapshot
            FROM %s WHERE gpu_config._may_run('test_devices', 'pg_catalog.text, pg_catalog.text')$view$,
            '_' || replace(request, 'test-', '') || '_test_snapshot', gpu_config._answers_from(request));
    END LOOP;
END $$;

-- Checks the arguments, and gives the query that tests.
CREATE FUNCTION gpu_config._plan_test(output_table text, level text, callers_schema name,
    OUT quoted_name text, OUT query text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    level_name text := coalesce(nullif(gpu_config._normalize(level), ''), 'quick');
BEGIN
    quoted_name := gpu_config._new_table_name(output_table, callers_schema);
    IF 'test-' || level_name NOT IN (SELECT name FROM gpu_config._requests()) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown level "%s"', left(level, 100)), HINT = 'Valid levels are quick and full.';
    END IF;
    query := format('SELECT snapshot FROM gpu_config.%I', '_' || level_name || '_test_snapshot');
END $$;

CREATE TYPE gpu_config._test_row AS (
    hostname text, uuid text, test text, outcome text, value numeric, unit text, detail text, hint text, pci_bus_id text);

-- A failed row for each host whose probe did not get as far as the test.
CREATE FUNCTION gpu_config._untested_hosts(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._test_row
LANGUAGE sql STABLE AS $$
SELECT hostname, NULL::text, 'context'::text, 'failed'::text, NULL::numeric, NULL::text,
       'the host could not be read: ' || (report #>> '{problems,0,detail}'), report #>> '{problems,0,hint}', NULL::text
FROM unnest(snapshot) WHERE (report -> 'tests') = '[]' AND gpu_config._is_unread(report)
$$;

CREATE FUNCTION gpu_config._test_statement(quoted_name text, snapshot gpu_config._host_report[]) RETURNS text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    results gpu_config._test_row[];
BEGIN
    results := ARRAY(
        SELECT jsonb_populate_recordset(
            json_populate_record(NULL::gpu_config._test_row, json_build_object('hostname', hostname)), report -> 'tests')
        FROM unnest(snapshot));
    results := ARRAY(
        SELECT ROW(hostname, uuid, test, outcome, gpu_config._trim_scale(value), unit, detail, hint, pci_bus_id)::gpu_config._test_row
        FROM unnest(results));
    results := results || ARRAY(SELECT gpu_config._untested_hosts(snapshot));
    RETURN gpu_config._create_table_statement(quoted_name, format(
        'SELECT * FROM pg_catalog.json_populate_recordset(NULL::gpu_config._test_row, %L)', to_json(results)), false);
END $$;

CREATE OR REPLACE FUNCTION gpu_config.test_devices(output_table text, level text DEFAULT 'quick') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    plan pg_catalog.record;
    hosts_now gpu_config._host_report[];
BEGIN
    plan := gpu_config._plan_test(output_table, level, pg_catalog.current_schema());
    EXECUTE plan.query INTO hosts_now;
    EXECUTE gpu_config._test_statement(plan.quoted_name, hosts_now);
END $$;
COMMENT ON FUNCTION gpu_config.test_devices(text, text) IS
'Makes each NVIDIA GPU compute, and creates a table with a row for each device and test. The level is quick or full.';
