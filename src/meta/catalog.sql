
-- The catalog.  It holds names and ids of its own, so that it survives a dump.
-- C code reads these tables by column number.

CREATE SEQUENCE topics_data.topic_ids AS int;
CREATE SEQUENCE topics_data.segment_ids;
CREATE SEQUENCE topics_data.group_ids AS int;

-- Every change to a topic's segments, epochs or start offsets also updates
-- its row here, whose xmin thus tells which snapshots see the latest layout.
CREATE TABLE topics_data.topic (
    id int PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    relation text COLLATE "C" NOT NULL UNIQUE,  -- the handle, in schema "topic"
    partitions int NOT NULL,
    key_type text NOT NULL,
    value_type text NOT NULL,
    config jsonb NOT NULL,                      -- only what differs from the defaults
    -- By partition; missing elements are 0.
    start_offsets bigint[] NOT NULL DEFAULT '{}',
    lost_below bigint[] NOT NULL DEFAULT '{}',  -- one past the last record that was removed
    created_at timestamptz NOT NULL DEFAULT pg_catalog.now()
);

-- Segment N is the table topics_data.segment_N.  Ids are never reused.
CREATE TABLE topics_data.segment (
    topic_id int NOT NULL,
    id bigint NOT NULL,
    position bigint NOT NULL,                   -- order in the log; the last one is active
    partitions int NOT NULL,                    -- what its keys were hashed over
    start_offsets bigint[] NOT NULL,            -- by partition; missing elements are 0
    created_at timestamptz NOT NULL,
    sealed_at timestamptz,
    max_timestamp bigint,                       -- no record is later; known once sealed
    unlinked_at timestamptz,                    -- no longer part of the log
    -- The rest is maintenance's own, and no part of the layout.
    bytes bigint,                               -- known once sealed with no undecided row
    marked_at timestamptz,                      -- by when the records below
    marked_offsets bigint[],                    -- these offsets had been written
    compacted_at timestamptz,
    tombstones_since timestamptz,               -- the first compaction of its newest tombstone
    invisible_since timestamptz,                -- to transactions begun later, once unlinked
    PRIMARY KEY (topic_id, id)
);

-- The resize that ended each epoch.  Epochs count from 0.
CREATE TABLE topics_data.resize (
    topic_id int NOT NULL,
    epoch int NOT NULL,
    from_partitions int NOT NULL,
    to_partitions int NOT NULL,
    preserve_order boolean NOT NULL,
    end_offsets bigint[] NOT NULL,              -- by partition; missing elements are 0
    resized_at timestamptz NOT NULL,
    PRIMARY KEY (topic_id, epoch)
);

CREATE TABLE topics_data.consumer_group (
    id int PRIMARY KEY,
    topic_id int NOT NULL,
    name text COLLATE "C" NOT NULL,
    owner regrole NOT NULL,
    config jsonb NOT NULL,
    lanes int NOT NULL,                         -- in force; config may ask for another number
    paused boolean NOT NULL,
    generation int NOT NULL,                    -- rises when cursors move back or are relaid
    secret bigint NOT NULL,                     -- seals receipts
    created_at timestamptz NOT NULL,
    UNIQUE (topic_id, name)
);

-- The tables from here on are never updated: a change appends a version.

CREATE TABLE topics_data.producer (
    topic_id int NOT NULL,
    name text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    sequence bigint NOT NULL,
    PRIMARY KEY (topic_id, name, version)
);

CREATE TABLE topics_data.cursor (
    group_id int NOT NULL,
    partition int NOT NULL,
    lane int NOT NULL,
    version bigint NOT NULL,
    next_offset bigint NOT NULL,
    served_at timestamptz NOT NULL,             -- the lane longest unserved goes first
    delivered_to bigint NOT NULL,               -- one past the last record handed to a member
    suspect_offset bigint NOT NULL,             -- the record that "attempts" counts for
    attempts int NOT NULL,
    member_id int NOT NULL,                     -- who got the last delivery, or 0
    lease int NOT NULL,                         -- receipts are good for one lease
    retry_at timestamptz,
    last_error text,
    done bigint[],                              -- ranges past next_offset that need no delivery
    metadata text,                              -- a Kafka client's
    PRIMARY KEY (group_id, partition, lane, version)
);

CREATE TABLE topics_data.roster (
    group_id int NOT NULL,
    version bigint NOT NULL,
    last_member_id int NOT NULL,
    member_ids int[] NOT NULL,
    member_names text[] NOT NULL,
    owners int[] NOT NULL,                      -- member id or 0, by partition * lanes + lane
    kafka_until timestamptz,                    -- set when the members are Kafka clients
    PRIMARY KEY (group_id, version)
);

CREATE TABLE topics_data.heartbeat (
    group_id int NOT NULL,
    member_id int NOT NULL,
    version bigint NOT NULL,
    seen_at timestamptz NOT NULL,
    PRIMARY KEY (group_id, member_id, version)
);
