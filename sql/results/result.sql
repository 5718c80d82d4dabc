-- A "result" is one check's outcome on a device or host. These are the results that a probe has called problems, and
-- those that only the SQL can give. The views "problems" and "checks", and "verify", all work from the same ones.

CREATE TYPE gpu_config._result AS (
    hostname text, uuid text, pci_bus_id text, check_id text, severity text, effect text, outcome text,
    observed text, detail text, hint text);

-- What a rule that needs several hosts answers for one of them.
CREATE TYPE gpu_config._verdict AS (check_id text, hostname text, has_failed boolean, observed text);

-- The severity, effect and hint are those of gpu-probe's table. Each host's own settings say what it accepts.
CREATE FUNCTION gpu_config._results_of_verdicts(verdicts gpu_config._verdict[], snapshot gpu_config._host_report[])
RETURNS gpu_config._result[] LANGUAGE sql STABLE AS $$
WITH judged AS (
    SELECT v.*, gpu_config._check_named(check_id) AS c, accepted ? check_id AS is_accepted
    FROM unnest(verdicts) v
    JOIN (SELECT hostname, report #> '{policy,accepted_checks}' AS accepted
          FROM gpu_config._each_host(snapshot) OFFSET 0) host USING (hostname)
)
SELECT array_agg(ROW(hostname, NULL, NULL, check_id, c ->> 'severity', c ->> 'effect',
                     CASE WHEN NOT has_failed THEN 'passed' WHEN is_accepted THEN 'accepted' ELSE 'failed' END,
                     observed, observed, c ->> 'hint')::gpu_config._result)
FROM judged
$$;
