-- Placement has three steps. For example, a machine has the GPUs A and B, the catalog calls it both sdw1 and 10.0.0.1,
-- and each of its three segments wants half a GPU:
--
--   The "pool" is the hosts that can use the same units:   sdw1 and 10.0.0.1.
--   Its "seats" are what one segment can be given:         1: A, 2: B, 3: A, 4: B.
--   Its segments take the seats of their own rank:         the first gets A, the second B, the third A.

CREATE TYPE gpu_config._member AS (hostname text, pool text);

CREATE FUNCTION gpu_config._pool_members(usable gpu_config._unit[]) RETURNS SETOF gpu_config._member
LANGUAGE sql STABLE AS $$
SELECT hostname, min(first_name) COLLATE "default"
FROM (SELECT hostname, min(hostname COLLATE "C") OVER (PARTITION BY key) AS first_name FROM unnest(usable)) owned
GROUP BY hostname
$$;

-- Each unit once, if every host of its pool can use it. It is the one that the pool's own name has.
CREATE FUNCTION gpu_config._pooled_units(usable gpu_config._unit[], members gpu_config._member[])
RETURNS SETOF gpu_config._unit LANGUAGE sql STABLE AS $$
SELECT u.* FROM unnest(usable) u JOIN (
    SELECT key, min(pool) AS hostname FROM unnest(usable)
    JOIN (SELECT *, count(*) OVER (PARTITION BY pool) AS pool_size FROM unnest(members)) m USING (hostname)
    GROUP BY key HAVING min(pool) = max(pool) AND count(DISTINCT hostname) = min(pool_size)) shared USING (key, hostname)
$$;

-- Segments take devices by their rank. Taking them by content id, as MADlib does, puts contents 0, 2, 4 and 6 all
-- on the first of two.
CREATE TYPE gpu_config._segment AS (pool text, rank bigint, hostname text, dbid integer, content integer);

CREATE FUNCTION gpu_config._segments(snapshot gpu_config._host_report[], members gpu_config._member[])
RETURNS SETOF gpu_config._segment LANGUAGE sql STABLE AS $$
SELECT pool, row_number() OVER (PARTITION BY pool ORDER BY n -> 'content'), hostname,
       (n ->> 'dbid')::int, (n ->> 'content')::int
FROM (SELECT hostname, jsonb_array_elements(nodes) AS n FROM unnest(snapshot)) node JOIN unnest(members) m USING (hostname)
WHERE (n -> 'takes_work') = 'true'
$$;

-- One unit of one seat.
CREATE TYPE gpu_config._seat AS (pool text, rank bigint, key text);

-- Seats of one unit, which up to "turns" segments may share. Each unit has one segment before any has two, unless
-- a fraction was asked for: then the held and the impaired ones wait until the others are full.
CREATE FUNCTION gpu_config._shared_seats(units gpu_config._unit[], turns integer, fills_up boolean)
RETURNS SETOF gpu_config._seat LANGUAGE sql STABLE AS $$
SELECT hostname, row_number() OVER (PARTITION BY hostname ORDER BY fills_up::int * tier, turn, tier, place), key
FROM (SELECT hostname, key, place, tier, generate_series(1, least(CASE WHEN is_exclusive THEN 1 ELSE turns END, room)) AS turn
      FROM unnest(units)) offered
$$;

-- Seats of several units. The units of a seat have the same bundle_key, and no two share their memory.
CREATE FUNCTION gpu_config._wide_seats(units gpu_config._unit[], width integer) RETURNS SETOF gpu_config._seat
LANGUAGE sql STABLE AS $$
WITH candidate AS (
    SELECT DISTINCT ON (memory_key) hostname, key, place, bundle_key, tier FROM unnest(units)
    WHERE room IS DISTINCT FROM 0 ORDER BY memory_key, tier, place
), bundled AS (
    SELECT *, (row_number() OVER (PARTITION BY hostname, bundle_key ORDER BY tier, place) - 1) / width AS bundle
    FROM candidate
), whole AS (
    SELECT hostname, array_agg(key) AS keys,
           row_number() OVER (PARTITION BY hostname ORDER BY max(tier), min(place)) AS rank
    FROM bundled GROUP BY hostname, bundle_key, bundle HAVING count(*) = width
)
SELECT hostname, rank, unnest(keys) FROM whole
$$;
