
-- Records that wait for their time.  No index holds a user's bytes, so that erase need not clean one.
CREATE TABLE topics_data.scheduled (
    topic_id int NOT NULL,
    due_at timestamptz NOT NULL,                -- deliver_at, or the time of the call if that is later
    deliver_at timestamptz NOT NULL,
    sequence bigint NOT NULL,                   -- rises with each call
    id_hash int NOT NULL,
    id text COLLATE "C" NOT NULL,
    key bytea,
    value bytea,
    headers bytea,
    PRIMARY KEY (topic_id, due_at, deliver_at, sequence)
);
CREATE INDEX scheduled_id ON topics_data.scheduled (topic_id, id_hash, sequence);

-- A mirror's scheduled records are the source's to deliver, until the application has switched.
CREATE TABLE topics_data.scheduled_hold (
    topic_id int NOT NULL,
    server text COLLATE "C" NOT NULL,
    end_offsets bigint[] NOT NULL,              -- by partition, where the copy of the log ends
    PRIMARY KEY (topic_id, server)
);
