-- Checks of arguments that several functions take. All of them come before any probe.

-- The main name of a source, or with what = 'family', of a family. Only a family has a variable.
CREATE FUNCTION gpu_config._source_name(typed text, what text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted text := gpu_config._normalize(typed);
    main_name text := (SELECT name FROM gpu_config._sources()
                       WHERE (name = wanted OR aliases ? wanted) AND (what = 'source' OR variable IS NOT NULL));
    valid_names text;
BEGIN
    IF main_name IS NOT NULL THEN
        RETURN main_name;
    END IF;
    SELECT string_agg(concat_ws(', ', name, (SELECT string_agg(a, ', ') FROM jsonb_array_elements_text(aliases) a)), ', ')
    INTO valid_names FROM gpu_config._sources() WHERE what = 'source' OR variable IS NOT NULL;
    RAISE invalid_parameter_value USING
        MESSAGE = format('unknown %s %s', what, coalesce('"' || left(typed, 100) || '"', 'NULL')),
        HINT = format('Valid values are %s.', valid_names);
END $$;

-- One spelling for each UUID and each bus id.
CREATE FUNCTION gpu_config._device_key(typed text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT regexp_replace(gpu_config._normalize(btrim(btrim(typed, E' \t\r\n'), '"''')),
                      '^(?:(?:gpu-|mig-)+|0+:(?=.*:)|0+(?=[0-9a-f]+:.*:))', '')
$$;

CREATE FUNCTION gpu_config._check_wait(wait interval) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF wait IS NULL OR extract(epoch FROM wait) NOT BETWEEN 0 AND 30 * 86400 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot wait for %s', coalesce(wait::text, 'NULL')), HINT = 'Give a wait from 0 to 30 days.';
    END IF;
END $$;

-- Those of the wanted hosts that the cluster lacks.
CREATE FUNCTION gpu_config._unknown_hosts(wanted text[], known text[]) RETURNS text[] LANGUAGE sql STABLE AS $$
SELECT ARRAY(SELECT coalesce(w, 'NULL') FROM unnest(wanted) w
             WHERE w IS NULL OR gpu_config._normalize(w) NOT IN (SELECT gpu_config._normalize(k) FROM unnest(known) k))
$$;

-- NULL stands for all hosts.
CREATE FUNCTION gpu_config._require_hosts(wanted text[], known text[]) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    unknown text := (gpu_config._unknown_hosts(wanted, known))[1];
BEGIN
    IF unknown IS NOT NULL OR cardinality(wanted) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = coalesce('unknown host "' || left(unknown, 100) || '"', 'the list of hosts is empty'),
            HINT = format('Valid hosts are %s.', array_to_string(known, ', '));
    END IF;
END $$;
