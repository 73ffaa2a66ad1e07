-- Bad input fails at the call, not at commit, with a SQLSTATE and advice.
SELECT topics.create_topic('orders', 6, value_type => 'jsonb', config => '{"max_record_bytes": "1kB"}');
SELECT topics.create_group('orders', 'search');

-- The handler could not catch an error that was put off until commit.
CREATE FUNCTION failure(call text, OUT code text, OUT message text, OUT advice text)
LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    EXECUTE 'SELECT topics.' || call;
    message := 'NO ERROR';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS code = RETURNED_SQLSTATE, message = MESSAGE_TEXT,
        detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    advice := concat_ws(' ', nullif(detail, ''), nullif(hint, ''));
END $$;
\pset format unaligned
\pset tuples_only on
\pset fieldsep '\n    '

SELECT call, (failure(call)).* FROM unnest(ARRAY[
    $$produce('order', 'k', '1')$$,
    $$produce('ORDERS', 'k', '1')$$,
    $$produce(NULL, 'k', '1')$$,
    $$produce('orders', 'k', '1', partition => 6)$$,
    $$produce('orders', 'k', '1', partition => -1)$$,
    $$produce('orders', 'k', repeat('1', 2000))$$,
    $$produce('orders', repeat('k', 2000), '1')$$,
    $$produce('orders', 'k', 'not json')$$,
    $$produce('orders', 'k', '')$$,
    $$produce('orders', 'k', '"\u0000"')$$,
    $$produce('orders', 'k', '"\u0000"'::json)$$,
    $$produce('orders', 'k', '1e1000000')$$,
    $$produce('orders', 'k', '1', ts => 'infinity')$$,
    $$produce('orders', 'k', '1', ts => '10000-01-01 UTC')$$,
    $$produce('orders', 'k', '1', ts => '0001-12-31 23:59:59.999 BC UTC')$$,
    $$append('orders', 'k', 'not json')$$,
    $$produce_batch('orders', '{a, b}', '{1, oops}')$$,
    $$produce_batch('orders', '{a}', NULL)$$,
    $$create_topic('orders')$$,
    $$create_topic('new orders')$$,
    $$read('orders', 6)$$,
    $$read('orders', NULL)$$,
    $$read('orders', 0, -1)$$,
    $$read('orders', 0, max_records => 0)$$,
    $$read('orders', 0, wait => '5000')$$,
    $$read('orders', 0, wait => '-1 s')$$,
    $$offset_for_time('orders', 6, now())$$,
    $$offset_for_time('orders', 0, NULL)$$,
    $$consume('orders', '')$$,
    $$consume('orders', NULL)$$,
    $$wait('orders', 'search', '1 hour')$$,
    $$create_group('orders', 'search')$$,
    $$create_group('orders', 'new', 'first')$$,
    $$create_group('orders', 'new', config => '{"lane": 2}')$$,
    $$seek('orders', 'serach', 'earliest')$$,
    $$seek('orders', 'search', 'earliest', 6)$$,
    $$commit_offset('orders', 'search', 6, 0)$$,
    $$drop_group('orders', 'serach')$$]) AS call;

\pset fieldsep ' '
SELECT (failure(call)).code, call FROM unnest(ARRAY[
    $$append('nope', 'k', 'v')$$, $$produce_batch('nope', '{}', '{}')$$,
    $$last_sequence('nope', 'p')$$, $$read('nope', 0)$$, $$offset_for_time('nope', 0, now())$$,
    $$consume('nope', 'g')$$, $$wait('nope', 'g', '0')$$, $$create_group('nope', 'g')$$,
    $$seek('nope', 'g', 'latest')$$, $$commit_offset('nope', 'g', 0, 0)$$,
    $$drop_group('nope', 'g')$$, $$configure('nope', '{}')$$, $$roll('nope')$$,
    $$drop_topic('nope')$$]) AS call;

-- A read-only transaction can read, and nothing else.
BEGIN READ ONLY;
SELECT coalesce(code, message), call FROM unnest(ARRAY[
    $$read('orders', 0)$$, $$offset_for_time('orders', 0, now())$$, $$last_sequence('orders', 'p')$$,
    $$produce('orders', 'k', '1')$$, $$append('orders', 'k', '1')$$,
    $$produce_batch('orders', '{k}', '{1}')$$, $$consume('orders', 'search')$$,
    $$create_group('orders', 'new')$$, $$seek('orders', 'search', 'latest')$$,
    $$commit_offset('orders', 'search', 0, 0)$$, $$drop_group('orders', 'search')$$,
    $$create_topic('new')$$, $$configure('orders', '{}')$$, $$roll('orders')$$,
    $$drop_topic('orders')$$]) AS call, failure(call);
COMMIT;

-- None of that left a record, not even the good half of a batch.
SELECT sum(end_offset) FROM topics.partitions;

-- Stored bytes are checked when read.  This plants a copy of a batch with one bit changed.
SELECT topics.create_topic('damaged');
SELECT topics.produce('damaged', 'k', 'sound');
SELECT oid::regclass AS segment FROM pg_class WHERE relname ~ '^segment_\d+$' ORDER BY oid DESC LIMIT 1 \gset
UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE oid = :'segment'::regclass;  -- so that SQL can damage it
CREATE TABLE planted AS TABLE :segment;
UPDATE planted SET last_offset = 1, batch = overlay(batch PLACING 'r' FROM position('sound' IN batch));
INSERT INTO :segment TABLE planted;
SELECT value FROM topics.read('damaged', 0, max_records => 1);
SELECT code, message FROM failure($$read('damaged', 0)$$);
