-- The cards of a sample, and their metrics. Names are compared as arrays, in which a NULL equals a NULL.

-- A card as one sample has it. "metrics" is as in gpu-probe's report.
CREATE TYPE gpu_history._card AS (
    card_id int, hostname text, host_key text, pci_bus_id text, uuid text, serial text, model text, answers boolean,
    metrics jsonb);

-- A lost card cannot tell its UUID. It is taken for the last that was seen in its place, unless that one is elsewhere now.
CREATE FUNCTION gpu_history._name_lost_cards(cards gpu_history._card[]) RETURNS gpu_history._card[] LANGUAGE plpgsql AS $$
DECLARE
    card gpu_history._card;
    last record;
BEGIN
    FOR place IN 1 .. coalesce(cardinality(cards), 0) LOOP
        card := cards[place];
        CONTINUE WHEN card.answers OR card.uuid IS NOT NULL;
        SELECT uuid, serial INTO last FROM gpu_history._cards
        WHERE hostname = card.hostname AND pci_bus_id = card.pci_bus_id AND coalesce(host_key = card.host_key, true)
          AND last_seen IS NOT NULL
        ORDER BY last_seen DESC LIMIT 1;
        CONTINUE WHEN EXISTS (SELECT 1 FROM unnest(cards) WHERE uuid = last.uuid);
        card.uuid := last.uuid;
        card.serial := last.serial;
        cards[place] := card;
    END LOOP;
    RETURN cards;
END $$;

-- Gives the sample's cards, each of which then has its row in _cards. A machine that the catalog knows by two names
-- counts once.
CREATE FUNCTION gpu_history._note_cards(taken timestamptz, devices json, host_keys jsonb) RETURNS gpu_history._card[]
LANGUAGE plpgsql AS $$
DECLARE
    last_id int := (SELECT coalesce(max(card_id), 0) FROM gpu_history._cards);
    cards gpu_history._card[] := gpu_history._name_lost_cards(ARRAY(
        SELECT DISTINCT ON (coalesce(uuid, concat(hostname, ' ', pci_bus_id)))
               ROW(NULL, hostname, host_keys ->> hostname, pci_bus_id, uuid, serial, model,
                   metrics @> '[{"name": "up", "value": 1}]', metrics)::gpu_history._card
        FROM json_to_recordset(devices) AS d (hostname text, pci_bus_id text, uuid text, serial text, model text, metrics jsonb)
        ORDER BY coalesce(uuid, concat(hostname, ' ', pci_bus_id)), hostname));
BEGIN
    cards := ARRAY(
        SELECT ROW(coalesce(known.card_id, last_id + count(*) FILTER (WHERE known.card_id IS NULL) OVER so_far), c.hostname,
                   c.host_key, c.pci_bus_id, c.uuid, c.serial, c.model, answers, metrics)::gpu_history._card
        FROM unnest(cards) c LEFT JOIN gpu_history._cards known
            ON ARRAY[known.hostname, known.pci_bus_id, known.uuid] = ARRAY[c.hostname, c.pci_bus_id, c.uuid]
        WINDOW so_far AS (ROWS UNBOUNDED PRECEDING));
    INSERT INTO gpu_history._cards (card_id, hostname, pci_bus_id, uuid)
    SELECT card_id, hostname, pci_bus_id, uuid FROM unnest(cards) WHERE card_id > last_id;
    UPDATE gpu_history._cards known
    SET host_key = c.host_key, serial = coalesce(c.serial, known.serial), model = coalesce(c.model, known.model),
        first_seen = coalesce(first_seen, taken), last_seen = CASE WHEN taken < first_seen THEN last_seen ELSE taken END
    FROM unnest(cards) c WHERE c.card_id = known.card_id AND answers;
    RETURN cards;
END $$;

-- Each metric goes to the column of its name.
CREATE FUNCTION gpu_history._store_samples(taken timestamptz, cards gpu_history._card[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    card gpu_history._card;
    sample gpu_history._samples;
    samples gpu_history._samples[] := '{}';
    by_name json;
    energy_since timestamptz;
BEGIN
    FOREACH card IN ARRAY coalesce(cards, '{}') LOOP
        SELECT json_object_agg(name, value), to_timestamp(max(since) FILTER (WHERE name = 'energy_joules_total'))
        INTO by_name, energy_since FROM jsonb_to_recordset(card.metrics) AS m (name text, value numeric, since float8);
        sample := json_populate_record(NULL::gpu_history._samples, by_name);
        sample.taken := taken;
        sample.card_id := card.card_id;
        sample.energy_since := energy_since;
        samples := array_append(samples, sample);
    END LOOP;
    INSERT INTO gpu_history._samples SELECT * FROM unnest(samples);
END $$;
