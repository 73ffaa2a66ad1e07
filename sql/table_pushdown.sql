-- For random predicates, a pushed-down scan returns what filtering a copy returns.
SET TimeZone = 'America/St_Johns';
SELECT setseed(0.31);

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + floor(random() * cardinality(choices))];
CREATE FUNCTION below(n int) RETURNS int LANGUAGE sql RETURN floor(random() * n);

-- Rounds of records with late and early times, keys in foreign partitions,
-- rolled-back appends, rolls and resizes.
CREATE PROCEDURE fill(name text, keyless boolean) LANGUAGE plpgsql AS $$
DECLARE
    partitions int := 3;
BEGIN
    FOR round IN 0..35 LOOP
        EXECUTE format($sql$
            INSERT INTO topic.%I (partition, key, value, ts)
            SELECT CASE WHEN $1 %% 7 = 3 AND random() < 0.02 THEN below($2) END,
                   CASE WHEN $3 AND random() < 0.05 THEN NULL WHEN random() < 0.02 THEN ''
                        ELSE 'ké' || below(40 + $1 * 10) END,
                   repeat(md5(random()::text), 4),
                   timestamptz '2026-03-07' + ($1 * 7200 + n * 10.001) * interval '1 s'
                       + CASE WHEN $1 %% 5 = 1 THEN (below(40000) - 30000) * interval '1 s' ELSE '0' END
            FROM generate_series(1, $4) n$sql$, name)
        USING round, partitions, keyless, pick('1', '5', '150', '400')::int;
        COMMIT;
        IF round % 6 = 2 THEN
            PERFORM topics.append(name, 'ké' || n, 'gone') FROM generate_series(1, 9) n;
            ROLLBACK;
        ELSIF round % 12 = 10 THEN
            partitions := (ARRAY[5, 2, 4])[round / 12 + 1];
            PERFORM topics.resize(name, partitions);
        ELSIF round % 4 = 3 AND round < 35 THEN
            PERFORM topics.roll(name);
        END IF;
        COMMIT;
    END LOOP;
    PERFORM topics.delete_records(name, 0, 37);
END $$;

SELECT topics.create_topic('plain', 3),
       topics.create_topic('compacted', 3, config => '{"cleanup": "compact", "partitioner": "crc32"}');
CALL fill('plain', true);
CALL fill('compacted', false);
CALL topics.maintain('compacted');
SELECT topics.configure('compacted', '{"cleanup": "delete"}');

-- The copies come from topics.read, which shares no code with pruning.
CREATE TABLE plain AS SELECT r.* FROM generate_series(0, 4) p, topics.read('plain', p, NULL, 100000) r;
CREATE TABLE compacted AS
SELECT r.* FROM generate_series(0, 4) p, topics.read('compacted', p, NULL, 100000) r;
SELECT count(*) > 2000 AS enough, count(*) FILTER (WHERE key IS NULL) > 0 AS keyless FROM plain;
SELECT count(*) < max("offset") AS has_gaps FROM compacted;

CREATE FUNCTION random_value(copy text, name text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    EXECUTE format('SELECT * FROM %I OFFSET $1 LIMIT 1', copy)
    INTO r USING below((SELECT reltuples::int FROM pg_class WHERE oid = copy::regclass));
    RETURN CASE name
        WHEN 'partition' THEN pick(r.partition::text, r.partition || '::int2', (below(8) - 1) || '::int8')
        WHEN '"offset"' THEN pick(r."offset"::text, r."offset" || '::int8', (r."offset" + 1) || '::int2',
                                  r."offset"::text, pick('0', '-1', '9223372036854775807',
                                                         '''-9223372036854775808''::int8', '2.5'))
        WHEN 'key' THEN pick(quote_nullable(r.key), quote_nullable(r.key), quote_nullable(r.key) || '::varchar',
                             format('(%L COLLATE "C")', r.key), '''absent''')
        ELSE pick(format('%L::timestamptz', r.ts), format('%L::timestamp', r.ts),
                  format('%L::timestamptz', r.ts + pick('-1', '1', '500')::int * interval '1 us'),
                  format('%L::date', r.ts),
                  pick('''infinity''::timestamptz', '''-infinity''::date'))
    END;
END $$;

CREATE FUNCTION random_condition(copy text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    name text := pick('partition', '"offset"', 'key', 'ts');
    op text := CASE name WHEN 'key' THEN pick('=', '=', '=', '>') ELSE pick('=', '<', '<=', '>', '>=', '<>') END;
    a text := random_value(copy, name);
    b text := random_value(copy, name);
BEGIN
    RETURN pick(format('%s %s %s', name, op, a), format('%s %s %s', a, op, name),
                format('%s %s (SELECT %s)', name, op, replace(a, 'NULL', 'NULL::text')),
                format('%s IN (%s, %s, NULL, %2$s, %s)', name, a, b, random_value(copy, name)),
                format('%s BETWEEN SYMMETRIC %s AND %s', name, a, b),
                format('%s BETWEEN %s AND %s', name, a, b),
                format('%s %s %s (ARRAY[%s])', name, op, pick('ANY', 'ALL'), replace(a, 'NULL', 'NULL::text')));
END $$;

CREATE FUNCTION compare(copy text, rounds int, OUT wrong int, OUT many_found boolean)
LANGUAGE plpgsql AS $$
DECLARE
    query text;
    got text;
    expected text;
    found int := 0;
BEGIN
    wrong := 0;
    FOR i IN 1..rounds LOOP
        query := format('SELECT md5(string_agg(r::text, '''')) FROM (SELECT %s FROM %%s WHERE %s '
                        'ORDER BY partition %s, "offset" %s LIMIT %s) r',
            pick('partition, "offset"', 'key, ts', '*'),
            (SELECT string_agg(random_condition(copy), ' AND ') FROM generate_series(0, below(3))),
            pick('ASC', 'DESC'), pick('ASC', 'DESC'), pick('ALL', 'ALL', '7'));
        EXECUTE format(query, 'topic.' || copy) INTO got;
        EXECUTE format(query, copy) INTO expected;
        found := found + (expected IS NOT NULL)::int;
        IF got IS DISTINCT FROM expected THEN
            wrong := wrong + 1;
            RAISE WARNING 'wrong result for %', query;
        END IF;
    END LOOP;
    many_found := found > rounds / 3;
END $$;

ANALYZE plain, compacted;
SELECT * FROM compare('plain', 700);
SELECT * FROM compare('compacted', 500);

-- A date past the last timestamp is still before infinity.
SELECT (SELECT count(*) FROM topic.plain WHERE ts < date '300000-01-01') = count(*) AS all_before,
       (SELECT count(*) FROM topic.plain WHERE ts >= date '300000-01-01') AS after
FROM plain;

-- Every key, and a sample of positions and times, as the parameters of a join.
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;
CREATE FUNCTION compare_join(copy text, outer_rows text, condition text, OUT pushed boolean, OUT same boolean)
LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT count(t.ts) || md5(string_agg(t::text, '''' ORDER BY t.partition, t."offset"))'
                         ' FROM (%s) o LEFT JOIN %%s t ON %s', format(outer_rows, copy), condition);
    plan json;
    got text;
    expected text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || format(query, 'topic.' || copy) INTO plan;
    EXECUTE format(query, 'topic.' || copy) INTO got;
    EXECUTE format(query, copy) INTO expected;
    pushed := plan::text LIKE '%<parameter>%';
    same := got = expected;
END $$;
SELECT copy, condition, c.*
FROM unnest(ARRAY['plain', 'compacted']) copy,
     (VALUES ('SELECT DISTINCT key FROM %s', 't.key = o.key'),
             ('SELECT * FROM %s WHERE mod("offset", 41) = 0', 't.partition = o.partition AND t."offset" = o."offset" + 1'),
             ('SELECT * FROM %s WHERE mod("offset", 41) = 0', 't.ts >= o.ts AND t.ts < o.ts + ''1 min''')) j (outer_rows, condition),
     compare_join(copy, outer_rows, condition) c;
RESET ALL;

-- The parameters of a generic plan.
SET plan_cache_mode = force_generic_plan;
PREPARE differences (text[], int, bigint[]) AS
SELECT count(*) FILTER (WHERE t.ts IS NULL OR c.ts IS NULL) AS differences, count(*) > 0 AS found
FROM (SELECT * FROM topic.plain WHERE key = ANY ($1) AND partition >= $2 AND "offset" = ANY ($3)) t
FULL JOIN (SELECT * FROM plain WHERE key = ANY ($1) AND partition >= $2 AND "offset" = ANY ($3)) c
USING (partition, "offset");
SELECT array_agg(n) AS offsets FROM generate_series(0, 3000, 2) n \gset
EXECUTE differences('{ké1,ké2,ké3,""}', 1, :'offsets');
EXECUTE differences('{}', 0, :'offsets');
EXECUTE differences('{ké1}', NULL, :'offsets');
EXECUTE differences('{ké1}', 0, NULL);
