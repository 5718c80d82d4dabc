-- Gives the statement that stores the rows, and the line that counts them. Where the comparison of hosts has found more
-- than a host could, it also gives the orders that tell it so.
CREATE FUNCTION gpu_config._conclude_burn_in(quoted_name text, nodes json, answers gpu_config._answer[], hostnames text[],
    milliseconds bigint, OUT statement text, OUT counts text, OUT orders json)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    snapshot gpu_config._host_report[] := gpu_config._filter_hosts(gpu_config._assemble_snapshot(nodes, answers), hostnames);
    judged gpu_config._judged_row[] := ARRAY(SELECT r FROM gpu_config._judged_rows(snapshot) r);
    results gpu_config._burn_in_row[] := ARRAY(SELECT result FROM unnest(judged));
BEGIN
    results := results || ARRAY(
        SELECT ROW(hostname, NULL, NULL, NULL, NULL, NULL, test, NULL, outcome, NULL, NULL, NULL, detail, hint,
                   clock_timestamp())::gpu_config._burn_in_row
        FROM gpu_config._untested_hosts(snapshot));
    SELECT format('burn-in: %s passed, %s failed, %s skipped', count(*) FILTER (WHERE outcome = 'passed'),
                  count(*) FILTER (WHERE outcome = 'failed'), count(*) FILTER (WHERE outcome = 'skipped'))
    INTO counts FROM unnest(results);
    statement := gpu_config._create_table_statement(quoted_name, format(
        'SELECT * FROM pg_catalog.json_populate_recordset(NULL::gpu_config._burn_in_row, %L)',
        to_json(coalesce(results, '{}'))), false);

    IF EXISTS (SELECT 1 FROM unnest(judged) WHERE is_news) THEN
        SELECT json_object_agg(node_id, digits) INTO orders FROM gpu_config._speakers(nodes) speaker LEFT JOIN (
            SELECT gpu_config._normalize((result).hostname) AS name, gpu_config._encode_order(json_build_object(
                       'kind', 'note_speeds', 'milliseconds', milliseconds, 'speeds', json_agg(speed))) AS digits
            FROM unnest(judged) WHERE speed IS NOT NULL GROUP BY 1 HAVING bool_or(is_news)) told
            ON name = gpu_config._normalize(speaker.hostname);
    END IF;
END $$;

CREATE FUNCTION gpu_config._warn_of_unnoted_speeds(nodes json, orders json, answers gpu_config._answer[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    told text[] := ARRAY(SELECT hostname FROM gpu_config._speakers(nodes) WHERE (orders ->> node_id::text) IS NOT NULL);
    host gpu_config._host_report;
BEGIN
    FOREACH host IN ARRAY gpu_config._filter_hosts(gpu_config._assemble_snapshot(nodes, answers), told) LOOP
        IF gpu_config._refusal(host.report) IS NOT NULL THEN
            RAISE WARNING 'host "%": its speeds could not be remembered: %', host.hostname, gpu_config._refusal(host.report) ->> 'message'
                USING HINT = 'Fence the cards that have failed.';
        END IF;
    END LOOP;
END $$;

CREATE DOMAIN gpu_config._burn_in_pass AS timestamptz CHECK (VALUE = statement_timestamp() AND has_function_privilege(
    'gpu_config.burn_in(pg_catalog.text, interval, pg_catalog.text[], pg_catalog.text[])', 'EXECUTE'));

-- By the rules of core/orders.sql.
CREATE FUNCTION gpu_config._run_burn_in(pass gpu_config._burn_in_pass, quoted_name text, duration interval, hostnames text[],
    devices text[], hosts_now gpu_config._host_report[], OUT statement text, OUT counts text)
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    plan pg_catalog.record;
    conclusion pg_catalog.record;
    answers gpu_config._answer[];
BEGIN
    plan := gpu_config._plan_burn_in(pass, duration, hostnames, devices, hosts_now);
    answers := gpu_config._give_orders(plan.orders);
    conclusion := gpu_config._conclude_burn_in(quoted_name, plan.nodes, answers, plan.hostnames, plan.milliseconds);
    IF conclusion.orders IS NOT NULL THEN
        answers := gpu_config._give_orders(conclusion.orders);
        PERFORM gpu_config._warn_of_unnoted_speeds(plan.nodes, conclusion.orders, answers);
    END IF;
    statement := conclusion.statement;
    counts := conclusion.counts;
END $$;

-- It is no definer's function, as the table must be the caller's.
CREATE OR REPLACE FUNCTION gpu_config.burn_in(
    output_table text, duration interval DEFAULT '1 minute', hosts text[] DEFAULT NULL, devices text[] DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    pass gpu_config._burn_in_pass := pg_catalog.statement_timestamp();
    checked pg_catalog.record;
    conclusion pg_catalog.record;
    hosts_now gpu_config._host_report[];
BEGIN
    checked := gpu_config._check_burn_in(output_table, duration, hosts, devices, pg_catalog.current_schema());
    IF devices IS NOT NULL THEN
        SELECT snapshot INTO hosts_now FROM gpu_config._status_snapshot;
    END IF;
    conclusion := gpu_config._run_burn_in(pass, checked.quoted_name, duration, checked.hostnames, devices, hosts_now);
    EXECUTE conclusion.statement;
    RETURN conclusion.counts;
END $$;
COMMENT ON FUNCTION gpu_config.burn_in(text, interval, text[], text[]) IS
'Loads each idle NVIDIA GPU for the duration, and creates a table with its speeds against those of its like, and what changed.';
