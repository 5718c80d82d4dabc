-- PostgreSQL: one host and one node, probed through the module. On the coordinator of a Citus cluster, also the
-- workers.

\ir module.sql
\ir citus.sql

-- The server that is asked is always node 0.
CREATE FUNCTION gpu_config._list_nodes() RETURNS SETOF gpu_config._node
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    IF gpu_config._has_workers() THEN
        RETURN QUERY SELECT * FROM gpu_config._citus_nodes();
    ELSE
        RETURN NEXT ROW(0, 1, -1, CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END, 'localhost',
                        'localhost', current_setting('port')::int, true, true, false, false, true)::gpu_config._node;
    END IF;
END $$;

CREATE VIEW gpu_config._nodes AS SELECT * FROM gpu_config._list_nodes();

CREATE FUNCTION gpu_config._ask_nodes(argument text) RETURNS SETOF gpu_config._answer
LANGUAGE plpgsql ROWS 1 SET search_path FROM CURRENT AS $$
BEGIN
    IF gpu_config._has_workers() THEN
        RETURN QUERY SELECT * FROM gpu_config._ask_citus_nodes(argument);
    ELSE
        RETURN QUERY EXECUTE format('SELECT 0, NULL::text, %s, NULL::text', gpu_config._probe_call(argument));
    END IF;
END $$;

-- Only the module calls this, once it has checked the caller's privilege on this server. Citus copies no grant on an
-- extension's objects to its workers, so they are asked as the extension's owner.
CREATE FUNCTION gpu_config._ask_nodes_as_owner(argument text) RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
SELECT coalesce(json_agg(answer), '[]')::text FROM gpu_config._ask_nodes(argument) answer
$$;

DO $$
DECLARE
    request record;
BEGIN
    FOR request IN SELECT * FROM gpu_config._requests() WHERE privacy <> 'order' LOOP
        EXECUTE format('CREATE VIEW gpu_config.%I AS SELECT * FROM %s', gpu_config._probe_relation(request.name), format(
            CASE WHEN request.privacy IN ('processes', 'test')
                 THEN 'json_populate_recordset(NULL::gpu_config._answer, gpu_config._ask_if_granted(%L)::json)'
                 ELSE 'gpu_config._ask_nodes(%L)' END,
            request.argument));
    END LOOP;
END $$;

-- The server that is asked obeys last, as Citus cannot ask its workers meanwhile.
CREATE FUNCTION gpu_config._give_orders(orders json) RETURNS gpu_config._answer[]
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    workers int[] := ARRAY(SELECT key::int FROM json_each_text(orders) WHERE key <> '0' AND value IS NOT NULL);
    answers gpu_config._answer[] := '{}';
BEGIN
    IF workers <> '{}' THEN
        answers := ARRAY(SELECT a FROM gpu_config._ask_workers(workers, workers, 'SELECT gpu_config._run_private_probe(''--obey=%s'')', orders) a);
    END IF;
    IF (orders ->> '0') IS NOT NULL THEN
        answers := answers || ROW(0, NULL, gpu_config._run_private_probe('--obey=' || (orders ->> '0')), NULL)::gpu_config._answer;
    END IF;
    RETURN answers;
END $$;

CREATE FUNCTION gpu_config._list_sessions() RETURNS SETOF gpu_config._session
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF EXISTS (SELECT 1 FROM pg_extension WHERE extname = 'citus') THEN
        RETURN QUERY SELECT * FROM gpu_config._citus_sessions();
    ELSE
        RETURN QUERY
        SELECT 0, pid, datname::text, usename::text, state, query, coalesce(leader_pid, pid), NULL::bigint, NULL::int,
               query_start, application_name, state_change
        FROM pg_stat_activity;
    END IF;
END $$;

CREATE VIEW gpu_config._sessions AS SELECT * FROM gpu_config._list_sessions();

CREATE VIEW gpu_config._session_processes AS SELECT 0 AS node_id, 0 AS pid, ''::text AS key WHERE false;

CREATE FUNCTION gpu_config._create_table_statement(name text, query text, is_for_segments boolean) RETURNS text
LANGUAGE sql STABLE AS $$
SELECT format('CREATE TABLE %s AS %s', name, query)
$$;

CREATE FUNCTION gpu_config._command_for(statement text) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT statement $$;

\ir backend_environment.sql
