-- What the listener needs to take up its groups after a restart; see saved_group.c.
-- These are part of no topic, so dumps leave them out.
CREATE TABLE topics_data.kafka_group (
    name text COLLATE "C" NOT NULL,
    founder oid NOT NULL,
    emptied_at timestamptz,                     -- null while it has members
    state bytea NOT NULL,                       -- a SavedGroup
    PRIMARY KEY (name, founder)
);

CREATE TABLE topics_data.kafka_member (
    name text COLLATE "C" NOT NULL,
    founder oid NOT NULL,
    number int NOT NULL,
    state bytea NOT NULL,                       -- a SavedMember
    PRIMARY KEY (name, founder, number)
);
