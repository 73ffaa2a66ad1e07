-- Headers are a JSON object of strings.
SELECT topics.create_topic('mail');
CREATE FUNCTION round_trip(headers jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT topics.produce('mail', NULL, 'v', headers);
    SELECT (array_agg(quote_nullable(headers)))[count(*)] FROM topics.pending();
$$;

SELECT topics.produce('mail', 'plain', 'v', '{"trace-id": "4bf92f35", "": "", "flag": null}');
SELECT topics.produce('mail', 'none', 'v');
SELECT topics.produce('mail', 'empty', 'v', '{}');

-- A repeated name has an array, in order.  Bytes that are not text are in base64.
SELECT topics.produce('mail', 'repeated', 'v', '{"via": ["c", "a", null, "b", "a"], "to": "me"}');
SELECT topics.produce('mail', 'binary', 'v', '{"sum": {"base64": "AP/+gA=="}}');
SELECT topics.produce('mail', 'both', 'v', '{"part": ["text", {"base64": "/w=="}]}');
SELECT key, headers FROM topics.read('mail', 0);

-- What can be said more simply comes back so.
SELECT round_trip('{"once": ["a"], "text": {"base64": "aGk="}}');

-- The line breaks of encode() do no harm.
SELECT topics.produce('mail', 'long', 'v', jsonb_build_object('blob',
    jsonb_build_object('base64', encode(decode(repeat('ff00', 100), 'hex'), 'base64'))));
SELECT decode(headers #>> '{blob, base64}', 'base64') = decode(repeat('ff00', 100), 'hex') AS intact
FROM topics.read('mail', 0) WHERE key = 'long';

CREATE TABLE many AS SELECT jsonb_object_agg('h' || i, i::text) AS headers FROM generate_series(1, 20000) AS i;
SELECT topics.produce('mail', 'many', 'v', headers) FROM many;
SELECT key FROM topics.read('mail', 0) JOIN many USING (headers);

SELECT round_trip('["a", "b"]');
SELECT round_trip('"a"');
SELECT round_trip('{"attempt": 1}');
SELECT round_trip('{"nested": {"a": "b"}}');
SELECT round_trip('{"nested": [["a"]]}');
SELECT round_trip('{"none": []}');
\set VERBOSITY sqlstate
SELECT round_trip('{"sum": {"base64": "not base64!"}}');

-- Headers count toward a record's size.
SELECT round_trip(jsonb_build_object('big', repeat('x', 2000000)));
