-- Two helpers that last only as long as this script.

CREATE FUNCTION gpu_config._members()
RETURNS TABLE (id oid, kind text, name text, identity text, privilege text, acl aclitem[])
LANGUAGE sql STABLE AS $$
SELECT d.objid,
       CASE WHEN p.prolang = (SELECT oid FROM pg_language WHERE lanname = 'c') THEN 'c function'
            WHEN p.oid IS NOT NULL THEN 'function'
            WHEN t.oid IS NOT NULL THEN 'type'
            WHEN c.relkind = 'v' THEN 'view'
            ELSE 'table' END,
       coalesce(p.proname, c.relname, t.typname)::text,
       coalesce(p.oid::regprocedure::text, c.oid::regclass::text, t.oid::regtype::text),
       CASE WHEN p.oid IS NULL THEN 'SELECT' ELSE 'EXECUTE' END,
       coalesce(p.proacl, acldefault('f', p.proowner), c.relacl, acldefault('r', c.relowner))
FROM pg_depend d
LEFT JOIN pg_proc p ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid
LEFT JOIN pg_class c ON d.classid = 'pg_class'::regclass AND d.objid = c.oid AND c.relkind <> 'c'
-- Newer servers also list a view's row type and a type's array type, which go with their owners.
LEFT JOIN pg_type t ON d.classid = 'pg_type'::regclass AND d.objid = t.oid
                   AND (t.typtype = 'd' OR t.typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))
WHERE d.deptype = 'e' AND d.refobjid = (SELECT oid FROM pg_extension WHERE extname = 'gpu_config')
  AND coalesce(p.oid, c.oid, t.oid) IS NOT NULL
$$;

DO $$
DECLARE
    earlier oid[] := (SELECT array_agg(id) FROM gpu_config._members());
BEGIN
    EXECUTE format('CREATE FUNCTION gpu_config._earlier_members() RETURNS oid[] LANGUAGE sql AS %L',
                   format('SELECT %L::oid[]', earlier));
END $$;
