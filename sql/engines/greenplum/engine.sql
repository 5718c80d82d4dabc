-- Greenplum and its successors: no module. An external table runs gpu-probe once on each segment host.

-- As in Cloudberry's single-node mode. The coordinator then does the work, and ON HOST would run nothing.
CREATE FUNCTION gpu_config._has_no_segment() RETURNS boolean LANGUAGE sql STABLE AS $$
SELECT NOT EXISTS (SELECT 1 FROM gp_segment_configuration WHERE content >= 0)
$$;

DO $do$
DECLARE
    command constant text := $command$
\ir probe.sh
$command$;
    request record;
BEGIN
    FOR request IN SELECT * FROM gpu_config._requests() LOOP
        EXECUTE format(
            $sql$CREATE EXTERNAL WEB TABLE gpu_config.%I (node_id int, failure text, output text, remedy text)
                 EXECUTE %L ON %s FORMAT 'TEXT' (ESCAPE 'OFF' NULL '' FILL MISSING FIELDS)$sql$,
            gpu_config._probe_relation(request.name), btrim(replace(command, '@ARGUMENT@', request.argument), E'\n'),
            CASE WHEN gpu_config._has_no_segment() THEN 'MASTER' ELSE 'HOST' END);
    END LOOP;
END $do$;

-- A table's command is fixed. So each host's order is first written to a file of the segment that will run it, and the
-- query that runs it ends in that file's number. It follows the rules of core/orders.sql.
CREATE FUNCTION gpu_config._give_orders(orders json) RETURNS gpu_config._answer[] LANGUAGE plpgsql AS $$
DECLARE
    answers gpu_config._answer[];
BEGIN
    EXECUTE pg_catalog.format($query$
        SELECT pg_catalog.pg_file_unlink(%1$L), pg_catalog.pg_file_write(%1$L, coalesce(
                   pg_catalog.json_object_field_text(%2$L, gp_segment_id::pg_catalog.text),
                   pg_catalog.encode('{"kind":"skip"}', 'hex')), false)
        FROM gp_dist_random('pg_catalog.gp_id') WHERE pg_catalog.json_object_field(%2$L, gp_segment_id::pg_catalog.text) IS NOT NULL$query$,
        pg_catalog.format('pg_stat_tmp/gpu_config.order.%s', pg_catalog.pg_backend_pid()), orders);
    EXECUTE pg_catalog.format('SELECT answers FROM gpu_config._order_answers -- %s', pg_catalog.pg_backend_pid()) INTO answers;
    RETURN answers;
END $$;

DO $$ BEGIN
    EXECUTE 'CREATE VIEW gpu_config._order_answers AS SELECT array_agg(answer) AS answers FROM ' || gpu_config._answers_from('order');
END $$;

-- Empty on the segments: read it only on the coordinator, or in an uncorrelated scalar subquery.
CREATE VIEW gpu_config._nodes AS
-- A command knows only its server's content id, so that is the id of the acting primary or coordinator.
SELECT CASE WHEN role = 'p' THEN content ELSE -dbid - 1 END::int AS node_id, dbid::int, content::int,
       CASE WHEN role = 'p' AND content >= 0 THEN 'primary'
            WHEN content >= 0 THEN 'mirror'
            WHEN role = 'p' THEN 'coordinator'
            ELSE 'standby' END AS role,
       hostname, address, port, works AS is_probed, works AS takes_work,
       status = 'd' AS is_down, content >= 0 AND role = 'm' AND preferred_role = 'p' AS has_failed_over,
       false AS is_local
FROM (SELECT *, role = 'p' AND (content >= 0 OR max(content) OVER () < 0) AS works FROM gp_segment_configuration) segment;

-- A session's helper processes on the coordinator share its sess_id, and start after it. In utility and single-node
-- mode a session has no sess_id, and only one process.
CREATE VIEW gpu_config._sessions AS
SELECT DISTINCT ON (key) CASE WHEN sess_id <= 0 THEN -1 END AS node_id, key, datname::text, usename::text, state, query,
       pid AS session_pid, NULL::bigint AS global_pid, sess_id, query_start, application_name, state_change
FROM (SELECT *, CASE WHEN sess_id > 0 THEN 'session ' || sess_id::text ELSE pid::text END AS key FROM pg_stat_activity) activity
WHERE datname IS NOT NULL ORDER BY key, backend_start;

-- Each segment is asked, as a process's title need not name its session.
CREATE VIEW gpu_config._session_processes AS
SELECT node_id, pid, 'session ' || sess_id::text AS key
FROM (SELECT gp_execution_segment() AS node_id, pid, sess_id FROM gp_dist_random('pg_stat_activity')
      UNION ALL
      SELECT -1, pid, sess_id FROM pg_stat_activity) process
WHERE sess_id > 0;

-- The options keep the caller's default storage and default_with_oids out of it.
CREATE FUNCTION gpu_config._create_table_statement(name text, query text, is_for_segments boolean) RETURNS text
LANGUAGE sql STABLE AS $$
SELECT format('CREATE TABLE %s WITH (appendonly = false, oids = false) AS %s %s', name, query,
              CASE WHEN gpu_config._has_no_segment() THEN ''
                   WHEN is_for_segments THEN 'DISTRIBUTED REPLICATED'
                   ELSE 'DISTRIBUTED BY (hostname)' END)
$$;

CREATE FUNCTION gpu_config._shell_quoted(words text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT chr(39) || replace(words, chr(39), $quote$'"'"'$quote$) || chr(39)
$$;

-- A line for a shell, as the psql of Greenplum 6 has no \gexec.
CREATE FUNCTION gpu_config._command_for(statement text) RETURNS text LANGUAGE sql STABLE AS $$
SELECT format('PGDATABASE=%s psql -XAtc %s', gpu_config._shell_quoted(current_database()),
              CASE WHEN statement ~ '^[A-Za-z0-9_.:(), ''-]*$' THEN '"' || statement || '"' ELSE gpu_config._shell_quoted(statement) END)
$$;
