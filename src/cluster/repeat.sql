
CREATE FUNCTION topics_data.topic_table(topic_name text) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_regclass(format('topic.%I', relation)) FROM topics_data.topic WHERE name = $1
$$;
COMMENT ON FUNCTION topics_data.topic_table IS 'A topic''s table, or null';

CREATE FUNCTION topics_data.privileges(topic_table regclass) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('owner', c.relowner::regrole::text, 'grants', (
        SELECT coalesce(jsonb_agg(DISTINCT jsonb_build_object(
            'role', CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END,
            'privilege', g.privilege_type, 'column', a.name, 'grantable', g.is_grantable)), '[]')
        FROM (SELECT NULL::name, coalesce(c.relacl, acldefault('r', c.relowner))
              UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid) AS a (name, acl),
             aclexplode(a.acl) g))
    FROM pg_class c WHERE c.oid = $1
$$;
COMMENT ON FUNCTION topics_data.privileges IS 'The owner of a table and the grants on it, with roles as identifiers';

CREATE FUNCTION topics_data.copy_privileges(topic_name text, wanted jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    topic_table regclass := topics_data.topic_table(topic_name);
    command text;
BEGIN
    IF topics_data.privileges(topic_table) -> 'owner' <> wanted -> 'owner' THEN
        EXECUTE format('ALTER FOREIGN TABLE %s OWNER TO %s', topic_table, wanted ->> 'owner');
    END IF;
    FOR command IN
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', topic_table, g ->> 'role')
        FROM jsonb_array_elements(topics_data.privileges(topic_table) -> 'grants') g
    LOOP
        EXECUTE command;
    END LOOP;
    FOR command IN
        SELECT format('GRANT %s %s ON %s TO %s %s', g ->> 'privilege', '(' || quote_ident(g ->> 'column') || ')',
                      topic_table, g ->> 'role', CASE WHEN (g -> 'grantable')::boolean THEN 'WITH GRANT OPTION' END)
        FROM jsonb_array_elements(wanted -> 'grants') g
    LOOP
        EXECUTE command;
    END LOOP;
    UPDATE topics_data.topic SET privileges_sent = jsonb_hash_extended(wanted, 0) WHERE name = topic_name;
END
$$;
COMMENT ON FUNCTION topics_data.copy_privileges IS 'Gives a topic''s table the owner and grants that it has on another node';

-- Only what has changed is sent, so that a stopped node does not fail a grant on some other table.
CREATE FUNCTION topics_data.repeat_privileges() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT name, privileges_sent, topics_data.privileges(topics_data.topic_table(name)) AS current
             FROM topics_data.topic WHERE owners IS NOT NULL ORDER BY name
    LOOP
        CONTINUE WHEN jsonb_hash_extended(t.current, 0) = t.privileges_sent OR t.current IS NULL;

        -- A node that has just been added lacks the topic, and may have one of its own by that name.
        PERFORM topics_data.on_other_nodes('SELECT topics_data.copy_privileges(name, $1[2]::jsonb)'
                                           ' FROM topics_data.topic WHERE name = $1[1] AND owners IS NOT NULL',
                                           ARRAY[t.name, t.current::text]);
        UPDATE topics_data.topic SET privileges_sent = jsonb_hash_extended(t.current, 0) WHERE name = t.name;
    END LOOP;
END
$$;
COMMENT ON FUNCTION topics_data.repeat_privileges IS 'Sends changed owners and grants of distributed topics to the other nodes';

CREATE FUNCTION topics_data.drop_copy(topic_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM topics_data.topic WHERE name = topic_name AND owners IS NOT NULL) THEN
        PERFORM topics.drop_topic(topic_name);
    END IF;
END
$$;
COMMENT ON FUNCTION topics_data.drop_copy IS 'Drops this node''s part of a distributed topic';

REVOKE ALL ON FUNCTION topics_data.topic_table, topics_data.privileges,
    topics_data.copy_privileges, topics_data.repeat_privileges, topics_data.drop_copy FROM PUBLIC;
