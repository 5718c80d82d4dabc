-- The error counters, and what they gain.

-- Each has the most new errors that are harmless in an hour, and a remedy. The limits for PCIe are DCGM's lowest, and it
-- allows no NVLink recovery. Those for corrected ECC errors and for NVLink errors are generous guesses.
CREATE VIEW gpu_history._error_limits AS
SELECT name, harmless_in_an_hour, CASE remedy
    WHEN 'watch' THEN 'Its memory is wearing. Run a burn-in, and plan to replace the card if the errors go on.'
    WHEN 'reset' THEN 'Fence the card and reset it. If the count rises again, have it replaced.'
    WHEN 'pcie' THEN 'Reseat the card and its riser, and look for AER lines in the kernel log.'
    WHEN 'nvlink' THEN 'Reset the host''s GPUs. If the errors go on, reseat the card and its bridge.' END AS hint
FROM (VALUES
    ('ecc_correctable_errors_total'::text, 100, 'watch'::text),
    ('ecc_uncorrectable_errors_total', 0, 'reset'),
    ('ecc_correctable_lifetime_errors_total', 100, 'watch'),
    ('ecc_uncorrectable_lifetime_errors_total', 0, 'reset'),
    ('remapped_rows_correctable_total', 0, 'watch'),
    ('remapped_rows_uncorrectable_total', 0, 'reset'),
    ('retired_pages_total', 0, 'reset'),
    ('pcie_replays_total', 480, 'pcie'),
    ('pcie_correctable_errors_total', 960, 'pcie'),
    ('pcie_nonfatal_errors_total', 0, 'pcie'),
    ('pcie_fatal_errors_total', 0, 'pcie'),
    ('nvlink_errors_total', 6000, 'nvlink'),
    ('nvlink_recoveries_total', 0, 'nvlink')
) AS counter (name, harmless_in_an_hour, remedy);

-- All of a counter's value is new if it has started again: it has fallen, or its start has moved to after the earlier
-- reading. The minute allows for the clocks of two hosts.
CREATE FUNCTION gpu_history._increase(
    old_value float8, old_since timestamptz, old_taken timestamptz, new_value float8, new_since timestamptz)
RETURNS float8 LANGUAGE sql STABLE AS $$
SELECT CASE WHEN new_value < old_value OR (new_since > old_since AND new_since > old_taken - interval '1 minute')
            THEN new_value ELSE new_value - old_value END
$$;

-- A card that does not answer may have the UUID of another, so its counters are left alone.
CREATE FUNCTION gpu_history._follow_counters(taken timestamptz, cards gpu_history._card[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    latest gpu_history._counters[] := ARRAY(
        SELECT ROW(uuid, name, hostname, value, to_timestamp(since), taken)::gpu_history._counters
        FROM unnest(cards), jsonb_to_recordset(metrics) AS m (name text, value float8, since float8)
        WHERE answers AND uuid IS NOT NULL AND name IN (SELECT name FROM gpu_history._error_limits));
BEGIN
    -- Nobody saw when in a gap the errors came, so they are spread over all of it.
    INSERT INTO gpu_history._rises (began, ended, uuid, name, amount)
    SELECT CASE WHEN gpu_history._is_gap(read_at, taken) THEN read_at ELSE taken END, taken, uuid, name, amount
    FROM (SELECT uuid, name, e.read_at, gpu_history._increase(e.value, e.since, e.read_at, l.value, l.since) AS amount
          FROM unnest(latest) l JOIN gpu_history._counters e USING (uuid, name)) compared
    WHERE amount > 0;
    UPDATE gpu_history._counters e SET hostname = l.hostname, value = l.value, since = l.since, read_at = taken
    FROM unnest(latest) l WHERE l.uuid = e.uuid AND l.name = e.name;
    INSERT INTO gpu_history._counters SELECT * FROM unnest(latest) l
    WHERE NOT EXISTS (SELECT 1 FROM gpu_history._counters e WHERE e.uuid = l.uuid AND e.name = l.name);
END $$;
