-- Citus may come and go at any time, so only PL/pgSQL names its objects: that binds no name before it runs.
-- A worker is only ever asked for its own report, so no call fans out twice.
--
-- A worker reads what it is sent under its own search path, which the database's owner can set. So that text names
-- the schema of every function, table and operator, and has no IN, NULLIF, USING or "CASE x WHEN", which imply one.

CREATE FUNCTION gpu_config._has_workers() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT 1 FROM pg_extension WHERE extname = 'citus') THEN
        RETURN false;
    END IF;
    RETURN (SELECT groupid = 0 FROM pg_dist_local_group) AND EXISTS (SELECT 1 FROM pg_dist_node WHERE groupid <> 0);
END $$;

CREATE FUNCTION gpu_config._citus_nodes() RETURNS SETOF gpu_config._node LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- The coordinator need not be in the catalog.
    RETURN QUERY
    SELECT 0, coalesce(nodeid, 0), 0, 'coordinator', coalesce(nodename, 'localhost'), coalesce(nodename, 'localhost'),
           current_setting('port')::int, true, coalesce(shouldhaveshards, false), false, false, true
    FROM (SELECT) one LEFT JOIN pg_dist_node ON groupid = 0 AND noderole = 'primary';
    RETURN QUERY
    SELECT nodeid, nodeid, groupid,
           CASE WHEN noderole = 'primary' THEN 'primary' WHEN groupid = 0 THEN 'standby' ELSE 'mirror' END,
           nodename, nodename, nodeport, noderole = 'primary' AND isactive, noderole = 'primary' AND isactive,
           NOT isactive, false, false
    FROM pg_dist_node WHERE NOT (groupid = 0 AND noderole = 'primary');
END $$;

-- The view "activity" waits twice, and a driver may then take all of gpu_config.timeout.
CREATE FUNCTION gpu_config._connection_wait_ms() RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    -- It is shown with its unit, in a form that an interval takes.
    of_citus int := extract(epoch FROM current_setting('citus.node_connection_timeout')::interval) * 1000;
    least_of_citus constant int := 10;
BEGIN
    RETURN greatest(least(of_citus, gpu_config._timeout_ms() / 3), least_of_citus);
END $$;

-- Citus waits for each worker's connection in turn, and meanwhile the later workers give up on it. So those that do
-- not answer are found first, all at once. It is a definer's function, as only a superuser may name an address.
CREATE FUNCTION gpu_config._silent_workers() RETURNS int[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    RETURN (
        SELECT gpu_config._silent_servers(array_agg(nodeid), array_agg(host), array_agg(port), gpu_config._connection_wait_ms())
        FROM (SELECT nodeid, coalesce(substring(poolinfo FROM 'host *= *''?([^ '']+)'), nodename) AS host,
                     coalesce(substring(poolinfo FROM 'port *= *''?([0-9]{1,5})')::int, nodeport) AS port
              FROM pg_dist_node LEFT JOIN pg_dist_poolinfo USING (nodeid)
              WHERE groupid <> 0 AND noderole = 'primary' AND isactive) worker);
END $$;

-- Runs a query of one value on each of these workers, side by side, as the current user. "parts" may have a text
-- for each node id, which takes the place of the query's %s.
CREATE FUNCTION gpu_config._run_on_workers(node_ids int[], query text, parts json DEFAULT NULL)
RETURNS TABLE (node_id int, success boolean, result text) LANGUAGE plpgsql AS $$
DECLARE
    own_timeout text := current_setting('citus.node_connection_timeout');
    ids int[];
    names text[];
    ports int[];
    queries text[];
BEGIN
    SELECT array_agg(nodeid), array_agg(nodename), array_agg(nodeport),
           array_agg(CASE WHEN parts IS NULL THEN query ELSE format(query, parts ->> nodeid::text) END)
    INTO ids, names, ports, queries
    FROM pg_dist_node WHERE nodeid = ANY (node_ids);
    IF ids IS NULL THEN
        RETURN;
    END IF;
    PERFORM set_config('citus.node_connection_timeout', gpu_config._connection_wait_ms()::text, true);
    RETURN QUERY
    SELECT ids[place], r.success, r.result
    FROM master_run_on_worker(names, ports, queries, true)
        WITH ORDINALITY AS r (name, port, success, result, place);
    PERFORM set_config('citus.node_connection_timeout', own_timeout, true);
END $$;

-- Citus gives no SQLSTATE, and a worker's message may be in any language, so these go by the names in it.
CREATE FUNCTION gpu_config._worker_remedy(error text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT CASE WHEN error LIKE 'failed to connect%'
                THEN 'Start the worker, or let this user in (pg_hba.conf). citus_check_cluster_node_health() tests each connection.'
            WHEN error LIKE '%gpu_config%'
                THEN 'Install the new files of gpu_config on the worker. Then run CREATE EXTENSION IF NOT EXISTS gpu_config '
                     'on the coordinator, or ALTER EXTENSION gpu_config UPDATE on a worker that has an older version.'
            ELSE 'Read the worker''s log, and run SELECT * FROM gpu_config.hosts there.' END
$$;

CREATE FUNCTION gpu_config._worker_failure(node_id int, cause text) RETURNS gpu_config._answer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT ROW(node_id, format('worker %s:%s: %s', nodename, nodeport, cause), NULL,
                       gpu_config._worker_remedy(cause))::gpu_config._answer
            FROM pg_dist_node WHERE nodeid = node_id);
END $$;

-- The workers that cannot be asked. Where the extension is missing, the database's owner could have made a schema
-- with our names, so a worker is asked about its catalog before it is asked to call anything.
CREATE FUNCTION gpu_config._unfit_workers(workers int[]) RETURNS SETOF gpu_config._answer LANGUAGE plpgsql AS $$
DECLARE
    count_extension constant text := $query$
        SELECT pg_catalog.count(*) FROM pg_catalog.pg_extension WHERE extname OPERATOR(pg_catalog.=) 'gpu_config'$query$;
    silent int[] := gpu_config._silent_workers();
BEGIN
    RETURN QUERY
    SELECT f.* FROM unnest(silent) id, gpu_config._worker_failure(id, 'failed to connect, as it does not answer') f;
    RETURN QUERY
    SELECT f.*
    FROM gpu_config._run_on_workers(ARRAY(SELECT unnest(workers) EXCEPT SELECT unnest(silent)), count_extension) r,
         gpu_config._worker_failure(r.node_id, CASE WHEN success THEN 'it lacks the extension gpu_config' ELSE result END) f
    WHERE NOT success OR result <> '1';
END $$;

-- Only the speakers run the query. Any other worker only shows that it could have answered.
CREATE FUNCTION gpu_config._ask_workers(workers int[], speakers int[], query text, parts json) RETURNS SETOF gpu_config._answer
LANGUAGE plpgsql AS $$
DECLARE
    unfit gpu_config._answer[] := ARRAY(SELECT a FROM gpu_config._unfit_workers(workers) a);
    asked int[] := ARRAY(SELECT unnest(speakers) INTERSECT SELECT unnest(workers) EXCEPT SELECT node_id FROM unnest(unfit));
BEGIN
    RETURN QUERY SELECT * FROM unnest(unfit);
    RETURN QUERY
    SELECT (answer).* FROM (
        SELECT CASE WHEN success THEN ROW(node_id, NULL, result, NULL)::gpu_config._answer
                    ELSE gpu_config._worker_failure(node_id, result) END AS answer
        FROM gpu_config._run_on_workers(asked, query, parts) OFFSET 0) answers;
END $$;

CREATE FUNCTION gpu_config._ask_citus_nodes(argument text) RETURNS SETOF gpu_config._answer LANGUAGE plpgsql AS $$
DECLARE
    nodes gpu_config._node[] := ARRAY(SELECT n FROM gpu_config._citus_nodes() n WHERE is_probed);
    workers int[] := ARRAY(SELECT node_id FROM unnest(nodes) WHERE NOT is_local);
    speakers int[] := ARRAY(SELECT node_id FROM gpu_config._speakers(to_json(nodes)));
BEGIN
    RETURN QUERY SELECT * FROM gpu_config._ask_workers(workers, speakers, 'SELECT ' || gpu_config._probe_call(argument), NULL);
    IF 0 = ANY (speakers) THEN
        RETURN QUERY EXECUTE format('SELECT 0, NULL::text, %s, NULL::text', gpu_config._probe_call(argument));
    END IF;
END $$;

-- A worker's pid means nothing on the coordinator. So its session_pid is that of the coordinator's backend whose
-- query it runs, which has the same global pid.
CREATE FUNCTION gpu_config._citus_sessions() RETURNS SETOF gpu_config._session LANGUAGE plpgsql AS $$
DECLARE
    own_sessions constant text := $query$
        SELECT coalesce(pg_catalog.json_agg(s), '[]') FROM (
            SELECT pid AS key, datname, usename, state, query, query_start, coalesce(leader_pid, pid) AS session_pid,
                   application_name, state_change, global_pid, worker_query
            FROM pg_catalog.pg_stat_activity
            LEFT JOIN pg_catalog.get_all_active_transactions()
                ON process_id OPERATOR(pg_catalog.=) coalesce(leader_pid, pid)) s$query$;
    here json;
    workers int[];
BEGIN
    EXECUTE own_sessions INTO here;
    RETURN QUERY
    SELECT * FROM json_populate_recordset(json_populate_record(NULL::gpu_config._session, '{"node_id": 0}'), here);
    IF NOT gpu_config._has_workers() THEN
        RETURN;
    END IF;
    workers := ARRAY(SELECT node_id FROM gpu_config._citus_nodes() WHERE is_probed AND NOT is_local
                     EXCEPT SELECT unnest(gpu_config._silent_workers()));
    RETURN QUERY
    SELECT r.node_id, s.key, s.datname, s.usename, s.state, s.query, client.session_pid, s.global_pid, NULL::int, s.query_start,
           coalesce(client.application_name, s.application_name), s.state_change
    FROM gpu_config._run_on_workers(workers, own_sessions) r
    CROSS JOIN json_populate_recordset(NULL::gpu_config._session, CASE WHEN success THEN result ELSE '[]' END::json) s
    LEFT JOIN (SELECT DISTINCT global_pid, session_pid, application_name
               FROM json_to_recordset(here) AS (global_pid bigint, session_pid int, application_name text, worker_query boolean)
               WHERE NOT worker_query) client ON client.global_pid = s.global_pid;
END $$;
