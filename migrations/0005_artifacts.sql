-- With the role 'read': it may also add and remove artifacts. A role of its own would be a word that released commands refuse.
ALTER TABLE credentials ADD COLUMN writes_artifacts boolean NOT NULL DEFAULT false;

-- The tables below are there already if an earlier release's backup was restored over this release's database.

-- The request of a check, under the SHA-256 of its JSON. It is text, since jsonb refuses some escapes that JSON allows.
CREATE TABLE IF NOT EXISTS artifact_descriptions (
    key         bytea PRIMARY KEY,
    description text NOT NULL
);

CREATE TABLE IF NOT EXISTS artifacts (
    name              text COLLATE "C" PRIMARY KEY,
    description_key   bytea NOT NULL,
    description_bytes bigint NOT NULL,
    options           jsonb NOT NULL,
    added_at          timestamptz NOT NULL DEFAULT now(),
    -- The verdict that its history ends with. Servers compute verdicts anew, and compare them with these two.
    ok                boolean NOT NULL,
    signature         bigint NOT NULL,
    -- New with every write. Servers follow it, and of several that record one change only the first finds it unchanged.
    stamp             uuid NOT NULL DEFAULT gen_random_uuid()
);

CREATE TABLE IF NOT EXISTS artifact_history (
    id      bigint GENERATED ALWAYS AS IDENTITY,
    name    text COLLATE "C" NOT NULL,
    at      timestamptz NOT NULL DEFAULT now(),
    kind    text NOT NULL,
    ok      boolean,
    message text NOT NULL,
    nodes   jsonb NOT NULL,
    PRIMARY KEY (name, id)
);
CREATE INDEX IF NOT EXISTS artifact_history_by_time ON artifact_history USING brin (at);
