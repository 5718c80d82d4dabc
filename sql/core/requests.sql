-- A request is one way of running gpu-probe, and _requests() lists them. Its "argument" follows "gpu-probe report".
-- Greenplum fixes a command when its table is made, so the engine supplies one relation for each.

CREATE FUNCTION gpu_config._probe_relation(request text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT '_probe_' || replace(request, '-', '_')
$$;

-- A row of such a relation. ../engines/README.md has the meaning.
CREATE TYPE gpu_config._answer AS (node_id int, failure text, output text, remedy text);

-- A FROM item with each of a request's answers as its column "answer". Greenplum takes an external table for a million
-- rows, which a resource queue with max_cost refuses. No cluster has more nodes than this LIMIT.
CREATE FUNCTION gpu_config._answers_from(request text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT '(SELECT ROW(node_id, failure, output, remedy)::gpu_config._answer AS answer FROM gpu_config.'
       || quote_ident(gpu_config._probe_relation(request)) || ' LIMIT 32767) answers'
$$;

-- One GRANT on a function that tests devices must be enough, and the table must be the caller's. So the views that run
-- the test are everyone's, and refuse those who lack that grant. Greenplum calls a stable function while it plans, so
-- the refusal comes before any segment starts.
CREATE FUNCTION gpu_config._may_run(name text, argument_types text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT pg_catalog.has_function_privilege(pg_catalog.format('gpu_config.%s(%s)', name, argument_types), 'EXECUTE') THEN
        RAISE insufficient_privilege USING MESSAGE = pg_catalog.format('permission denied for function %s', name),
            HINT = pg_catalog.format('A superuser can GRANT EXECUTE ON FUNCTION gpu_config.%s(%s).', name,
                                     pg_catalog.replace(argument_types, 'pg_catalog.', ''));
    END IF;
    RETURN true;
END $$;
