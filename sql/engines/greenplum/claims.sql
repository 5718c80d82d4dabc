-- Greenplum only: a session's claim on devices of all hosts. Each host keeps its own part in its book, and
-- probe/src/obey/claim.rs has its side of these steps.

\ir claim_steps.sql

-- The session's own processes on the segments.
CREATE VIEW gpu_config._own_processes AS
SELECT json_agg(process) AS processes FROM (
    SELECT gp_execution_segment() AS node_id, pid, extract(epoch FROM backend_start)::numeric AS started
    FROM gp_dist_random('pg_stat_activity') WHERE sess_id = current_setting('gp_session_id')::int) process;

CREATE DOMAIN gpu_config._claim_pass AS timestamptz CHECK (VALUE = statement_timestamp() AND has_function_privilege(
    'gpu_config.claim_segments(pg_catalog.text, numeric, interval, pg_catalog.text)', 'EXECUTE'));

-- Gives the statement that stores the claim's rows. It follows the rules of core/orders.sql.
CREATE FUNCTION gpu_config._reserve(pass gpu_config._claim_pass, quoted_name text, quantity numeric, wait interval, family text)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    own_processes pg_catalog.json;
    call gpu_config._claim_call;
    answers gpu_config._answer[];
BEGIN
    SELECT processes INTO own_processes FROM gpu_config._own_processes;
    call := gpu_config._begin_claim(pass, own_processes, quoted_name, quantity, wait, family);
    BEGIN
        WHILE call.orders IS NOT NULL LOOP
            answers := gpu_config._give_orders(call.orders);
            call := gpu_config._advance_claim(call, answers);
        END LOOP;
    -- Some hosts may have granted their part. A claim from before this call stays.
    EXCEPTION WHEN query_canceled OR OTHERS THEN
        PERFORM gpu_config._give_orders(gpu_config._release_orders(call, NOT call.has_tried_a_grant));
        RAISE;
    END;
    RETURN call.statement;
END $$;

CREATE FUNCTION gpu_config._table_to_create(output_table text, callers_schema name) RETURNS text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN RETURN gpu_config._new_table_name(output_table, callers_schema); END $$;

-- It is no definer's function, as the table must be the caller's.
CREATE OR REPLACE FUNCTION gpu_config.claim_segments(
    output_table text, devices_per_segment numeric DEFAULT NULL, wait interval DEFAULT '0', family text DEFAULT 'nvidia')
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    pass gpu_config._claim_pass := pg_catalog.statement_timestamp();
    quoted_name pg_catalog.text := gpu_config._table_to_create(output_table, pg_catalog.current_schema());
    statement pg_catalog.text;
BEGIN
    statement := gpu_config._reserve(pass, quoted_name, devices_per_segment, wait, family);
    EXECUTE statement;
    -- Only release_devices reads it, to tell a claim that has been lost from none.
    PERFORM pg_catalog.set_config('gpu_config.has_claimed', 'on', false);
END $$;
COMMENT ON FUNCTION gpu_config.claim_segments(text, numeric, interval, text) IS
'As place_segments, but holds the devices for this session, on all hosts or on none.';

CREATE FUNCTION gpu_config._begin_release(own_processes json) RETURNS gpu_config._claim_call
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    call gpu_config._claim_call;
BEGIN
    call := gpu_config._new_claim_call(own_processes);
    call.orders := gpu_config._claim_orders(call, '{"kind": "look_for_use"}', NULL);
    RETURN call;
END $$;

CREATE FUNCTION gpu_config._has_claimed() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN current_setting('gpu_config.has_claimed') = 'on';
EXCEPTION WHEN undefined_object THEN
    RETURN false;
END $$;

-- Says whether no host has a reason to keep the claim. It warns of each that has.
CREATE FUNCTION gpu_config._may_release(call gpu_config._claim_call, answers gpu_config._answer[]) RETURNS boolean
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    snapshot gpu_config._host_report[] := gpu_config._assemble_snapshot(call.nodes, answers);
    host gpu_config._host_report;
BEGIN
    FOREACH host IN ARRAY snapshot LOOP
        IF host.report ? 'reply' AND gpu_config._refusal(host.report) IS NOT NULL THEN
            RAISE WARNING 'the claim stays, as on host "%" %', host.hostname, host.report #>> '{reply,message}'
                USING HINT = host.report #>> '{reply,hint}';
            RETURN false;
        END IF;
    END LOOP;
    PERFORM gpu_config._warn_of_gaps(snapshot);
    IF NOT EXISTS (SELECT 1 FROM unnest(snapshot) WHERE (report #>> '{reply,message}') = 'unused') AND gpu_config._has_claimed() THEN
        RAISE WARNING 'this session''s claim had already ended with its processes on the segments, as it does after a failover'
            USING HINT = 'Drop the claim''s table and claim again, before you run more work.';
    END IF;
    RETURN true;
END $$;

-- By the rules of core/orders.sql.
CREATE OR REPLACE FUNCTION gpu_config.release_devices() RETURNS void LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    own_processes pg_catalog.json;
    call gpu_config._claim_call;
    answers gpu_config._answer[];
BEGIN
    SELECT processes INTO own_processes FROM gpu_config._own_processes;
    call := gpu_config._begin_release(own_processes);
    answers := gpu_config._give_orders(call.orders);
    IF gpu_config._may_release(call, answers) THEN
        answers := gpu_config._give_orders(gpu_config._release_orders(call, false));
        PERFORM gpu_config._require_release(call, answers), pg_catalog.set_config('gpu_config.has_claimed', 'off', false);
    END IF;
END $$;
COMMENT ON FUNCTION gpu_config.release_devices() IS 'Gives this session''s claim back, unless a process of it is still on a device.';

CREATE FUNCTION gpu_config._require_release(call gpu_config._claim_call, answers gpu_config._answer[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM gpu_config._raise_refusal(gpu_config._assemble_snapshot(call.nodes, answers), true);
END $$;
