-- Each named producer's last sequence number.
-- A change appends a version; see meta/versions.h.
CREATE TABLE topics_data.producer (
    topic_id int NOT NULL,
    name text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    sequence bigint NOT NULL,
    sent_by text,                               -- the role; by name, as it may be dropped
    PRIMARY KEY (topic_id, name, version)
);
