"""A server with the Kafka listener, and a client that sends exactly what a test says."""

import base64
import functools
import hashlib
import hmac
import os
import socket
import struct
import subprocess
from io import BytesIO
from pathlib import Path

from kafka.protocol.admin import SaslAuthenticateRequest, SaslHandShakeRequest
from kafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from kafka.protocol.fetch import FetchRequest
from kafka.protocol.group import JoinGroupRequest
from kafka.protocol.offset import OffsetRequest
from kafka.protocol.produce import ProduceRequest
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from cluster import Cluster, accepts_connections, free_port, wait_until

PATIENCE = 60  # seconds for anything that should be prompt


class Broker(Cluster):
    """Clients without SASL act as the role "guest", who owns the topics that topic() makes."""

    def __init__(self, settings=None, **options):
        self.kafka_port = free_port()
        self.address = f"127.0.0.1:{self.kafka_port}"
        self.topics = 0
        listener = {
            "pg_topics.kafka_database": "postgres",
            "pg_topics.kafka_listen": self.address,
            "pg_topics.kafka_anonymous_role": "guest",
            "pg_topics.kafka_initial_rebalance_delay": 0,
            "max_worker_processes": 16,
        }
        super().__init__(listener | (settings or {}), preload=True, **options)
        if not options.get("standby_of"):
            self.sql("CREATE ROLE guest; GRANT CREATE ON SCHEMA topic TO guest")
            self.wait_for_listener()

    def wait_for_listener(self):
        wait_until(lambda: accepts_connections(self.kafka_port), "the listener")

    def as_guest(self, query, *parameters):
        with self.connect() as connection:
            connection.execute("SET ROLE guest")
            cursor = connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def new_name(self):
        self.topics += 1
        return f"t{self.topics}"

    def topic(self, partitions=1, value_type="text", config="{}"):
        name = self.new_name()
        create = "SELECT topics.create_topic(%s, %s, 'text', %s, %s)"
        self.as_guest(create, name, partitions, value_type, config)
        return name

    def produce(self, topic, *values, key=None, partition=0):
        produce = "SELECT topics.produce(%s, %s, v, partition => %s) FROM unnest(%s::text[]) v"
        self.sql(produce, topic, key, partition, list(values))

    def values(self, topic, partition=0):
        read = "SELECT value FROM topics.read_bytes(%s, %s, NULL, 1000000)"
        return [value for (value,) in self.sql(read, topic, partition)]

    def kcat(self, *arguments, input=None):
        command = ["kcat", "-b", self.address, *arguments]
        done = subprocess.run(
            command, input=input, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wire(self, tls=None, source="127.0.0.1"):
        return Wire(self.kafka_port, tls, source)

    def pid_of(self, kind):
        """Of the listener, or of the only worker of a kind."""
        running = "SELECT pid FROM pg_stat_activity WHERE backend_type = %s"
        [(pid,)] = wait_until(lambda: self.sql(running, f"pg_topics kafka {kind}"), kind)
        return pid

    def reload_and_wait(self, settings=None):
        """Returns once every process has been signalled, and the listener has had a turn."""
        loaded = "SELECT pg_conf_load_time()"
        before = self.value(loaded)
        self.reload(settings)
        wait_until(lambda: self.value(loaded) > before, "the reload")
        with self.wire() as wire:
            wire.socket.shutdown(socket.SHUT_WR)
            while not wire.is_closed():
                pass

    def set_rules(self, *lines):
        """Replaces the lines of pg_hba.conf for TCP."""
        self.write_file("pg_hba.conf", "\n".join(["local all all trust", *lines, ""]))
        self.reload_and_wait()


@functools.cache
def go_program(name):
    """Builds drivers/NAME/, with the modules of go.mod, and returns the program's path."""
    program = Path(os.environ["PG_TOPICS_SCRATCH"]) / f"go-{name}"
    command = ["go", "build", "-buildvcs=false", "-o", program, f"./drivers/{name}"]
    subprocess.run(command, cwd=Path(__file__).parent, check=True)
    return program


def batch(*values, key=None, producer=-1, epoch=0, sequence=-1, timestamp=1000, codec=0):
    epoch = epoch if producer >= 0 else -1
    builder = DefaultRecordBatchBuilder(2, codec, False, producer, epoch, sequence, 2**30)
    for offset, value in enumerate(values):
        builder.append(offset, timestamp, key, value, [])
    return bytes(builder.build())


def produce_request(topic, records, partition=0, acks=-1, timeout=PATIENCE * 1000):
    return ProduceRequest[7](None, acks, timeout, [(topic, [(partition, records)])])


def fetch_request(topic, offset, partition=0, wait=0, min_bytes=1, max_bytes=2**20):
    wanted = [(topic, [(partition, offset, -1, max_bytes)])]
    return FetchRequest[6](-1, wait, min_bytes, 2**26, 0, wanted)


def join_request(group, topic, member="", session=600000, rebalance=600000):
    """The topic may also be a list of them."""
    names = [topic] if isinstance(topic, str) else topic
    subscription = struct.pack(">h", 0) + array([string(name) for name in names]) + bytes(4)
    protocols = [("range", subscription)]
    return JoinGroupRequest[2](group, session, rebalance, member, "consumer", protocols)


def produced(response):
    """The error and base offset of the only partition."""
    return response.topics[0][1][0][1:3]


def fetched(response):
    """The error, high watermark and (offset, value) pairs of the only partition."""
    _, error, high_watermark, *_, data = response.topics[0][1][0]
    records, found = MemoryRecords(data), []
    while each := records.next_batch():
        assert each.validate_crc()
        found += [(record.offset, record.value) for record in each]
    return error, high_watermark, found


def frame(content):
    return struct.pack(">i", len(content)) + content


def string(text):
    return struct.pack(">h", len(text)) + text.encode()


def array(items):
    return struct.pack(">i", len(items)) + b"".join(items)


def send_by_hand(wire, key, version, body):
    """For APIs that kafka-python lacks, and requests that it is slow to build."""
    wire.socket.sendall(frame(struct.pack(">hhih", key, version, 0, 0) + body))


def call_by_hand(wire, key, version, body):
    send_by_hand(wire, key, version, body)
    return wire.read_frame()[4:]


def encode(request, correlation_id=1):
    header = struct.pack(">hhih", request.API_KEY, request.API_VERSION, correlation_id, 4)
    return frame(header + b"test" + request.encode())


class Wire:
    def __init__(self, port, tls=None, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.sent = 0
        self.expected = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, request):
        self.sent += 1
        if request.expect_response():
            self.expected.append((self.sent, request.RESPONSE_TYPE))
        self.socket.sendall(encode(request, self.sent))

    def read(self, size):
        data = bytearray()
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise ConnectionResetError
            data += more
        return bytes(data)

    def read_frame(self):
        return self.read(struct.unpack(">i", self.read(4))[0])

    def receive(self):
        correlation_id, response_type = self.expected.pop(0)
        content = BytesIO(self.read_frame())
        assert content.read(4) == struct.pack(">i", correlation_id)
        response = response_type.decode(content)
        assert content.read() == b""
        return response

    def call(self, request):
        self.send(request)
        return self.receive()

    def is_closed(self):
        """Waits for the end of the connection, or for a byte."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True

    def has_input(self):
        self.socket.setblocking(False)
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        finally:
            self.socket.settimeout(PATIENCE)
        return True

    def produce(self, *arguments, **options):
        return produced(self.call(produce_request(*arguments, **options)))

    def fetch(self, *arguments, **options):
        return fetched(self.call(fetch_request(*arguments, **options)))

    def list_offset(self, topic, timestamp):
        """The error, timestamp and offset."""
        return self.call(OffsetRequest[1](-1, [(topic, [(0, timestamp)])])).topics[0][1][0][1:]

    def commit(self, group, topic, offset, generation=-1, member="", metadata=""):
        offsets = [(topic, [(0, offset, metadata)])]
        request = OffsetCommitRequest[2](group, generation, member, -1, offsets)
        return self.call(request).topics[0][1][0][1]

    def committed(self, group, topic):
        """The offset, metadata and error."""
        return self.call(OffsetFetchRequest[1](group, [(topic, [0])])).topics[0][1][0][1:]

    def handshake(self, mechanism):
        return self.call(SaslHandShakeRequest[1](mechanism)).error_code

    def authenticate(self, token):
        return self.call(SaslAuthenticateRequest[0](token.encode()))

    def plain_login(self, user, password):
        assert self.handshake("PLAIN") == 0
        return self.authenticate(f"\0{user}\0{password}")

    def scram_challenge(self, user):
        assert self.handshake("SCRAM-SHA-256") == 0
        return self.authenticate(f"n,,n={user},r=nonce").sasl_auth_bytes.decode()

    def login(self, user, password):
        """Returns the last response."""
        assert self.handshake("SCRAM-SHA-256") == 0
        first = self.authenticate(f"n,,n={user},r=nonce")
        if first.error_code != 0:
            return first
        challenge = first.sasl_auth_bytes.decode()
        fields = dict(field.split("=", 1) for field in challenge.split(","))
        salt = base64.b64decode(fields["s"])
        salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, int(fields["i"]))
        key = hmac.digest(salted, b"Client Key", "sha256")
        final = f"c=biws,r={fields['r']}"
        transcript = f"n={user},r=nonce,{challenge},{final}".encode()
        signature = hmac.digest(hashlib.sha256(key).digest(), transcript, "sha256")
        proof = bytes(a ^ b for a, b in zip(key, signature, strict=True))
        return self.authenticate(f"{final},p={base64.b64encode(proof).decode()}")
