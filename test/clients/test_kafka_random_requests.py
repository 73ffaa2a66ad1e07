"""Well-formed requests with random fields, in every version of every API that the listener has.

They are made from Kafka's schemas, and each response must fit Kafka's schema exactly.  Whatever
they ask, no process may fail.  PG_TOPICS_SEED chooses other requests.
"""

import os
import random
import re
import zipfile
from pathlib import Path

import pytest
from kafka.protocol.admin import ApiVersionRequest
from kafka_schemas import NO_UUID, Codec, SchemaClient, is_struct, schema
from kafka_support import batch

ROUNDS = 12
TOPICS = ["a", "b", "c"]
NAMES = [*TOPICS, *TOPICS, "", "consumer", "range", "1", "retention.ms", "é'\"\\", "x" * 300, ".*"]
BYTES = [b"", b"\xff" * 9, batch(b"v", key=b"k"), b"\0\0\0\0\0\1\0\1a\xff\xff\xff\xff"]


def api_names():
    [jar] = Path(os.environ["CLASSPATH"]).parent.glob("kafka-clients-*.jar")
    with zipfile.ZipFile(jar) as archive:
        names = re.findall(r"common/message/(\w+)Request\.json", " ".join(archive.namelist()))
    return {schema(f"{name}Request")["apiKey"]: name for name in names}


class Inventor:
    def __init__(self, chance, codec, ids):
        self.chance, self.codec, self.ids = chance, codec, ids

    def integer(self, kind, name):
        if re.search("(?i)(Wait|^Timeout|RebalanceTimeout)Ms", name):
            return self.chance.choice([-1, 0, 10])
        if kind == "uint16" or name == "Acks":
            return self.chance.choice([1, 2])
        limit = 2 ** (int(kind[3:]) - 1)
        return self.chance.choice([-1, -1, 0, 0, 0, 0, 1, 1, 2, 10000 % limit, -limit, limit - 1])

    def value(self, kind, field):
        choice = self.chance.choice
        if field.get("type") == kind and self.codec.is_nullable(field) and choice([0, 0, 1]):
            return None
        if kind.startswith("[]"):
            return [self.value(kind[2:], field) for _ in range(choice([0, 1, 1, 1, 2, 3]))]
        if is_struct(kind):
            return self.struct(kind, field)
        if "int" in kind:
            return self.integer(kind, field["name"])
        simple = {"bool": [False, True], "float64": [0.0, -1.5], "string": NAMES, "uuid": self.ids}
        return choice(simple.get(kind, BYTES))

    def struct(self, kind, parent):
        fields = self.codec.fields(kind, parent)
        fields += [f for f in self.codec.fields(kind, parent, True) if not is_struct(f["type"])]
        return {each["name"]: self.value(each["type"], each) for each in fields}


def topic_ids(broker):
    """Requests may have deleted the topics."""
    for name in TOPICS:
        if not broker.sql("SELECT 1 FROM topics.list WHERE topic = %s", name):
            broker.as_guest("SELECT topics.create_topic(%s, 2)", name)
    with SchemaClient(broker.kafka_port) as client:
        client.ask("Metadata", 12, {"Topics": [{"Name": name} for name in TOPICS]})
        return [NO_UUID, b"?" * 16, *(each["TopicId"] for each in client.answer()["Topics"])]


@pytest.mark.slow
def test_random_requests(new_broker):
    broker = new_broker({"pg_topics.kafka_auto_create_partitions": 0})
    chance, names = random.Random(os.environ.get("PG_TOPICS_SEED", "1")), api_names()
    listener = broker.pid_of("listener")
    with broker.wire() as wire:
        served = wire.call(ApiVersionRequest[0]()).api_versions
    for key, oldest, newest in served:
        api, ids = names[key], topic_ids(broker)
        oldest = max(oldest, int(schema(f"{api}Request")["validVersions"].partition("-")[0]))
        for version in range(oldest, newest + 1):
            codec, answered = Codec(f"{api}Request", version), 0
            for _ in range(ROUNDS):
                fields = Inventor(chance, codec, ids).struct(api, codec.schema)
                with SchemaClient(broker.kafka_port) as client:
                    client.socket.settimeout(1)
                    client.ask(api, version, fields)
                    try:
                        client.answer()
                        answered += 1
                    except TimeoutError:
                        pass  # It may wait for other members.
                    except Exception as error:
                        pytest.fail(f"{error!r} after {api} {version}: {fields}")
            assert answered, (api, version)
    assert broker.pid_of("listener") == listener
    assert not re.findall(r".*(?:exit code 1|by signal|TRAP|PANIC).*", broker.log())
