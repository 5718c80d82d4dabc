-- Turns what one host answered into a report, whatever it answered.

-- 535.104.05 as {535,104,5}. Trailing zeros go, so that 535 equals 535.0.
CREATE FUNCTION gpu_config._version(written text) RETURNS numeric[] LANGUAGE sql IMMUTABLE AS $$
SELECT string_to_array(regexp_replace(substring(written FROM '^[0-9]+(?:[.][0-9]+)*'), '([.]0+)+$', ''), '.')::numeric[]
$$;

-- A probe that is older than this SQL lacks some of its checks, and may not know the host's fences.
CREATE FUNCTION gpu_config._is_too_old(version text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF version = gpu_config._own_version() THEN
        RETURN false;
    END IF;
    RETURN coalesce(gpu_config._version(left(version, 100)), '{}') < gpu_config._version(gpu_config._own_version());
END $$;

-- So that no host passes for lack of a key.
CREATE FUNCTION gpu_config._is_whole(report jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
SELECT report @> '{"drivers": [], "devices": [], "descriptions": [], "links": [], "processes": [], "problems": []}'
       AND coalesce(gpu_config._is_host_status(report ->> 'status'), false)
       AND ((report ->> 'status') IN ('ok', 'no_devices') OR (report -> 'problems') <> '[]')
$$;

-- "failure" is what the engine saw in place of a report. Nothing here may raise an error.
CREATE FUNCTION gpu_config._parse_report(output text, failure text, remedy text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    their_format text := substring(left(output, 30) FROM '^[{]"format":([0-9]+)');
    cause text;
    report jsonb;
BEGIN
    IF their_format IS NULL THEN
        cause := 'gpu-probe gave no report: ' || coalesce(failure, 'no segment of the host answered');
    ELSIF their_format <> gpu_config._report_format()::text THEN
        cause := format('gpu-probe %s writes report format %s, and this extension reads format %s',
                        substring(output FROM '"probe_version":"([^"]*)"'), their_format, gpu_config._report_format());
    ELSIF NOT gpu_config._is_json_object(output) OR gpu_config._has_bad_escape(output) THEN
        cause := 'gpu-probe gave no report: its output is ' || CASE right(output, 2) WHEN ']}' THEN 'malformed' ELSE 'cut short' END;
    ELSE
        -- JSON takes an escape beyond ASCII only in a UTF8 database.
        IF getdatabaseencoding() <> 'UTF8' THEN
            output := regexp_replace(output, E'\\\\u(?!00[0-7])[0-9a-f]{4}', '?', 'g');
        END IF;
        report := output::jsonb;
        IF NOT gpu_config._is_whole(report) THEN
            cause := 'gpu-probe gave no report: its output lacks a part of one';
        ELSIF gpu_config._is_too_old(report ->> 'probe_version') THEN
            cause := format('gpu-probe %s is too old for gpu_config %s', report ->> 'probe_version', gpu_config._own_version());
        ELSE
            RETURN report;
        END IF;
    END IF;
    RETURN gpu_config._failed_report(cause, coalesce(
        remedy, 'Install the new files of gpu_config on this host. Every host needs the same version.'));
END $$;

-- Whether a host should have been read, and could not be.
CREATE FUNCTION gpu_config._is_unread(report jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
SELECT NOT gpu_config._was_read(report ->> 'status') AND (report -> 'problems') <> '[]'
$$;

-- For a host with no node to run the probe. That is a fault unless the host is meant to hold only mirrors.
CREATE FUNCTION gpu_config._absent_report(is_down boolean, has_failed_over boolean) RETURNS jsonb
LANGUAGE sql STABLE AS $$
SELECT CASE WHEN is_down THEN gpu_config._host_down_report()
            WHEN has_failed_over THEN gpu_config._host_failed_over_report()
            ELSE gpu_config._unprobed_report() END
$$;
