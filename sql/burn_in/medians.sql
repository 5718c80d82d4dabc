-- Judges each figure of a burn-in against its like in the whole cluster, by the rules of
-- probe/src/device_test/medians.rs. Each probe has done so for its own host, and has said which figures are alike.

CREATE TYPE gpu_config._burn_in_row AS (
    hostname text, uuid text, pci_bus_id text, serial text, model text, driver_version text, test text, peer_uuid text,
    outcome text, value numeric, unit text, expected numeric, detail text, hint text, tested_at timestamptz);

-- "speed" is what the host's record must say of a figure that is too low, or that no longer is.
CREATE TYPE gpu_config._judged_row AS (result gpu_config._burn_in_row, speed json, is_news boolean);

CREATE FUNCTION gpu_config._judged_rows(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._judged_row
LANGUAGE sql STABLE AS $$
WITH listed AS (
    SELECT hostname, jsonb_array_elements(report -> 'tests') AS t FROM unnest(snapshot)
), figure AS (
    SELECT hostname, t, row_number() OVER () AS place, t #>> '{comparison,likeness}' AS likeness,
           (t ->> 'value')::numeric AS value, gpu_config._speed_rule(t ->> 'test') AS rule
    FROM listed
), ranked AS (
    SELECT likeness, value, row_number() OVER (PARTITION BY likeness ORDER BY value) AS rank,
           count(*) OVER (PARTITION BY likeness) AS alike, (t #> '{comparison,was_slow}') = 'false' AS was_sound
    FROM figure WHERE likeness IS NOT NULL
), of_like AS (
    SELECT likeness, alike, CASE WHEN alike = 2 THEN max(value) END AS faster_of_two, sum(was_sound::int) * 2 > alike AS are_most_sound,
           CASE WHEN alike >= gpu_config._fewest_for_a_median() THEN gpu_config._trim_scale(round(
               avg(CASE WHEN rank IN ((alike + 1) / 2, alike / 2 + 1) THEN value END), 2)) END AS median
    FROM ranked GROUP BY likeness, alike
), limited AS (
    SELECT *, coalesce(median * (rule ->> 'least_share')::numeric, faster_of_two * (rule ->> 'least_share_of_two')::numeric) AS lowest
    FROM figure LEFT JOIN of_like USING (likeness)
), judged AS (
    SELECT *, coalesce(value < lowest, false) AS is_slow,
           coalesce((t #> '{comparison,is_held_to_earlier_limit}') = 'true' AND value >= lowest AND median IS NOT NULL
                    AND are_most_sound, false) AS is_cleared
    FROM limited
), worded AS (
    -- But for the limit of an earlier burn-in, a row that its own host has failed stays failed.
    SELECT *, CASE WHEN is_slow THEN 'failed' WHEN is_cleared THEN 'passed' ELSE t ->> 'outcome' END AS outcome,
           CASE WHEN is_slow AND median IS NULL THEN format('%s, where the other like it reaches %s %s',
                    t #>> '{comparison,measured}', gpu_config._trim_scale(faster_of_two), t ->> 'unit')
                WHEN is_slow THEN format('%s, where the median of %s like it in the cluster is %s %s',
                    t #>> '{comparison,measured}', alike, median, t ->> 'unit')
                WHEN is_cleared OR (median IS NOT NULL AND (t ->> 'outcome') = 'passed') THEN t #>> '{comparison,measured}'
                ELSE t ->> 'detail' END AS detail,
           CASE WHEN is_slow THEN rule ->> 'hint' WHEN NOT is_cleared THEN t ->> 'hint' END AS hint,
           greatest(CASE WHEN is_slow THEN lowest END, (t ->> 'limit')::numeric) AS missed
    FROM judged
)
SELECT ROW(hostname, t ->> 'uuid', t ->> 'pci_bus_id', t ->> 'serial', t ->> 'model', t ->> 'driver_version', t ->> 'test',
           t ->> 'peer_uuid', outcome, gpu_config._trim_scale(value), t ->> 'unit', median, detail, hint,
           (t ->> 'tested_at')::timestamptz)::gpu_config._burn_in_row,
       CASE WHEN missed IS NOT NULL AND (t #>> '{comparison,card_uuid}') IS NOT NULL THEN json_build_object(
           'uuid', t #> '{comparison,card_uuid}', 'device_name', t #> '{comparison,device_name}', 'test', t -> 'test',
           'peer_uuid', t -> 'peer_uuid', 'is_cleared', is_cleared, 'limit', missed, 'detail', detail, 'hint', hint,
           'tested_at', t -> 'tested_at') END,
       is_cleared OR missed > coalesce((t ->> 'limit')::numeric, 0) + 0.01
FROM worded ORDER BY place
$$;
