"""Compressed frames that our libraries would inflate, but that would stop Java's consumer."""

import struct
import subprocess
from pathlib import Path

import pytest

from broker import java
from heavy_clients import LZ4, SNAPPY, ZSTD, ZSTD_MAGIC, batch_of, records, sized, zstd_block

CONTENT = records(b"value")
HEAD, TAIL = CONTENT[:4], CONTENT[4:]


def xxh32(data):
    """For fewer than 16 bytes."""
    primes, mask = (2654435761, 2246822519, 3266489917, 668265263, 374761393), 2**32 - 1

    def rotated(number, bits):
        return (number << bits | (number & mask) >> (32 - bits)) & mask

    state, words = primes[4] + len(data), len(data) // 4
    for word in struct.unpack_from(f"<{words}I", data):
        state = rotated(state + word * primes[2], 17) * primes[3]
    for byte in data[4 * words :]:
        state = rotated(state + byte * primes[4], 11) * primes[0]
    for shift, prime in ((15, primes[1]), (13, primes[2]), (16, 1)):
        state &= mask
        state = (state ^ state >> shift) * prime
    return state


def lz4(*blocks, flags=0x60, fields=b""):
    descriptor = bytes([flags, 0x40]) + fields
    check = bytes([xxh32(descriptor) >> 8 & 255])
    frame = b"\x04\x22\x4d\x18" + descriptor + check + b"".join(blocks) + bytes(4)
    return batch_of(frame, codec=LZ4)


def raw(content, checksum=False):
    block = struct.pack("<I", len(content) | 2**31) + content
    return block + struct.pack("<I", xxh32(content)) * checksum


def xerial(version):
    block = bytes([len(CONTENT), len(CONTENT) - 1 << 2]) + CONTENT
    return batch_of(b"\x82SNAPPY\0" + struct.pack(">ii", version, 1) + sized(block), codec=SNAPPY)


def zstd_frame(content, window_log=20):
    header = struct.pack("<BBI", 0x80, window_log - 10 << 3, len(content))
    return ZSTD_MAGIC + header + zstd_block(content, last=True)


SIZE = struct.pack("<Q", len(CONTENT))
READABLE = {
    "lz4": lz4(raw(HEAD), raw(TAIL)),
    "lz4 with a size and checksums": lz4(raw(HEAD, True), raw(TAIL, True), flags=0x78, fields=SIZE),
    "snappy": xerial(1),
    "snappy of version 0": xerial(0),
    "zstd with a window of 128 MB": batch_of(zstd_frame(CONTENT, 27), codec=ZSTD),
    "zstd in two frames": batch_of(zstd_frame(HEAD) + zstd_frame(TAIL), codec=ZSTD),
}
UNREADABLE = {
    "lz4 with a dictionary": lz4(raw(CONTENT), flags=0x61, fields=bytes(4)),
    "lz4 with linked blocks": lz4(raw(CONTENT), flags=0x40),
    "lz4 with an empty block": lz4(raw(HEAD), raw(b""), raw(TAIL)),
    "lz4 with an empty packed block": lz4(raw(HEAD), b"\1\0\0\0\0", raw(TAIL)),
    "lz4 with checksums and an empty block": lz4(
        raw(HEAD, True), raw(b"", True), raw(TAIL, True), flags=0x78, fields=SIZE
    ),
    "zstd with a window of 256 MB": batch_of(zstd_frame(CONTENT, 28), codec=ZSTD),
}


@pytest.mark.parametrize("name", READABLE)
def test_readable_frames_are_stored(broker, wire, name):
    topic = broker.topic()
    assert wire.produce(topic, READABLE[name]) == (0, 0)
    assert broker.values(topic) == [b"value"]


@pytest.mark.parametrize("name", UNREADABLE)
def test_unreadable_frames_are_refused(broker, wire, name):
    assert wire.produce(broker.topic(), UNREADABLE[name]) == (87, -1)


@pytest.mark.slow
def test_java_agrees():
    """Java meets the limit on zstd's window only in frames that are larger than its buffer."""
    batches = READABLE | {name: each for name, each in UNREADABLE.items() if "zstd" not in name}
    command = java(
        Path(__file__).parent / "drivers/ReadBatches.java", *map(bytes.hex, batches.values())
    )
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    assert dict(zip(batches, lines, strict=True)) == {
        name: "read" if name in READABLE else "failed" for name in batches
    }
