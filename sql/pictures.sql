-- The live pictures that the views read. Each has one row, and naming it probes once.
--
-- The catalog is read in an uncorrelated scalar subquery: joined, it is silently empty wherever
-- Greenplum moves the join to a segment. The stable function in WHERE makes Greenplum plan anew
-- each time, or a prepared statement would keep probing the segments of before a failover.

CREATE VIEW gpu_config._cluster AS
SELECT gpu_config._assemble((SELECT json_agg(s) FROM gpu_config._segments s), json_agg(p)) AS cluster
FROM gpu_config._probe_status p WHERE current_setting('port') IS NOT NULL;

CREATE VIEW gpu_config._cluster_with_processes AS
SELECT gpu_config._assemble((SELECT json_agg(s) FROM gpu_config._segments s), json_agg(p)) AS cluster
FROM gpu_config._probe_processes p WHERE current_setting('port') IS NOT NULL;
