CREATE TYPE gpu_config._host_row AS (
    hostname text, address text, role text, status text, detail text, segments integer, devices integer,
    devices_in_use numeric, devices_unhealthy integer, mode text, driver_version text, cpu text, memory_bytes bigint,
    probed_at timestamptz, probe_ms integer);

CREATE FUNCTION gpu_config._host_row_of(host gpu_config._host_report) RETURNS gpu_config._host_row
LANGUAGE plpgsql STABLE AS $$
DECLARE
    report jsonb := host.report;
    counts jsonb := host.report -> 'counts';
    allowed integer := counts ->> 'listed_and_allowed';
    was_read boolean := gpu_config._was_read(host.report ->> 'status');
    result gpu_config._host_row;
BEGIN
    result.hostname := host.hostname;
    result.address := host.address;
    result.role := host.role;
    result.status := report ->> 'status';
    result.segments := (SELECT count(*) FROM jsonb_array_elements(host.nodes) n WHERE (n -> 'takes_work') = 'true');
    result.cpu := report ->> 'cpu';
    result.memory_bytes := report ->> 'memory_bytes';
    result.probed_at := report ->> 'probed_at';
    result.probe_ms := report ->> 'probe_ms';

    IF result.status = 'no_devices' THEN
        result.detail := 'no accelerator was found. If one should be there, look for it with lspci.';
    ELSIF result.status = 'not_probed' AND NOT gpu_config._is_unread(report) THEN
        result.detail := 'no primary segment runs on this host. Run gpu-probe there to see its devices.';
    ELSIF result.status <> 'ok' THEN
        result.detail := (SELECT string_agg((p ->> 'detail') || '. ' || (p ->> 'hint'), ' ')
                          FROM jsonb_array_elements(report -> 'problems') p);
    END IF;

    IF jsonb_array_length(report -> 'drivers') = 1 THEN
        result.driver_version := report #>> '{drivers,0,version}';
    ELSE
        result.driver_version := (SELECT string_agg((d ->> 'family') || ' ' || (d ->> 'version'), ', ')
                                  FROM jsonb_array_elements(report -> 'drivers') d);
    END IF;

    -- On a host that could not be read, a count of 0 would only mean "not known".
    IF was_read OR (counts -> 'listed') <> '0' THEN
        result.devices := counts ->> 'listed';
        result.devices_unhealthy := counts ->> 'unhealthy';
    END IF;
    IF was_read OR (counts -> 'answering') <> '0' THEN
        result.devices_in_use := gpu_config._trim_scale(round((counts ->> 'held')::numeric, 2));
        result.mode := CASE WHEN allowed = 0 THEN 'none'
                            WHEN result.segments > allowed OR (counts -> 'has_partitions') = 'true' THEN 'share'
                            WHEN (report -> 'has_fabric') = 'true' THEN 'topology'
                            ELSE 'exclusive' END;
    END IF;
    RETURN result;
END $$;

CREATE FUNCTION gpu_config._host_rows(snapshot gpu_config._host_report[]) RETURNS gpu_config._host_row[]
LANGUAGE sql STABLE AS $$
SELECT ARRAY(SELECT gpu_config._host_row_of(host) FROM unnest(snapshot) host)
$$;

CREATE FUNCTION gpu_config._hosts_view(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._host_row
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    hosts gpu_config._host_row[] := gpu_config._host_rows(snapshot);
BEGIN
    RETURN QUERY SELECT * FROM unnest(hosts);
END $$;

CREATE OR REPLACE VIEW gpu_config.hosts AS
SELECT (host).* FROM (SELECT gpu_config._hosts_view(snapshot) AS host FROM gpu_config._status_snapshot) listed;
COMMENT ON VIEW gpu_config.hosts IS 'One row for each host, also one that could not be read. Unknown is NULL.';
