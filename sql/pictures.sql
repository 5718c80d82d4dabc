-- The live pictures that the views read. Each has one row, and naming it probes once.
--
-- The catalog is read in an uncorrelated scalar subquery: joined, it is silently empty wherever
-- Greenplum moves the join to a segment. The stable function in WHERE makes Greenplum plan anew
-- each time, or a prepared statement would keep probing the segments of before a failover.

CREATE FUNCTION gpu_config._picture(segments json, answers json) RETURNS gpu_config._host[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN gpu_config._assemble(segments, answers);
END $$;

DO $$
DECLARE
    picture text;
    request text;
BEGIN
    FOR picture, request IN
        VALUES ('_cluster', 'status'), ('_cluster_with_links', 'links'), ('_cluster_with_processes', 'processes')
    LOOP
        EXECUTE format($view$
            CREATE VIEW gpu_config.%I AS
            SELECT gpu_config._picture((SELECT json_agg(s) FROM gpu_config._segments s), json_agg(p)) AS cluster
            FROM %s p WHERE current_setting('port') IS NOT NULL$view$, picture, gpu_config._probe_name(request));
    END LOOP;
END $$;
