"""Kafka requests that are costly to serve, built by hand, for the tests and the benchmarks."""

from __future__ import annotations

import functools
import socket
import struct
from collections.abc import Sequence

MEGABYTE = 2**20
NONE, GZIP, SNAPPY, LZ4, ZSTD = range(5)
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
ZSTD_BLOCK = 128 * 1024
PATIENCE = 120  # seconds


@functools.cache
def _crc_of_byte(byte: int) -> int:
    for _ in range(8):
        byte = byte >> 1 ^ (0x82F63B78 if byte & 1 else 0)
    return byte


def _crc32c(data: bytes) -> int:
    table, crc = [*map(_crc_of_byte, range(256))], 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def _varint(number: int) -> bytes:
    rest, out = number * 2, b""
    while rest > 127:
        rest, out = rest >> 7, out + bytes([rest & 127 | 128])
    return out + bytes([rest])


def _record_start(offset: int, size: int) -> bytes:
    """A keyless record, up to its value.  A zero after the value says that it has no headers."""
    fields = b"\0\0" + _varint(offset) + b"\1" + _varint(size)
    return _varint(len(fields) + size + 1) + fields


def records(*values: bytes) -> bytes:
    return b"".join(_record_start(n, len(value)) + value + b"\0" for n, value in enumerate(values))


def batch_of(content: bytes, count: int = 1, codec: int = NONE, producer: int = -1) -> bytes:
    first = 0 if producer >= 0 else -1
    header = struct.pack(">hiqqqhii", codec, count - 1, 1000, 1000, producer, first, first, count)
    checked = header + content
    return struct.pack(">qiibI", 0, len(checked) + 9, 0, 2, _crc32c(checked)) + checked


def zstd_block(content: bytes, repeat: int = 0, last: bool = False) -> bytes:
    """The content as it is, or its one byte repeated."""
    header = (repeat or len(content)) << 3 | bool(repeat) << 1 | last
    return header.to_bytes(3, "little") + content


def inflating_batch(count: int, size: int = 1_000_000) -> bytes:
    """A few dozen bytes for each record of that size."""
    frame = ZSTD_MAGIC + b"\0\x50"
    for offset in range(count):
        frame += zstd_block(_record_start(offset, size))
        for done in range(0, size, ZSTD_BLOCK):
            frame += zstd_block(b"v", repeat=min(ZSTD_BLOCK, size - done))
        frame += zstd_block(b"\0", last=offset == count - 1)
    return batch_of(frame, count, ZSTD)


def string(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


def array(items: Sequence[bytes]) -> bytes:
    return struct.pack(">i", len(items)) + b"".join(items)


def sized(content: bytes) -> bytes:
    return struct.pack(">i", len(content)) + content


def request(key: int, version: int, body: bytes = b"") -> bytes:
    return sized(struct.pack(">hhih", key, version, 0, 0) + body)


def each_topic(topics: Sequence[str], partitions: Sequence[bytes]) -> bytes:
    listed = array(partitions)
    return array([string(topic) + listed for topic in topics])


def produce(topics: Sequence[str], batches: Sequence[bytes]) -> bytes:
    """Every batch goes to partition 0 of every topic."""
    partitions = [bytes(4) + sized(batch) for batch in batches]
    return request(0, 7, struct.pack(">hhi", -1, -1, 60_000) + each_topic(topics, partitions))


def produced(response: bytes) -> list[tuple[int, int]]:
    """Each batch's error and base offset."""
    results: list[tuple[int, int]] = []
    at = 4
    for _ in range(struct.unpack_from(">i", response)[0]):
        at += 2 + struct.unpack_from(">h", response, at)[0] + 4
        end = at + 30 * struct.unpack_from(">i", response, at - 4)[0]
        results += [(each[1], each[2]) for each in struct.iter_unpack(">ihqqq", response[at:end])]
        at = end
    return results


def fetch(topics: Sequence[str], offset: int = 0, size: int = MEGABYTE, least: int = 0) -> bytes:
    limits = struct.pack(">iiiib", -1, 0, least, size, 0)
    return request(1, 4, limits + each_topic(topics, [struct.pack(">iqi", 0, offset, size)]))


def join(group: str, topics: Sequence[str]) -> bytes:
    subscription = bytes(2) + array([*map(string, topics)]) + bytes(4)
    member = string(group) + struct.pack(">ii", 600_000, 600_000) + string("")
    protocols = array([string("range") + sized(subscription)])
    return request(11, 1, member + string("consumer") + protocols)


def commit(group: str, topics: Sequence[str], offset: int, partitions: int = 1) -> bytes:
    offsets = [struct.pack(">iqh", partition, offset, 0) for partition in range(partitions)]
    no_member = string(group) + struct.pack(">ihq", -1, 0, -1)
    return request(8, 2, no_member + each_topic(topics, offsets))


def list_offsets(topics: Sequence[str]) -> bytes:
    return request(2, 1, struct.pack(">i", -1) + each_topic(topics, [struct.pack(">iq", 0, -1)]))


def all_offsets(group: str) -> bytes:
    return request(9, 2, string(group) + struct.pack(">i", -1))


ALL_METADATA = request(3, 1, struct.pack(">i", -1))
LIST_GROUPS = request(16, 0)
API_VERSIONS = request(18, 0)


def connect(port: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port), PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _read(connection: socket.socket, size: int) -> bytes:
    data = memoryview(bytearray(size))
    done = 0
    while done < size:
        if not (got := connection.recv_into(data[done:])):
            raise ConnectionResetError
        done += got
    return bytes(data)


def receive(connection: socket.socket) -> bytes:
    """The next response, without its header."""
    return _read(connection, struct.unpack(">i", _read(connection, 4))[0])[4:]


def call(connection: socket.socket, frame: bytes) -> bytes:
    connection.sendall(frame)
    return receive(connection)
