"""The steps of a move, between two servers without Citus.  The test plays the driver."""

import itertools

import psycopg
import pytest
from psycopg.types.json import Jsonb

from cluster import wait_until
from plain_nodes import PlainNodes

numbers = itertools.count(1)


@pytest.fixture(scope="module")
def nodes():
    with PlainNodes() as plain:
        # A request runs as another user, and only then may it delete from the catalog.
        for node, step in itertools.product(plain.nodes, ["attach", "detach"]):
            node.sql(f"ALTER FUNCTION topics_data.{step}_partition SECURITY DEFINER")
        yield plain


def new_topic(nodes, **config):
    """Partitions 0 and 2 are on the first node, and 1 is on the second."""
    name = f"t{next(numbers)}"
    nodes.nodes[0].sql("SELECT topics.create_topic(%s, 3, 'text', 'text', %s)", name, Jsonb(config))
    nodes.distribute(name, [0, 1, 0])
    return name


def produce(node, topic, partition, *pairs):
    """One batch.  Each pair is "key=value", or a key alone for a tombstone."""
    node.sql(
        "SELECT topics.produce(%s, split_part(p, '=', 1), nullif(split_part(p, '=', 2), ''),"
        " partition => %s) FROM unnest(%s::text[]) p",
        topic,
        partition,
        list(pairs),
    )


def locally(node, topic, *statements):
    """Runs calls that would need the other nodes, as if the topic were not distributed."""
    owners = node.value("SELECT owners FROM topics_data.topic WHERE name = %s", topic)
    node.sql(
        f"SELECT topics_data.set_owners('{topic}', '{{}}');"
        f" UPDATE topics_data.topic SET owners = NULL WHERE name = '{topic}'"
    )
    results = [node.sql(statement.format(f"'{topic}'")) for statement in statements]
    node.sql("SELECT topics_data.set_owners(%s, %s::bigint[])", topic, owners)
    return results


def roll(node, topic):
    node.sql("SELECT topics_data.roll_for_move(%s)", topic)


def records(node, topic, partition):
    read = f'SELECT "offset", key, value, ts FROM topics.read({{}}, {partition}, NULL, 1000)'
    return locally(node, topic, read)[0]


def maintain(node, topic):
    roll(node, topic)
    locally(node, topic, "CALL topics.maintain({})")


def consume(node, topic, group, limit=1000):
    query = "SELECT value FROM topics.consume(%s, %s, %s)"
    return [value for (value,) in node.sql(query, topic, group, limit)]


def segments(node, topic, condition):
    query = (
        "SELECT 'topics_data.segment_' || id FROM topics_data.segment WHERE topic_id ="
        f" (SELECT id FROM topics_data.topic WHERE name = %s) AND {condition}"
    )
    return [table for (table,) in node.sql(query, topic)]


class Move:
    def __init__(self, nodes, topic, source=0, partition=0):
        self.nodes, self.topic, self.partition = nodes.nodes, topic, partition
        self.source, self.target = self.nodes[source], self.nodes[1 - source]
        self.number = next(numbers)
        self.progress = {}

    def copy_part(self):
        [(fields, batches)] = self.source.sql(
            "SELECT * FROM topics_data.export_part(%s, %s, %s)",
            self.topic,
            self.partition,
            Jsonb(self.progress),
        )
        self.call(self.target, "import_part", self.number, Jsonb(fields), batches)
        self.progress = fields
        return fields["more"]

    def copy(self):
        while self.copy_part():
            pass
        return self

    def call(self, node, function, *arguments):
        places = ", %s" * len(arguments)
        call = f"SELECT topics_data.{function}(%s, %s{places})"
        return node.value(call, self.topic, self.partition, *arguments)

    def finish(self):
        self.copy()
        lanes = self.target.value("SELECT topics_data.lanes_in_force(%s)", self.topic)
        self.source.sql("SELECT topics_data.match_lanes(%s, %s)", self.topic, Jsonb(lanes))
        state = self.call(self.source, "describe_partition")
        with self.target.connect(autocommit=False) as target:
            where = [self.topic, self.partition]
            target.execute(
                "SELECT topics_data.attach_partition(%s, %s, %s, %s, %s)",
                [*where, self.number, self.progress["copied"], Jsonb(state)],
            )
            with self.source.connect(autocommit=False) as source:
                source.execute("SELECT topics_data.detach_partition(%s, %s)", where)
                for connection in (source, target):
                    connection.execute(
                        "SELECT topics_data.set_owner(%s, %s, %s, %s)",
                        [*where, self.nodes.index(self.target), state["epoch"]],
                    )
        for node in self.nodes:
            assert locally(node, self.topic, "SELECT * FROM topics.verify({})") == [[]]


def test_a_partition_keeps_its_records_and_offsets_there_and_back(nodes):
    first, second = nodes.nodes
    topic = new_topic(nodes, index_keys=True)
    for round in range(3):
        produce(first, topic, 0, f"a={round}", f"b={'x' * 20000}")
        produce(first, topic, 2, f"stays={round}")
        produce(second, topic, 1, f"theirs={round}")
        roll(first, topic)
        roll(second, topic)
    locally(first, topic, "SELECT topics.delete_records({}, 0, 1)")
    before = [records(node, topic, p) for p, node in enumerate([first, second, first])]

    move = Move(nodes, topic).copy()
    assert len(segments(second, topic, "staged_by IS NOT NULL")) == 1
    assert consume(second, topic, "early") == ["0", "1", "2"]
    move.finish()
    assert [records(node, topic, p) for p, node in enumerate([second, second, first])] == before
    assert len(consume(second, topic, "early")) == 5
    assert consume(first, topic, "late") == ["0", "1", "2"]
    produce(second, topic, 0, "a=moved")

    Move(nodes, topic, source=1).finish()
    produce(first, topic, 0, "a=back")
    assert [row[0] for row in records(first, topic, 0)] == list(range(1, 8))
    [history] = locally(first, topic, "SELECT value FROM topics.key_history({}, 'a')")
    assert history == [("1",), ("2",), ("moved",), ("back",)]
    bases = "SELECT epoch_bases[1] FROM topics_data.topic WHERE name = %s"
    assert [node.value(bases, topic) for node in nodes.nodes] == [2, 2]


def test_leftovers_leave_the_disk(nodes):
    first, _ = nodes.nodes
    topic = new_topic(nodes, compression="none")
    produce(first, topic, 0, "k=moved away")
    produce(first, topic, 2, "k=stays")

    def is_on_disk():
        tables = segments(first, topic, "unlinked_at IS NULL")
        search = "SELECT 1 FROM {} WHERE position('moved away' IN batch) > 0"
        return any(first.sql(search.format(table)) for table in tables)

    assert is_on_disk()
    Move(nodes, topic).finish()
    maintain(first, topic)
    assert not is_on_disk()
    assert consume(first, topic, "g") == ["stays"]


def test_positions_move_by_name_and_receipts_are_void(nodes):
    first, second = nodes.nodes
    topic = new_topic(nodes)
    produce(first, topic, 0, *(f"{i}={i}" for i in range(200)))
    locally(first, topic, """SELECT topics.create_group({}, 'lanes', config => '{{"lanes": 4}}')""")
    assert consume(second, topic, "lanes") == []
    done = consume(first, topic, "lanes", 30)
    polled = first.sql("SELECT value, receipt FROM topics.poll(%s, 'polls', 'm', 200)", topic)
    first.sql("SELECT topics.ack_all(%s)", [receipt for _, receipt in polled[1::2]])
    assert first.value("SELECT count(*) FROM topics_data.done_range") > 0
    first.sql(
        "INSERT INTO topics_data.kafka_producer"
        " SELECT id, 7, 0, v, 0, now(), ARRAY[v, v, v] FROM topics_data.topic,"
        " generate_series(1, 2) v WHERE name = %s",
        topic,
    )

    Move(nodes, topic).finish()
    assert sorted(map(int, done + consume(second, topic, "lanes"))) == list(range(200))
    assert consume(second, topic, "polls") == [value for value, _ in polled[::2]]
    with pytest.raises(psycopg.Error) as fenced:
        first.sql("SELECT topics.ack(%s)", polled[0][1])
    assert fenced.value.sqlstate in ("TP001", "TP005")
    assert second.sql("SELECT producer_id, batches FROM topics_data.kafka_producer") == [
        (7, [2, 2, 2])
    ]


def test_records_expire_when_they_would_have(nodes):
    first, second = nodes.nodes
    topic = new_topic(nodes, retention="80 days")
    for node, partition, days in [(first, 0, 70), (second, 1, 50), (first, 0, 30), (second, 1, 10)]:
        produce(node, topic, partition, f"k={days}")
        roll(node, topic)
        node.sql(
            "UPDATE topics_data.segment SET sealed_at = now() - %s * interval '1 day', marked_at"
            " = NULL, marked_offsets = NULL WHERE sealed_at > now() - interval '1 day'"
            " AND topic_id = (SELECT id FROM topics_data.topic WHERE name = %s)",
            days,
            topic,
        )
    Move(nodes, topic).finish()
    for days, left in [(60, ["10", "30", "50"]), (40, ["10", "30"]), (20, ["10"])]:
        locally(
            second,
            topic,
            f"""SELECT topics.configure({{}}, '{{{{"retention": "{days} days"}}}}')""",
            "CALL topics.maintain({})",
        )
        assert sorted(consume(second, topic, f"after {days}")) == left


def test_a_batch_that_spans_what_was_copied_is_cut(nodes):
    first, second = nodes.nodes
    topic = new_topic(nodes)
    produce(first, topic, 0, "a=1", "b=2", "c=3")
    move = Move(nodes, topic)
    move.progress = first.value("SELECT fields FROM topics_data.export_part(%s, 0, '{}')", topic)

    # The target gets the first record alone, as it would before the source joined its batches.
    other = new_topic(nodes)
    produce(first, other, 0, "a=1")
    [(fields, batches)] = first.sql("SELECT * FROM topics_data.export_part(%s, 0, '{}')", other)
    move.call(second, "import_part", move.number, Jsonb(fields), batches)
    move.progress["copied"] = 1
    move.finish()
    assert [row[:3] for row in records(second, topic, 0)] == [
        (0, "a", "1"),
        (1, "b", "2"),
        (2, "c", "3"),
    ]


@pytest.mark.parametrize("cause", ["erased", "tombstones", "no longer has"])
def test_a_copy_that_has_become_wrong_starts_again(nodes, cause):
    first, second = nodes.nodes
    topic = new_topic(nodes, cleanup="compact", tombstone_retention="0s")
    produce(first, topic, 0, "gone=1", "kept=2")
    move = Move(nodes, topic).copy()
    if cause == "erased":
        locally(first, topic, "SELECT topics.erase({}, 'gone')")
    elif cause == "tombstones":
        produce(first, topic, 0, "gone")
        maintain(first, topic)
    else:
        second.sql(
            "UPDATE topics_data.segment SET unlinked_at = now() - interval '2 minutes'"
            " WHERE staged_by = %s",
            move.number,
        )
        maintain(second, topic)
        wait_until(lambda: not segments(second, topic, "unlinked_at IS NOT NULL"), "the drop")

    with pytest.raises(psycopg.Error, match=cause) as error:
        move.copy_part()
    assert error.value.sqlstate == "TP004"
    move.progress = {}
    move.finish()
    assert consume(second, topic, "g") == (["1", "2"] if cause == "no longer has" else ["2"])


def test_a_value_that_was_copied_does_not_outlive_its_tombstone(nodes):
    first, second = nodes.nodes
    topic = new_topic(nodes, cleanup="compact")
    produce(first, topic, 0, "gone=1", "kept=2")
    maintain(first, topic)
    move = Move(nodes, topic).copy()
    produce(first, topic, 0, "gone")
    maintain(first, topic)
    move.finish()
    locally(
        second,
        topic,
        """SELECT topics.configure({}, '{{"tombstone_retention": "0s"}}')""",
        "CALL topics.maintain({})",
    )
    assert consume(second, topic, "g") == ["2"]


def test_an_erasure_takes_the_copy_of_a_cancelled_move(nodes):
    first, second = nodes.nodes
    topic = new_topic(nodes)
    produce(first, topic, 0, "k=v")
    Move(nodes, topic).copy()
    [table] = segments(second, topic, "staged_by IS NOT NULL")
    second.sql(
        "SELECT topics_data.call_as(current_user, %s, 'UTC', 'ISO', 'postgres')",
        f"SELECT topics.erase('{topic}', 'k')",
    )
    assert segments(second, topic, "staged_by IS NOT NULL") == []
    wait_until(lambda: second.value("SELECT to_regclass(%s) IS NULL", table), "the drop")


def test_staged_segments_stay_for_a_live_move_and_go_with_their_topic(nodes):
    first, second = nodes.nodes
    topic = new_topic(nodes)
    produce(first, topic, 0, "k=v")
    move = Move(nodes, topic).copy()
    maintain(second, topic)
    [table] = segments(second, topic, "staged_by IS NOT NULL")
    move.copy_part()
    second.sql("UPDATE topics_data.topic SET owners = NULL WHERE name = %s", topic)
    second.sql("SELECT topics.drop_topic(%s)", topic)
    wait_until(lambda: second.value("SELECT to_regclass(%s) IS NULL", table), "the drop")


@pytest.mark.slow
def test_a_failover_of_the_source_voids_the_copy():
    with PlainNodes() as nodes:
        topic = new_topic(nodes)
        produce(nodes.nodes[0], topic, 0, "k=v")
        move = Move(nodes, topic).copy()
        with nodes.nodes[0].standby() as move.source:
            move.source.promote()
            with pytest.raises(psycopg.Error, match="another server took it over"):
                move.copy_part()
