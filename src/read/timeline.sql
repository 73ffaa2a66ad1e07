
-- A topic's high watermarks before a write on a new timeline; see timeline.c.
CREATE SEQUENCE topics_data.timeline_ids;
CREATE TABLE topics_data.timeline (
    topic_id int NOT NULL,
    id bigint NOT NULL,
    system bigint NOT NULL,                     -- the cluster's identifier
    timeline bigint NOT NULL,
    start_offsets bigint[] NOT NULL,            -- by partition; missing elements are 0
    PRIMARY KEY (topic_id, id)
);

CREATE FUNCTION topics.timeline()
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'topics_timeline';
COMMENT ON FUNCTION topics.timeline IS
    'The server''s timeline, which a failover changes; a reader keeps it with its position';

CREATE FUNCTION topics.timeline_end(topic text, partition int, timeline int)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'topics_timeline_end';
COMMENT ON FUNCTION topics.timeline_end IS
    'The offset at which this server''s log left an earlier timeline; null for the current one';

CREATE FUNCTION topics.check_position(topic text, partition int, next_offset bigint, timeline int)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'topics_check_position';
COMMENT ON FUNCTION topics.check_position IS
    'Returns next_offset, or raises TP004 if a failover or a restore since that timeline has cut the log below it';
