"""What a Kafka consumer of thousands of idle partitions costs the server, for each Fetch."""

import struct
from collections.abc import Iterator

import heavy_clients as kafka
from brokers.servers import Listener
from framework import Bench, Result, Sample, Target, workload

SESSION, WITHOUT = "in a session", "without one"
CPU, BYTES = "server CPU µs", "bytes"
PARTITIONS = 10
FETCHES = 400


def fetch(topics: list[str], session: int, epoch: int) -> bytes:
    limits = struct.pack(">iiiibii", -1, 0, 0, kafka.MEGABYTE, 0, session, epoch)
    partitions = [struct.pack(">iqqi", n, 0, -1, kafka.MEGABYTE) for n in range(PARTITIONS)]
    return kafka.request(1, 7, limits + kafka.each_topic(topics, partitions) + kafka.array([]))


def measure(host: Listener, topics: list[str], in_session: bool) -> Sample:
    with kafka.connect(host.port) as connection:
        frame = fetch(topics, 0, 0 if in_session else -1)
        (session,) = struct.unpack_from(">i", kafka.call(connection, frame), 6)
        assert bool(session) == in_session
        # The clock of CPU time is coarse, so cheap requests are repeated more.
        count, size, began = FETCHES * (25 if in_session else 1), 0, host.cpu_seconds()
        for epoch in range(1, count + 1):
            if in_session:
                frame = fetch([], session, epoch)
            response = kafka.call(connection, frame)
            assert response[4:6] == bytes(2)
            size += len(frame) + len(response)
        return {CPU: (host.cpu_seconds() - began) / count * 1e6, BYTES: size / count}


@workload
def idle_partitions(bench: Bench) -> Iterator[Result]:
    """One consumer of 500 topics of 10 partitions, none of which has news."""
    topics = [f"t{n}" for n in range(bench.scaled(500))]
    samples: dict[str, list[Sample]] = {SESSION: [], WITHOUT: []}
    host = Listener()
    try:
        with host.cluster.connect() as session:
            session.execute("SET ROLE client")
            for topic in topics:
                session.execute("SELECT topics.create_topic(%s, %s)", (topic, PARTITIONS))
        for contender in bench.turns(list(samples)):
            samples[contender].append(measure(host, topics, contender == SESSION))
    finally:
        host.destroy()
    title = f"A Fetch of {len(topics) * PARTITIONS:,} idle partitions"
    yield Result(title, samples, [Target(SESSION, CPU, against=WITHOUT, at_most=0.1)])
