"""A client that speaks any version of any API, from the schemas in Kafka's own jar."""

import functools
import json
import os
import re
import struct
import zipfile
from io import BytesIO
from pathlib import Path

from kafka_support import Wire, frame

NUMBERS = {"bool": ">?", "int8": ">b", "int16": ">h", "int32": ">i", "int64": ">q", "uuid": "16s"}


@functools.cache
def schema(name):
    [jar] = Path(os.environ["CLASSPATH"]).parent.glob("kafka-clients-*.jar")
    with zipfile.ZipFile(jar) as archive:
        text = archive.read(f"common/message/{name}.json").decode()
    return json.loads(re.sub(r"(?m)^\s*//.*", "", text))


def within(version, versions):
    if versions == "none":
        return False
    first, _, last = versions.rstrip("+").partition("-")
    return int(first) <= version and (versions.endswith("+") or version <= int(last or first))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_varint(source):
    [byte] = source.read(1)
    return byte if byte < 128 else byte & 127 | read_varint(source) << 7


def default(field):
    kind, text = field["type"], str(field.get("default", ""))
    if text == "null":
        return None
    if kind == "bool":
        return text.lower() == "true"
    if kind.startswith("int"):
        return int(text or "0", 0)
    return text if kind == "string" else [] if kind.startswith("[]") else b""


class Codec:
    """Messages are dictionaries.  Tagged fields are neither sent nor returned."""

    def __init__(self, name, version):
        self.schema = schema(name)
        self.version = version
        self.flexible = within(version, self.schema["flexibleVersions"])

    def fields(self, parent):
        return [
            field
            for field in parent["fields"]
            if within(self.version, field["versions"]) and "tag" not in field
        ]

    def write_length(self, kind, length):
        if self.flexible:
            return varint(length + 1)
        return struct.pack(">h" if kind == "string" else ">i", length)

    def write(self, value, kind, field):
        if kind in NUMBERS:
            return struct.pack(NUMBERS[kind], value)
        if value is None:
            return self.write_length(kind, -1)
        if kind.startswith("[]"):
            items = (self.write(item, kind[2:], field) for item in value)
            return self.write_length(kind, len(value)) + b"".join(items)
        if kind in ("string", "bytes", "records"):
            data = value.encode() if kind == "string" else value
            return self.write_length(kind, len(data)) + data
        assert set(value) <= {each["name"] for each in field["fields"]}, value
        parts = (
            self.write(value.get(each["name"], default(each)), each["type"], each)
            for each in self.fields(field)
        )
        return b"".join(parts) + b"\0" * self.flexible

    def skip_tagged_fields(self, source):
        for _ in range(read_varint(source) if self.flexible else 0):
            read_varint(source)
            source.read(read_varint(source))

    def read(self, source, kind, field):
        if kind in NUMBERS:
            return struct.unpack(NUMBERS[kind], source.read(struct.calcsize(NUMBERS[kind])))[0]
        if kind not in ("string", "bytes", "records") and not kind.startswith("[]"):
            fields = self.fields(field)
            value = {each["name"]: self.read(source, each["type"], each) for each in fields}
            self.skip_tagged_fields(source)
            return value
        if self.flexible:
            length = read_varint(source) - 1
        else:
            length = self.read(source, "int16" if kind == "string" else "int32", field)
        if length < 0:
            assert within(self.version, field.get("nullableVersions", "none")), field["name"]
            return None
        if kind.startswith("[]"):
            return [self.read(source, kind[2:], field) for _ in range(length)]
        return source.read(length).decode() if kind == "string" else source.read(length)


class SchemaClient(Wire):
    def ask(self, api, version, fields):
        codec = Codec(f"{api}Request", version)
        header = struct.pack(">hhih", codec.schema["apiKey"], version, 1, 4) + b"test"
        body = codec.write(fields, api, codec.schema)
        self.socket.sendall(frame(header + b"\0" * codec.flexible + body))
        self.expected.append((api, version))

    def answer(self):
        api, version = self.expected.pop(0)
        codec = Codec(f"{api}Response", version)
        source = BytesIO(self.read_frame()[4:])
        if api != "ApiVersions":
            codec.skip_tagged_fields(source)
        response = codec.read(source, api, codec.schema)
        assert source.read() == b""
        return response
