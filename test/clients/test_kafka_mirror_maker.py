"""MirrorMaker 2 moves a real broker's topics to us, by the recipe in docs/migrating.md."""

import contextlib
import os
import re
import shutil
import subprocess

import pytest
from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import ConfigResource, NewTopic
from kafka.protocol.commit import GroupCoordinatorRequest
from kafka_settings import EVERY_SETTING, settings
from kafka_support import Wire

from broker import java
from cluster import ROOT, wait_until

pytestmark = pytest.mark.slow

# MirrorMaker leaves these out, as they concern one cluster's replicas or clock.
NOT_COPIED = re.compile(r".*throttled|message\.timestamp\.type|unclean|min\.insync")
HURRY = """
topics = moved-.*
groups = moved-.*
refresh.groups.interval.seconds = 1
sync.topic.configs.interval.seconds = 1
emit.checkpoints.interval.seconds = 1
sync.group.offsets.interval.seconds = 1
offset.flush.interval.ms = 1000
"""


@contextlib.contextmanager
def mirror_maker(apache, broker, directory):
    manual = (ROOT / "docs/migrating.md").read_text()
    broker.sql(re.search(r"CREATE ROLE mover[^`]*", manual)[0])
    recipe = re.search(r"```properties\n([^`]*)", manual)[1]
    recipe = recipe.replace("kafka.example.com:9092", apache.address)
    recipe = recipe.replace("db.example.com:9092", broker.address)
    properties, log = directory / "mm2.properties", directory / "mm2.log"
    properties.write_text(recipe.replace("SASL_SSL", "SASL_PLAINTEXT") + HURRY)
    pom, jars = ROOT / "test/clients/mirror_maker/pom.xml", directory / "jars"
    install = ["mvn", "-q", "-B", "-f", shutil.copy(pom, directory), "dependency:copy-dependencies"]
    subprocess.run([*install, f"-DoutputDirectory={jars}"], check=True)
    command = java("org.apache.kafka.connect.mirror.MirrorMaker", properties, heap="512m")
    environment = os.environ | {"CLASSPATH": f"{jars}/*"}
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
    ):

        def wait(condition, what):
            wait_until(lambda: process.poll() is not None or condition(), what)
            assert process.poll() is None

        try:
            yield wait
        finally:
            process.kill()
            print(log.read_text()[-8000:])


def test_topics_settings_and_groups_arrive(apache, new_broker, tmp_path):
    broker = new_broker()
    chosen = {name: value for name, value in EVERY_SETTING.items() if not NOT_COPIED.match(name)}
    admin = KafkaAdminClient(bootstrap_servers=apache.address)
    admin.create_topics(
        [NewTopic("moved-all", 3, 1, topic_configs=chosen), NewTopic("moved-plain", 1, 1)]
    )
    producer = KafkaProducer(
        bootstrap_servers=apache.address, compression_type="gzip", max_request_size=2**22, retries=9
    )
    sent = [(n % 3, n // 3, b"k%d" % n, b"v%d" % n, [["n", str(n)]], 1000 + n) for n in range(300)]
    for partition, _, key, value, [[name, text]], timestamp in sent:
        producer.send("moved-all", value, key, [(name, text.encode())], partition, timestamp).get()
    for value in (b"a", b"b", b"c"):
        producer.send("moved-plain", value).get()

    with Wire(apache.port) as wire:
        wire.call(GroupCoordinatorRequest[0]("moved-done"))
        wait_until(lambda: wire.commit("moved-done", "moved-plain", 3) == 0, "the coordinator")

    def position(group):
        query = (
            "SELECT max(committed_offset) FROM topics.lag WHERE group_name = %s AND partition = 0"
        )
        return broker.value(query, group)

    def shown(topic):
        with broker.wire() as wire:
            return settings(wire, topic)

    with mirror_maker(apache, broker, tmp_path) as wait:
        wait(lambda: position("moved-done") == 3, "the group")
        broker.sql('GRANT SELECT ON topic."moved-all", topic."moved-plain" TO guest')
        assert shown("moved-all").items() >= chosen.items()
        wait(lambda: shown("moved-plain")["retention.ms"] == "604800000", "the inherited setting")

        admin.alter_configs([ConfigResource("topic", "moved-plain", {"retention.ms": "86400000"})])
        wait(lambda: shown("moved-plain")["retention.ms"] == "86400000", "the change")
        wait(lambda: broker.value('SELECT count(*) FROM topic."moved-all"') == 300, "records")

        for value in (b"d", b"e", b"f"):
            producer.send("moved-plain", value).get()
        with Wire(apache.port) as wire:
            assert wire.commit("moved-behind", "moved-plain", 5) == 0
            assert wire.commit("moved-done", "moved-plain", 6) == 0
        wait(lambda: position("moved-done") == 6 and position("moved-behind"), "the groups")
        assert 3 <= position("moved-behind") <= 5
    admin.close()
    producer.close()

    assert broker.values("moved-plain") == [b"a", b"b", b"c", b"d", b"e", b"f"]
    copied = """SELECT partition, "offset", key, value, headers, extract(epoch FROM ts) * 1000
                FROM topic."moved-all" ORDER BY ts"""
    assert broker.sql(copied) == [(*r[:4], dict(r[4]), r[5]) for r in sent]
