-- Text and numbers. The collation "C" keeps the database's locale out of every answer: in a Turkish
-- one, lower('I') is not 'i'.

-- A name as typed, without its blanks and in lower case.
CREATE FUNCTION gpu_config._normalize(typed text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT lower(btrim(typed, E' \t\r\n') COLLATE "C") COLLATE "default"
$$;

-- With one blank around each word, so that ' a10 ' is not found in ' a100 '.
CREATE FUNCTION gpu_config._word_bounded(words text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT regexp_replace(' ' || gpu_config._normalize(words) || ' ', '[^a-z0-9]+', ' ', 'g')
$$;

-- 2.50 as 2.5, and 4.00 as 4. (trim_scale came with PostgreSQL 13.)
CREATE FUNCTION gpu_config._trim_scale(amount numeric) RETURNS numeric LANGUAGE sql IMMUTABLE AS $$
SELECT rtrim(rtrim(round(amount, 6)::text, '0'), '.')::numeric
$$;

-- For a line that a person reads. A host's name comes from the catalog, where it may hold a line break or an escape.
CREATE FUNCTION gpu_config._printable(words text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT regexp_replace(words, E'[\\x01-\\x1f\\x7f]', '?', 'g')
$$;

-- Every other way from text to its bytes refuses those that are not valid.
CREATE FUNCTION gpu_config._bytes(words text) RETURNS bytea LANGUAGE internal IMMUTABLE STRICT AS 'byteasend';

-- A role's or database's name, and a session's query, are in the encoding of the database where they were typed. Bytes
-- that mean nothing in this one would break a client, and the restore of any table that holds them.
CREATE FUNCTION gpu_config._valid_text(words text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    encoding constant name := getdatabaseencoding();
    hex constant text := encode(gpu_config._bytes(words), 'hex');
    -- These match the hex digits of one character, as in table 3-7 of the Unicode Standard.
    in_utf8 constant text := '[0-7].|(?:c[2-f]|d.|e0[ab].|ed[89].|e[1-cef][89ab].|(?:f0[9ab]|f[1-3][89ab]|f48).[89ab].)[89ab].';
    in_euc constant text := '[0-7].|(?:a[1-f]|[b-e].|f[0-e]){2}';
    one_character text := CASE WHEN encoding = 'UTF8' THEN in_utf8 WHEN left(encoding, 3) = 'EUC' THEN in_euc END;
    replacement text := CASE WHEN encoding = 'UTF8' THEN 'efbfbd' ELSE '3f' END;
BEGIN
    -- In the other encodings, any byte is a character.
    IF one_character IS NULL OR hex COLLATE "C" ~ format('^(?:%s)*$', one_character) THEN
        RETURN words;
    END IF;
    RETURN (SELECT convert_from(decode(string_agg(coalesce(part[1], replacement), ''), 'hex'), encoding)
            FROM regexp_matches(hex COLLATE "C", format('(%s)|..', one_character), 'g') part);
END $$;
