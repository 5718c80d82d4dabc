-- An engine for tests, so that the shared SQL can run on a PostgreSQL as old as Greenplum's and over
-- many hosts. The program that test.answers names prints what Greenplum's external table would read.

CREATE TABLE gpu_config._nodes (node_id int, dbid int, content int, role text, hostname text, address text, port int,
                                is_probed boolean, takes_work boolean, is_down boolean DEFAULT false,
                                has_failed_over boolean DEFAULT false, is_local boolean DEFAULT false);

CREATE UNLOGGED TABLE gpu_config._answers (node_id int, failure text, output text);

CREATE FUNCTION gpu_config._run_probe(argument text) RETURNS SETOF gpu_config._answers
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    EXECUTE format(E'COPY gpu_config._answers FROM PROGRAM %L (FORMAT csv, DELIMITER E''\\t'', QUOTE E''\\b'')',
                   current_setting('test.answers') || ' ' || argument);
    RETURN QUERY WITH taken AS (DELETE FROM gpu_config._answers RETURNING *) SELECT * FROM taken;
END $$;

DO $$
DECLARE
    request record;
BEGIN
    FOR request IN SELECT * FROM gpu_config._requests() LOOP
        EXECUTE format('CREATE VIEW gpu_config.%I AS SELECT *, NULL::text AS remedy FROM gpu_config._run_probe(%L)',
                       gpu_config._probe_relation(request.name), request.argument);
    END LOOP;
END $$;

CREATE VIEW gpu_config._sessions AS
SELECT NULL::int AS node_id, pid AS key, datname::text, usename::text, state, query,
       pid AS session_pid, NULL::bigint AS global_pid, NULL::int AS sess_id, query_start, application_name, state_change
FROM pg_stat_activity;

CREATE VIEW gpu_config._session_processes AS SELECT 0 AS node_id, 0 AS pid, ''::text AS key WHERE false;

CREATE FUNCTION gpu_config._create_table_statement(name text, query text, is_for_segments boolean) RETURNS text
LANGUAGE sql STABLE AS $$
SELECT format('CREATE TABLE %s WITHOUT OIDS AS %s', name, query)
$$;

CREATE FUNCTION gpu_config._command_for(statement text) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT statement $$;

-- The program gets each node's id, and then its order.
CREATE FUNCTION gpu_config._give_orders(orders json) RETURNS gpu_config._answer[] LANGUAGE sql SET search_path FROM CURRENT AS $$
SELECT array_agg(ROW(node_id, failure, output, NULL)::gpu_config._answer) FROM gpu_config._run_probe(
    (SELECT '--obey ' || string_agg(key || ':' || value, ' ') FROM json_each_text(orders)))
$$;
