-- Greenplum and Cloudberry, after all functions are made. Those with a path of their own read no
-- distributed table, and ORCA takes longer to plan their queries than they take to run.

DO $$
DECLARE
    member regprocedure;
BEGIN
    FOR member IN
        SELECT p.oid FROM pg_proc p
        JOIN pg_depend d ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e'
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'gpu_config'
        WHERE p.proconfig IS NOT NULL AND current_setting('optimizer_control')::boolean
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET optimizer = off', member);
    END LOOP;
END $$;
