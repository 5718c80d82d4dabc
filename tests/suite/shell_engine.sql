-- An engine for tests, so that the shared SQL can run on a PostgreSQL as old as Greenplum's and over
-- many hosts. The program that test.answers names prints what Greenplum's external table would read.

CREATE TABLE gpu_config._segments (
    dbid int, content int, role text, hostname text, address text, port int, is_worker boolean);

CREATE UNLOGGED TABLE gpu_config._answers (content int, failure text, output text);

CREATE FUNCTION gpu_config._run_probe(request text) RETURNS SETOF gpu_config._answers LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(E'COPY gpu_config._answers FROM PROGRAM %L (FORMAT csv, DELIMITER E''\\t'', QUOTE E''\\b'')',
                   current_setting('test.answers') || ' ' || request);
    RETURN QUERY WITH taken AS (DELETE FROM gpu_config._answers RETURNING *) SELECT * FROM taken;
END $$;

DO $$
DECLARE
    request text;
    argument text;
BEGIN
    FOR request, argument IN SELECT * FROM gpu_config._requests() LOOP
        EXECUTE format('CREATE VIEW %s AS SELECT * FROM gpu_config._run_probe(%L)', gpu_config._probe_name(request), argument);
    END LOOP;
END $$;

CREATE VIEW gpu_config._sessions AS SELECT pid AS id, datname::text, usename::text, state, query FROM pg_stat_activity;

CREATE FUNCTION gpu_config._session_key() RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'pid'::text $$;

-- A pattern for format(), which takes a table's name and a query.
CREATE FUNCTION gpu_config._create_table() RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT 'CREATE TABLE %s AS %s'::text
$$;
