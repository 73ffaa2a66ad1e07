"""Kafka Streams and Kafka Connect give exact results, though they and the server are killed."""

import contextlib
import json
import os
import subprocess
import threading
import time
import urllib.request
from collections import Counter, defaultdict
from pathlib import Path

import psycopg
import pytest
from kafka_support import PATIENCE

from broker import java
from cluster import free_port, wait_until

pytestmark = pytest.mark.slow

DRIVERS = Path(__file__).parent / "drivers"
KEYS = 7


class Application:
    def __init__(self, command, log):
        self.command, self.log, self.process = command, log, None

    def __enter__(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        return self

    def __exit__(self, failure, *_):
        self.process.kill()
        self.process.wait()
        if failure:
            print(self.log.read_text()[-8000:])

    def kill_and_start(self):
        self.__exit__(None)
        self.__enter__()

    def wait_until(self, condition, what):
        def holds():
            assert self.process.poll() is None, "the application has exited"
            time.sleep(0.1)
            return condition()

        wait_until(holds, what, 3 * PATIENCE)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Puts the drivers on the CLASSPATH."""
    classes = tmp_path_factory.mktemp("classes")
    sources = [DRIVERS / "Counter.java", DRIVERS / "Numbers.java"]
    subprocess.run(["javac", "-proc:none", "-d", classes, *sources], check=True)
    services = classes / "META-INF/services"
    services.mkdir(parents=True)
    (services / "org.apache.kafka.connect.source.SourceConnector").write_text("Numbers\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLASSPATH", f"{os.environ['CLASSPATH']}:{classes}")
        yield


def count(broker, topic):
    return broker.value(f'SELECT count(*) FROM topic."{topic}"')


def kill_with_a_transaction_open(application, broker, kill, topic):
    """First the topic must grow, which shows that the application is at work."""
    before = count(broker, topic)
    application.wait_until(lambda: count(broker, topic) > before, "progress")
    held = "SELECT 1 FROM topics.partitions WHERE topic = %s AND blocked_by IS NOT NULL"
    wait_until(lambda: broker.sql(held, topic), "an open transaction")
    kill()


def crash(broker):
    broker.kill()
    broker.start()


class Feeder(threading.Thread):
    """Produces the numbers from 0 to both of the application's topics, through any crash."""

    def __init__(self, broker):
        super().__init__(daemon=True)
        self.broker, self.stopping, self.since = broker, threading.Event(), int(time.time())

    def run(self):
        feed = f"""
            SELECT topics.produce(t, (n %% {KEYS})::text, n::text,
                                  ts => to_timestamp(%s + n / 100.0))
            FROM (SELECT count(*) AS next FROM topic."left") sent,
                 generate_series(next, next + 9) n, unnest('{{left,right}}'::text[]) t"""
        while not self.stopping.wait(0.05):
            with contextlib.suppress(psycopg.OperationalError):
                self.broker.sql(feed, self.since)


def histories(broker, topic):
    found = defaultdict(list)
    for key, value in broker.sql(f'SELECT key, value FROM topic.{topic} ORDER BY "offset"'):
        found[key].append(value)
    return found


def test_streams_counts_windows_and_joins_exactly_once(new_broker, compiled, tmp_path):
    broker = new_broker()
    for topic in "left", "right", "counts", "windows", "pairs":
        broker.as_guest("SELECT topics.create_topic(%s, 2, 'text', 'text')", topic)
    feeder = Feeder(broker)
    feeder.start()
    with Application(java("Counter", broker.address, tmp_path), tmp_path / "log") as streams:
        # The new instance waits 45 seconds for the killed one's session to end.
        for kill in lambda: crash(broker), streams.kill_and_start, lambda: None:
            kill_with_a_transaction_open(streams, broker, kill, "pairs")
        feeder.stopping.set()
        feeder.join()
        total = count(broker, "left")
        expected = {"counts": Counter(), "windows": Counter()}
        for n in range(total):
            expected["counts"][str(n % 10)] += 1
            expected["windows"][f"{n % KEYS}@{(feeder.since + n // 100) * 1000}"] += 1

        def latest(topic):
            return {key: int(values[-1]) for key, values in histories(broker, topic).items()}

        def is_done():
            counted = all(sum(latest(topic).values()) >= total for topic in expected)
            return counted and count(broker, "pairs") >= total

        streams.wait_until(is_done, "the last results")

    for topic, counts in expected.items():
        assert latest(topic) == counts
        for values in histories(broker, topic).values():
            assert [*map(int, values)] == sorted(set(map(int, values)))
    pairs = [value for values in histories(broker, "pairs").values() for value in values]
    assert sorted(pairs) == sorted(f"{n}+{n}" for n in range(total))


def test_connect_runs_an_exactly_once_source(new_broker, compiled, tmp_path):
    broker, port = new_broker(), free_port()
    broker.as_guest("SELECT topics.create_topic('numbers', 1, 'text', 'text')")
    settings = {
        "bootstrap.servers": broker.address,
        "group.id": "connect",
        "listeners": f"http://127.0.0.1:{port}",
        "exactly.once.source.support": "enabled",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        **{f"{kind}.storage.topic": f"connect-{kind}" for kind in ("config", "offset", "status")},
    }
    (tmp_path / "worker").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    source = {"connector.class": "Numbers", "exactly.once.support": "required"}
    url = f"http://127.0.0.1:{port}/connectors/numbers/config"
    headers = {"Content-Type": "application/json"}
    put = urllib.request.Request(url, json.dumps(source).encode(), headers, method="PUT")

    def is_created():
        with contextlib.suppress(OSError):
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(put).status

    command = java("org.apache.kafka.connect.cli.ConnectDistributed", tmp_path / "worker")
    with Application(command, tmp_path / "log") as connect:
        connect.wait_until(is_created, "the connector")
        for kill in connect.kill_and_start, lambda: crash(broker), lambda: None:
            kill_with_a_transaction_open(connect, broker, kill, "numbers")
    values = broker.values("numbers")
    assert values == [b"%d" % n for n in range(len(values))]
