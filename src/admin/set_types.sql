
CREATE FUNCTION topics.set_types(
    topic text, key_type regtype DEFAULT NULL, value_type regtype DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_set_types';
COMMENT ON FUNCTION topics.set_types IS
    'Changes the types of a topic''s keys and values, having checked its records; null keeps one';
