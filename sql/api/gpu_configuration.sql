-- MADlib's function. It lives in the extension's own schema, so that madlib.gpu_configuration works.

-- Checks the arguments, and gives the query that probes.
CREATE FUNCTION gpu_config._plan_listing(output_table text, source text, callers_schema name,
    OUT quoted_name text, OUT query text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    quoted_name := gpu_config._new_table_name(output_table, callers_schema);
    IF coalesce(gpu_config._normalize(source), '') = '' THEN
        source := 'tensorflow';
    END IF;
    query := gpu_config._answers_query(gpu_config._source_name(source, 'source'));
END $$;

CREATE FUNCTION gpu_config._listing_statement(quoted_name text, answers gpu_config._answer[]) RETURNS text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    snapshot gpu_config._host_report[] := gpu_config._snapshot_for_table(answers);
    lines json;
BEGIN
    PERFORM gpu_config._warn(snapshot, NULL);
    SELECT coalesce(json_agg(line), '[]') INTO lines
    FROM (SELECT hostname, jsonb_array_elements_text(report -> 'descriptions') AS gpu_descr FROM unnest(snapshot)) line;
    -- A literal, because Greenplum cannot run CREATE TABLE AS with parameters.
    RETURN gpu_config._create_table_statement(quoted_name, format(
        'SELECT * FROM pg_catalog.json_to_recordset(%L) AS line (hostname pg_catalog.text, gpu_descr pg_catalog.text)',
        lines), false);
END $$;

CREATE OR REPLACE FUNCTION @extschema@.gpu_configuration(output_table text, source text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    plan pg_catalog.record;
    answers gpu_config._answer[];
BEGIN
    plan := gpu_config._plan_listing(output_table, source, pg_catalog.current_schema());
    EXECUTE plan.query INTO answers;
    EXECUTE gpu_config._listing_statement(plan.quoted_name, answers);
END $$;
COMMENT ON FUNCTION @extschema@.gpu_configuration(text, text) IS
'Creates a table (hostname, gpu_descr) with a row for each working device of each host.';

CREATE OR REPLACE FUNCTION @extschema@.gpu_configuration() RETURNS text
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
SELECT format($help$gpu_configuration(output_table text, source text DEFAULT NULL)

Creates output_table (hostname text, gpu_descr text), with a row for each working
device of each host. A host or device left out for a fault raises a WARNING.

source:
  tensorflow (default)  device: 0, name: ..., pci bus id: ..., compute capability: ...
  nvidia, cuda, gpu     the lines of nvidia-smi -L
  nvml, nvidia-smi      the same, through that back end alone
  amd, rocm             AMD's devices
  another family        %s
  all                   every family
  auto                  the first family that a host has, or else its CPU
  cpu, none             the CPU; no rows

Example:
  SELECT gpu_configuration('host_gpu_mapping');
  SELECT * FROM host_gpu_mapping ORDER BY hostname, gpu_descr;

See also the views gpu_config.devices, gpu_config.hosts and gpu_config.problems.$help$,
    string_agg(name, ', ')) FROM gpu_config._sources() WHERE variable IS NOT NULL AND name NOT IN ('nvidia', 'amd')
$$;
COMMENT ON FUNCTION @extschema@.gpu_configuration() IS 'Returns the help text.';
