-- A LEFT JOIN lets the planner skip a table of which a query wants nothing.

CREATE OR REPLACE VIEW gpu_history.device_usage AS
SELECT hour, hostname, uuid, pci_bus_id, observed_seconds, held_seconds, idle_held_seconds,
       (100 * busy_seconds / nullif(measured_seconds, 0))::numeric AS utilization_percent, peak_memory_bytes, energy_joules,
       '{}'::jsonb AS extra
FROM gpu_history._card_hours LEFT JOIN gpu_history._cards USING (card_id)
WHERE hour >= (SELECT summaries_since FROM gpu_history._clock)
  AND gpu_history._may_plan('metrics', 'devices') AND gpu_history._may_read('metrics', 'devices');
COMMENT ON VIEW gpu_history.device_usage IS 'One row for each hour and device: how long it was seen, held, and held idle.';

CREATE OR REPLACE VIEW gpu_history.role_usage AS
SELECT hour, hostname, uuid, usename, datname, application_name, os_user, device_seconds, idle_held_seconds,
       peak_memory_bytes, '{}'::jsonb AS extra
FROM gpu_history._user_hours LEFT JOIN gpu_history._cards USING (card_id) LEFT JOIN gpu_history._users USING (user_id)
WHERE hour >= (SELECT summaries_since FROM gpu_history._clock)
  AND gpu_history._may_plan('activity') AND gpu_history._may_read('activity');
COMMENT ON VIEW gpu_history.role_usage IS 'One row for each hour, device and user, with that user''s share of its time.';

CREATE OR REPLACE VIEW gpu_history.incidents AS
SELECT hostname, uuid, pci_bus_id, serial, check_id, severity, first_seen, last_seen, cleared_at, detail, '{}'::jsonb AS extra
FROM gpu_history._incidents
WHERE coalesce(cleared_at, 'infinity') >= (SELECT summaries_since FROM gpu_history._clock)
  AND gpu_history._may_plan('checks', 'devices') AND gpu_history._may_read('checks', 'devices');
COMMENT ON VIEW gpu_history.incidents IS 'One row for each time that a check failed without a break.';

-- A rise that is dated after the latest sample comes from a wrong clock.
CREATE VIEW gpu_history._recent_rises AS
SELECT uuid, name, hours, round(sum(amount * part)::numeric, 2)::float8 AS amount
FROM (SELECT uuid, name, hours, amount,
             CASE WHEN began >= start OR began >= ended THEN 1
                  ELSE extract(epoch FROM ended - start) / extract(epoch FROM ended - began) END AS part
      FROM gpu_history._rises, (SELECT hours, now() - hours * interval '1 hour' AS start FROM unnest('{1,24,168}'::int[]) hours) span
      WHERE ended > start AND ended <= (SELECT latest_sample FROM gpu_history._clock)) rise
GROUP BY uuid, name, hours;

-- What a counter has gained after this time is harmless. So a burn-in that the card has passed since then answers for it.
CREATE VIEW gpu_history._last_rises AS
SELECT uuid, name, max(ended) AS risen_at
FROM (SELECT uuid, name, ended, sum(amount) OVER (PARTITION BY uuid, name ORDER BY ended DESC) AS since_then
      FROM gpu_history._rises WHERE ended > now() - interval '24 hours') rise
JOIN gpu_history._error_limits USING (name)
WHERE since_then > harmless_in_an_hour GROUP BY uuid, name;

CREATE OR REPLACE VIEW gpu_history.trends AS
SELECT hostname, uuid, name, last_hour, last_day, last_week, is_rising, CASE WHEN is_rising THEN hint END AS hint,
       CASE WHEN is_rising THEN json_build_object('risen_at', risen_at)::jsonb ELSE '{}' END AS extra
FROM (SELECT *, last_hour > harmless_in_an_hour OR last_day > 24 * harmless_in_an_hour AS is_rising
      FROM (SELECT hostname, uuid, name, coalesce(sum(CASE hours WHEN 1 THEN amount END), 0)::numeric AS last_hour,
                   coalesce(sum(CASE hours WHEN 24 THEN amount END), 0)::numeric AS last_day,
                   coalesce(sum(CASE hours WHEN 168 THEN amount END), 0)::numeric AS last_week
            FROM gpu_history._counters LEFT JOIN gpu_history._recent_rises USING (uuid, name)
            WHERE read_at >= (SELECT latest_sample - interval '168 hours' FROM gpu_history._clock)
            GROUP BY hostname, uuid, name) counted
      JOIN gpu_history._error_limits USING (name)) judged
LEFT JOIN gpu_history._last_rises USING (uuid, name)
WHERE gpu_history._may_plan('metrics', 'devices') AND gpu_history._may_read('metrics', 'devices');
COMMENT ON VIEW gpu_history.trends IS 'One row for each device and error counter: what it has gained, and whether that is too much.';

CREATE OR REPLACE VIEW gpu_history.cards AS
SELECT uuid, serial, model, hostname, pci_bus_id, first_seen, last_seen, '{}'::jsonb AS extra
FROM gpu_history._cards
WHERE last_seen >= (SELECT summaries_since FROM gpu_history._clock)
  AND gpu_history._may_plan('metrics', 'devices') AND gpu_history._may_read('metrics', 'devices');
COMMENT ON VIEW gpu_history.cards IS 'One row for each card and each place in which it was seen.';

-- Each metric's column becomes a row.
DO $$
DECLARE
    metrics record;
BEGIN
    SELECT string_agg(format('(%L::text)', attname), ', ' ORDER BY attnum) AS names,
           string_agg(format('WHEN %1$L THEN %1$I', attname), ' ' ORDER BY attnum) AS cases
    INTO metrics FROM pg_attribute WHERE attrelid = 'gpu_history._samples'::regclass AND atttypid = 'float8'::regtype;
    EXECUTE format($view$
        CREATE OR REPLACE VIEW gpu_history.samples AS
        SELECT * FROM (SELECT taken, hostname, uuid, name, CASE name %s END AS value, pci_bus_id
                       FROM gpu_history._samples LEFT JOIN gpu_history._cards USING (card_id), (VALUES %s) AS metric (name)) sample
        WHERE value IS NOT NULL AND taken >= (SELECT samples_since FROM gpu_history._clock)
          AND gpu_history._may_plan('metrics', 'devices') AND gpu_history._may_read('metrics', 'devices')$view$,
        metrics.cases, metrics.names);
END $$;
COMMENT ON VIEW gpu_history.samples IS 'One row for each recent reading of a metric.';
