-- PostgreSQL only: a backend's claim on devices of its own host. The module keeps the book.

CREATE OR REPLACE FUNCTION gpu_config._claim_devices(family text, devices int, memory_bytes bigint, wait_ms bigint)
RETURNS text[] LANGUAGE c AS 'MODULE_PATHNAME', 'claim_devices_wrapper';

CREATE OR REPLACE FUNCTION gpu_config._release_devices() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'release_devices_wrapper';

CREATE OR REPLACE FUNCTION gpu_config._own_claims() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'own_claims_wrapper';

CREATE OR REPLACE FUNCTION gpu_config.claim_devices(
    devices integer DEFAULT 1, memory_gib numeric DEFAULT NULL, wait interval DEFAULT '0', family text DEFAULT 'nvidia')
RETURNS text[] LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    family_name text := gpu_config._source_name(family, 'family');
    seconds numeric := extract(epoch FROM wait);
BEGIN
    IF devices IS NULL OR devices NOT BETWEEN 1 AND 256 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot claim %s devices', coalesce(devices::text, 'NULL')), HINT = 'Give a count from 1 to 256.';
    ELSIF memory_gib <= 0 OR memory_gib > 65536 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot claim %s GiB of a device', left(memory_gib::text, 30)),
            HINT = 'Give a size above 0 and up to 65536 GiB, or NULL for whole devices.';
    ELSIF seconds IS NULL OR seconds NOT BETWEEN 0 AND 30 * 86400 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot wait for %s', coalesce(wait::text, 'NULL')), HINT = 'Give a wait from 0 to 30 days.';
    END IF;
    RETURN gpu_config._claim_devices(family_name, devices, ceil(memory_gib * 1073741824)::bigint, (seconds * 1000)::bigint);
END $$;
COMMENT ON FUNCTION gpu_config.claim_devices(integer, numeric, interval, text) IS
'Holds healthy devices, or a share of their memory, for this backend, and sets the family''s visibility variable to them.';

CREATE OR REPLACE FUNCTION gpu_config.release_devices() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$ SELECT gpu_config._release_devices() $$;
COMMENT ON FUNCTION gpu_config.release_devices() IS 'Gives this backend''s claim back, unless it has started CUDA.';

CREATE TYPE gpu_config._claim AS (
    hostname text, uuid text, pid integer, datname text, usename text, memory_bytes bigint, since timestamptz,
    granted boolean, extra jsonb);

-- A Citus worker runs this too.
CREATE FUNCTION gpu_config._claims_of_node() RETURNS json LANGUAGE sql SET search_path FROM CURRENT AS $$
SELECT coalesce(json_agg(listed), '[]') FROM (
    SELECT uuid, pid, (SELECT gpu_config._valid_text(datname) FROM pg_database WHERE oid = c.database) AS datname,
           (SELECT gpu_config._valid_text(rolname) FROM pg_roles WHERE oid = c.role) AS usename, memory_bytes,
           to_timestamp(seconds) AS since, granted,
           json_build_object('port', current_setting('port')::int, 'family', family, 'selector', selector) AS extra
    FROM json_to_recordset(gpu_config._own_claims()::json)
        AS c (uuid text, family text, selector text, pid int, database oid, role oid, memory_bytes bigint, seconds float8,
              granted boolean)) listed
$$;

CREATE FUNCTION gpu_config._claim_rows(hostname text, claims json) RETURNS SETOF gpu_config._claim LANGUAGE sql AS $$
SELECT * FROM json_populate_recordset(json_populate_record(NULL::gpu_config._claim, json_build_object('hostname', hostname)), claims)
$$;

-- A definer's function, as Citus copies no grant on an extension's objects to its workers.
CREATE FUNCTION gpu_config._list_claims() RETURNS SETOF gpu_config._claim
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    nodes gpu_config._node[] := ARRAY(SELECT n FROM gpu_config._list_nodes() n WHERE is_probed);
    workers int[] := ARRAY(SELECT node_id FROM unnest(nodes) WHERE NOT is_local);
    unfit gpu_config._answer[];
    answer record;
BEGIN
    RETURN QUERY
    SELECT * FROM gpu_config._claim_rows((SELECT hostname FROM unnest(nodes) WHERE is_local), gpu_config._claims_of_node());
    IF workers = '{}' THEN
        RETURN;
    END IF;
    unfit := ARRAY(SELECT a FROM gpu_config._unfit_workers(workers) a);
    FOR answer IN
        SELECT hostname, success, result FROM unnest(nodes) JOIN (
            SELECT * FROM gpu_config._run_on_workers(ARRAY(SELECT unnest(workers) EXCEPT SELECT node_id FROM unnest(unfit)),
                                                     'SELECT gpu_config._claims_of_node()')
            UNION ALL
            SELECT node_id, false, failure FROM unnest(unfit)) asked USING (node_id)
    LOOP
        IF answer.success THEN
            RETURN QUERY SELECT * FROM gpu_config._claim_rows(answer.hostname, answer.result::json);
        ELSE
            RAISE WARNING 'host "%": its claims could not be read: %', answer.hostname, answer.result
                USING HINT = gpu_config._worker_remedy(answer.result);
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE VIEW gpu_config.claims AS SELECT * FROM gpu_config._list_claims();
COMMENT ON VIEW gpu_config.claims IS 'One row for each claimed device and its session, and for each session that waits.';

CREATE VIEW gpu_config._claimed_devices AS
SELECT node_id, pid::text AS key, uuid, extra ->> 'family' AS family, extra ->> 'selector' AS selector, memory_bytes
FROM gpu_config._list_claims() claim
JOIN gpu_config._nodes node ON node.hostname = claim.hostname AND node.port = (extra ->> 'port')::int
WHERE granted;
