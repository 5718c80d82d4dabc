-- The time between two samples counts as the earlier one saw it, for each card that answered in the same place both
-- times.

-- In UTC, so that no session's time zone moves it.
CREATE FUNCTION gpu_history._hour(moment timestamptz) RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
SELECT date_trunc('hour', moment AT TIME ZONE 'UTC') AT TIME ZONE 'UTC'
$$;

-- A sum of which nothing is known stays NULL.
CREATE FUNCTION gpu_history._plus(one float8, other float8) RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
SELECT coalesce(one + other, one, other)
$$;

-- A card's time in one hour, up to this sample.
CREATE TYPE gpu_history._stretch AS (
    hour timestamptz, card_id int, seconds float8, in_use boolean, utilization float8, memory_bytes bigint,
    energy_joules float8);

-- There are none over a gap, or where the clock has stepped back. Each card of now also gets one of no length, so that
-- its memory counts towards this hour's peak.
CREATE FUNCTION gpu_history._stretches(began timestamptz, ended timestamptz) RETURNS gpu_history._stretch[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT ROW(hour, card_id, seconds, earlier.in_use > 0, earlier.utilization_ratio, earlier.memory_used_bytes,
                   gpu_history._increase(earlier.energy_joules_total, earlier.energy_since, began, latest.energy_joules_total,
                                         latest.energy_since) * seconds / extract(epoch FROM ended - began))::gpu_history._stretch
        FROM gpu_history._samples earlier JOIN gpu_history._samples latest USING (card_id, up),
             (SELECT hour, extract(epoch FROM least(ended, hour + interval '1 hour') - greatest(began, hour))::float8 AS seconds
              FROM (SELECT gpu_history._hour(began) AS hour UNION SELECT gpu_history._hour(ended)) hours) part
        WHERE earlier.taken = began AND latest.taken = ended AND up = 1 AND seconds > 0 AND NOT gpu_history._is_gap(began, ended)
        UNION ALL
        SELECT ROW(gpu_history._hour(ended), card_id, 0, in_use > 0, utilization_ratio, memory_used_bytes, NULL)::gpu_history._stretch
        FROM gpu_history._samples WHERE taken = ended AND up = 1);
END $$;

-- All the processes and claims of one user on one card. "names" are the columns of _users.
CREATE TYPE gpu_history._use AS (card_id int, names text[], taken_bytes bigint, billed_bytes bigint, has_process boolean);

CREATE FUNCTION gpu_history._uses(holders json, cards gpu_history._card[]) RETURNS gpu_history._use[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH holder AS (
            -- A claim and its session's processes are one user.
            SELECT card_id, usename, datname, application_name, is_claim, memory_bytes,
                   CASE WHEN is_claim THEN max(os_user) OVER (PARTITION BY card_id, usename, datname, application_name)
                        ELSE os_user END AS os_user
            FROM json_to_recordset(holders) AS h (hostname text, pci_bus_id text, uuid text, usename text, datname text,
                                                  application_name text, os_user text, is_claim boolean, memory_bytes bigint)
            JOIN unnest(cards) c ON c.hostname = h.hostname AND coalesce(c.uuid, c.pci_bus_id, '') = coalesce(h.uuid, h.pci_bus_id, '')
            WHERE answers)
        SELECT ROW(card_id, ARRAY[usename, datname, application_name, os_user], sum(memory_bytes) FILTER (WHERE NOT is_claim),
                   greatest(sum(memory_bytes) FILTER (WHERE NOT is_claim), sum(memory_bytes) FILTER (WHERE is_claim)),
                   bool_or(NOT is_claim))::gpu_history._use
        FROM holder GROUP BY card_id, usename, datname, application_name, os_user);
END $$;

CREATE FUNCTION gpu_history._note_users(taken timestamptz, uses gpu_history._use[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    last_id int := (SELECT coalesce(max(user_id), 0) FROM gpu_history._users);
BEGIN
    UPDATE gpu_history._users SET last_seen = taken
    WHERE ARRAY[usename, datname, application_name, os_user] IN (SELECT names FROM unnest(uses)) AND last_seen < taken;
    INSERT INTO gpu_history._users (user_id, usename, datname, application_name, os_user, last_seen)
    SELECT last_id + row_number() OVER (), names[1], names[2], names[3], names[4], taken
    FROM (SELECT names FROM unnest(uses)
          EXCEPT SELECT ARRAY[usename, datname, application_name, os_user] FROM gpu_history._users) newcomer;
END $$;

-- Shares go by memory, and are equal where that of any user is not known. A claim with no process is idle, unless the
-- card has a process that could not be traced, which may be the claim's.
CREATE FUNCTION gpu_history._shares(uses gpu_history._use[]) RETURNS gpu_history._holders[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT ROW(card_id, user_id,
                   CASE WHEN bool_and(billed_bytes IS NOT NULL) OVER card AND sum(billed_bytes) OVER card > 0
                        THEN billed_bytes::float8 / sum(billed_bytes) OVER card
                        ELSE 1::float8 / count(*) OVER card END,
                   NOT has_process AND NOT bool_or(has_process AND usename IS NULL AND os_user IS NULL) OVER card,
                   taken_bytes)::gpu_history._holders
        FROM unnest(uses) JOIN gpu_history._users ON ARRAY[usename, datname, application_name, os_user] = names
        WINDOW card AS (PARTITION BY card_id));
END $$;

-- "holders" are those of the earlier sample.
CREATE FUNCTION gpu_history._add_card_hours(stretches gpu_history._stretch[], holders gpu_history._holders[], since timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    more gpu_history._card_hours[] := ARRAY(
        SELECT ROW(hour, card_id, sum(seconds * (utilization IS NOT NULL)::int), sum(seconds * utilization), max(memory_bytes),
                   sum(seconds), sum(seconds * is_held::int), sum(seconds * (is_held AND is_idle)::int),
                   sum(energy_joules))::gpu_history._card_hours
        FROM (SELECT s.*, in_use OR h.card_id IS NOT NULL AS is_held, coalesce(utilization = 0 OR all_are_idle, false) AS is_idle
              FROM unnest(stretches) s
              LEFT JOIN (SELECT card_id, bool_and(is_idle) AS all_are_idle FROM unnest(holders) GROUP BY card_id) h
                  USING (card_id)) stretch
        GROUP BY hour, card_id);
BEGIN
    UPDATE gpu_history._card_hours h
    SET measured_seconds = h.measured_seconds + m.measured_seconds,
        busy_seconds = gpu_history._plus(h.busy_seconds, m.busy_seconds),
        peak_memory_bytes = greatest(h.peak_memory_bytes, m.peak_memory_bytes),
        observed_seconds = gpu_history._plus(h.observed_seconds, m.observed_seconds),
        held_seconds = gpu_history._plus(h.held_seconds, m.held_seconds),
        idle_held_seconds = gpu_history._plus(h.idle_held_seconds, m.idle_held_seconds),
        energy_joules = gpu_history._plus(h.energy_joules, m.energy_joules)
    FROM unnest(more) m WHERE h.hour = m.hour AND h.card_id = m.card_id AND h.hour >= since;
    INSERT INTO gpu_history._card_hours SELECT * FROM unnest(more) m
    WHERE NOT EXISTS (SELECT 1 FROM gpu_history._card_hours h WHERE h.hour = m.hour AND h.card_id = m.card_id AND h.hour >= since);
END $$;

CREATE FUNCTION gpu_history._add_user_hours(
    stretches gpu_history._stretch[], earlier gpu_history._holders[], latest gpu_history._holders[], since timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    more gpu_history._user_hours[] := ARRAY(
        SELECT ROW(hour, card_id, user_id, max(h.memory_bytes), sum(seconds * share),
                   sum(seconds * share * coalesce(utilization = 0 OR is_idle, false)::int))::gpu_history._user_hours
        FROM unnest(stretches) s
        JOIN (SELECT *, true AS is_earlier FROM unnest(earlier) UNION ALL SELECT *, false FROM unnest(latest)) h USING (card_id)
        WHERE is_earlier = (seconds > 0) GROUP BY hour, card_id, user_id);
BEGIN
    UPDATE gpu_history._user_hours h
    SET peak_memory_bytes = greatest(h.peak_memory_bytes, m.peak_memory_bytes),
        device_seconds = gpu_history._plus(h.device_seconds, m.device_seconds),
        idle_held_seconds = gpu_history._plus(h.idle_held_seconds, m.idle_held_seconds)
    FROM unnest(more) m WHERE h.hour = m.hour AND h.card_id = m.card_id AND h.user_id = m.user_id AND h.hour >= since;
    INSERT INTO gpu_history._user_hours SELECT * FROM unnest(more) m
    WHERE NOT EXISTS (SELECT 1 FROM gpu_history._user_hours h
                      WHERE h.hour = m.hour AND h.card_id = m.card_id AND h.user_id = m.user_id AND h.hour >= since);
END $$;

CREATE FUNCTION gpu_history._add_usage(began timestamptz, ended timestamptz, holders json, cards gpu_history._card[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stretches gpu_history._stretch[] := gpu_history._stretches(began, ended);
    -- It lets the index find the few hours that can change.
    since timestamptz := (SELECT min(hour) FROM unnest(stretches));
    uses gpu_history._use[] := gpu_history._uses(holders, cards);
    earlier gpu_history._holders[] := ARRAY(SELECT h FROM gpu_history._holders h);
    latest gpu_history._holders[];
BEGIN
    PERFORM gpu_history._note_users(ended, uses);
    latest := gpu_history._shares(uses);
    PERFORM gpu_history._add_card_hours(stretches, earlier, since);
    PERFORM gpu_history._add_user_hours(stretches, earlier, latest, since);
    DELETE FROM gpu_history._holders;
    INSERT INTO gpu_history._holders SELECT * FROM unnest(latest);
END $$;
