"""Kafka's topic settings, and requests about them."""

import struct

from kafka.protocol.admin import DescribeConfigsRequest
from kafka_support import array, call_by_hand, string

SET, DELETE, APPEND, SUBTRACT = range(4)
TOPIC, BROKER = 2, 4

# All of Kafka 4.4's.  remote.storage.enable has its default, as a plain broker allows no other.
EVERY_SETTING = {
    "cleanup.policy": "delete,compact",
    "compression.gzip.level": "4",
    "compression.lz4.level": "12",
    "compression.type": "gzip",
    "compression.zstd.level": "-5",
    "delete.retention.ms": "9223372036854775807",
    "errors.deadletterqueue.group.enable": "true",
    "file.delete.delay.ms": "1000",
    "flush.messages": "10",
    "flush.ms": "20",
    "follower.replication.throttled.replicas": "0:1,1:1",
    "index.interval.bytes": "8192",
    "leader.replication.throttled.replicas": "*",
    "local.retention.bytes": "1000000",
    "local.retention.ms": "1000",
    "max.compaction.lag.ms": "86400000",
    "max.decompressed.message.bytes": "200000000",
    "max.message.bytes": "104857600",
    "message.timestamp.after.max.ms": "9223372036854775807",
    "message.timestamp.before.max.ms": "9223372036854775807",
    "message.timestamp.type": "LogAppendTime",
    "min.cleanable.dirty.ratio": "0.125",
    "min.compaction.lag.ms": "60000",
    "min.insync.replicas": "2",
    "preallocate": "true",
    "remote.copy.lag.bytes": "5",
    "remote.copy.lag.ms": "6",
    "remote.log.copy.disable": "true",
    "remote.log.delete.on.disable": "true",
    "remote.storage.enable": "false",
    "retention.bytes": "1000000000",
    "retention.ms": "-1",
    "segment.bytes": "2000000",
    "segment.index.bytes": "1024",
    "segment.jitter.ms": "100",
    "segment.ms": "9223372036854775807",
    "unclean.leader.election.enable": "true",
}


def change(wire, topic, *changes, validate_only=False, kind=TOPIC):
    listed = [
        string(name) + bytes([how]) + (b"\xff\xff" if value is None else counted(value))
        for how, name, value in changes
    ]
    body = array([bytes([kind]) + string(topic) + array(listed)]) + bytes([validate_only])
    return struct.unpack_from(">h", call_by_hand(wire, 44, 0, body), 8)[0]


def counted(text):
    return struct.pack(">h", len(text.encode())) + text.encode()


def settings(wire, name, kind=TOPIC, only_set=False):
    [resource] = wire.call(DescribeConfigsRequest[2]([(kind, name, None)], False)).resources
    return {key: value for key, value, _, source, *_ in resource[4] if source == 1 or not only_set}
