-- The times of the samples, and what expires. A sample cannot tell a wrong clock from a long gap, so only later ones act
-- on a jump.

CREATE FUNCTION gpu_history._is_gap(began timestamptz, ended timestamptz) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
SELECT ended - began NOT BETWEEN interval '0' AND interval '15 minutes'
$$;

-- Gives the time "meant" to all that one sample has stored. Its hour is dropped if nothing else was counted in it.
CREATE FUNCTION gpu_history._redate(wrong timestamptz, meant timestamptz) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    dated record;
BEGIN
    FOR dated IN
        SELECT * FROM (VALUES ('_samples', 'taken'), ('_cards', 'first_seen'), ('_cards', 'last_seen'), ('_users', 'last_seen'),
                              ('_counters', 'read_at'), ('_rises', 'ended'), ('_incidents', 'first_seen'),
                              ('_incidents', 'last_seen'), ('_incidents', 'cleared_at')) AS columns (of_table, name)
    LOOP
        EXECUTE format('UPDATE gpu_history.%1$I SET %2$I = $2 WHERE %2$I = $1', dated.of_table, dated.name) USING wrong, meant;
    END LOOP;
    DELETE FROM gpu_history._card_hours WHERE hour = gpu_history._hour(wrong) AND observed_seconds = 0;
    DELETE FROM gpu_history._user_hours u WHERE hour = gpu_history._hour(wrong)
        AND NOT EXISTS (SELECT 1 FROM gpu_history._card_hours c WHERE c.hour = gpu_history._hour(wrong) AND c.card_id = u.card_id);
END $$;

CREATE FUNCTION gpu_history._delete_expired(moment timestamptz, kept_for gpu_history._retention) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    oldest timestamptz := gpu_history._hour(moment - kept_for.summaries);
BEGIN
    DELETE FROM gpu_history._samples WHERE taken < moment - kept_for.samples;
    DELETE FROM gpu_history._rises WHERE ended < moment - interval '168 hours';
    DELETE FROM gpu_history._card_hours WHERE hour < oldest;
    DELETE FROM gpu_history._user_hours WHERE hour < oldest;
    DELETE FROM gpu_history._incidents WHERE coalesce(cleared_at, last_seen) < oldest;
    DELETE FROM gpu_history._counters WHERE read_at < least(oldest, moment - interval '168 hours');
    DELETE FROM gpu_history._users u WHERE last_seen < oldest
        AND NOT EXISTS (SELECT 1 FROM gpu_history._user_hours h WHERE h.user_id = u.user_id);
    DELETE FROM gpu_history._cards c WHERE (last_seen IS NULL OR last_seen < oldest)
        AND NOT EXISTS (SELECT 1 FROM gpu_history._card_hours h WHERE h.card_id = c.card_id)
        AND NOT EXISTS (SELECT 1 FROM gpu_history._samples s WHERE s.card_id = c.card_id);
END $$;

-- Notes the time of a new sample, and gives that of the one before it.
CREATE FUNCTION gpu_history._advance_clock(taken timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    kept_for gpu_history._retention;
    clock gpu_history._clock;
    last timestamptz;
    trusted timestamptz;
BEGIN
    SELECT 1, coalesce(max(samples), '168 hours'), coalesce(max(summaries), '400 days') INTO kept_for FROM gpu_history._retention;
    -- A caller whose snapshot lacks the latest sample would count its time again. One of these two writes refuses it.
    UPDATE gpu_history._clock SET cleaned_at = least(cleaned_at, taken) RETURNING * INTO clock;
    IF NOT FOUND THEN
        INSERT INTO gpu_history._clock VALUES (1, taken, NULL, '-infinity', '-infinity', taken);
        RETURN NULL;
    END IF;

    -- The clock was wrong for the last sample, if this one follows its predecessor and it lies far from both.
    last := clock.latest_sample;
    IF clock.previous_sample < taken AND last NOT BETWEEN clock.previous_sample AND taken
       AND gpu_history._is_gap(clock.previous_sample, last)
    THEN
        last := clock.previous_sample + (taken - clock.previous_sample) / 2;
        PERFORM gpu_history._redate(clock.latest_sample, last);
    END IF;

    -- Rows are deleted once a day, as of the cleaning before. So a clock must be wrong for a day before any is lost.
    IF taken - clock.cleaned_at >= least(interval '24 hours', kept_for.samples / 7) THEN
        PERFORM gpu_history._delete_expired(clock.cleaned_at, kept_for);
        clock.cleaned_at := taken;
    END IF;

    trusted := CASE WHEN gpu_history._is_gap(last, taken) THEN least(last, taken) ELSE taken END;
    UPDATE gpu_history._clock
    SET latest_sample = taken, previous_sample = last, cleaned_at = clock.cleaned_at,
        samples_since = trusted - kept_for.samples, summaries_since = gpu_history._hour(trusted - kept_for.summaries);
    RETURN last;
END $$;
