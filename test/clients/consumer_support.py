"""A member of the consumer protocol (KIP-848) that sends exactly what a test says."""

import struct
import uuid
from io import BytesIO
from types import SimpleNamespace

from kafka_schemas import read_varint, varint
from kafka_support import frame

from cluster import wait_until

UNKNOWN_MEMBER_ID = 25
FENCED_MEMBER_EPOCH = 110
STALE_MEMBER_EPOCH = 113
NO_TAGS = b"\0"


def int32(number):
    return struct.pack(">i", number)


def text(value):
    data = value.encode() if isinstance(value, str) else value
    return varint(0) if data is None else varint(len(data) + 1) + data


def listed(items, write):
    return varint(0) if items is None else varint(len(items) + 1) + b"".join(map(write, items))


class Reply(BytesIO):
    def number(self, layout=">i"):
        return struct.unpack(layout, self.read(struct.calcsize(layout)))[0]

    def text(self):
        return self.read(size - 1).decode() if (size := read_varint(self)) else None

    def items(self, read):
        return [read() for _ in range(read_varint(self) - 1)]

    def structs(self, read):
        return self.items(lambda: self.ended(read()))

    def ended(self, value):
        assert self.read(1) == NO_TAGS
        return value


def call(wire, key, version, *parts):
    """Returns the response after its throttle time."""
    header = struct.pack(">hhih", key, version, 0, 4) + b"test" + NO_TAGS
    wire.socket.sendall(frame(header + b"".join(parts) + NO_TAGS))
    return Reply(wire.read_frame()[9:])


def describe(wire, group):
    """Assignments are sets of (topic, partition)."""
    reply = call(wire, 69, 1, listed([group], text), b"\0")

    def assignment():
        topics = reply.structs(lambda: (reply.read(16), reply.text(), reply.items(reply.number)))
        return reply.ended({(name, each) for _, name, partitions in topics for each in partitions})

    def member():
        fields = "id instance rack epoch client host topics pattern assigned target type"
        values = [reply.text(), reply.text(), reply.text(), reply.number(), reply.text()]
        values += [reply.text(), reply.items(reply.text), reply.text(), assignment(), assignment()]
        return SimpleNamespace(
            **dict(zip(fields.split(), [*values, reply.number(">b")], strict=True))
        )

    assert read_varint(reply) == 2
    error, _, _, state = reply.number(">h"), reply.text(), reply.text(), reply.text()
    epoch, _, assignor = reply.number(), reply.number(), reply.text()
    members = {each.id: each for each in reply.structs(member)}
    return SimpleNamespace(
        error=error, state=state, epoch=epoch, assignor=assignor, members=members
    )


def assigned_topics(wire, group):
    return {name for each in describe(wire, group).members.values() for name, _ in each.assigned}


def commit(wire, group, topic, offset, partition=0, member="", epoch=-1, leader_epoch=-1, note=""):
    position = struct.pack(">iqi", partition, offset, leader_epoch) + text(note) + NO_TAGS
    offsets = listed([text(topic) + listed([position], bytes) + NO_TAGS], bytes)
    reply = call(wire, 8, 9, text(group), int32(epoch), text(member), text(None), offsets)
    return struct.unpack(">h", reply.read()[-5:-3])[0]


def committed(wire, topic, *groups, member=None, epoch=-1):
    """For each group its error, or the offset, leader epoch and metadata of partition 0."""
    wanted = listed([text(topic) + listed([0], int32) + NO_TAGS], bytes)
    asked = listed(groups, lambda name: text(name) + text(member) + int32(epoch) + wanted + NO_TAGS)
    reply = call(wire, 9, 9, asked, b"\0")

    def partition():
        return [reply.number(), reply.number(">q"), reply.number(), reply.text(), reply.read(2)][
            1:4
        ]

    def group():
        _, topics = reply.text(), reply.structs(lambda: (reply.text(), reply.structs(partition)))
        return reply.number(">h") or tuple(topics[0][1][0])

    return reply.structs(group)


class Consumer:
    """Partitions are (topic id, number).  It has "owned", and was last told "assigned"."""

    def __init__(self, wire, group, *topics, pattern=None, timeout=600000, **details):
        self.wire, self.group, self.id = wire, group, uuid.uuid4().hex
        self.topics, self.pattern, self.timeout = topics, pattern, timeout
        self.instance, self.assignor = details.get("instance"), details.get("assignor")
        self.epoch, self.owned, self.assigned = 0, set(), set()

    def beat(self, epoch=None, full=True):
        """Returns the error.  Unless it is full, the request has only what is required."""
        by_topic = {topic: [] for topic, _ in self.owned}
        for topic, partition in self.owned:
            by_topic[topic].append(partition)
        owned = [topic + listed(numbers, int32) + NO_TAGS for topic, numbers in by_topic.items()]
        who = text(self.group), text(self.id), int32(self.epoch if epoch is None else epoch)
        rest = int32(self.timeout), listed(self.topics, text), text(self.pattern)
        rest += text(self.assignor), listed(owned, bytes)
        unchanged = int32(-1), text(None) * 4
        reply = call(
            self.wire, 68, 1, *who, text(self.instance), text(None), *(rest if full else unchanged)
        )
        error, self.message = reply.number(">h"), reply.text()
        if error == 0:
            _, self.epoch, self.interval = reply.text(), reply.number(), reply.number()
            if reply.number(">b") > 0:
                topics = reply.structs(lambda: (reply.read(16), reply.items(reply.number)))
                self.assigned = {(topic, each) for topic, numbers in topics for each in numbers}
        return error

    def step(self):
        """One heartbeat, after which it does as it is told."""
        assert self.beat() == 0, self.message
        self.owned = self.assigned
        return self

    def leave(self, epoch=-1):
        assert self.beat(epoch) == 0
        self.owned = self.assigned = set()

    def numbers(self):
        return sorted(number for _, number in self.assigned)

    def wait_for(self, count):
        wait_until(lambda: len(self.step().owned) == count, f"{count} partitions", 30)

    def commit(self, topic, offset, partition=0, epoch=None):
        epoch = self.epoch if epoch is None else epoch
        return commit(self.wire, self.group, topic, offset, partition, self.id, epoch)


def converge(*members):
    """Two rounds revoke, and one more assigns."""
    for member in members * 4:
        member.step()
    assert describe(members[0].wire, members[0].group).state == "Stable"
