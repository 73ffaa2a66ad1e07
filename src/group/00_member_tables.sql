-- A group's member list, and when each member was last seen.
-- A change appends a version; see meta/versions.h.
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

-- Offsets past a lane's position that are done, when there are many; see done_store.c.
CREATE TABLE topics_data.done_range (
    group_id int NOT NULL,
    partition int NOT NULL,
    lane int NOT NULL,
    from_offset bigint NOT NULL,
    end_offset bigint NOT NULL,                 -- one past the last
    PRIMARY KEY (group_id, partition, lane, from_offset)
);
