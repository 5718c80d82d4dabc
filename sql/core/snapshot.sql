-- A snapshot is an array with each host of the cluster, its nodes and its report.
--
-- Everything public is a function of one snapshot, and those functions read no table. So a call
-- probes each host once, and Greenplum can run them in any slice of any plan.

CREATE TYPE gpu_config._host_report AS (hostname text, address text, role text, nodes jsonb, report jsonb);

-- As unnest, for the queries that each verdict runs. In FROM, unnest would first copy every report, and on a large
-- cluster to disk.
CREATE FUNCTION gpu_config._each_host(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._host_report
LANGUAGE sql STABLE AS $$
SELECT (host).* FROM (SELECT unnest(snapshot) AS host) listed
$$;

-- The arguments are the rows of _nodes and of one _probe_* relation, which the engine supplies.
-- The reports are large, so only their places in the array go through the join and the sorts.
CREATE FUNCTION gpu_config._assemble_snapshot(nodes json, answers gpu_config._answer[])
RETURNS gpu_config._host_report[] LANGUAGE sql STABLE AS $$
WITH answer AS (
    SELECT place, (answers[place]).node_id, (answers[place]).failure, (answers[place]).remedy
    FROM generate_subscripts(answers, 1) place
), host AS (
    SELECT min(n.hostname COLLATE "C") AS hostname,
           min(n.address COLLATE "C") AS address,
           concat_ws(',', min(n.role) FILTER (WHERE n.role = 'coordinator'),
                          min(n.role) FILTER (WHERE n.role = 'standby'),
                          min(n.role) FILTER (WHERE n.role = 'primary'),
                          min(n.role) FILTER (WHERE n.role = 'mirror')) AS role,
           json_agg(n)::jsonb AS nodes,
           bool_or(n.is_probed) AS is_probed,
           bool_and(n.is_down) FILTER (WHERE n.role IN ('primary', 'mirror')) AS is_down,
           bool_or(n.has_failed_over) AS has_failed_over,
           -- One node speaks for its host, but the failure of any other must not pass unseen.
           CASE WHEN count(a.failure) = 0 THEN min(a.place) END AS place,
           min(a.failure COLLATE "C") AS failure,
           min(a.remedy COLLATE "C") AS remedy
    FROM json_to_recordset(nodes) AS n (node_id int, dbid int, content int, role text, hostname text, address text,
                                        port int, is_probed boolean, takes_work boolean, is_down boolean,
                                        has_failed_over boolean, is_local boolean)
    LEFT JOIN answer a ON a.node_id = n.node_id
    GROUP BY gpu_config._normalize(n.hostname)
)
SELECT ARRAY(
    SELECT ROW(hostname, address, role, nodes,
               CASE WHEN is_probed THEN gpu_config._parse_report((answers[place]).output, failure, remedy)
                    ELSE gpu_config._absent_report(is_down, has_failed_over) END)::gpu_config._host_report
    FROM (SELECT * FROM host ORDER BY hostname LIMIT 32767) in_order)
$$;

-- "localhost" means the server that was asked, also where the cluster knows it by another name.
CREATE FUNCTION gpu_config._local_hostname(snapshot gpu_config._host_report[]) RETURNS text LANGUAGE sql STABLE AS $$
SELECT coalesce((SELECT min(hostname) FROM unnest(snapshot) WHERE gpu_config._normalize(hostname) = 'localhost'),
                (SELECT min(hostname) FROM unnest(snapshot) WHERE nodes @> '[{"is_local": true}]'),
                'localhost')
$$;

CREATE FUNCTION gpu_config._resolve_hosts(wanted text[], local_hostname text) RETURNS text[] LANGUAGE sql STABLE AS $$
SELECT CASE WHEN wanted IS NOT NULL THEN coalesce(ARRAY(
    SELECT CASE gpu_config._normalize(w) WHEN 'localhost' THEN local_hostname ELSE w END FROM unnest(wanted) w), '{}') END
$$;

-- With no wanted hosts, all of them.
CREATE FUNCTION gpu_config._filter_hosts(snapshot gpu_config._host_report[], wanted text[])
RETURNS gpu_config._host_report[] LANGUAGE sql STABLE AS $$
SELECT CASE WHEN wanted IS NULL THEN snapshot ELSE coalesce(ARRAY(
    SELECT host FROM unnest(snapshot) host
    WHERE gpu_config._normalize(hostname) IN (SELECT gpu_config._normalize(w) FROM unnest(wanted) w)), '{}') END
$$;

-- Raises a WARNING for each problem of these checks, or with no check_ids, for every problem.
CREATE FUNCTION gpu_config._warn(snapshot gpu_config._host_report[], check_ids text[]) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    host gpu_config._host_report;
    problem jsonb;
BEGIN
    FOREACH host IN ARRAY snapshot LOOP
        FOR place IN 0 .. jsonb_array_length(host.report -> 'problems') - 1 LOOP
            problem := host.report -> 'problems' -> place;
            IF check_ids IS NULL OR (problem ->> 'check_id') = ANY (check_ids) THEN
                RAISE WARNING 'host "%": %', host.hostname, problem ->> 'detail' USING HINT = problem ->> 'hint';
            END IF;
        END LOOP;
    END LOOP;
END $$;

-- A view has no row for what could not be read, so it says so aloud.
CREATE FUNCTION gpu_config._warn_of_gaps(snapshot gpu_config._host_report[]) RETURNS void LANGUAGE sql STABLE AS $$
SELECT gpu_config._warn(snapshot, '{host_unreadable,host_down,host_failed_over,incomplete_reading}')
$$;

-- For a table or a command, which would hold what the DBA did not mean.
CREATE FUNCTION gpu_config._refuse_bad_settings(snapshot gpu_config._host_report[]) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    host gpu_config._host_report;
BEGIN
    FOREACH host IN ARRAY snapshot LOOP
        IF (host.report ->> 'status') = 'bad_setting' THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('host "%s": %s', host.hostname, host.report #>> '{problems,0,detail}'),
                HINT = host.report #>> '{problems,0,hint}';
        END IF;
    END LOOP;
END $$;
