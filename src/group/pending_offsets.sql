
-- The transactional ids that may have offsets pending for a group.  See pending_offsets.c.
CREATE TABLE topics_data.transactional_committer (
    group_id int NOT NULL,
    producer_id bigint NOT NULL,
    transactional_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (group_id, producer_id)
);
