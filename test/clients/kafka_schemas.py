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

NUMBERS = {
    "bool": ">?",
    "int8": ">b",
    "int16": ">h",
    "uint16": ">H",
    "int32": ">i",
    "int64": ">q",
    "float64": ">d",
    "uuid": "16s",
}
NO_UUID = bytes(16)
TOPIC_NAMES = {"Name", "Topic", "TopicName"}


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


def is_struct(kind):
    return kind[0].isupper()


def default(field):
    kind, text = field["type"], str(field.get("default", ""))
    if text == "null":
        return None
    if kind == "bool":
        return text.lower() == "true"
    if kind == "uuid":
        return NO_UUID
    if kind in NUMBERS:
        return int(text or "0", 0)
    if is_struct(kind):
        return {}
    return text if kind == "string" else [] if kind.startswith("[]") else b""


class Codec:
    """Messages are dictionaries.  They hold a tagged field only if it is sent."""

    def __init__(self, name, version, topic_id=None):
        self.schema = schema(name)
        self.version, self.topic_id = version, topic_id
        self.flexible = within(version, self.schema["flexibleVersions"])
        self.structs = {each["name"]: each for each in self.schema.get("commonStructs", [])}

    def fields(self, kind, parent, tagged=False):
        return [
            field
            for field in self.structs.get(kind, parent)["fields"]
            if within(self.version, field["versions"]) and ("tag" in field) == tagged
        ]

    def is_nullable(self, field):
        return within(self.version, field.get("nullableVersions", "none"))

    def has_marker(self, kind, field):
        """Whether a byte says if this struct is null."""
        return field["type"] == kind and self.is_nullable(field)

    def write_length(self, kind, length):
        if self.flexible:
            return varint(length + 1)
        return struct.pack(">h" if kind == "string" else ">i", length)

    def write(self, value, kind, field):
        if kind in NUMBERS:
            return struct.pack(NUMBERS[kind], value)
        if is_struct(kind):
            if value is None:
                return b"\xff"
            return b"\1" * self.has_marker(kind, field) + self.write_struct(value, kind, field)
        if value is None:
            return self.write_length(kind, -1)
        if kind.startswith("[]"):
            items = (self.write(item, kind[2:], field) for item in value)
            return self.write_length(kind, len(value)) + b"".join(items)
        data = value.encode() if isinstance(value, str) else value
        return self.write_length(kind, len(data)) + data

    def write_struct(self, value, kind, parent):
        assert set(value) <= {each["name"] for each in self.structs.get(kind, parent)["fields"]}
        fields = self.fields(kind, parent)
        names = {each["name"] for each in fields}
        if "TopicId" in names - set(value) and not names & TOPIC_NAMES:
            for name in TOPIC_NAMES & set(value):
                value = value | {"TopicId": self.topic_id(value[name])}
        parts = [self.write(value.get(f["name"], default(f)), f["type"], f) for f in fields]
        tagged = [each for each in self.fields(kind, parent, True) if each["name"] in value]
        parts += [varint(len(tagged))] * self.flexible
        for each in tagged:
            data = self.write(value[each["name"]], each["type"], each)
            parts += [varint(int(each["tag"])), varint(len(data)), data]
        return b"".join(parts)

    def read_tagged_fields(self, source, fields):
        by_tag, value = {int(each["tag"]): each for each in fields}, {}
        for _ in range(read_varint(source) if self.flexible else 0):
            field = by_tag[read_varint(source)]
            data = BytesIO(source.read(read_varint(source)))
            value[field["name"]] = self.read(data, field["type"], field)
            assert data.read() == b""
        return value

    def read(self, source, kind, field):
        if kind in NUMBERS:
            return struct.unpack(NUMBERS[kind], source.read(struct.calcsize(NUMBERS[kind])))[0]
        if is_struct(kind):
            if self.has_marker(kind, field) and self.read(source, "int8", field) < 0:
                return None
            value = {f["name"]: self.read(source, f["type"], f) for f in self.fields(kind, field)}
            return value | self.read_tagged_fields(source, self.fields(kind, field, True))
        if self.flexible:
            length = read_varint(source) - 1
        else:
            length = self.read(source, "int16" if kind == "string" else "int32", field)
        if length < 0:
            assert self.is_nullable(field), field["name"]
            return None
        if kind.startswith("[]"):
            return [self.read(source, kind[2:], field) for _ in range(length)]
        return (
            source.read(length).decode(errors="surrogateescape")
            if kind == "string"
            else source.read(length)
        )


class SchemaClient(Wire):
    def ask(self, api, version, fields, topic_id=None):
        """topic_id(name) gives the id that a version may want in place of a name."""
        codec = Codec(f"{api}Request", version, topic_id)
        header = struct.pack(">hhih", codec.schema["apiKey"], version, 1, 4) + b"test"
        body = codec.write(fields, api, codec.schema)
        self.socket.sendall(frame(header + b"\0" * codec.flexible + body))
        self.expected.append((api, version))

    def answer(self):
        api, version = self.expected.pop(0)
        codec = Codec(f"{api}Response", version)
        source = BytesIO(self.read_frame()[4:])
        if api != "ApiVersions":
            codec.read_tagged_fields(source, [])
        response = codec.read(source, api, codec.schema)
        assert source.read() == b""
        return response
