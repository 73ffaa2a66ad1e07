"""What the scenarios in scenarios/ share.

Each file there has SCENARIOS, functions that send good and bad requests to a kafka_servers.Server,
and KNOWN_DIFFERENCES: by their rows in docs/kafka.md, the steps whose answers differ, and in which
fields.  A step that has a name is compared.  Fields have the names of Kafka's schemas, and one that
the version in use lacks is left out.  Where a version has a topic's id for its name, that is sent.
"""

import struct

from kafka.record.util import calc_crc32c
from kafka_support import PATIENCE

TIMEOUT = PATIENCE * 1000


def patched(records, position, layout, value):
    """The batch with one field changed, and a checksum that fits."""
    data = bytearray(records)
    struct.pack_into(layout, data, position, value)
    struct.pack_into(">I", data, 17, calc_crc32c(bytes(data[21:])))
    return bytes(data)


def named(settings):
    return [{"Name": name, "Value": value} for name, value in settings.items()]


def new_topic(name, partitions=1, replicas=1, configs=None, **more):
    counts = {"NumPartitions": partitions, "ReplicationFactor": replicas}
    return {"Name": name, **counts, "Configs": named(configs or {}), **more}


def create(server, step, *topics, **more):
    server.call(step, "CreateTopics", Topics=topics, timeoutMs=TIMEOUT, **more)


def make(server, name, partitions=1, configs=None):
    create(server, None, new_topic(server.name(name), partitions, configs=configs))
    server.settle()
    return server.name(name)


def metadata(server, step, *topics, create=False, **more):
    wanted = [{"Name": name} for name in topics]
    # Older versions always create.
    if create or server.version("Metadata") >= 4:
        server.call(step, "Metadata", Topics=wanted, AllowAutoTopicCreation=create, **more)


def produce(server, step, topic, records, partition=0, acks=-1):
    data = [{"Name": topic, "PartitionData": [{"Index": partition, "Records": records}]}]
    server.call(step, "Produce", Acks=acks, TimeoutMs=TIMEOUT, TopicData=data)


def fetch(server, step, topic, offset, partitions=(0,), limit=2**20, epoch=-1, **more):
    each = {"FetchOffset": offset, "PartitionMaxBytes": limit, "CurrentLeaderEpoch": epoch}
    wanted = [{"Topic": topic, "Partitions": [{"Partition": p, **each} for p in partitions]}]
    server.call(step, "Fetch", ReplicaId=-1, Topics=wanted, **more)


def list_offsets(server, step, topic, timestamp, partition=0):
    wanted = [{"PartitionIndex": partition, "Timestamp": timestamp}]
    server.call(step, "ListOffsets", ReplicaId=-1, Topics=[{"Name": topic, "Partitions": wanted}])
