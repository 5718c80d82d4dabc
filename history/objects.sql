-- All but the tables. Public objects are made with OR REPLACE, as users' views and grants hang on them.

\ir cards.sql
\ir usage.sql
\ir counters.sql
\ir incidents.sql
\ir clock.sql
\ir take_sample.sql
\ir guard.sql
\ir views.sql
\ir planners.sql
\ir privileges.sql
