"""A transactional producer that sends exactly what a test says, in either version of KIP-890."""

import struct

from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka_support import PATIENCE, array, call_by_hand, string

PRODUCE, OFFSET_FETCH, INIT, ADD_PARTITIONS, ADD_OFFSETS, END, COMMIT = 0, 9, 22, 24, 25, 26, 28
NOT_COORDINATOR, OLD_EPOCH, BAD_STATE, UNKNOWN_ID, NOT_YOURS = 16, 47, 48, 49, 53
UNSTABLE, FENCED = 88, 90


def transactional_batch(*values, producer, epoch, sequence, key=None):
    """The key is that of all records, or a list."""
    builder = DefaultRecordBatchBuilder(2, 0, True, producer, epoch, sequence, 2**30)
    for offset, value in enumerate(values):
        builder.append(offset, 1000, key[offset] if isinstance(key, list) else key, value, [])
    return bytes(builder.build())


def compact(data):
    """A string or bytes in a flexible version."""
    data = data.encode() if isinstance(data, str) else data
    prefix, length = b"", len(data) + 1
    while length >= 128:
        prefix, length = prefix + bytes([length & 127 | 128]), length >> 7
    return prefix + bytes([length]) + data


def one_partition(topic, fields):
    """An array of one topic with an array of one partition, in a flexible version."""
    return b"\2" + compact(topic) + b"\2" + fields + b"\0\0"


def call_flexible(wire, key, version, body):
    return call_by_hand(wire, key, version, b"\0" + body + b"\0")[1:]


def stable_offset(wire, group, topic):
    """The error and offset of partition 0, from an OffsetFetch that requires a stable one."""
    wanted = b"\2" + compact(topic) + b"\2" + bytes(4) + b"\0"
    reply = call_flexible(wire, OFFSET_FETCH, 7, compact(group) + wanted + b"\1")
    offset = struct.unpack_from(">q", reply, 10 + len(compact(topic)))[0]
    return struct.unpack(">h", reply[-7:-5])[0], offset


class Producer:
    """Each call returns Kafka's error code."""

    def __init__(self, wire, name, version=2, timeout_ms=PATIENCE * 1000):
        self.wire, self.name, self.version, self.timeout_ms = wire, name, version, timeout_ms
        self.id, self.epoch, self.sequences = -1, -1, {}

    def started(self):
        assert self.init() == 0
        return self

    def identity(self):
        return struct.pack(">qh", self.id, self.epoch)

    def take_identity(self, reply):
        error, producer, epoch = struct.unpack_from(">4xhqh", reply)
        if error == 0:
            self.id, self.epoch, self.sequences = producer, epoch, {}
        return error

    def init(self):
        """The first call starts a new instance, and later ones ask for the next epoch."""
        body = compact(self.name) + struct.pack(">i", self.timeout_ms) + self.identity()
        return self.take_identity(call_flexible(self.wire, INIT, 4, body))

    def add_partition(self, topic, partition=0):
        topics = array([string(topic) + array([struct.pack(">i", partition)])])
        body = string(self.name) + self.identity() + topics
        return struct.unpack(">h", call_by_hand(self.wire, ADD_PARTITIONS, 2, body)[-2:])[0]

    def send(self, topic, *values, partition=0, key=None):
        if self.version == 1 and (error := self.add_partition(topic, partition)):
            return error
        return self.produce(topic, *values, partition=partition, key=key)

    def produce(self, topic, *values, partition=0, key=None):
        sequence = self.sequences.get((topic, partition), 0)
        records = transactional_batch(
            *values, producer=self.id, epoch=self.epoch, sequence=sequence, key=key
        )
        data = one_partition(topic, struct.pack(">i", partition) + compact(records))
        body = compact(self.name) + struct.pack(">hi", -1, PATIENCE * 1000) + data
        reply = call_flexible(self.wire, PRODUCE, 9 if self.version == 1 else 12, body)
        error, self.offset = struct.unpack_from(">hq", reply, 6 + len(compact(topic)))
        if error == 0:
            self.sequences[topic, partition] = sequence + len(values)
        return error

    def send_offset(self, group, topic, offset, generation=-1, member="", metadata=""):
        if self.version == 1:
            body = string(self.name) + self.identity() + string(group)
            if error := struct.unpack(">4xh", call_by_hand(self.wire, ADD_OFFSETS, 2, body))[0]:
                return error
        body = compact(self.name) + compact(group) + self.identity()
        body += struct.pack(">i", generation) + compact(member) + b"\0"
        body += one_partition(topic, struct.pack(">iqi", 0, offset, -1) + compact(metadata))
        reply = call_flexible(self.wire, COMMIT, 3 if self.version == 1 else 5, body)
        return struct.unpack(">h", reply[-5:-3])[0]

    def end(self, commit):
        body = compact(self.name) + self.identity() + bytes([commit])
        if self.version == 1:
            return struct.unpack_from(">4xh", call_flexible(self.wire, END, 3, body))[0]
        return self.take_identity(call_flexible(self.wire, END, 5, body))

    def commit(self):
        return self.end(True)

    def abort(self):
        return self.end(False)
