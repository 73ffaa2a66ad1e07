
CREATE FUNCTION topics.create_group(
    topic text, group_name text, start text DEFAULT 'earliest', config jsonb DEFAULT '{}',
    if_not_exists boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_create_group';
COMMENT ON FUNCTION topics.create_group(text, text, text, jsonb, boolean) IS
    'Creates a consumer group that starts at ''earliest'', ''latest'' or a time';

CREATE FUNCTION topics.create_group(
    topic text, group_name text, start timestamptz, config jsonb DEFAULT '{}',
    if_not_exists boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_create_group_at_time';
COMMENT ON FUNCTION topics.create_group(text, text, timestamptz, jsonb, boolean) IS
    'Creates a consumer group that starts at the first records at or after a time';

CREATE FUNCTION topics.configure_group(topic text, group_name text, config jsonb)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_configure_group';
COMMENT ON FUNCTION topics.configure_group IS
    'Changes the given settings of a group; a JSON null restores the default';

CREATE FUNCTION topics.pause(topic text, group_name text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_pause';
COMMENT ON FUNCTION topics.pause IS 'Stops consume and poll from returning records to a group';

CREATE FUNCTION topics.resume(topic text, group_name text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_resume';
COMMENT ON FUNCTION topics.resume IS 'Undoes pause';

CREATE FUNCTION topics.drop_group(topic text, group_name text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_drop_group';
COMMENT ON FUNCTION topics.drop_group IS 'Drops a group with its positions and members';

CREATE FUNCTION topics.peek(topic text, group_name text, max_records int DEFAULT 500)
RETURNS SETOF topics.record LANGUAGE c ROWS 500 SUPPORT topics_data.records_support
AS 'MODULE_PATHNAME', 'topics_peek';
COMMENT ON FUNCTION topics.peek IS 'What consume would return; it moves nothing and creates no group';

CREATE FUNCTION topics.peek_bytes(topic text, group_name text, max_records int DEFAULT 500)
RETURNS SETOF topics.raw_record LANGUAGE c ROWS 500 SUPPORT topics_data.records_support
AS 'MODULE_PATHNAME', 'topics_peek';
COMMENT ON FUNCTION topics.peek_bytes IS 'As peek, with binary keys and values';

CREATE FUNCTION topics.wait(topic text, group_name text, timeout interval)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'topics_wait';
COMMENT ON FUNCTION topics.wait IS
    'True as soon as a group has something to consume; false if it has not within the timeout';

CREATE FUNCTION topics.wait_any(topics text[], group_name text, timeout interval)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'topics_wait_any';
COMMENT ON FUNCTION topics.wait_any IS
    'The name of one of the topics as soon as the group has something to consume there, or null';

CREATE FUNCTION topics.ack(receipt text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_ack';
COMMENT ON FUNCTION topics.ack IS 'Marks one delivered record as done';

CREATE FUNCTION topics.ack_all(receipts text[])
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_ack_all';
COMMENT ON FUNCTION topics.ack_all IS 'Marks exactly these delivered records as done, or none on an error';

CREATE FUNCTION topics.nack(receipt text, retry_after interval DEFAULT '0', reason text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_nack';
COMMENT ON FUNCTION topics.nack IS
    'Reports a failure: the lane waits and gets the record again, or it becomes a dead letter';

CREATE FUNCTION topics.redrive(topic text, group_name text, max_records int DEFAULT NULL)
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'topics_redrive';
COMMENT ON FUNCTION topics.redrive IS
    'Gives a group''s dead letters to that group again, and returns their number';

CREATE FUNCTION topics.heartbeat(topic text, group_name text, member text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_heartbeat';
COMMENT ON FUNCTION topics.heartbeat IS 'Keeps a member from timing out during long work';

CREATE FUNCTION topics.leave(topic text, group_name text, member text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_leave';
COMMENT ON FUNCTION topics.leave IS 'Takes a member out of its group and hands its lanes to the others';

CREATE FUNCTION topics.seek(topic text, group_name text, target text, partition int DEFAULT NULL,
    OUT partition int, OUT old_offset bigint, OUT new_offset bigint)
RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'topics_seek_text';
COMMENT ON FUNCTION topics.seek(text, text, text, int) IS
    'Moves a group to ''earliest'', ''latest'' or a time, and voids its receipts';

CREATE FUNCTION topics.seek(topic text, group_name text, target timestamptz, partition int DEFAULT NULL,
    OUT partition int, OUT old_offset bigint, OUT new_offset bigint)
RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'topics_seek_time';
COMMENT ON FUNCTION topics.seek(text, text, timestamptz, int) IS
    'Moves a group to the first records at or after a time, and voids its receipts';

CREATE FUNCTION topics.commit_offset(topic text, group_name text, partition int, next_offset bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_commit_offset';
COMMENT ON FUNCTION topics.commit_offset IS 'Sets the next offset that a group reads in a partition';

CREATE FUNCTION topics.skip(topic text, group_name text, partition int, "offset" bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_skip';
COMMENT ON FUNCTION topics.skip IS
    'Passes over one record, by way of the group''s dead-letter topic if it has one';
