-- The script of CREATE EXTENSION gpu_history.

\ir prelude.sql
\ir schema.sql
\ir tables.sql
\ir objects.sql
