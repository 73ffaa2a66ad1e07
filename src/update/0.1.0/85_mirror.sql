-- How far topics.mirror() has got with a topic.  The three columns after its id are the source's.
CREATE TABLE topics_data.mirror (
    topic_id int PRIMARY KEY,
    created_at timestamptz NOT NULL,
    system bigint NOT NULL,
    timeline bigint NOT NULL,
    copied bigint[] NOT NULL,                   -- by partition, one past the last batch
    checksums bigint[] NOT NULL,                -- of their last records
    end_offsets bigint[] NOT NULL,              -- where the partitions ended here, gaps included
    epoch int NOT NULL,
    position bigint NOT NULL,                   -- of the source's last segment that was entered
    tombstones_after timestamptz NOT NULL,      -- a tombstone that we lack was first compacted later
    producers_since bigint NOT NULL,            -- what earlier transactions there did is copied
    erasures bigint                             -- how many the source had had
);

-- A group that follows the source's, with the digests of both at the last copy.
CREATE TABLE topics_data.mirror_group (
    group_id int PRIMARY KEY,
    source_digest text,
    own_digest text NOT NULL
);

CREATE FUNCTION topics_data.export_handler() RETURNS fdw_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_export_handler';
REVOKE ALL ON FUNCTION topics_data.export_handler FROM PUBLIC;

CREATE FOREIGN DATA WRAPPER pg_topics_export HANDLER topics_data.export_handler;
CREATE SERVER pg_topics_export FOREIGN DATA WRAPPER pg_topics_export;
CREATE FOREIGN TABLE topics.export (request jsonb, fields jsonb, batches bytea)
SERVER pg_topics_export;
GRANT SELECT ON topics.export TO PUBLIC;
