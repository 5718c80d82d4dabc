-- Greenplum and Cloudberry: no module. An external table runs gpu-probe once on each segment host.

-- A table's command is fixed, so each request has a table. Its settings come from the segment's
-- configuration file, where no SET can reach. Any failure of the command would fail the whole
-- query, so it always succeeds, with one line of ASCII that lacks COPY's end marker, \.
DO $do$
DECLARE
    command constant text := $command$
output=$("${GPHOME:+$GPHOME/bin/}gpu-probe" report --config "$GP_SEG_PG_CONF" --data-dir "$GP_SEG_DATADIR" @ARGUMENT@ 2>&1 </dev/null)
status=$?
LC_ALL=C
case $status:$output in
*[!\ -~]* | *\\.*) ;;
[012]':{"format":'[0-9]*'}') printf '%s\t\t%s\n' "$GP_SEGMENT_ID" "$output"; exit 0 ;;
esac
said=$(printf '%.300s' "$output" | LC_ALL=C tr -c ' -[]-~' ' ')
printf '%s\texit status %s%s\t\n' "$GP_SEGMENT_ID" "$status" "${said:+: $said}"
$command$;
    request text;
    argument text;
BEGIN
    FOR request, argument IN SELECT * FROM gpu_config._requests() LOOP
        EXECUTE format(
            $sql$CREATE EXTERNAL WEB TABLE %s (content int, failure text, output text) EXECUTE %L ON HOST
                 FORMAT 'TEXT' (ESCAPE 'OFF' NULL '')$sql$,
            gpu_config._probe_name(request),
            replace(command, '@ARGUMENT@', argument));
    END LOOP;
END $do$;

-- Empty on the segments: read it only on the coordinator, or in an uncorrelated scalar subquery.
CREATE VIEW gpu_config._segments AS
SELECT dbid::int, content::int,
       CASE WHEN content < 0 THEN CASE role WHEN 'p' THEN 'coordinator' ELSE 'standby' END
            ELSE CASE role WHEN 'p' THEN 'primary' ELSE 'mirror' END END AS role,
       hostname, address, port, role = 'p' AND content >= 0 AS is_worker
FROM gp_segment_configuration;

-- A session's helper processes on the coordinator share its sess_id, and start after it.
CREATE VIEW gpu_config._sessions AS
SELECT DISTINCT ON (sess_id) sess_id AS id, datname::text, usename::text, state, query
FROM pg_stat_activity WHERE datname IS NOT NULL ORDER BY sess_id, backend_start;

-- The key of a process's "backend" that matches _sessions.id.
CREATE FUNCTION gpu_config._session_key() RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'session'::text $$;

-- A pattern for format(), which takes a table's name and a query.
CREATE FUNCTION gpu_config._create_table() RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT 'CREATE TABLE %s WITH (appendonly = false) AS %s DISTRIBUTED BY (hostname)'::text
$$;
