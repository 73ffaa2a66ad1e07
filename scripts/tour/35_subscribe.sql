\echo '== Subscribe. The server calls a function for each record, so nothing of yours has to loop.'
\echo
CREATE FUNCTION archive(r topics.record) RETURNS void LANGUAGE sql AS $$
    INSERT INTO received (group_name, key, value) VALUES ('archive', r.key, r.value)
$$;
\o /dev/null
SELECT topics.subscribe('events', 'archive', 'archive', '{"workers": 2}');
\o
CALL wait_for('archive');
SELECT group_name, handler, handler_state FROM topics.groups WHERE handler IS NOT NULL;
SELECT * FROM unnest(ARRAY['archive']) AS group_name, check_delivery(group_name);
