CREATE FUNCTION gpu_config._check_quantity(family text, quantity numeric) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    broken_rule text := (
        SELECT CASE WHEN quantity NOT BETWEEN 0.0001 AND 4096 THEN 'a number from 0.0001 to 4096'
                    WHEN NOT quantities @> to_json(quantity)::jsonb THEN 'one of ' || btrim(quantities::text, '[]')
                    WHEN whole AND quantity <> trunc(quantity) THEN 'a whole number'
                    WHEN quantity > 1 AND quantity <> trunc(quantity) THEN 'a whole number, or a fraction below 1' END
        FROM gpu_config._sources() WHERE name = family AND quantity IS NOT NULL);
BEGIN
    IF broken_rule IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot give each segment %s devices of family "%s"', quantity, family),
            HINT = format('Give %s.', broken_rule);
    END IF;
END $$;

-- Checks the arguments, and gives the query that probes.
CREATE FUNCTION gpu_config._plan_placement(output_table text, quantity numeric, family text, callers_schema name,
    OUT quoted_name text, OUT family_name text, OUT query text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    quoted_name := gpu_config._new_table_name(output_table, callers_schema);
    family_name := gpu_config._source_name(family, 'family');
    PERFORM gpu_config._check_quantity(family_name, quantity);
    query := gpu_config._answers_query('status');
END $$;

-- The statement that stores the rows of a placement.
CREATE FUNCTION gpu_config._placement_table(quoted_name text, family text, placed json) RETURNS text LANGUAGE sql STABLE AS $$
SELECT gpu_config._create_table_statement(quoted_name, format(
    'SELECT dbid, content, hostname,
            pg_catalog.string_to_array(uuids, pg_catalog.chr(9), pg_catalog.chr(10)) AS uuids,
            %L::pg_catalog.text AS variable, visible_devices, memory_fraction
     FROM pg_catalog.json_to_recordset(%L) AS placed (dbid int, content int, hostname pg_catalog.text,
          uuids pg_catalog.text, visible_devices pg_catalog.text, memory_fraction numeric)',
    (SELECT variable FROM gpu_config._sources() WHERE name = family), coalesce(placed, '[]')), true)
$$;

CREATE FUNCTION gpu_config._placement_statement(quoted_name text, quantity numeric, family text,
    answers gpu_config._answer[])
RETURNS text LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    snapshot gpu_config._host_report[] := gpu_config._snapshot_for_table(answers);
    units gpu_config._unit[] := ARRAY(SELECT u FROM gpu_config._units(snapshot, family, quantity) u);
    placed json := gpu_config._placement(snapshot, units, quantity);
BEGIN
    PERFORM gpu_config._warn_of_gaps(snapshot);
    PERFORM gpu_config._warn_of_units(units, family, placed IS NULL);
    IF placed IS NOT NULL THEN
        PERFORM gpu_config._warn_of_unplaced_segments(snapshot, units, placed);
        -- A share is at most nine tenths.
        units := ARRAY(SELECT u FROM unnest(units) u WHERE is_claimed OR used_bytes > total_bytes / 10);
        IF cardinality(units) > 0 THEN
            PERFORM gpu_config._warn_of_full_units(units, placed);
        END IF;
    END IF;
    RETURN gpu_config._placement_table(quoted_name, family, placed);
END $$;

CREATE OR REPLACE FUNCTION gpu_config.place_segments(
    output_table text, devices_per_segment numeric DEFAULT NULL, family text DEFAULT 'nvidia')
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    plan pg_catalog.record;
    answers gpu_config._answer[];
BEGIN
    plan := gpu_config._plan_placement(output_table, devices_per_segment, family, pg_catalog.current_schema());
    EXECUTE plan.query INTO answers;
    EXECUTE gpu_config._placement_statement(plan.quoted_name, devices_per_segment, plan.family_name, answers);
END $$;
COMMENT ON FUNCTION gpu_config.place_segments(text, numeric, text) IS
'Creates a table of the primary segments that get a device, and of their devices. It reserves nothing.';
