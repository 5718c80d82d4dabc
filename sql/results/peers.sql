-- The checks that compare a host with the others.

-- What a host has of one thing, among the devices of its "class". Of two that are as common, the one with the
-- greater weight counts as usual. Each element of "words" is said of the cards in the same element of "cards".
CREATE TYPE gpu_config._trait AS (
    check_id text, hostname text, class text, trait text, weight numeric, words text[], cards text[]
);

-- Drivers and models are compared within a family, and the rest within a model, so that an odd model is one problem.
-- Memory goes by whole GiB, as drivers reserve different amounts.
CREATE FUNCTION gpu_config._traits(snapshot gpu_config._host_report[]) RETURNS gpu_config._trait[]
LANGUAGE sql STABLE AS $$
WITH device AS (
    SELECT hostname, d ->> 'family' AS family, d ->> 'name' AS name, d ->> 'driver_version' AS driver,
           round((d ->> 'memory_total_bytes')::numeric / 1073741824) AS gib, d #>> '{details,vbios_version}' AS vbios,
           CASE d #>> '{details,ecc_enabled}' WHEN 'true' THEN 'on' WHEN 'false' THEN 'off' END AS ecc,
           round((d #>> '{details,power_limit_watts}')::numeric) AS watts, d ->> 'pci_bus_id' AS pci_bus_id
    FROM (SELECT hostname, jsonb_array_elements(report -> 'devices') AS d FROM gpu_config._each_host(snapshot)) listed
    WHERE (d ->> 'kind') <> 'partition' AND (d -> 'allowed') = 'true' AND gpu_config._works(d ->> 'status')
    -- Or whole devices would go through the sort below.
    OFFSET 0
), variety AS (
    SELECT hostname, family, name, driver, gib, vbios, ecc, watts, string_agg(pci_bus_id, ', ' ORDER BY pci_bus_id) AS cards
    FROM device GROUP BY hostname, family, name, driver, gib, vbios, ecc, watts
), fact AS (
    SELECT hostname, cards,
           unnest('{driver_differs,model_differs,memory_differs,vbios_differs,ecc_mode_differs,power_limit_differs}'::text[])
               AS check_id,
           unnest(ARRAY[family, family, name, name, name, name]) AS class,
           unnest(ARRAY['driver ' || driver, name, gib || ' GiB of memory', 'VBIOS ' || vbios, 'ECC ' || ecc,
                        'a power limit of ' || watts || ' W']) AS words,
           unnest(ARRAY[0, 0, gib, 0, 0, watts]) AS weight
    FROM variety
)
SELECT ARRAY(
    SELECT ROW(check_id, hostname, class, string_agg(DISTINCT words COLLATE "C", ', ') COLLATE "default", min(weight),
               array_agg(words), array_agg(cards))::gpu_config._trait
    FROM fact WHERE words IS NOT NULL AND class IS NOT NULL GROUP BY check_id, hostname, class)
$$;

-- NULL where all of the host's cards differ, or none.
CREATE FUNCTION gpu_config._odd_cards(words text[], cards text[], usual_words text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
SELECT '; the odd cards are at ' || string_agg(cards[n], ', ' ORDER BY cards[n])
FROM generate_subscripts(words, 1) n WHERE words[n] <> ALL (usual_words) AND words && usual_words
$$;

CREATE FUNCTION gpu_config._differences(traits gpu_config._trait[]) RETURNS SETOF gpu_config._verdict
LANGUAGE sql STABLE AS $$
WITH counted AS (
    SELECT *, count(*) OVER (PARTITION BY check_id, class, trait) AS hosts_alike FROM unnest(traits)
), compared AS (
    SELECT *, first_value(trait) OVER commonest_first AS usual, first_value(words) OVER commonest_first AS usual_words
    FROM counted
    WINDOW commonest_first AS (PARTITION BY check_id, class ORDER BY hosts_alike DESC, weight DESC, trait COLLATE "C" DESC)
)
SELECT check_id, hostname, trait <> usual,
       CASE WHEN trait = usual THEN trait
            ELSE format('%s: it has %s, where other hosts have %s%s', class, trait, usual,
                        gpu_config._odd_cards(words, cards, usual_words)) END
FROM compared
$$;

-- A fenced card still counts once it is pulled. A host that takes no work needs no device, and one that has just what
-- the DBA expects of it is as it should be.
CREATE FUNCTION gpu_config._device_counts(snapshot gpu_config._host_report[]) RETURNS gpu_config._verdict[]
LANGUAGE sql STABLE AS $$
WITH host AS (
    SELECT hostname, (report #>> '{policy,expected_devices}')::bigint AS expected,
           (report #>> '{counts,present}')::int + (report #>> '{policy,absent_fenced_devices}')::int AS present
    FROM gpu_config._each_host(snapshot) WHERE gpu_config._was_read(report ->> 'status') AND nodes @> '[{"takes_work": true}]'
    -- Or whole reports would go through the sorts below.
    OFFSET 0
), counted AS (
    SELECT *, count(*) OVER (PARTITION BY present) AS hosts_alike FROM host
), compared AS (
    SELECT *, first_value(present) OVER (ORDER BY present = 0, hosts_alike DESC, present DESC) AS usual FROM counted
)
SELECT array_agg(ROW('fewer_devices', hostname, present < usual AND present IS DISTINCT FROM expected,
                     format('it has %s devices, where the usual count is %s', present, usual))::gpu_config._verdict)
FROM compared
$$;

CREATE FUNCTION gpu_config._exposed_primaries(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._verdict
LANGUAGE sql STABLE AS $$
WITH node AS (
    SELECT hostname, report ->> 'status' AS status, (report -> 'devices') <> '[]' AS has_devices,
           jsonb_array_elements(nodes) AS n
    FROM gpu_config._each_host(snapshot)
), pair AS (
    SELECT (n ->> 'content')::int AS content,
           min(hostname) FILTER (WHERE (n ->> 'role') = 'primary' AND has_devices) AS gpu_host,
           min(hostname) FILTER (WHERE (n ->> 'role') = 'mirror' AND status = 'no_devices') AS bare_host
    FROM node GROUP BY 1
)
SELECT 'mirror_without_device'::text, gpu_host, true,
       format('the mirror of segment %s is on %s, which has no device', content, bare_host)
FROM pair WHERE gpu_host IS NOT NULL AND bare_host IS NOT NULL
$$;
