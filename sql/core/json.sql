-- Tells JSON from what only looks like it, so that a bad answer costs only its own host. A cast would raise an error,
-- and an EXCEPTION block is ruled out: Greenplum would send its subtransaction to busy segments.

-- JSON with no blanks, nested at most five deep. It is matched against text that has a comma before each closing
-- bracket, so that every element ends in one, which keeps the pattern small.
DO $do$
DECLARE
    string constant text := $re$"(?:[] !#-[^-~]|\\.)*"$re$;
    number constant text := $re$-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,3})?$re$;
    scalar constant text := string || '|' || number || '|null|true|false';
    key constant text := '"[A-Za-z0-9_]+"';
    value text := scalar;
BEGIN
    FOR depth IN 2 .. 5 LOOP
        value := format($re$%1$s|\[(?:,|(?:(?:%2$s),)+)\]|\{(?:,|(?:%3$s:(?:%2$s),)+)\}$re$, scalar, value, key);
    END LOOP;
    EXECUTE format(
        $sql$CREATE FUNCTION gpu_config._is_json_object(output text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $body$
             SELECT replace(replace(output, ']', ',]'), '}', ',}') COLLATE "C" ~ %L
             $body$ $sql$, format($re$^\{(?:%s:(?:%s),)+\}$$re$, key, value));
END $do$;

-- Whether a backslash is left once the good escapes are gone. jsonb takes neither NUL nor half of a surrogate pair.
CREATE FUNCTION gpu_config._has_bad_escape(output text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
SELECT strpos(output, chr(92)) > 0 AND strpos(regexp_replace(
    output, $re$\\(?:["\\/bfnrt]|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|u(?!0000|d[89a-f])[0-9a-f]{4})$re$, '', 'g'), chr(92)) > 0
$$;
