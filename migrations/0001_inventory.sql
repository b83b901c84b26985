-- Like nodes share one row in `classes` and one in `library_sets`, keyed by the content's hash.
CREATE FUNCTION content_key(content jsonb) RETURNS bytea
    LANGUAGE sql IMMUTABLE STRICT
    AS $$ SELECT sha256(convert_to(content::text, 'UTF8')) $$;

CREATE TABLE classes (
    key     bytea PRIMARY KEY,
    profile jsonb NOT NULL
);

CREATE TABLE library_sets (
    key       bytea PRIMARY KEY,
    libraries jsonb NOT NULL
);

-- One row: the seconds for which some server with --retire-after has been able to hear agents.
CREATE TABLE uptime (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    seconds   double precision NOT NULL DEFAULT 0,
    ticked_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO uptime DEFAULT VALUES;

-- Narrow rows: all that the in-memory fleet is built from. A retired node keeps its row.
CREATE TABLE nodes (
    id               text COLLATE "C" PRIMARY KEY,
    class_key        bytea NOT NULL REFERENCES classes,
    -- Later layers win: reported, imported, operator's.
    reported_labels  jsonb NOT NULL,
    imported_labels  jsonb NOT NULL,
    operator_labels  jsonb NOT NULL DEFAULT '{}',
    -- These three are null for a node without an agent.
    report_digest    text,
    last_seen        timestamptz,
    last_seen_uptime double precision,
    first_seen       timestamptz NOT NULL DEFAULT now(),
    retired_at       timestamptz,
    -- The transaction that last wrote the row. Unlike a sequence number, it can be tested against a snapshot,
    -- so a reader misses no write that commits late.
    changed_by       xid8 NOT NULL
);
CREATE INDEX nodes_by_change ON nodes (changed_by);

CREATE FUNCTION stamp_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN NEW.changed_by = pg_current_xact_id(); RETURN NEW; END $$;
CREATE TRIGGER stamp_change BEFORE INSERT OR UPDATE ON nodes
    FOR EACH ROW EXECUTE FUNCTION stamp_change();

-- What is known of each node, without its labels and libraries.
CREATE TABLE reports (
    node_id         text COLLATE "C" PRIMARY KEY REFERENCES nodes,
    report          jsonb NOT NULL,
    library_set_key bytea REFERENCES library_sets
);
