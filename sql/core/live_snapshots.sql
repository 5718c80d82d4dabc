-- The snapshots that the views read. Each has one row, and naming it probes once.

-- A view has no search path of its own to hand down.
CREATE FUNCTION gpu_config._snapshot(nodes json, answers gpu_config._answer[]) RETURNS gpu_config._host_report[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN gpu_config._assemble_snapshot(nodes, answers);
END $$;

-- The nodes are read in an uncorrelated scalar subquery: joined, they are silently empty wherever
-- Greenplum moves the join to a segment. The stable function in WHERE makes Greenplum plan anew
-- each time, or a prepared statement would keep probing the segments of before a failover.
DO $$
DECLARE
    request text;
BEGIN
    FOR request IN SELECT name FROM gpu_config._requests() WHERE NOT is_listing AND privacy NOT IN ('test', 'order') LOOP
        EXECUTE format($view$
            CREATE VIEW gpu_config.%I AS
            SELECT gpu_config._snapshot((SELECT json_agg(n) FROM gpu_config._nodes n), array_agg(answer)) AS snapshot
            FROM %s WHERE current_setting('port') IS NOT NULL$view$,
            '_' || request || '_snapshot', gpu_config._answers_from(request));
    END LOOP;
END $$;
