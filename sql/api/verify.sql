-- One query for each kind of failure, as Greenplum divides statement_mem among the steps of a plan.
CREATE FUNCTION gpu_config._verify(snapshot gpu_config._host_report[], wanted gpu_config._demands, is_strict boolean)
RETURNS text LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    named text[];
    checked gpu_config._host_report[] := snapshot;
    tallies gpu_config._tally[];
    describes_devices boolean := coalesce(wanted.model, wanted.min_memory_gib::text, wanted.min_driver) IS NOT NULL;
    results gpu_config._result[];
    failures text[] := '{}';
BEGIN
    IF wanted.hosts IS NOT NULL THEN
        named := gpu_config._resolve_hosts(wanted.hosts, gpu_config._local_hostname(snapshot));
        checked := gpu_config._filter_hosts(snapshot, named);
        failures := failures || ARRAY(
            SELECT gpu_config._failure(name, 'is not a host of this cluster', 'gpu_config.hosts has their names.')
            FROM unnest(gpu_config._unknown_hosts(named, ARRAY(SELECT hostname FROM unnest(snapshot)))) name);
    END IF;
    tallies := ARRAY(SELECT t FROM gpu_config._tallies(checked) t);
    failures := failures || ARRAY(SELECT gpu_config._unread_and_short_failures(checked));
    failures := failures || ARRAY(SELECT gpu_config._fault_failures(checked));
    failures := failures || ARRAY(SELECT gpu_config._count_failures(tallies, wanted));
    IF describes_devices THEN
        failures := failures || ARRAY(SELECT gpu_config._demand_failures(checked, wanted));
    END IF;
    IF describes_devices OR is_strict THEN
        failures := failures || ARRAY(SELECT gpu_config._empty_failure(tallies));
    END IF;
    IF is_strict THEN
        results := gpu_config._results(snapshot, false);
        failures := failures || ARRAY(SELECT gpu_config._warning_failures(results, tallies));
        failures := failures || ARRAY(SELECT gpu_config._artificial_failures(checked));
    END IF;

    IF failures <> '{}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('verification failed with %s %s', cardinality(failures),
                             CASE cardinality(failures) WHEN 1 THEN 'failure' ELSE 'failures' END),
            DETAIL = (SELECT string_agg(failure, chr(10) ORDER BY failure COLLATE "C") FROM unnest(failures) failure),
            HINT = 'Follow each remedy. gpu_config.fence takes a card out of use, and '
                   'gpu_config.accepted_problems accepts a problem that is meant.';
    END IF;
    RETURN (SELECT format('verified: hosts %s, devices %s', count(*), coalesce(
                       sum(working) FILTER (WHERE hostname NOT IN (SELECT gpu_config._second_names(checked))), 0))
            FROM unnest(tallies) WHERE status <> 'not_probed');
END $$;

CREATE OR REPLACE FUNCTION gpu_config.verify(devices_per_host integer DEFAULT NULL, model text DEFAULT NULL,
    min_memory_gib numeric DEFAULT NULL, min_driver text DEFAULT NULL, hosts text[] DEFAULT NULL) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    wanted gpu_config._demands;
    hosts_now gpu_config._host_report[];
BEGIN
    wanted := ROW(devices_per_host, model, min_memory_gib, min_driver, hosts);
    PERFORM gpu_config._check_demands(wanted);
    SELECT snapshot INTO hosts_now FROM gpu_config._status_snapshot;
    RETURN gpu_config._verify(hosts_now, wanted, false);
END $$;
COMMENT ON FUNCTION gpu_config.verify(integer, text, numeric, text, text[]) IS
'Raises one error that lists every way in which the hosts fall short of what is asked, or could not be read.';

CREATE OR REPLACE FUNCTION gpu_config.verify_strict(devices_per_host integer DEFAULT NULL, model text DEFAULT NULL,
    min_memory_gib numeric DEFAULT NULL, min_driver text DEFAULT NULL, hosts text[] DEFAULT NULL) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    wanted gpu_config._demands;
    hosts_now gpu_config._host_report[];
BEGIN
    wanted := ROW(devices_per_host, model, min_memory_gib, min_driver, hosts);
    PERFORM gpu_config._check_demands(wanted);
    SELECT snapshot INTO hosts_now FROM gpu_config._status_snapshot;
    RETURN gpu_config._verify(hosts_now, wanted, true);
END $$;
COMMENT ON FUNCTION gpu_config.verify_strict(integer, text, numeric, text, text[]) IS
'As verify, but also fails on every warning, every unknown outcome, artificial devices and no device at all.';
