CREATE FUNCTION gpu_config._results_of_probes(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._result
LANGUAGE sql STABLE AS $$
SELECT hostname, p ->> 'uuid', p ->> 'pci_bus_id', p ->> 'check_id', p ->> 'severity', p ->> 'effect', 'failed'::text,
       p ->> 'observed', p ->> 'detail', p ->> 'hint'
FROM (SELECT hostname, jsonb_array_elements(report -> 'problems') AS p FROM unnest(snapshot)) listed
$$;

-- One query for each kind, as Greenplum divides statement_mem among the steps of a plan.
CREATE FUNCTION gpu_config._verdicts(snapshot gpu_config._host_report[]) RETURNS gpu_config._verdict[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    verdicts gpu_config._verdict[] := '{}';
    traits gpu_config._trait[];
    has_uuids boolean;
    has_host_names boolean;
    has_mirrors boolean;
BEGIN
    SELECT bool_or((report #> '{policy,uuid_entries}') <> '[]'), bool_or((report #> '{policy,named_hosts}') <> '[]'),
           bool_or(strpos(role, 'mirror') > 0)
    INTO has_uuids, has_host_names, has_mirrors FROM unnest(snapshot);
    IF has_uuids THEN
        verdicts := verdicts || ARRAY(SELECT gpu_config._missing_uuids(snapshot));
    END IF;
    IF has_host_names THEN
        verdicts := verdicts || ARRAY(SELECT gpu_config._missing_hosts(snapshot));
    END IF;
    IF has_mirrors THEN
        verdicts := verdicts || ARRAY(SELECT gpu_config._exposed_primaries(snapshot));
    END IF;
    IF cardinality(snapshot) > 1 THEN
        traits := ARRAY(SELECT t FROM gpu_config._traits(snapshot) t);
        verdicts := verdicts || ARRAY(SELECT v FROM gpu_config._differences(traits) v);
        verdicts := verdicts || ARRAY(SELECT v FROM gpu_config._device_counts(snapshot) v);
    END IF;
    RETURN verdicts;
END $$;

CREATE FUNCTION gpu_config._results(snapshot gpu_config._host_report[], with_passed boolean)
RETURNS gpu_config._result[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    results gpu_config._result[] := '{}';
    verdicts gpu_config._verdict[] := gpu_config._verdicts(snapshot);
BEGIN
    results := results || ARRAY(SELECT gpu_config._results_of_probes(snapshot));
    verdicts := ARRAY(SELECT v FROM unnest(verdicts) v WHERE has_failed OR with_passed);
    IF verdicts <> '{}' THEN
        results := results || ARRAY(SELECT gpu_config._results_of_verdicts(verdicts, snapshot));
    END IF;
    RETURN results;
END $$;
