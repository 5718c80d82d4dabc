-- The script of CREATE EXTENSION gpu_history VERSION '0.3.0'. It makes only what a dump of that release needs: the tables
-- that it fills, and the public objects, on which users' views and grants hang. It takes no samples.

\ir ../../prelude.sql
\ir ../../schema.sql
\ir ../../guard.sql

CREATE TYPE gpu_history._sample AS (taken timestamptz, hostname text, uuid text, pci_bus_id text, numbers float8[]);
CREATE TYPE gpu_history._usage AS (
    hour timestamptz, observed_seconds float8, held_seconds float8, idle_held_seconds float8,
    measured_seconds float8, busy_seconds float8,
    peak_memory_bytes bigint, energy_joules float8, hostname text, uuid text, pci_bus_id text);
CREATE TYPE gpu_history._role_usage AS (
    hour timestamptz, device_seconds float8, idle_held_seconds float8, peak_memory_bytes bigint,
    hostname text, uuid text, usename text, datname text, application_name text, os_user text);
CREATE TYPE gpu_history._incident AS (
    cleared_at timestamptz, first_seen timestamptz, last_seen timestamptz,
    hostname text, uuid text, pci_bus_id text, serial text, check_id text, severity text, detail text);
CREATE TYPE gpu_history._rise AS (taken timestamptz, amount float8, hostname text, card text, name text);
CREATE TYPE gpu_history._card AS (
    card text, uuid text, serial text, model text, hostname text, pci_bus_id text, first_seen timestamptz, last_seen timestamptz);
CREATE TYPE gpu_history._device AS (
    card text, hostname text, uuid text, pci_bus_id text, serial text, model text,
    is_held boolean, utilization float8, memory_bytes bigint, energy_joules float8, energy_since timestamptz);
CREATE TYPE gpu_history._holder AS (
    card text, usename text, datname text, application_name text, os_user text, memory_bytes bigint);
CREATE TYPE gpu_history._counter AS (
    card text, hostname text, uuid text, name text, value float8, since timestamptz, taken timestamptz);
CREATE TYPE gpu_history._slot AS (ring text, slot int, oldest timestamptz, newest timestamptz, is_current boolean);
CREATE TYPE gpu_history._state AS (
    id bigint, taken timestamptz,
    samples_since timestamptz, summaries_since timestamptz,
    slots gpu_history._slot[], devices gpu_history._device[], holders gpu_history._holder[],
    counters gpu_history._counter[], cards gpu_history._card[],
    usage gpu_history._usage[], role_usage gpu_history._role_usage[], incidents gpu_history._incident[]);

DO $$
DECLARE
    kind text;
    tables text[];
BEGIN
    FOREACH kind IN ARRAY '{_state,_sample,_rise,_usage,_role_usage,_incident}'::text[] LOOP
        tables := ARRAY(SELECT format('gpu_history.%s_%s', kind, number) FROM generate_series(0, 7) number);
        FOR place IN 1 .. cardinality(tables) LOOP
            EXECUTE format('CREATE TABLE %s (LIKE gpu_history.%s)', tables[place], kind);
            PERFORM pg_extension_config_dump(tables[place]::regclass, '');
        END LOOP;
        EXECUTE format('CREATE VIEW gpu_history.%s_rows AS TABLE %s', kind, array_to_string(tables, ' UNION ALL TABLE '));
    END LOOP;
END $$;

CREATE TABLE gpu_history._retention (samples interval, summaries interval);
SELECT pg_extension_config_dump('gpu_history._retention', '');

CREATE FUNCTION gpu_history._refuse() RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'this gpu_history only takes in a dump of 0.3.0',
        HINT = 'Once that is restored, run ALTER EXTENSION gpu_history UPDATE.';
END $$;

CREATE FUNCTION gpu_history.take_sample() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM gpu_history._refuse(); END';
CREATE FUNCTION gpu_history.set_retention(samples interval, summaries interval) RETURNS void
LANGUAGE plpgsql AS 'BEGIN PERFORM gpu_history._refuse(); END';

CREATE VIEW gpu_history.device_usage AS SELECT * FROM json_to_recordset(gpu_history._refuse()) AS columns (
    hour timestamptz, hostname text, uuid text, pci_bus_id text, observed_seconds numeric, held_seconds numeric,
    idle_held_seconds numeric, utilization_percent numeric, peak_memory_bytes bigint, energy_joules numeric, extra jsonb);
CREATE VIEW gpu_history.role_usage AS SELECT * FROM json_to_recordset(gpu_history._refuse()) AS columns (
    hour timestamptz, hostname text, uuid text, usename text, datname text, application_name text, os_user text,
    device_seconds numeric, idle_held_seconds numeric, peak_memory_bytes bigint, extra jsonb);
CREATE VIEW gpu_history.incidents AS SELECT * FROM json_to_recordset(gpu_history._refuse()) AS columns (
    hostname text, uuid text, pci_bus_id text, serial text, check_id text, severity text, first_seen timestamptz,
    last_seen timestamptz, cleared_at timestamptz, detail text, extra jsonb);
CREATE VIEW gpu_history.trends AS SELECT * FROM json_to_recordset(gpu_history._refuse()) AS columns (
    hostname text, uuid text, name text, last_hour numeric, last_day numeric, last_week numeric, is_rising boolean,
    hint text, extra jsonb);
CREATE VIEW gpu_history.cards AS SELECT * FROM json_to_recordset(gpu_history._refuse()) AS columns (
    uuid text, serial text, model text, hostname text, pci_bus_id text, first_seen timestamptz, last_seen timestamptz,
    extra jsonb);
CREATE VIEW gpu_history.samples AS SELECT * FROM json_to_recordset(gpu_history._refuse()) AS columns (
    taken timestamptz, hostname text, uuid text, name text, value float8, pci_bus_id text);

\ir ../../privileges.sql
