"""Compaction against a model, with resizes, explicit partitions, tombstones and deletions."""

import json
import random
import struct
from dataclasses import dataclass

import pytest
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka_support import fetch_request, fetched

KEYS = ["", *(f"key-{n}" for n in range(11))]


@dataclass(frozen=True)
class Record:
    partition: int
    offset: int
    key: str
    value: str | None
    second: int
    at_home: bool

    def supersedes(self, earlier):
        same_place = self.partition == earlier.partition or (self.at_home and earlier.at_home)
        return self.key == earlier.key and same_place


class Model:
    """Holds the records in the order in which they were written."""

    def __init__(self, db, rng):
        self.db, self.rng = db, rng
        self.partitions = rng.randint(1, 4)
        self.sealed, self.active = [], []
        self.ends = {}
        self.tombstones_expire = False
        self.explicit_share = rng.choice([0, 0.3])
        config = {"cleanup": "compact", "compression": rng.choice(["none", "lz4", "zstd"])}
        self.call("create_topic('t', %s::int, config => %s)", self.partitions, json.dumps(config))

    def call(self, call, *arguments):
        return self.db.execute(f"SELECT topics.{call}", arguments).fetchone()[0]

    def produce(self):
        with self.db.transaction():
            for _ in range(self.rng.randint(1, 12)):
                key = self.rng.choice(KEYS)
                value = self.rng.choice([None, "", "x" * 300, str(self.rng.random())])
                second = self.rng.randrange(100)
                explicit = self.rng.random() < self.explicit_share
                wanted = self.rng.randrange(self.partitions) if explicit else None
                call = "produce('t', %s::text, %s::text, NULL, %s::int, to_timestamp(%s))"
                partition = self.call(call, key, value, wanted, second)
                home = self.call("partition_for(%s::text, %s::int)", key, self.partitions)
                offset = self.ends.get(partition, 0)
                self.ends[partition] = offset + 1
                self.active.append(Record(partition, offset, key, value, second, partition == home))

    def seal(self):
        self.sealed += self.active
        self.active = []

    def roll(self):
        self.call("roll('t')")
        self.seal()

    def resize(self):
        self.partitions = self.rng.choice([n for n in range(1, 7) if n != self.partitions])
        self.call("resize('t', %s::int)", self.partitions)
        self.seal()

    def configure(self):
        self.tombstones_expire = self.rng.random() < 0.5
        config = {"tombstone_retention": "0" if self.tombstones_expire else "1 day"}
        self.call("configure('t', %s)", json.dumps(config))

    def delete(self):
        if self.sealed:
            last = self.rng.choice(self.sealed)
            self.call("delete_records('t', %s::int, %s::bigint)", last.partition, last.offset + 1)
            self.sealed = [
                r for r in self.sealed if r.partition != last.partition or r.offset > last.offset
            ]

    def maintain(self):
        self.db.execute("CALL topics.maintain('t')")
        self.sealed = [
            record
            for n, record in enumerate(self.sealed)
            if not any(later.supersedes(record) for later in self.sealed[n + 1 :])
            and not (record.value is None and self.tombstones_expire)
        ]
        self.check()

    def check(self):
        records = sorted(self.sealed + self.active, key=lambda r: (r.partition, r.offset))
        assert self.db.execute(
            """SELECT partition, "offset", key, value, extract(epoch FROM ts)::int
               FROM topic.t ORDER BY 1, 2"""
        ).fetchall() == [(r.partition, r.offset, r.key, r.value, r.second) for r in records]
        assert self.db.execute("SELECT * FROM topics.verify('t')").fetchall() == []

        second = self.rng.randrange(100)
        for partition, end, found in self.db.execute(
            """SELECT partition, high_watermark,
                      topics.offset_for_time(topic, partition, to_timestamp(%s))
               FROM topics.partitions""",
            [second],
        ):
            assert end == self.ends.get(partition, 0)
            later = (r.offset for r in records if r.partition == partition and r.second >= second)
            assert found == next(later, end)


@pytest.mark.parametrize("seed", range(8))
def test_compaction_matches_the_model(db, seed):
    db.execute("SET pg_topics.maintenance = off")
    rng = random.Random(seed)
    model = Model(db, rng)
    weights = {
        model.produce: 12,
        model.roll: 5,
        model.maintain: 4,
        model.resize: 2,
        model.configure: 2,
        model.delete: 1,
    }
    for action in rng.choices(list(weights), list(weights.values()), k=100):
        action()
    model.roll()
    model.maintain()


def test_batches_keep_their_producer_and_offsets(broker, wire):
    config = """{"cleanup": "compact", "tombstone_retention": "0", "repack": false}"""
    topic = broker.topic(config=config)
    batches = {0: [(b"a", b"1"), (b"b", b"1"), (b"c", b"1")], 3: [(b"a", None), (b"c", None)]}
    for sequence, records in batches.items():
        builder = DefaultRecordBatchBuilder(2, 1, False, 77, 5, sequence, 2**20)
        for delta, record in enumerate(records):
            builder.append(delta, 1000, *record, [])
        assert wire.produce(topic, bytes(builder.build())) == (0, sequence)
    broker.sql("SELECT topics.roll(%s)", topic)
    broker.sql("CALL topics.maintain(%s)", topic)

    response = wire.call(fetch_request(topic, 0))
    assert fetched(response) == (0, 5, [(1, b"1")])
    data, headers = response.topics[0][1][0][-1], []
    while data:
        base, length, last_delta, *producer, count = struct.unpack_from(">qi11xi16xqhii", data)
        headers.append((base, last_delta, *producer, count))
        data = data[12 + length :]

    # Fetch makes up the batch that takes a client over the gap at the end.
    assert headers == [(0, 2, 77, 5, 0, 1), (3, 1, -1, -1, -1, 0)]
