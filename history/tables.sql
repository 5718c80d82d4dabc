-- What is stored. A dump names each column, so a later release may add one that allows NULL, and may change none.
--
-- Every table has a primary key, which a publication needs and by which Greenplum spreads the rows. None has a row until
-- a function writes one, as a restore would add it a second time.

CREATE TABLE gpu_history._retention (
    id int PRIMARY KEY DEFAULT 1 CHECK (id = 1),
    samples interval NOT NULL,
    summaries interval NOT NULL);
COMMENT ON TABLE gpu_history._retention IS 'What set_retention has set. Whoever writes the history locks this table first.';

CREATE TABLE gpu_history._clock (
    id int PRIMARY KEY DEFAULT 1 CHECK (id = 1),
    latest_sample timestamptz NOT NULL,
    previous_sample timestamptz,
    samples_since timestamptz NOT NULL,
    summaries_since timestamptz NOT NULL,
    cleaned_at timestamptz NOT NULL);
COMMENT ON TABLE gpu_history._clock IS
'When the last two samples were taken, from when on the views show rows, and when expired rows were last deleted.';

CREATE TABLE gpu_history._cards (
    card_id int PRIMARY KEY,
    hostname text NOT NULL,
    host_key text,
    pci_bus_id text,
    uuid text,
    serial text,
    model text,
    first_seen timestamptz,
    last_seen timestamptz);
COMMENT ON TABLE gpu_history._cards IS 'A card in one place. It has no times if it has never answered there.';

CREATE TABLE gpu_history._users (
    user_id int PRIMARY KEY,
    usename text,
    datname text,
    application_name text,
    os_user text,
    last_seen timestamptz NOT NULL);
COMMENT ON TABLE gpu_history._users IS 'A role, database, application and system user that have held a card together.';

CREATE TABLE gpu_history._samples (
    taken timestamptz,
    card_id int,
    energy_since timestamptz,
    up float8,
    in_use float8,
    utilization_ratio float8,
    memory_used_bytes float8,
    memory_total_bytes float8,
    temperature_celsius float8,
    memory_temperature_celsius float8,
    power_watts float8,
    power_limit_watts float8,
    sm_clock_hertz float8,
    memory_clock_hertz float8,
    fan_speed_ratio float8,
    pcie_link_width float8,
    pcie_link_generation float8,
    energy_joules_total float8,
    throttled_power_seconds_total float8,
    throttled_thermal_seconds_total float8,
    throttled_power_brake_seconds_total float8,
    ecc_correctable_errors_total float8,
    ecc_uncorrectable_errors_total float8,
    ecc_correctable_lifetime_errors_total float8,
    ecc_uncorrectable_lifetime_errors_total float8,
    remapped_rows_correctable_total float8,
    remapped_rows_uncorrectable_total float8,
    retired_pages_total float8,
    pcie_replays_total float8,
    pcie_correctable_errors_total float8,
    pcie_nonfatal_errors_total float8,
    pcie_fatal_errors_total float8,
    nvlink_errors_total float8,
    nvlink_recoveries_total float8,
    memory_claimed_bytes float8,
    PRIMARY KEY (taken, card_id));
COMMENT ON TABLE gpu_history._samples IS 'One reading of a card. Each float8 column is the metric of that name.';

CREATE TABLE gpu_history._holders (
    card_id int,
    user_id int,
    share float8 NOT NULL,
    is_idle boolean NOT NULL,
    memory_bytes bigint,
    PRIMARY KEY (card_id, user_id));
COMMENT ON TABLE gpu_history._holders IS 'A user of a card in the latest sample, with the share of its time from 0 to 1.';

-- The sums that the views show are numeric here too, as a cast for each row would take most of a query's time.
CREATE TABLE gpu_history._card_hours (
    hour timestamptz,
    card_id int,
    measured_seconds float8,
    busy_seconds float8,
    peak_memory_bytes bigint,
    observed_seconds numeric,
    held_seconds numeric,
    idle_held_seconds numeric,
    energy_joules numeric,
    PRIMARY KEY (hour, card_id));
COMMENT ON TABLE gpu_history._card_hours IS
'An hour of a card. measured_seconds is the time for which its utilization was known, and busy_seconds that time weighted by it.';

CREATE TABLE gpu_history._user_hours (
    hour timestamptz,
    card_id int,
    user_id int,
    peak_memory_bytes bigint,
    device_seconds numeric,
    idle_held_seconds numeric,
    PRIMARY KEY (hour, card_id, user_id));
COMMENT ON TABLE gpu_history._user_hours IS 'A user''s share of an hour of a card.';

CREATE TABLE gpu_history._counters (
    uuid text,
    name text,
    hostname text NOT NULL,
    value float8 NOT NULL,
    since timestamptz,
    read_at timestamptz NOT NULL,
    PRIMARY KEY (uuid, name));
COMMENT ON TABLE gpu_history._counters IS 'The latest value of an error counter, however long ago its card last answered.';

CREATE TABLE gpu_history._rises (
    ended timestamptz,
    uuid text,
    name text,
    began timestamptz NOT NULL,
    amount float8 NOT NULL,
    PRIMARY KEY (ended, uuid, name));
COMMENT ON TABLE gpu_history._rises IS 'What an error counter gained between two readings.';

CREATE TABLE gpu_history._incidents (
    incident_id bigint PRIMARY KEY,
    hostname text NOT NULL,
    host_key text,
    pci_bus_id text,
    uuid text,
    serial text,
    check_id text NOT NULL,
    severity text,
    detail text,
    first_seen timestamptz NOT NULL,
    last_seen timestamptz NOT NULL,
    cleared_at timestamptz);
CREATE INDEX _open_incidents ON gpu_history._incidents (incident_id) WHERE cleared_at IS NULL;
COMMENT ON TABLE gpu_history._incidents IS 'A check of a card or host, from the sample that saw it fail to one that saw it pass.';

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{_retention,_clock,_cards,_users,_samples,_holders,_card_hours,_user_hours,_counters,_rises,
                            _incidents}'::text[] LOOP
        PERFORM pg_extension_config_dump(('gpu_history.' || name)::regclass, '');
    END LOOP;
END $$;
