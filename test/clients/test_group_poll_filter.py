"""poll, ack, nack and skip in a group whose filter passes few records."""

import random

import psycopg
import pytest
from group_support import Client

RARE = '$.value == "match"'


@pytest.fixture
def client(cluster, database):
    cluster.sql(f"ALTER DATABASE {database} SET statement_timeout = '30s'")
    with Client(cluster.dsn(database)) as client:
        yield client


def fill(client, count, one_in):
    client.sql(
        """SELECT count(topics.produce('t', n::text,
                            CASE n %% %s WHEN 0 THEN 'match' ELSE 'other' END))
           FROM generate_series(1, %s) n""",
        one_in,
        count,
    )


def committed(client):
    return client.value("SELECT sum(committed_offset) FROM topics.lag WHERE topic = 't'")


@pytest.mark.parametrize("lanes", [1, 4])
def test_no_poll_is_empty_while_matches_wait(client, lanes):
    chance = random.Random(lanes)
    client.create(3, lanes=lanes, filter=RARE)
    fill(client, 10_050, 100)
    pending = {str(n) for n in range(100, 10_001, 100)}
    while pending:
        deliveries = client.poll("a", 7)
        assert len(deliveries) == min(7, len(pending))
        for delivery in chance.sample(deliveries, len(deliveries)):
            if chance.random() < 0.6:
                assert client.ack([delivery])
                pending.remove(delivery.key)
            elif chance.random() < 0.5:
                assert client.nack(delivery)
    assert client.poll("a") == [] and committed(client) == 10_050


def test_matches_further_apart_than_a_receipt_reaches(client):
    client.create(1, filter=RARE)
    fill(client, 140_000, 70_000)
    deliveries = client.poll("a")
    assert len(deliveries) == 2 and client.ack(deliveries)
    assert client.lag() == 0
    assert client.poll("a") == [] and committed(client) == 140_000


def test_only_matches_become_dead_letters(client):
    client.sql("SELECT topics.create_topic('dead')")
    client.create(1, filter=RARE, dead_letter_topic="dead", max_attempts=2)
    fill(client, 350, 100)
    for attempt in (1, 2):
        first = client.poll("a")[0]
        assert (first.key, first.attempt) == ("100", attempt) and client.nack(first)
    client.sql("SELECT topics.skip('t', 'g', 0, 199)")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        client.sql("SELECT topics.skip('t', 'g', 0, 250)")
    [last] = client.poll("a")
    assert last.key == "300" and client.ack([last])
    assert client.poll("a") == [] and committed(client) == 350
    assert [row.key for row in client.sql("SELECT key FROM topic.dead")] == ["100", "200"]


def test_an_old_receipt_does_not_settle_what_a_wider_filter_has_delivered(client):
    client.create(1, filter=RARE)
    fill(client, 4, 2)
    old = client.poll("a")
    client.configure(filter=None)
    assert [each.key for each in client.poll("a")] == ["2", "3", "4"]
    assert not client.ack(old)
    again = client.poll("a")
    assert [each.key for each in again] == ["2", "3", "4"] and client.ack(again)
