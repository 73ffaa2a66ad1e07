
-- Scheduled records come and go in any order.  So both sides sum up their rows by the first
-- bits of the id's hash, and only the buckets that differ are sent again.
CREATE FUNCTION topics_data.scheduled_digests(topic int) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(bucket, digest), '{}') FROM (
        SELECT id_hash >> 17 AS bucket, bit_xor(hashint8extended(sequence, id_hash)) AS digest
        FROM topics_data.stored_scheduled WHERE topic_id = topic GROUP BY 1) buckets);
END
$$;
COMMENT ON FUNCTION topics_data.scheduled_digests IS 'Changes, by bucket, whenever a topic''s scheduled records do';

CREATE FUNCTION topics_data.export_scheduled(topic int, request jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET enable_hashagg = off AS $$
DECLARE
    changed int[] := ARRAY(
        SELECT key::int FROM jsonb_each(topics_data.scheduled_digests(topic)) ours
        FULL JOIN jsonb_each(request -> 'digests') theirs USING (key)
        WHERE ours.value IS DISTINCT FROM theirs.value AND key ~ '^-?[0-9]{1,5}$');
BEGIN
    RETURN QUERY SELECT jsonb_build_object('changed', changed);
    RETURN QUERY
    SELECT jsonb_build_object('rows', jsonb_agg(r)) FROM (
        SELECT jsonb_strip_nulls(to_jsonb(s)) - 'topic_id' AS r,
               sum(pg_column_size(s)) OVER (ROWS UNBOUNDED PRECEDING) / 100000 AS part
        FROM topics_data.stored_scheduled s
        WHERE topic_id = topic AND id_hash >> 17 IN (SELECT unnest(changed))) r
    GROUP BY part;
END
$$;
COMMENT ON FUNCTION topics_data.export_scheduled IS 'The scheduled records that a mirror lacks, after the buckets that it must empty';

-- Delivery checks each record's types and headers, so they need no check here.
CREATE FUNCTION topics_data.import_scheduled(topic int, reply jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    sent topics_data.stored_scheduled[] := ARRAY(
        SELECT s FROM jsonb_populate_recordset(NULL::topics_data.stored_scheduled, reply -> 'rows') s);
BEGIN
    IF EXISTS (SELECT FROM unnest(sent) s
               WHERE (s.due_at >= s.deliver_at AND s.due_at > '2000-01-01' AND s.id_hash IS NOT NULL
                      AND s.sequence BETWEEN 0 AND 2 ^ 61 AND octet_length(s.id) BETWEEN 1 AND 1024) IS NOT TRUE) THEN
        RETURN false;
    END IF;
    IF jsonb_array_length(reply -> 'changed') > 0 THEN
        DELETE FROM topics_data.scheduled
        WHERE topic_id = topic AND id_hash >> 17 IN (SELECT jsonb_array_elements(reply -> 'changed')::int);
    END IF;
    INSERT INTO topics_data.scheduled (topic_id, due_at, deliver_at, sequence, id_hash, id, key, value, headers)
    SELECT topic, due_at, deliver_at, sequence, id_hash, id, key, value, headers FROM unnest(sent);
    RETURN true;
END
$$;
COMMENT ON FUNCTION topics_data.import_scheduled IS 'Stores scheduled records that a source has sent; false if one is invalid';

CREATE FUNCTION topics_data.export_redriven(topic int, request jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    g int := (SELECT id FROM topics_data.stored_consumer_group
              WHERE topic_id = topic AND name = request ->> 'group');
BEGIN
    RETURN QUERY SELECT to_jsonb(p) - 'group_id' FROM topics_data.stored_redrive_position p WHERE group_id = g;
    RETURN QUERY SELECT to_jsonb(r) - 'group_id' FROM topics_data.stored_redriven r WHERE group_id = g;
END
$$;
COMMENT ON FUNCTION topics_data.export_redriven IS 'How far a group has been redriven, and the records that it has yet to handle, for a mirror';
