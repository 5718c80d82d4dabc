-- PostgreSQL: one host and one segment, probed through the module.

CREATE FUNCTION gpu_config._run_probe(argument text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'report_wrapper';

-- A view checks EXECUTE against whoever reads it, so process data has a function of its own.
CREATE FUNCTION gpu_config._run_process_probe() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'process_report_wrapper';

DO $$
DECLARE
    request text;
    argument text;
BEGIN
    FOR request, argument IN SELECT * FROM gpu_config._requests() LOOP
        EXECUTE format('CREATE VIEW %s AS SELECT -1 AS content, NULL::text AS failure, output FROM %s AS output',
            gpu_config._probe_name(request),
            CASE request WHEN 'processes' THEN 'gpu_config._run_process_probe()'
                         ELSE format('gpu_config._run_probe(%L)', argument) END);
    END LOOP;
END $$;

CREATE VIEW gpu_config._segments AS
SELECT 1 AS dbid, -1 AS content, CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END AS role,
       'localhost'::text AS hostname, 'localhost'::text AS address, current_setting('port')::int AS port, true AS is_worker;

CREATE VIEW gpu_config._sessions AS
SELECT pid AS id, datname::text, usename::text, state, query FROM pg_stat_activity;

-- The key of a process's "backend" that matches _sessions.id.
CREATE FUNCTION gpu_config._session_key() RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'pid'::text $$;

-- A pattern for format(), which takes a table's name and a query.
CREATE FUNCTION gpu_config._create_table() RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT 'CREATE TABLE %s AS %s'::text
$$;
