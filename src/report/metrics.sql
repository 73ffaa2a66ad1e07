
CREATE FUNCTION topics.metrics() RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
WITH family (name, help) AS (VALUES
    ('topic_partitions', 'Partitions that take writes.'),
    ('topic_bytes', 'Disk space of the segments, by their state.'),
    ('topic_segments', 'Segments, by their state.'),
    ('partition_start_offset', 'The first offset that has not been removed.'),
    ('partition_high_watermark', 'One past the last record that can be read.'),
    ('partition_end_offset', 'One past the last record written, committed or not.'),
    ('partition_blocked', '1 while readers wait for an open transaction.'),
    ('group_committed_offset', 'The next offset that the group will read.'),
    ('group_lag', 'Records that the group has yet to read.'),
    ('group_oldest_unread_seconds', 'Age of the first record that the group has yet to read.'),
    ('group_members', 'Members of the group.'),
    ('maintenance_late_seconds', 'How long maintenance of the topic has been overdue.')
), sample (name, topic, group_name, partition, state, value) AS (
    SELECT 'topic_partitions', topic, NULL, NULL::int, NULL, partitions::numeric FROM topics.list
    UNION ALL
    SELECT v.name, s.topic, NULL, NULL, s.state, sum(v.value)
    FROM topics.segments s, LATERAL (VALUES ('topic_bytes', s.bytes), ('topic_segments', 1)) v (name, value)
    GROUP BY v.name, s.topic, s.state
    UNION ALL
    SELECT v.name, p.topic, NULL, p.partition, NULL, v.value
    FROM topics.partitions p, LATERAL (VALUES
        ('partition_start_offset', p.start_offset),
        ('partition_high_watermark', p.high_watermark),
        ('partition_end_offset', p.end_offset),
        ('partition_blocked', (p.blocked_by IS NOT NULL)::int)) v (name, value)
    UNION ALL
    SELECT v.name, l.topic, l.group_name, l.partition, NULL, v.value
    FROM topics.lag l, LATERAL (VALUES
        ('group_committed_offset', l.committed_offset),
        ('group_lag', l.lag),
        ('group_oldest_unread_seconds',
         round(greatest(extract(epoch FROM clock_timestamp()) - extract(epoch FROM l.oldest_unread), 0), 3))
    ) v (name, value)
    UNION ALL
    SELECT 'group_members', g.topic, g.group_name, NULL, NULL, count(m.member)
    FROM topics.groups g LEFT JOIN topics.members m USING (topic, group_name)
    GROUP BY g.topic, g.group_name
    UNION ALL
    SELECT 'maintenance_late_seconds', topic, NULL, NULL, NULL, round(extract(epoch FROM late), 3)
    FROM topics.maintenance
), block AS (
    -- Only a group's name can hold a character that a label must escape.
    SELECT name, string_agg(format(E'pg_topics_%s{%s} %s\n', name,
               concat_ws(',', 'topic="' || topic || '"',
                   'group="' || replace(replace(replace(group_name, E'\\', E'\\\\'), '"', E'\\"'), E'\n', E'\\n') || '"',
                   'partition="' || partition || '"', 'state="' || state || '"'),
               trim_scale(value)),
           '' ORDER BY topic COLLATE "C", group_name COLLATE "C", partition, state) AS lines
    FROM sample WHERE value IS NOT NULL GROUP BY name
)
SELECT coalesce(string_agg(format(E'# HELP pg_topics_%1$s %2$s\n# TYPE pg_topics_%1$s gauge\n%3$s',
                                  name, help, lines), '' ORDER BY name COLLATE "C"), '')
FROM family JOIN block USING (name)
$$;
COMMENT ON FUNCTION topics.metrics IS 'Topics, partitions and groups in Prometheus''s text format';
