
CREATE FUNCTION topics_data.export_part(topic_name text, part_of int, previous jsonb,
                                        OUT fields jsonb, OUT batches bytea)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_export_part';
COMMENT ON FUNCTION topics_data.export_part IS 'The next batches of a partition that is moving away';

CREATE FUNCTION topics_data.import_part(topic_name text, part_of int, move int, fields jsonb, batches bytea)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_import_part';
COMMENT ON FUNCTION topics_data.import_part IS 'Stores what export_part gave in staged segments';

REVOKE ALL ON FUNCTION topics_data.export_part, topics_data.import_part FROM PUBLIC;
