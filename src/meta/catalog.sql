
-- The catalog.  pg_topics_end.sql turns each of its tables into a view over hidden storage.

CREATE SEQUENCE topics_data.topic_ids AS int;
CREATE SEQUENCE topics_data.segment_ids;

-- Every change to a topic's segments, epochs or start offsets also updates
-- its row here, whose xmin thus tells which snapshots see the latest layout.
CREATE TABLE topics_data.topic (
    id int PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    relation text COLLATE "C" NOT NULL UNIQUE,  -- the topic's table, in schema "topic"
    partitions int NOT NULL,
    key_type text NOT NULL,
    value_type text NOT NULL,
    config jsonb NOT NULL,                      -- only what differs from the defaults
    -- By partition; missing elements are 0.
    start_offsets bigint[] NOT NULL DEFAULT '{}',
    lost_below bigint[] NOT NULL DEFAULT '{}',  -- one past the last record that was removed
    created_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
    restoring boolean NOT NULL DEFAULT false,   -- a dump's rows are being loaded
    erasures bigint,                            -- how many there have been
    erasing_since timestamptz,                  -- the first that has yet to leave the disk
    owners bigint[],                            -- each partition's node, if it is distributed
    privileges_sent bigint,                     -- a hash of those that the other nodes have
    epoch_bases bigint[]                        -- by partition: its earlier owners' timelines, summed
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
    packed boolean,                             -- false if repacking would not gain
    kept_until timestamptz,                     -- for standbys, once it has been repacked
    keys_indexed boolean,                       -- it has key rows; this is part of the layout
    no_dead_rows boolean,                       -- settled, and found to have no remains of any
    staged_by int,                              -- the move that fills it; it counts as unlinked
    leftovers_since timestamptz,                -- it has rows of a partition that has moved away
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
