
CREATE FUNCTION topics_data.take_letters(topic_name text, group_name text, partition int, records bytea)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'topics_take_letters';
COMMENT ON FUNCTION topics_data.take_letters IS 'Gives a group the records that another node has redriven';

CREATE FUNCTION topics_data.redrive_offsets(on_coordinator boolean, topic_name text, group_name text, letters text)
RETURNS bigint[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF on_coordinator THEN
        -- The group's lock there makes calls on different nodes take turns.
        PERFORM topics_data.on_node(0, 'SELECT topics_data.take_letters($1[1], $1[2], 0, $2)',
                                    ARRAY[topic_name, group_name], '');
        RETURN (SELECT a::bigint[] FROM topics_data.ask_node(0,
            'SELECT topics_data.redrive_offsets(false, $1[1], $1[2], $1[3])::text',
            ARRAY[topic_name, group_name, letters]) a);
    END IF;
    RETURN (SELECT p.next_offsets FROM topics_data.topic t
            JOIN topics_data.consumer_group g ON g.topic_id = t.id
            JOIN topics_data.redrive_position p ON p.group_id = g.id
            WHERE t.name = topic_name AND g.name = group_name AND p.dead_letter_topic = letters);
END
$$;
COMMENT ON FUNCTION topics_data.redrive_offsets IS 'How far redrive has read a group''s dead-letter topic';

CREATE FUNCTION topics_data.save_redrive_offsets(on_coordinator boolean, topic_name text, group_name text,
    letters text, offsets bigint[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner_id int := (SELECT g.id FROM topics_data.topic t JOIN topics_data.consumer_group g ON g.topic_id = t.id
                     WHERE t.name = topic_name AND g.name = group_name);
BEGIN
    IF on_coordinator THEN
        PERFORM topics_data.on_node(0,
            'SELECT topics_data.save_redrive_offsets(false, $1[1], $1[2], $1[3], $1[4]::bigint[])',
            ARRAY[topic_name, group_name, letters, offsets::text]);
    ELSE
        DELETE FROM topics_data.redrive_position WHERE group_id = owner_id AND dead_letter_topic = letters;
        INSERT INTO topics_data.redrive_position VALUES (owner_id, letters, offsets);
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.save_redrive_offsets IS 'Notes how far redrive has read a group''s dead-letter topic';

REVOKE ALL ON FUNCTION topics_data.take_letters, topics_data.redrive_offsets,
    topics_data.save_redrive_offsets FROM PUBLIC;
