CREATE TYPE gpu_config._fence AS (
    hostname text, uuid text, pci_bus_id text, entry text, state text, in_use boolean, extra jsonb);

-- Those that count on a host.
CREATE FUNCTION gpu_config._fences(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._fence
LANGUAGE sql STABLE AS $$
SELECT hostname, f ->> 'uuid', f ->> 'pci_bus_id', f ->> 'entry', f ->> 'state', (f ->> 'in_use')::boolean,
       CASE WHEN (f -> 'fenced_at') = 'null' THEN '{}'
            WHEN has_table_privilege('gpu_config.holders', 'SELECT') AND (f -> 'fenced_by') <> 'null'
                THEN json_build_object('reason', f -> 'reason', 'fenced_at', f -> 'fenced_at', 'fenced_by', f -> 'fenced_by')
            ELSE json_build_object('reason', f -> 'reason', 'fenced_at', f -> 'fenced_at') END::jsonb
FROM (SELECT hostname, jsonb_array_elements(report #> '{policy,fences}') AS f FROM unnest(snapshot)) listed
$$;

CREATE FUNCTION gpu_config._fences_view(snapshot gpu_config._host_report[]) RETURNS SETOF gpu_config._fence
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    fences gpu_config._fence[] := ARRAY(SELECT f FROM gpu_config._fences(snapshot) f);
    is_any_host_unknown boolean := EXISTS (SELECT 1 FROM unnest(snapshot) WHERE gpu_config._is_unread(report));
BEGIN
    PERFORM gpu_config._warn_of_gaps(snapshot);
    RETURN QUERY SELECT * FROM unnest(fences);
    -- The entries that no host has taken for its own.
    RETURN QUERY
    SELECT NULL::text, substring(entry FROM '^[^:=@]{16,}'), NULL::text, entry,
           CASE WHEN NOT is_any_host_unknown THEN 'absent' END, NULL::boolean, '{}'::jsonb
    FROM (SELECT jsonb_array_elements_text(report #> '{policy,excluded_entries}') AS entry FROM unnest(snapshot)
          EXCEPT SELECT f.entry FROM unnest(fences) f) unmatched;
END $$;

CREATE OR REPLACE VIEW gpu_config.fences AS
SELECT (fence).* FROM (SELECT gpu_config._fences_view(snapshot) AS fence FROM gpu_config._authors_snapshot) listed;
COMMENT ON VIEW gpu_config.fences IS
'One row for each fence: whether its card is present, lost, absent or replaced, and in use.';
