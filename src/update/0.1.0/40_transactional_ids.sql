-- A Kafka producer's transactional id, and its latest transaction.  A change appends a version.
-- Dumps leave it out, so that no producer can go on with a transaction in a restored database.
CREATE TABLE topics_data.transactional_id (
    name text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    owner regrole NOT NULL,
    producer_id bigint NOT NULL,
    epoch smallint NOT NULL,
    last_producer_id bigint NOT NULL,           -- with last_epoch: who may ask for the two above
    last_epoch smallint NOT NULL,
    state smallint NOT NULL,
    timeout_ms int NOT NULL,
    began timestamptz NOT NULL,
    written_at timestamptz NOT NULL,
    timeline int NOT NULL,                      -- 0 if a standby has all that was acknowledged
    connections bigint[] NOT NULL,
    partitions bigint[] NOT NULL,
    offsets bytea NOT NULL,                     -- see group/pending_offsets.c
    PRIMARY KEY (name, version)
);

-- The transactional ids that may have offsets pending for a group.  See pending_offsets.c.
CREATE TABLE topics_data.transactional_committer (
    group_id int NOT NULL,
    producer_id bigint NOT NULL,
    transactional_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (group_id, producer_id)
);
