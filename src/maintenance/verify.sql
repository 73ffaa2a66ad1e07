
CREATE FUNCTION topics.verify(topic text)
RETURNS TABLE (segment bigint, partition int, "offset" bigint, problem text)
AS 'MODULE_PATHNAME', 'topics_verify' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION topics.verify IS
    'Checks a topic''s checksums, offset order and indexes; returns no rows if all is well';
