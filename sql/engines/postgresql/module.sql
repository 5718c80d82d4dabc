-- The module's functions that run gpu-probe on this server's host.

CREATE OR REPLACE FUNCTION gpu_config._run_probe(argument text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'report_wrapper';

-- Its privilege stands for that of the processes and the claims.
CREATE OR REPLACE FUNCTION gpu_config._run_process_probe() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'process_report_wrapper';

-- It takes any request, and any order.
CREATE OR REPLACE FUNCTION gpu_config._run_private_probe(argument text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'private_report_wrapper';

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
CREATE FUNCTION gpu_config._probe_call(typed text) RETURNS text LANGUAGE sql STABLE AS $$
SELECT format(CASE WHEN typed IN (SELECT argument FROM gpu_config._requests() WHERE privacy IN ('processes', 'test', 'owner'))
                   THEN 'gpu_config._run_private_probe(%L)' ELSE 'gpu_config._run_probe(%L)' END, typed)
$$;

-- The rows of _nodes and _sessions, as ../README.md has them.
CREATE TYPE gpu_config._node AS (
    node_id int, dbid int, content int, role text, hostname text, address text, port int, is_probed boolean,
    takes_work boolean, is_down boolean, has_failed_over boolean, is_local boolean);

CREATE TYPE gpu_config._session AS (
    node_id int, key int, datname text, usename text, state text, query text, session_pid int, global_pid bigint,
    sess_id int, query_start timestamptz, application_name text, state_change timestamptz);
