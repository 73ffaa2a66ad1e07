-- A group's filter.
SELECT topics.create_topic('t');
SELECT count(topics.produce('t', key, value, headers::jsonb)) FROM (VALUES
    ('a', '{"type": "paid", "total": 120, "items": [{"sku": "x"}, {"sku": "y"}]}', NULL),
    ('b', '{"type": "open", "total": 1.5e1}', '{"source": "web"}'),
    ('c', '{"t\u0079pe": "p\u0061id", "note": "caf\u00e9"}', NULL),
    ('42', 'paid', '{"source": "app"}'),
    (NULL, '{"type": "paid"', NULL),
    ('f', NULL, NULL),
    ('g', '{"type": "paid", "note": "\u0000", "total": 1e999999}', NULL),
    ('h', '1, "value": {"type": "paid"}', NULL),
    ('i', repeat('[', 100000) || repeat(']', 100000), NULL),
    ('j', ' 7 ', NULL),
    ('k', '', NULL),
    ('l', '{"type": "paid", "type": "open", "note": "café"}', NULL)) AS v (key, value, headers);
SELECT topics.create_group('t', 'g');
CREATE FUNCTION set_filter(filter text) RETURNS void
RETURN topics.configure_group('t', 'g', jsonb_build_object('filter', filter));
CREATE FUNCTION passing(filter text) RETURNS bigint[] LANGUAGE sql AS $$
    SELECT set_filter(filter);
    SELECT array_agg("offset") FROM topics.peek_bytes('t', 'g');
$$;

SELECT filter, passing(filter) FROM unnest(ARRAY[
    '$.value.type == "paid"', 'strict $.value.type == "paid"', '$.value.total > 10',
    '$.value.items[*].sku == "y"', 'exists($.value.items ? (@.sku == "x"))', '$.value.note == "café"',
    '$.value == "paid"', '$.value == 7', '$.value == ""', '$.value == null', '$.value.type() == "string"',
    '$.value.* == 120', '$.**.sku == "x"', '$.value.keyvalue().key == "note"', 'exists($ ? (@.key == "b"))',
    '$.key == "42"', '$.key == null', '$.key like_regex "^[a-c].*$"', '$.headers.source == "web"',
    '!exists($.headers.source) && $.key starts with "a"', 'true', 'false', NULL]) AS filter;

-- What could never pass is refused, as it would drop every record.
\set SHOW_CONTEXT never
SELECT set_filter('$.type == "paid"');
SELECT set_filter('$.value.type');
SELECT set_filter('$.value ? (@.type == "paid")');
SELECT set_filter('$.key == 42');
SELECT set_filter('$.headers.version >= 2');
SELECT set_filter('$.key == "a" || 2 < $.headers.version');
SELECT passing('42 == $.key.double() || 1 == 1 && $.key == "b"');
SELECT set_filter('$.key.id == "a"');
SELECT set_filter('$value.type == "paid"');
\set VERBOSITY sqlstate
SELECT set_filter('$.value.type = "paid"');
SELECT set_filter($$value->>'type' = 'paid'$$);
SELECT set_filter('');
\set VERBOSITY default

-- Bytes that are not text are neither a string nor null.
SELECT topics.create_topic('binary', value_type => 'bytea');
SELECT topics.produce_bytes('binary', 'x', '\xff00'), topics.produce_bytes('binary', 'y', 'text');
SELECT topics.create_group('binary', 'g', config => '{"filter": "!exists($.value)"}');
SELECT value FROM topics.consume_bytes('binary', 'g');

-- A string matches however it is spelt.
SELECT count(topics.produce('t', 'spelt', value)) FROM unnest(ARRAY[
    '"a\/b"', '"a/b"', '"\u0061/b"', '"\ud83d\ude00"', '"x\ty"', '["p", "q"]', '"\u0071"',
    '"\ud83d"', '"\ud83d\n"', '"\ude00"', '"\\\""']) AS value;
SELECT filter, passing(filter) FROM unnest(ARRAY[
    '$.value == "a/b"', '$.value == "😀"', '$.value == "x\ty"', '$.value[*] == "q"',
    '$.value == "q" || $.value starts with "a/"', '$.value == "q" || $.value == 7',
    '$.value starts with "\\ud"', '$.value == "\\\""',
    '$.key == "spelt" && !($.value starts with "a")']) AS filter;

-- So does a number or a boolean, under each comparison, as PostgreSQL's own reading shows.
SELECT topics.drop_topic('t'), topics.create_topic('t'), topics.create_group('t', 'g');
SELECT count(topics.produce('t', 'k', format(shape, item)))
FROM unnest(ARRAY['%s', ' %s ', '{"n":%s}', E'{"n" \n:\t%s }', '{"\u006e": %s}', '{"n": [0, %s]}',
                  '[{"n": %s}]', '{"n": 0, "n": %s}', '{"in": 5, "a": {"n": %s}}', '{"a": "n", "b": %s}']) shape,
     unnest(ARRAY['0', '-0', '5', '5.0', '-5', '4.999', '0.1', '0.10000000000000000001', '50e-1', '0.5E1',
                  '9007199254740992', '9007199254740993', 'true', 'false', 'null', '"5"', '{}']) item;
SELECT count(*) AS filters, count(got) AS that_pass_some,
       array_agg(filter) FILTER (WHERE got IS DISTINCT FROM wanted) AS wrong
FROM unnest('{$.value, $.value.n, $.value.a.n, $.value.n[*], strict $.value.n}'::text[]) path,
     unnest('{==, !=, <, <=, >, >=}'::text[]) comparison,
     unnest('{0, 5, -5, 0.1, 9007199254740993, true, false}'::text[]) literal,
     concat_ws(' ', path, comparison, literal) filter, passing(filter) got,
     LATERAL (SELECT array_agg("offset") FROM topic.t
              WHERE jsonb_build_object('value', value::jsonb) @@ filter::jsonpath) AS w (wanted);

-- A pattern for keys means what it does in any jsonpath.
SELECT count(topics.produce('t', key, 'v')) FROM unnest(ARRAY['ab', 'AB', E'a\nb', 'a-b', 'aéb', '', NULL]) key;
SELECT filter, passing(filter) FROM unnest(ARRAY[
    '$.key like_regex "^a.?b$"', '$.key like_regex "^a.?b$" flag "is"', '$.key like_regex "^b|^$"',
    '$.key like_regex "a\\sb"', '$.key like_regex "[^a]$" && !($.key like_regex "^[ak]")']) AS filter;

-- It agrees with PostgreSQL's own reading of the values.
SELECT topics.drop_topic('t');
SELECT topics.create_topic('t', 2);
SELECT count(topics.produce('t', 'k' || i, json_build_object('pad', repeat('x', 200), 'n', i,
    'type', CASE WHEN i % 100 = 0 THEN 'paid' ELSE 'open' END, 'in', json_build_object('n', i % 7))::text))
FROM generate_series(1, 10000) AS i;
SELECT topics.create_group('t', 'g', config => '{"lanes": 3}');
SELECT set_filter('$.value.in.n < 6 && $.value.n > 10');
SELECT count(*), sum(hashtext(value)) = (SELECT sum(hashtext(value)) FROM topic.t
    WHERE value::jsonb @@ '$.in.n < 6 && $.n > 10') AS same
FROM topics.peek('t', 'g', 100000);

-- max_records counts the records that pass, and the others are done.
SELECT set_filter('$.value.type == "paid"');
SELECT sum(lag) AS lag FROM topics.lag WHERE topic = 't';
SELECT count(*), min(value::jsonb ->> 'type') FROM topics.consume('t', 'g', 30);
CREATE TEMP TABLE got AS SELECT * FROM topics.poll('t', 'g', 'w', 30);
SELECT count(*), min(value::jsonb ->> 'type'), max(attempt), topics.ack_all(array_agg(receipt)) FROM got;
SELECT topics.leave('t', 'g', 'w');
SELECT topics.wait('t', 'g', '0');
SELECT count(*) FROM topics.consume('t', 'g');
SELECT sum(committed_offset), sum(lag) AS lag FROM topics.lag WHERE topic = 't';

-- wait is not woken by the others, and moves past them before retention can remove them.
SELECT count(topics.produce('t', 'k' || i, 'other')) FROM generate_series(1, 50) AS i;
BEGIN READ ONLY;
SELECT topics.wait('t', 'g', '10 ms');
COMMIT;
SELECT sum(committed_offset), sum(lag) AS lag FROM topics.lag WHERE topic = 't';
SELECT topics.wait('t', 'g', '10 ms');
SELECT sum(committed_offset) FROM topics.lag WHERE topic = 't';

-- A new filter applies to all that the group has not passed.
SELECT topics.produce('t', 'k', 'other');
BEGIN READ ONLY;
SELECT topics.wait('t', 'g', '0');
COMMIT;
SELECT set_filter(NULL);
SELECT value FROM topics.consume('t', 'g');

-- After a resize, older records that fail the filter hold nothing up.
SELECT topics.create_topic('resized', 2);
SELECT topics.create_group('resized', 'g', config => '{"filter": "$.value == \"new\""}');
SELECT count(topics.produce('resized', 'k' || i, 'old')) FROM generate_series(1, 10) AS i;
SELECT count(*) > 0 FROM topics.resize('resized', 3);
SELECT topics.produce('resized', 'k1', 'new');
SELECT topics.wait('resized', 'g', '0');
SELECT value FROM topics.consume('resized', 'g');
