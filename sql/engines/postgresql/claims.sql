-- PostgreSQL only: a backend's claim on devices of its own host. The module does the work.

CREATE OR REPLACE FUNCTION gpu_config._claim_devices(family text, devices int, memory_bytes bigint, wait_ms bigint)
RETURNS text[] LANGUAGE c AS 'MODULE_PATHNAME', 'claim_devices_wrapper';

CREATE OR REPLACE FUNCTION gpu_config._release_devices() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'release_devices_wrapper';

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
    END IF;
    PERFORM gpu_config._check_wait(wait);
    RETURN gpu_config._claim_devices(family_name, devices, ceil(memory_gib * 1073741824)::bigint, (seconds * 1000)::bigint);
END $$;
COMMENT ON FUNCTION gpu_config.claim_devices(integer, numeric, interval, text) IS
'Holds healthy devices, or a share of their memory, for this backend, and sets the family''s visibility variable to them.';

CREATE OR REPLACE FUNCTION gpu_config.release_devices() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$ SELECT gpu_config._release_devices() $$;
COMMENT ON FUNCTION gpu_config.release_devices() IS 'Gives this backend''s claim back, unless it has started CUDA.';
