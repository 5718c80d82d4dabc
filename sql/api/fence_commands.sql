-- fence_command and unfence_command work out the new value of excluded_devices. The engine words the commands.

-- A whole card, or the place of one that a fence still names. "machine" is the name that follows an entry's @.
CREATE TYPE gpu_config._card AS (hostname text, machine text, uuid text, pci_bus_id text, works boolean);

-- One spelling for each UUID and each bus id.
CREATE FUNCTION gpu_config._device_key(typed text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
SELECT regexp_replace(gpu_config._normalize(btrim(btrim(typed, E' \t\r\n'), '"''')),
                      '^(?:(?:gpu-|mig-)+|0+:(?=.*:)|0+(?=[0-9a-f]+:.*:))', '')
$$;

-- Each card that has this key, or a partition with it. A card that is not there is known from its fence.
CREATE FUNCTION gpu_config._cards_with_key(snapshot gpu_config._host_report[], wanted text) RETURNS gpu_config._card[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    devices gpu_config._device[] := ARRAY(SELECT d FROM gpu_config._devices(snapshot) d);
    cards gpu_config._card[];
BEGIN
    cards := ARRAY(
        SELECT ROW(hostname, NULL, CASE WHEN kind = 'partition' THEN parent_uuid ELSE uuid END, pci_bus_id,
                   gpu_config._works(status))::gpu_config._card
        FROM unnest(devices) WHERE wanted IN (gpu_config._device_key(uuid), gpu_config._device_key(pci_bus_id)));
    cards := cards || ARRAY(
        SELECT ROW(hostname, NULL, uuid, pci_bus_id, NULL)::gpu_config._card FROM gpu_config._fences(snapshot)
        WHERE wanted IN (gpu_config._device_key(uuid), gpu_config._device_key(pci_bus_id))
          AND hostname NOT IN (SELECT c.hostname FROM unnest(cards) c));
    -- A catalog may know one machine by several names.
    RETURN ARRAY(
        SELECT DISTINCT ON (own_name, pci_bus_id) ROW(hostname, own_name, uuid, pci_bus_id, works)::gpu_config._card
        FROM unnest(cards) c
        JOIN (SELECT hostname, report #>> '{policy,machine_name}' AS own_name FROM unnest(snapshot)) h USING (hostname)
        ORDER BY own_name, pci_bus_id, hostname);
END $$;

-- NULL if there is none.
CREATE FUNCTION gpu_config._named_card(snapshot gpu_config._host_report[], device text, host text)
RETURNS gpu_config._card LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted text[] := gpu_config._resolve_hosts(CASE WHEN host IS NOT NULL THEN ARRAY[host] END, gpu_config._local_hostname(snapshot));
    chosen gpu_config._host_report[] := gpu_config._filter_hosts(snapshot, wanted);
    cards gpu_config._card[] := gpu_config._cards_with_key(chosen, gpu_config._device_key(device));
BEGIN
    PERFORM gpu_config._require_hosts(wanted, ARRAY(SELECT hostname FROM unnest(snapshot)));
    IF cardinality(cards) > 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('device "%s" is ambiguous: it is on %s', left(device, 100),
                             (SELECT string_agg(hostname, ', ') FROM unnest(cards))),
            HINT = 'Give its host as the second argument, or its UUID.';
    END IF;
    RETURN cards[1];
END $$;

-- The entries of all hosts, as one value is about to replace theirs. An entry that only some have stays theirs.
CREATE FUNCTION gpu_config._entries_of_all_hosts(snapshot gpu_config._host_report[]) RETURNS text[]
LANGUAGE sql STABLE AS $$
WITH host AS (
    SELECT report #>> '{policy,machine_name}' AS machine, report #> '{policy,excluded_entries}' AS entries,
           count(*) OVER () AS hosts
    FROM unnest(snapshot) WHERE (report #>> '{policy,machine_name}') IS NOT NULL
), listed AS (
    SELECT *, row_number() OVER () AS place
    FROM (SELECT machine, hosts, jsonb_array_elements_text(entries) AS entry FROM host) entries
), counted AS (
    SELECT *, count(*) OVER (PARTITION BY entry) >= hosts OR strpos(entry, '@') > 0 AS is_for_all FROM listed
)
SELECT coalesce(ARRAY(SELECT CASE WHEN is_for_all THEN entry ELSE entry || '@' || machine END
                      FROM counted GROUP BY 1 ORDER BY min(place)), '{}')
$$;

CREATE FUNCTION gpu_config._with_fence(snapshot gpu_config._host_report[], card gpu_config._card) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    entries text[] := gpu_config._entries_of_all_hosts(snapshot);
    in_its_place gpu_config._fence[] := ARRAY(
        SELECT f FROM gpu_config._fences(snapshot) f
        WHERE hostname = card.hostname AND pci_bus_id = card.pci_bus_id AND strpos(entry, '=') > 0);
    own_entry text := concat_ws('=', coalesce(card.uuid, CASE WHEN NOT card.works THEN 'lost' END), card.pci_bus_id)
                      || '@' || card.machine;
BEGIN
    IF card.works IS NULL OR EXISTS (SELECT 1 FROM unnest(in_its_place) WHERE state IN ('present', 'lost')) THEN
        RETURN entries;
    END IF;
    -- A card that was fenced while it was lost can now be named.
    RETURN ARRAY(SELECT e FROM unnest(entries) e
                 WHERE e <> own_entry AND e NOT IN (SELECT entry FROM unnest(in_its_place) WHERE entry ILIKE 'lost=%'))
           || own_entry;
END $$;

CREATE FUNCTION gpu_config._without_fence(snapshot gpu_config._host_report[], card gpu_config._card, wanted text)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    fences gpu_config._fence[] := ARRAY(SELECT f FROM gpu_config._fences(snapshot) f);
    -- The old card's UUID lifts only its own entry, as the new card in its place may have one too.
    is_by_place boolean := card.works IS NOT NULL OR wanted = gpu_config._device_key(card.pci_bus_id);
    lifted text[] := ARRAY(
        SELECT entry FROM unnest(fences)
        WHERE hostname = card.hostname AND (uuid = card.uuid OR (is_by_place AND pci_bus_id = card.pci_bus_id)));
BEGIN
    RETURN ARRAY(SELECT e FROM unnest(gpu_config._entries_of_all_hosts(snapshot)) e
                 WHERE e <> ALL (coalesce(lifted, '{}')) AND e NOT IN (SELECT l || '@' || card.machine FROM unnest(lifted) l)
                   -- An entry for a card that no host has.
                   AND (card.hostname IS NOT NULL OR gpu_config._device_key(substring(e FROM '^[^=@]*')) <> wanted))
        -- An index or bus id with no host goes on fencing the other hosts' cards.
        || ARRAY(SELECT DISTINCT entry || '@' || (report #>> '{policy,machine_name}')
                 FROM unnest(fences) f JOIN unnest(snapshot) h USING (hostname)
                 WHERE entry = ANY (lifted) AND strpos(entry, '@') = 0 AND (report #>> '{policy,machine_name}') <> card.machine);
END $$;

CREATE FUNCTION gpu_config._fence_commands(snapshot gpu_config._host_report[], device text, host text, is_to_lift boolean)
RETURNS text[] LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    card gpu_config._card;
    before text[] := gpu_config._entries_of_all_hosts(snapshot);
    entries text[];
    unsafe text;
BEGIN
    PERFORM gpu_config._refuse_bad_settings(snapshot);
    PERFORM gpu_config._warn_of_gaps(snapshot);
    card := gpu_config._named_card(snapshot, device, host);
    IF device IS NULL THEN
        entries := before;
    ELSIF is_to_lift THEN
        entries := coalesce(gpu_config._without_fence(snapshot, card, gpu_config._device_key(device)), '{}');
    ELSE
        entries := gpu_config._with_fence(snapshot, card);
    END IF;

    IF card.hostname IS NULL AND entries = before THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown device %s', coalesce('"' || left(device, 100) || '"', 'NULL')),
            HINT = 'Give a UUID, a MIG UUID or a bus id from gpu_config.devices or gpu_config.fences.';
    ELSIF is_to_lift AND entries = before THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('device "%s" is not fenced', left(device, 100)), HINT = 'See gpu_config.fences.';
    END IF;
    -- Hosts and devices choose these names, and a superuser will run the text.
    SELECT coalesce(e, 'NULL') INTO unsafe FROM unnest(entries) e WHERE e IS NULL OR e COLLATE "C" !~ '^[A-Za-z0-9:./=@_-]+$';
    IF FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the entry "%s" cannot be written into a command', gpu_config._printable(left(unsafe, 200))),
            HINT = 'A machine''s name may have only letters, digits, dots, hyphens and underscores. Set gpu_config.excluded_devices by hand.';
    END IF;
    RETURN gpu_config._commands_to_set('gpu_config.excluded_devices', array_to_string(entries, ','));
END $$;

CREATE OR REPLACE FUNCTION gpu_config.fence_command(device text, host text DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    hosts_now gpu_config._host_report[];
    commands pg_catalog.text[];
BEGIN
    SELECT snapshot INTO hosts_now FROM gpu_config._fences_snapshot;
    commands := gpu_config._fence_commands(hosts_now, device, host, false);
    RETURN QUERY SELECT pg_catalog.unnest(commands);
END $$;
COMMENT ON FUNCTION gpu_config.fence_command(text, text) IS
'The commands that fence a card, given by UUID, MIG UUID or bus id, and keep all other fences. It changes nothing itself.';

CREATE OR REPLACE FUNCTION gpu_config.unfence_command(device text, host text DEFAULT NULL)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    hosts_now gpu_config._host_report[];
    commands pg_catalog.text[];
BEGIN
    SELECT snapshot INTO hosts_now FROM gpu_config._fences_snapshot;
    commands := gpu_config._fence_commands(hosts_now, device, host, true);
    RETURN QUERY SELECT pg_catalog.unnest(commands);
END $$;
COMMENT ON FUNCTION gpu_config.unfence_command(text, text) IS
'The commands that lift the fence of a card, and keep all others. It changes nothing itself.';
