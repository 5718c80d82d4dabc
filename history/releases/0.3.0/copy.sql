-- Copies what 0.3.0 stored. What was finished is in rings of tables, and all else in the arrays of its latest "state".
-- A dump of 0.3.0 may lack that state. An hour may have several rows.

SET LOCAL extra_float_digits = 3;

CREATE VIEW gpu_history._old_state AS SELECT * FROM gpu_history._state_rows_retired ORDER BY id DESC, taken DESC LIMIT 1;

CREATE VIEW gpu_history._old_usage AS
TABLE gpu_history._usage_rows_retired UNION ALL SELECT * FROM unnest((SELECT usage FROM gpu_history._old_state));

-- Names were stored with whatever bytes they had.
CREATE VIEW gpu_history._old_role_usage AS
SELECT hour, hostname, uuid, gpu_config._valid_text(usename) AS usename, gpu_config._valid_text(datname) AS datname,
       application_name, os_user, device_seconds, idle_held_seconds, peak_memory_bytes
FROM (TABLE gpu_history._role_usage_rows_retired
      UNION ALL SELECT * FROM unnest((SELECT role_usage FROM gpu_history._old_state))) parts;

DO $$
DECLARE
    state gpu_history._state_retired;
    latest timestamptz := (SELECT max(taken) FROM gpu_history._sample_rows_retired);
BEGIN
    SELECT * INTO state FROM gpu_history._old_state;
    latest := coalesce(state.taken, latest);
    INSERT INTO gpu_history._retention (samples, summaries) SELECT * FROM gpu_history._retention_retired LIMIT 1;
    INSERT INTO gpu_history._clock (latest_sample, samples_since, summaries_since, cleaned_at)
    SELECT latest, coalesce(state.samples_since, '-infinity'), coalesce(state.summaries_since, '-infinity'), latest
    WHERE latest IS NOT NULL;

    INSERT INTO gpu_history._cards (card_id, hostname, pci_bus_id, uuid, serial, model, first_seen, last_seen)
    SELECT row_number() OVER (), hostname, pci_bus_id, uuid, max(serial), max(model), min(first_seen), max(last_seen)
    FROM (SELECT hostname, pci_bus_id, uuid, serial, model, first_seen, last_seen FROM unnest(state.cards)
          UNION ALL
          SELECT *, NULL, NULL, NULL, NULL
          FROM (SELECT hostname, pci_bus_id, uuid FROM gpu_history._sample_rows_retired
                UNION SELECT hostname, pci_bus_id, uuid FROM gpu_history._old_usage
                UNION SELECT hostname, NULL, uuid FROM gpu_history._old_role_usage) named) card
    GROUP BY hostname, pci_bus_id, uuid;

    -- The metrics' columns are in the order of the old array.
    EXECUTE format($copy$
        INSERT INTO gpu_history._samples
        SELECT DISTINCT ON (taken, card_id) taken, card_id, NULL::timestamptz, %s
        FROM gpu_history._sample_rows_retired s
        JOIN gpu_history._cards c ON ARRAY[c.hostname, c.pci_bus_id, c.uuid] = ARRAY[s.hostname, s.pci_bus_id, s.uuid]
        ORDER BY taken, card_id$copy$,
        (SELECT string_agg(format('numbers[%s]', place), ', ' ORDER BY place) FROM generate_series(1, 31) place));
    UPDATE gpu_history._samples s SET energy_since = d.energy_since
    FROM unnest(state.devices) d
    JOIN gpu_history._cards c ON ARRAY[c.hostname, c.pci_bus_id, c.uuid] = ARRAY[d.hostname, d.pci_bus_id, d.uuid]
    WHERE s.taken = latest AND s.card_id = c.card_id;

    INSERT INTO gpu_history._card_hours (hour, card_id, measured_seconds, busy_seconds, peak_memory_bytes, observed_seconds,
                                         held_seconds, idle_held_seconds, energy_joules)
    SELECT hour, card_id, sum(measured_seconds), sum(busy_seconds), max(peak_memory_bytes), sum(observed_seconds),
           sum(held_seconds), sum(idle_held_seconds), sum(energy_joules)
    FROM gpu_history._old_usage u
    JOIN gpu_history._cards c ON ARRAY[c.hostname, c.pci_bus_id, c.uuid] = ARRAY[u.hostname, u.pci_bus_id, u.uuid]
    GROUP BY hour, card_id ORDER BY hour;

    INSERT INTO gpu_history._users (user_id, usename, datname, application_name, os_user, last_seen)
    SELECT row_number() OVER (), usename, datname, application_name, os_user, max(hour)
    FROM gpu_history._old_role_usage GROUP BY usename, datname, application_name, os_user;

    -- A user's hours had no bus id, so they go to the card's latest place on that host.
    INSERT INTO gpu_history._user_hours (hour, card_id, user_id, peak_memory_bytes, device_seconds, idle_held_seconds)
    SELECT hour, card_id, user_id, max(peak_memory_bytes), sum(device_seconds), sum(idle_held_seconds)
    FROM gpu_history._old_role_usage r
    JOIN (SELECT DISTINCT ON (hostname, uuid) * FROM gpu_history._cards ORDER BY hostname, uuid, last_seen DESC NULLS LAST) c
        ON ARRAY[c.hostname, c.uuid] = ARRAY[r.hostname, r.uuid]
    JOIN gpu_history._users u
        ON ARRAY[u.usename, u.datname, u.application_name, u.os_user] = ARRAY[r.usename, r.datname, r.application_name, r.os_user]
    GROUP BY hour, card_id, user_id ORDER BY hour;

    state.holders := ARRAY(
        SELECT ROW(card, gpu_config._valid_text(usename), gpu_config._valid_text(datname), application_name, os_user,
                   memory_bytes)::gpu_history._holder_retired FROM unnest(state.holders));
    INSERT INTO gpu_history._holders (card_id, user_id, share, is_idle, memory_bytes)
    SELECT card_id, user_id, 1::float8 / count(*) OVER (PARTITION BY card_id), false, max(h.memory_bytes)
    FROM unnest(state.holders) h JOIN unnest(state.devices) d USING (card)
    JOIN gpu_history._cards c ON ARRAY[c.hostname, c.pci_bus_id, c.uuid] = ARRAY[d.hostname, d.pci_bus_id, d.uuid]
    JOIN gpu_history._users u
        ON ARRAY[u.usename, u.datname, u.application_name, u.os_user] = ARRAY[h.usename, h.datname, h.application_name, h.os_user]
    GROUP BY card_id, user_id;

    INSERT INTO gpu_history._counters (uuid, name, hostname, value, since, read_at)
    SELECT uuid, name, hostname, value, since, taken FROM unnest(state.counters);

    INSERT INTO gpu_history._rises (began, ended, uuid, name, amount)
    SELECT taken, taken, card, name, sum(amount) FROM gpu_history._rise_rows_retired GROUP BY taken, card, name;

    INSERT INTO gpu_history._incidents (incident_id, hostname, pci_bus_id, uuid, serial, check_id, severity, detail,
                                        first_seen, last_seen, cleared_at)
    SELECT row_number() OVER (ORDER BY first_seen), hostname, pci_bus_id, uuid, serial, check_id, severity, detail,
           first_seen, last_seen, cleared_at
    FROM (TABLE gpu_history._incident_rows_retired UNION ALL SELECT * FROM unnest(state.incidents)) incident;
END $$;

DROP VIEW gpu_history._old_role_usage, gpu_history._old_usage, gpu_history._old_state;
