
CREATE FUNCTION topics.capture(source regclass, topic text, key_columns text[] DEFAULT NULL,
        config jsonb DEFAULT '{}')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_capture';
COMMENT ON FUNCTION topics.capture IS
    'Publishes a table''s changes to a topic as JSON, keyed by key_columns or the primary key';

CREATE FUNCTION topics.release(source regclass, topic text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'topics_release';
COMMENT ON FUNCTION topics.release IS 'Stops publishing a table''s changes to a topic';

-- PUBLIC keeps EXECUTE, which whoever adds a partition to a captured table needs.
CREATE FUNCTION topics_data.publish_change()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'topics_publish_change';
COMMENT ON FUNCTION topics_data.publish_change IS 'The trigger function of topics.capture()';

CREATE FUNCTION topics_data.trigger_arguments(tgargs bytea)
RETURNS text[] LANGUAGE c STABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'topics_trigger_arguments';
COMMENT ON FUNCTION topics_data.trigger_arguments IS 'Splits pg_trigger.tgargs';

-- capture_options.h describes the arguments.
CREATE VIEW topics_data.capture AS
SELECT t.tgrelid::pg_catalog.regclass AS source, a.args[1] AS topic,
       a.args[2:m.mark - 1] AS key_columns, t.tgenabled IN ('O', 'A') AS enabled,
       CASE WHEN s.excluded <> '[]' THEN pg_catalog.jsonb_build_object('exclude', s.excluded)
            WHEN 'all_columns=false' = ANY (a.args[m.mark:]) THEN pg_catalog.jsonb_build_object('columns', s.columns)
            ELSE '{}' END
       || pg_catalog.jsonb_build_object('old', 'old=false' <> ALL (a.args[m.mark:]),
                                        'unchanged', 'unchanged=false' <> ALL (a.args[m.mark:])) AS config
FROM pg_catalog.pg_trigger t
CROSS JOIN LATERAL (SELECT topics_data.trigger_arguments(t.tgargs)) AS a (args)
CROSS JOIN LATERAL (SELECT coalesce(pg_catalog.array_position(a.args, ''), t.tgnargs + 1)) AS m (mark)
CROSS JOIN LATERAL (
    SELECT coalesce(pg_catalog.jsonb_agg(pg_catalog.substr(o, 8)) FILTER (WHERE o LIKE 'column=%'), '[]'),
           coalesce(pg_catalog.jsonb_agg(pg_catalog.substr(o, 9)) FILTER (WHERE o LIKE 'exclude=%'), '[]')
    FROM pg_catalog.unnest(a.args[m.mark:]) o) AS s (columns, excluded)
WHERE t.tgfoid = 'topics_data.publish_change'::pg_catalog.regproc
  AND t.tgparentid = 0 AND t.tgnargs > 1;
COMMENT ON VIEW topics_data.capture IS 'Every capture, whoever asks';

CREATE VIEW topics.captures WITH (security_barrier) AS
SELECT c.source, c.topic, c.key_columns, c.enabled, c.config
FROM topics_data.capture c
JOIN pg_catalog.pg_class s ON s.oid = c.source
WHERE pg_catalog.pg_has_role(s.relowner, 'USAGE')
   OR EXISTS (
        SELECT FROM topics_data.topic t
        JOIN pg_catalog.pg_class h
          ON h.relname = t.relation AND h.relnamespace = 'topic'::pg_catalog.regnamespace
        WHERE t.name = c.topic AND pg_catalog.pg_has_role(h.relowner, 'USAGE'));
COMMENT ON VIEW topics.captures IS 'The captures of your tables, and those to your topics';
GRANT SELECT ON topics.captures TO PUBLIC;
