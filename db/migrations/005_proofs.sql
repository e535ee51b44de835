-- A comparison of real servers. docs/prove.md describes the document.
CREATE TABLE proofs (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    release    integer NOT NULL REFERENCES releases,
    document   jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON proofs (release);
