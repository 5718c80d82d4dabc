-- The module's functions that run gpu-probe on this server's host. Each private request has one of its own.

CREATE OR REPLACE FUNCTION gpu_config._run_probe(argument text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'report_wrapper';

CREATE OR REPLACE FUNCTION gpu_config._run_process_probe() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'process_report_wrapper';

CREATE OR REPLACE FUNCTION gpu_config._run_sample_probe() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'sample_report_wrapper';

CREATE OR REPLACE FUNCTION gpu_config._run_test_probe(argument text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'test_report_wrapper';

-- Calls _ask_nodes_as_owner, if the caller may execute _run_process_probe or the function that orders this test.
CREATE OR REPLACE FUNCTION gpu_config._ask_if_granted(argument text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ask_if_granted_wrapper';

-- gpu_config.timeout, or its default where the setting is invalid.
CREATE OR REPLACE FUNCTION gpu_config._timeout_ms() RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'timeout_ms_wrapper';

-- The ids of those servers that neither answer nor refuse a connection in time.
CREATE OR REPLACE FUNCTION gpu_config._silent_servers(ids int[], hosts text[], ports int[], wait_ms int) RETURNS int[]
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'knock_wrapper';

-- The expression that gives a server's own report.
CREATE FUNCTION gpu_config._probe_call(typed text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A burn-in's order follows its flag.
    request_privacy text := (SELECT privacy FROM gpu_config._requests()
                             WHERE argument = typed OR (privacy = 'burn_in' AND argument = split_part(typed, '=', 1)));
BEGIN
    RETURN CASE WHEN request_privacy = 'processes' THEN 'gpu_config._run_process_probe()'
                WHEN request_privacy = 'owner' THEN 'gpu_config._run_sample_probe()'
                WHEN request_privacy IN ('test', 'burn_in') THEN format('gpu_config._run_test_probe(%L)', typed)
                ELSE format('gpu_config._run_probe(%L)', typed) END;
END $$;

-- The rows of _nodes and _sessions, as ../README.md has them.
CREATE TYPE gpu_config._node AS (
    node_id int, dbid int, content int, role text, hostname text, address text, port int, is_probed boolean,
    takes_work boolean, is_down boolean, has_failed_over boolean, is_local boolean);

CREATE TYPE gpu_config._session AS (
    node_id int, key int, datname text, usename text, state text, query text, session_pid int, global_pid bigint,
    sess_id int, query_start timestamptz, application_name text, state_change timestamptz);
