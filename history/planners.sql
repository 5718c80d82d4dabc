-- JIT and ORCA would each take longer to prepare a sample's small queries than those take to run.

DO $$
BEGIN
    IF EXISTS (SELECT 1 FROM pg_settings WHERE name = 'jit') THEN
        ALTER FUNCTION gpu_history._record(timestamptz, jsonb, json, json, json, json) SET jit = off;
    END IF;
    IF EXISTS (SELECT 1 FROM pg_settings WHERE name = 'optimizer') THEN
        IF current_setting('optimizer_control')::boolean THEN
            ALTER FUNCTION gpu_history.take_sample() SET optimizer = off;
        END IF;
    END IF;
END $$;
