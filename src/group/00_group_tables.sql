CREATE SEQUENCE topics_data.group_ids AS int;

CREATE TABLE topics_data.consumer_group (
    id int PRIMARY KEY,
    topic_id int NOT NULL,
    name text COLLATE "C" NOT NULL,
    owner regrole NOT NULL,
    config jsonb NOT NULL,
    lanes int NOT NULL,                         -- in force; config may ask for another number
    paused boolean NOT NULL,
    generation int NOT NULL,                    -- rises when backends' caches may be wrong
    secret bigint NOT NULL,                     -- seals receipts
    created_at timestamptz NOT NULL,
    declared boolean NOT NULL DEFAULT true,     -- by create_group, and not by its first use
    UNIQUE (topic_id, name)
);

-- Each lane's position.  A change appends a version; see meta/versions.h.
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
    untried_from bigint,                        -- delivered records from here on followed a nack
    last_attempt_at timestamptz,                -- set while the suspect's last attempt is out
    delays bigint[],                            -- of records nacked behind the suspect
    delay_reasons text[],
    dead_letters bigint,                        -- how many this lane has ever sent
    done_rows_from bigint,                      -- the start of its first row in done_range
    beyond_end bigint,                          -- its commit, if the log then ended at next_offset
    resets bigint,                              -- moves made by the group's out_of_range
    skipped bigint,                             -- offsets that they passed over
    reset_at timestamptz,                       -- the time of the last one
    PRIMARY KEY (group_id, partition, lane, version)
);
