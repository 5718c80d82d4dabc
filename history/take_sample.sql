-- The arguments are the columns of gpu_config._sample.
CREATE FUNCTION gpu_history._record(taken timestamptz, host_keys jsonb, devices json, holders json, failures json, passes json)
RETURNS void LANGUAGE plpgsql
SET search_path FROM CURRENT SET extra_float_digits = 3 SET enable_nestloop = off SET enable_hashjoin = on AS $$
DECLARE
    last timestamptz := gpu_history._advance_clock(taken);
    cards gpu_history._card[] := gpu_history._note_cards(taken, devices, host_keys);
BEGIN
    PERFORM gpu_history._store_samples(taken, cards);
    PERFORM gpu_history._add_usage(last, taken, holders, cards);
    PERFORM gpu_history._follow_counters(taken, cards);
    PERFORM gpu_history._follow_incidents(taken, failures, passes, host_keys, cards);
END $$;

-- It sets no path, which the segment processes that it starts on Greenplum would keep. So it has no operator, and
-- qualifies every name.
CREATE OR REPLACE FUNCTION gpu_history.take_sample() RETURNS void LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    taken pg_catalog.timestamptz;
    sample pg_catalog.record;
BEGIN
    BEGIN
        LOCK gpu_history._retention IN EXCLUSIVE MODE NOWAIT;
    EXCEPTION WHEN lock_not_available THEN
        RAISE NOTICE 'no sample was taken, as another one is under way'
            USING HINT = 'If this goes on, look in pg_locks for the session that has locked gpu_history._retention.';
        RETURN;
    END;
    taken := pg_catalog.clock_timestamp();
    SELECT * INTO sample FROM gpu_config._sample;
    PERFORM gpu_history._record(taken, sample.host_keys, sample.devices, sample.holders, sample.failures, sample.passes);
END $$;
COMMENT ON FUNCTION gpu_history.take_sample() IS
'Records the metrics, the holders and the failed checks of all hosts, and drops what has expired. Call it once a minute.';

CREATE FUNCTION gpu_history._check_retention(samples interval, summaries interval) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF NOT coalesce(samples > '0' AND samples <= summaries AND summaries <= '100 years', false) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot keep samples for %s and summaries for %s',
                             coalesce(samples::text, 'NULL'), coalesce(summaries::text, 'NULL')),
            HINT = 'Keep samples for more than 0, and summaries at least as long, and for at most 100 years.';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION gpu_history.set_retention(samples interval, summaries interval) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM gpu_history._check_retention($1, $2);
    LOCK gpu_history._retention IN EXCLUSIVE MODE;
    DELETE FROM gpu_history._retention;
    INSERT INTO gpu_history._retention (samples, summaries) VALUES ($1, $2);
END $$;
COMMENT ON FUNCTION gpu_history.set_retention(interval, interval) IS
'Sets how long single samples are kept, and how long the hours, incidents and cards. It holds from the next sample on.';
