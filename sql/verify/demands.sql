-- What verify and verify_strict may be asked for.

CREATE TYPE gpu_config._demands AS (
    devices_per_host integer, model text, min_memory_gib numeric, min_driver text, hosts text[]);

CREATE FUNCTION gpu_config._check_demands(wanted gpu_config._demands) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    refusal text := CASE
        WHEN wanted.devices_per_host < 0 THEN 'devices_per_host is negative'
        WHEN gpu_config._word_bounded(wanted.model) = ' ' THEN 'model is empty'
        WHEN wanted.min_memory_gib < 0 OR wanted.min_memory_gib = 'NaN' THEN 'min_memory_gib is not an amount'
        WHEN gpu_config._normalize(wanted.min_driver) !~ '^[0-9]{1,9}([.][0-9]{1,9}){0,9}$'
            THEN format('min_driver "%s" is not a version', left(wanted.min_driver, 100))
        WHEN wanted.hosts = '{}' THEN 'the list of hosts is empty' END;
BEGIN
    IF refusal IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = refusal,
            HINT = 'Leave it out, or follow verify(devices_per_host := 4, model := ''H100'', min_memory_gib := 79, '
                   'min_driver := ''535.104'').';
    END IF;
END $$;

-- How one working device differs from what was asked, each with its remedy.
CREATE FUNCTION gpu_config._unmet_demands(d gpu_config._device, wanted gpu_config._demands) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    min_driver text := gpu_config._normalize(wanted.min_driver);
    unmet text[] := '{}';
BEGIN
    IF strpos(gpu_config._word_bounded(concat_ws(' ', d.name, d.model)), gpu_config._word_bounded(wanted.model)) = 0 THEN
        unmet := unmet || format('is %s, not %s. Replace the card, or fence it.',
            coalesce(d.name, 'of unknown model'), wanted.model);
    END IF;
    IF coalesce(d.memory_total_bytes, -1) < wanted.min_memory_gib * 1073741824 THEN
        unmet := unmet || format('has %s GiB of memory, not %s or more. Replace the card, or fence it.',
            coalesce(trunc(d.memory_total_bytes / 1073741824.0, 2)::text, 'unknown'), wanted.min_memory_gib);
    END IF;
    IF coalesce(gpu_config._version(d.driver_version), '{}') < gpu_config._version(min_driver) THEN
        unmet := unmet || format('has driver %s, not %s or newer. Install a newer driver.',
            coalesce(d.driver_version, 'unknown'), min_driver);
    END IF;
    RETURN unmet;
END $$;
