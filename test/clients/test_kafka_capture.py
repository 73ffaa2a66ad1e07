"""Kafka clients read the largest record that a capture can write."""

import json


def test_the_largest_captured_row_survives_compaction_and_reaches_kcat(broker):
    topic = broker.topic()
    size = 64 * 1024 * 1024 - 1024
    broker.sql("""SELECT topics.configure(%s, '{"cleanup": "compact"}')""", topic)
    broker.sql(f"CREATE TABLE public.{topic} (id int PRIMARY KEY, body text)")
    broker.sql("SELECT topics.capture(%s, %s)", f"public.{topic}", topic)
    broker.sql(f"INSERT INTO public.{topic} VALUES (1, 'small')")
    broker.sql(f"UPDATE public.{topic} SET body = repeat(repeat('x', 1024), {size // 1024})")
    broker.sql("SELECT topics.roll(%s)", topic)
    broker.sql("CALL topics.maintain(%s)", topic)

    [line] = broker.kcat("-C", "-e", "-t", topic).splitlines()
    assert json.loads(line)["new"] == {"id": 1, "body": "x" * size}
