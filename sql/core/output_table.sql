-- For the functions that write a table. Each works in three steps: an inner function checks the
-- arguments, the public one runs the query that probes, and a second inner one words the CREATE TABLE.

-- The parts of a name, as SQL reads them. (parse_ident came with PostgreSQL 9.6.)
CREATE FUNCTION gpu_config._name_parts(typed text) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    blanks constant text := E'[ \t\r\n\f]*';
    part constant text := E'"(?:[^"]|"")+"|(?:[A-Za-z_]|[^\\x01-\\x7f])(?:[A-Za-z0-9_$]|[^\\x01-\\x7f])*';
    example constant text := 'Give a name such as host_gpu_mapping, my_schema.gpus or "My GPUs".';
    parts text[];
BEGIN
    IF coalesce(gpu_config._normalize(typed), '') IN ('', 'null') THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the output table''s name is null or empty', HINT = example;
    ELSIF octet_length(typed) <= 1000 THEN
        IF typed !~ format(E'^%1$s(?:%2$s)(?:%1$s\\.%1$s(?:%2$s)){0,2}%1$s$', blanks, part) THEN
            RAISE invalid_name USING MESSAGE = format('invalid table name "%s"', typed), HINT = example;
        END IF;
        parts := ARRAY(
            SELECT CASE WHEN left(m[1], 1) = '"' THEN replace(substr(m[1], 2, length(m[1]) - 2), '""', '"')
                        ELSE gpu_config._normalize(m[1]) END
            FROM regexp_matches(typed, part, 'g') m);
    END IF;
    IF parts IS NULL OR EXISTS (SELECT 1 FROM unnest(parts) p WHERE octet_length(p) > 63) THEN
        RAISE name_too_long USING
            MESSAGE = format('table name "%s" is too long', left(typed, 100)), HINT = 'Keep each part to 63 bytes.';
    END IF;
    RETURN parts;
END $$;

-- The quoted, qualified name of a table that the caller can create.
CREATE FUNCTION gpu_config._new_table_name(typed text, callers_schema name) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := gpu_config._name_parts(typed);
    table_name name := parts[cardinality(parts)];
    schema_name name := coalesce(parts[cardinality(parts) - 1], callers_schema::text);
    namespace oid := (SELECT oid FROM pg_namespace WHERE nspname = schema_name);
    is_temporary boolean := schema_name = 'pg_temp' OR coalesce(namespace = pg_my_temp_schema(), false);
BEGIN
    IF cardinality(parts) = 3 AND parts[1] <> current_database() THEN
        RAISE invalid_name USING
            MESSAGE = format('invalid table name "%s": this is not database "%s"', typed, parts[1]),
            HINT = 'Give a table''s name, or a schema''s and a table''s.';
    ELSIF is_temporary THEN
        schema_name := 'pg_temp';
        namespace := pg_my_temp_schema();
    ELSIF namespace IS NULL THEN
        RAISE invalid_schema_name USING
            MESSAGE = coalesce('schema "' || schema_name || '" does not exist',
                               'no schema has been selected to create in'),
            HINT = 'Create the schema, or name one that exists.';
    END IF;

    IF EXISTS (SELECT 1 FROM pg_class WHERE relnamespace = namespace AND relname = table_name)
       OR EXISTS (SELECT 1 FROM pg_type WHERE typnamespace = namespace AND typname = table_name AND typelem = 0)
    THEN
        RAISE duplicate_table USING
            MESSAGE = format('"%s" already exists in schema "%s"', table_name, schema_name),
            HINT = 'Drop it first, or choose another name.';
    ELSIF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = 'cannot create a table in a read-only transaction', HINT = 'Read gpu_config.devices instead.';
    ELSIF NOT (CASE WHEN is_temporary THEN has_database_privilege(current_database(), 'TEMPORARY')
                    ELSE has_schema_privilege(namespace, 'CREATE') END) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied to create a table in schema "%s"', schema_name),
            HINT = 'Name a schema in which you may create tables, or read gpu_config.devices instead.';
    END IF;
    RETURN format('%I.%I', schema_name, table_name);
END $$;

CREATE FUNCTION gpu_config._answers_query(request text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN 'SELECT pg_catalog.array_agg(answer) FROM ' || gpu_config._answers_from(request);
END $$;

CREATE FUNCTION gpu_config._snapshot_for_table(answers gpu_config._answer[]) RETURNS gpu_config._host_report[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    nodes json := (SELECT json_agg(n) FROM gpu_config._nodes n);
    snapshot gpu_config._host_report[] := gpu_config._assemble_snapshot(nodes, answers);
BEGIN
    PERFORM gpu_config._refuse_bad_settings(snapshot);
    RETURN snapshot;
END $$;
