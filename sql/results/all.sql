CREATE FUNCTION gpu_config._results_of_probes(snapshot gpu_config._host_report[]) RETURNS gpu_config._result[]
LANGUAGE sql STABLE AS $$
SELECT array_agg(ROW(hostname, p ->> 'uuid', p ->> 'pci_bus_id', p ->> 'check_id', p ->> 'severity', p ->> 'effect',
                     'failed', p ->> 'observed', p ->> 'detail', p ->> 'hint')::gpu_config._result)
FROM (SELECT hostname, jsonb_array_elements(report -> 'problems') AS p FROM gpu_config._each_host(snapshot)) listed
$$;

-- One query for each kind, as Greenplum divides statement_mem among the steps of a plan. Those that always run give
-- arrays: to plan a query that names the snapshot, PL/pgSQL copies it several times, and for an assignment it does not.
CREATE FUNCTION gpu_config._verdicts(snapshot gpu_config._host_report[]) RETURNS gpu_config._verdict[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    verdicts gpu_config._verdict[] := '{}';
    traits gpu_config._trait[];
    host gpu_config._host_report;
    has_uuids boolean := false;
    has_host_names boolean := false;
    has_mirrors boolean := false;
BEGIN
    FOREACH host IN ARRAY snapshot LOOP
        has_uuids := has_uuids OR (host.report #> '{policy,uuid_entries}') <> '[]';
        has_host_names := has_host_names OR (host.report #> '{policy,named_hosts}') <> '[]';
        has_mirrors := has_mirrors OR strpos(host.role, 'mirror') > 0;
    END LOOP;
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
        traits := gpu_config._traits(snapshot);
        verdicts := verdicts || ARRAY(SELECT gpu_config._differences(traits));
        verdicts := verdicts || gpu_config._device_counts(snapshot);
    END IF;
    RETURN verdicts;
END $$;

CREATE FUNCTION gpu_config._results(snapshot gpu_config._host_report[], with_passed boolean)
RETURNS gpu_config._result[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    results gpu_config._result[] := coalesce(gpu_config._results_of_probes(snapshot), '{}');
    verdicts gpu_config._verdict[] := gpu_config._verdicts(snapshot);
BEGIN
    verdicts := ARRAY(SELECT v FROM unnest(verdicts) v WHERE has_failed OR with_passed);
    IF verdicts <> '{}' THEN
        results := results || gpu_config._results_of_verdicts(verdicts, snapshot);
    END IF;
    RETURN results;
END $$;
