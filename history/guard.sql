-- A view is open to whoever may read the views of gpu_config that it records. That is asked at each reading, so that it
-- follows a later GRANT or REVOKE, and a restore.
CREATE OR REPLACE FUNCTION gpu_history._may_read(VARIADIC sources text[]) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    source pg_catalog.text;
BEGIN
    FOREACH source IN ARRAY sources LOOP
        IF NOT pg_catalog.has_table_privilege(pg_catalog.concat('gpu_config.', source), 'SELECT') THEN
            RAISE insufficient_privilege USING
                MESSAGE = pg_catalog.format('permission denied for the history of gpu_config.%s', source),
                HINT = pg_catalog.format('A superuser can GRANT SELECT ON gpu_config.%s.', source);
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- The planner's statistics hold users' names, and would give them away through EXPLAIN or a caller's own operator. So
-- each view also has this, which the planner calls before it reads any, as it is declared IMMUTABLE.
CREATE OR REPLACE FUNCTION gpu_history._may_plan(VARIADIC sources text[]) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN gpu_history._may_read(VARIADIC sources);
END $$;
