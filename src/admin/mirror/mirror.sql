
CREATE PROCEDURE topics.mirror(topic text, server text)
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_mirror';
COMMENT ON PROCEDURE topics.mirror IS
    'Copies the topic of that name from a postgres_fdw server, carrying on from the last call';

CREATE FUNCTION topics_data.import_producers(topic int, reply jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    named topics_data.stored_producer[] := ARRAY(
        SELECT p FROM jsonb_populate_recordset(NULL::topics_data.stored_producer, reply -> 'named') p);
    kafka topics_data.stored_kafka_producer[] := ARRAY(
        SELECT p FROM jsonb_populate_recordset(NULL::topics_data.stored_kafka_producer, reply -> 'kafka') p);
BEGIN
    IF EXISTS (SELECT FROM unnest(named) p
               WHERE (octet_length(p.name) BETWEEN 1 AND 255 AND p.sequence BETWEEN 0 AND 2 ^ 62
                      AND octet_length(coalesce(p.sent_by, '')) <= 255) IS NOT TRUE)
    OR EXISTS (SELECT FROM unnest(kafka) p
               WHERE (p.producer_id >= 0 AND p.partition >= 0 AND p.epoch >= 0 AND isfinite(p.written_at)
                      AND cardinality(p.batches) IN (3, 6, 9, 12, 15)
                      AND -1 <= ALL (p.batches) AND 2 ^ 62 >= ALL (p.batches)) IS NOT TRUE) THEN
        RETURN false;
    END IF;

    INSERT INTO topics_data.producer (topic_id, name, version, sequence, sent_by)
    SELECT topic, p.name, coalesce(o.version, 0) + 1, p.sequence, p.sent_by
    FROM unnest(named) p LEFT JOIN LATERAL (
        SELECT * FROM topics_data.stored_producer WHERE topic_id = topic AND name = p.name
        ORDER BY version DESC LIMIT 1) o ON true
    WHERE (p.sequence, p.sent_by) IS DISTINCT FROM (o.sequence, o.sent_by);

    INSERT INTO topics_data.kafka_producer (topic_id, producer_id, partition, version, epoch, written_at, batches)
    SELECT topic, p.producer_id, p.partition, coalesce(o.version, 0) + 1, p.epoch, p.written_at, p.batches
    FROM unnest(kafka) p LEFT JOIN LATERAL (
        SELECT * FROM topics_data.stored_kafka_producer
        WHERE topic_id = topic AND producer_id = p.producer_id AND partition = p.partition
        ORDER BY version DESC LIMIT 1) o ON true
    WHERE (p.epoch, p.written_at, p.batches) IS DISTINCT FROM (o.epoch, o.written_at, o.batches);
    RETURN true;
END
$$;
COMMENT ON FUNCTION topics_data.import_producers IS 'Stores sequences that a source has sent; false if one is invalid';
