
CREATE FUNCTION topics.create_topic(
    topic text, partitions int DEFAULT 1, key_type regtype DEFAULT 'pg_catalog.text',
    value_type regtype DEFAULT 'pg_catalog.text', config jsonb DEFAULT '{}',
    if_not_exists boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_create_topic';
COMMENT ON FUNCTION topics.create_topic IS 'Creates a topic and its table in schema "topic"';

CREATE FUNCTION topics.configure(topic text, config jsonb)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_configure';
COMMENT ON FUNCTION topics.configure IS
    'Changes the given settings of a topic; a JSON null restores the default';

CREATE FUNCTION topics.drop_topic(topic text, if_exists boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_drop_topic';
COMMENT ON FUNCTION topics.drop_topic IS 'Drops a topic with its records and groups';

CREATE FUNCTION topics.roll(topic text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_roll';
COMMENT ON FUNCTION topics.roll IS
    'Seals a topic''s active segment, unless it is empty, when the transaction commits';

CREATE FUNCTION topics.resize(topic text, partitions int, preserve_order boolean DEFAULT true)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_resize';
COMMENT ON FUNCTION topics.resize IS
    'Changes a topic''s number of partitions; groups still get each key''s records in order';
