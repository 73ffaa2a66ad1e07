
CREATE FUNCTION topics.schedule(
    topic text, key text, value text, deliver_at timestamptz, headers jsonb DEFAULT NULL,
    id text DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'topics_schedule_text';
COMMENT ON FUNCTION topics.schedule(text, text, text, timestamptz, jsonb, text) IS
    'Has a record added to a topic at a later time, if the transaction commits, and returns its id';

CREATE FUNCTION topics.schedule(
    topic text, key text, value json, deliver_at timestamptz, headers jsonb DEFAULT NULL,
    id text DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'topics_schedule_json';
COMMENT ON FUNCTION topics.schedule(text, text, json, timestamptz, jsonb, text) IS
    'As schedule of text, for a json value';

CREATE FUNCTION topics.schedule(
    topic text, key text, value jsonb, deliver_at timestamptz, headers jsonb DEFAULT NULL,
    id text DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'topics_schedule_jsonb';
COMMENT ON FUNCTION topics.schedule(text, text, jsonb, timestamptz, jsonb, text) IS
    'As schedule of text, for a jsonb value';

CREATE FUNCTION topics.schedule_bytes(
    topic text, key bytea, value bytea, deliver_at timestamptz, headers jsonb DEFAULT NULL,
    id text DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'topics_schedule_bytes';
COMMENT ON FUNCTION topics.schedule_bytes(text, bytea, bytea, timestamptz, jsonb, text) IS
    'As schedule, with a binary key and value';

CREATE FUNCTION topics.unschedule(topic text, id text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'topics_unschedule';
COMMENT ON FUNCTION topics.unschedule IS 'Withdraws a scheduled record; true if it was still waiting';
