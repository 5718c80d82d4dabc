-- The script of ALTER EXTENSION gpu_history UPDATE from 0.3.0.

\ir ../../prelude.sql

-- A sample that is under way ends first.
LOCK gpu_history._retention;

-- The old internal objects make way. The public ones lean on them, so they can be dropped only at the end.
CREATE VIEW gpu_history._members_retired AS
SELECT * FROM (
    SELECT CASE WHEN p.oid IS NOT NULL THEN 'FUNCTION' WHEN t.oid IS NOT NULL THEN 'TYPE' WHEN c.relkind = 'v' THEN 'VIEW'
                ELSE 'TABLE' END AS kind,
           coalesce(proname, typname, c.relname) AS name,
           coalesce(p.oid::regprocedure::text, t.oid::regtype::text, c.oid::regclass::text) AS identity
    FROM pg_depend
    LEFT JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid
    LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid AND relkind <> 'c'
    LEFT JOIN pg_type t ON classid = 'pg_type'::regclass AND t.oid = objid
                       AND typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c')
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'gpu_history')
      AND objid = ANY (current_setting('gpu_history.earlier_members')::oid[])) member
WHERE left(name, 1) = '_' AND name NOT IN ('_may_read', '_may_plan');

DO $$
DECLARE
    statement text;
BEGIN
    -- Types come last, as the identities of functions name them.
    FOREACH statement IN ARRAY ARRAY(
        SELECT format('ALTER %s %s RENAME TO %I', kind, identity, name || '_retired')
        FROM gpu_history._members_retired ORDER BY kind = 'TYPE')
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

\ir ../../tables.sql
\ir copy.sql
\ir ../../objects.sql

-- Without CASCADE: if a user's object leans on one of these, the update fails and names it.
DO $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY
        -- Or the server would go on listing them for dumps.
        ARRAY(SELECT 'ALTER EXTENSION gpu_history DROP TABLE ' || identity FROM gpu_history._members_retired WHERE kind = 'TABLE')
        || ARRAY(SELECT format('DROP %s %s', kind, string_agg(identity, ', ')) FROM gpu_history._members_retired
                 GROUP BY kind, CASE kind WHEN 'FUNCTION' THEN identity END
                 ORDER BY strpos('VIEW TABLE FUNCTION TYPE', kind))
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
DROP VIEW gpu_history._members_retired;

-- The server holds back the notices of an extension's script.
SET LOCAL client_min_messages = notice;
DO $$
BEGIN
    RAISE NOTICE 'to let the owner of this database dump it, run: GRANT SELECT ON ALL TABLES IN SCHEMA gpu_history TO %',
        (SELECT quote_ident(pg_get_userbyid(datdba)) FROM pg_database WHERE datname = current_database())
        USING DETAIL = 'The history has new tables, which only superusers may read until then.';
END $$;
SET LOCAL client_min_messages = warning;
