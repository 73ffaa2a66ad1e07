"""The two kinds of server, as the scenarios of test_kafka_differential.py see them."""

import contextlib
import hashlib
import itertools

from kafka_scenarios import TIMEOUT, new_topic
from kafka_schemas import NO_UUID, SchemaClient, schema

from cluster import wait_until

PASSWORD = "secret"
SCRAM_SHA_256 = 1
# Kafka's numbers for resources and operations.
TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = 2, 3, 4, 5
ALL, READ, WRITE, DESCRIBE, DESCRIBE_CONFIGS = 2, 3, 4, 8, 10

WORDING = {"ErrorMessage", "BatchIndexErrorMessage", "Documentation"}
PARTICULAR = {"ClusterId", "Port", "ProducerId"}
NULL_IS_EMPTY = {"AbortedTransactions", "ProtocolName"}
MEMBER_ID_REQUIRED = 79
UNORDERED = {"Members": "MemberId", "Partitions": "PartitionIndex"}
markers = itertools.count()


def whole_batches(records):
    """Each without its leader epoch.  Kafka may end with part of one, which clients drop."""
    while len(records) >= (size := 12 + int.from_bytes(records[8:12], "big")):
        yield records[:12] + records[16:size]
        records = records[size:]


class Server:
    """Sends a scenario's requests, "age" versions below the listener's newest."""

    def __init__(self, stack, process, versions, prefix, age):
        self.stack, self.process, self.versions = stack, process, versions
        self.prefix, self.age = prefix, age
        self.user = None
        self.client = self.connect()
        self.administrator = self.connect()
        self.aliases = {}
        self.answers = {}
        self.changed = False
        self.has_older_versions = False

    def name(self, name):
        return f"{self.prefix}-{name}"

    def version(self, api):
        oldest, newest = self.versions[schema(f"{api}Request")["apiKey"]]
        kafkas_oldest = int(schema(f"{api}Request")["validVersions"].partition("-")[0])
        self.has_older_versions |= newest - self.age > max(oldest, kafkas_oldest)
        return max(oldest, kafkas_oldest, newest - self.age)

    def connect(self, sasl=False):
        client = self.stack.enter_context(SchemaClient(self.port(sasl or self.user)))
        if self.user:
            assert client.login(self.user, PASSWORD).error_code == 0
        return client

    @contextlib.contextmanager
    def acting_as(self, user):
        """Calls, and new connections, log in as a user that add_user() has made."""
        self.settle()
        before, self.user = (self.user, self.client), user
        self.client = self.connect()
        yield
        self.user, self.client = before

    def call_in(self, version, api, **fields):
        """A call that is not compared, in a fixed version, by one who may do anything."""
        self.administrator.ask(api, version, fields)
        return self.administrator.answer()

    def topic_id(self, name):
        """A topic that does not exist gets one that nobody has."""
        wanted = {"Topics": [{"Name": name}], "AllowAutoTopicCreation": False}
        found = self.call_in(12, "Metadata", **wanted)["Topics"][0]["TopicId"]
        return b"no such topic id" if found == NO_UUID else found

    def ask(self, client, api, fields):
        self.changed |= api.startswith(("Create", "DeleteTopics", "Metadata")) or "Alter" in api
        client.ask(api, self.version(api), fields, self.topic_id)

    def answer(self, client, step):
        response = client.answer()
        assert step not in self.answers
        if step:
            self.answers[step] = response
        return response

    def call(self, step, api, **fields):
        self.ask(self.client, api, fields)
        return self.answer(self.client, step)

    def wait(self, condition):
        wait_until(condition, "the server")

    def flatten(self, value, path=()):
        """Yields (path, value), without what is peculiar to one server or beside an error."""
        field = path[-1] if path else None
        if isinstance(value, dict) and value.get("ErrorCode", 0) not in (0, MEMBER_ID_REQUIRED):
            yield (*path, "ErrorCode"), value["ErrorCode"]
        elif isinstance(value, dict):
            for name in value.keys() - WORDING:
                yield from self.flatten(value[name], (*path, name))
        elif field in NULL_IS_EMPTY and not value:
            yield path, None
        elif isinstance(value, list):
            if field == "Groups":
                value = [each for each in value if each["GroupId"].startswith(self.name(""))]
            if value and (key := UNORDERED.get(field)) and key in value[0]:
                value = sorted(value, key=lambda each: self.aliases.get(each[key], each[key]))
            yield path, len(value)
            for position, item in enumerate(value):
                yield from self.flatten(item, (*path, position))
        elif field == "Records":
            yield path, list(whole_batches(value or b""))
        elif field == "TopicId":
            yield path, value != NO_UUID
        elif field == "SessionId":
            yield path, value != 0
        elif field in PARTICULAR:
            yield path, value not in (None, -1)
        elif field == "LeaderEpoch" and value == self.epoch:
            yield path, "current"
        else:
            yield path, self.aliases.get(value, value)


class ListenerServer(Server):
    epoch = 1

    def port(self, sasl):
        return self.process.kafka_port

    def add_user(self, name):
        self.process.sql(f"CREATE ROLE \"{self.name(name)}\" LOGIN PASSWORD '{PASSWORD}'")
        return self.name(name)

    def grant(self, user, privilege, topic):
        self.process.sql(f'GRANT {privilege} ON topic."{topic}" TO "{user}"')

    def settle(self):
        """The listener's changes show at once."""


class ApacheServer(Server):
    epoch = 0

    def port(self, sasl):
        return self.process.sasl_port if sasl else self.process.port

    def add_user(self, name):
        """Like a new role, it may use any group or transactional id, and no topic."""
        user, salt = self.name(name), b"salt"
        salted = hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), salt, 4096)
        secret = {"Mechanism": SCRAM_SHA_256, "Iterations": 4096, "SaltedPassword": salted}
        wanted = [{"Name": user, "Salt": salt, **secret}]
        self.call_in(0, "AlterUserScramCredentials", Upsertions=wanted)
        self.allow(user, GROUP, "*", ALL)
        self.allow(user, TRANSACTIONAL_ID, "*", ALL)
        self.allow(user, CLUSTER, "kafka-cluster", DESCRIBE)
        return user

    def grant(self, user, privilege, topic):
        self.allow(user, TOPIC, topic, {"SELECT": READ, "INSERT": WRITE}[privilege])
        self.allow(user, TOPIC, topic, DESCRIBE_CONFIGS)

    def allow(self, user, kind, name, operation):
        what = {"ResourceType": kind, "ResourceName": name, "Operation": operation}
        rule = {**what, "Principal": f"User:{user}", "Host": "*", "PermissionType": 3}
        assert self.call_in(3, "CreateAcls", Creations=[rule])["Results"][0]["ErrorCode"] == 0
        self.changed = True

    def settle(self):
        """Changes reach Kafka's broker later, in order: so make one more, and wait for it."""
        if not self.changed:
            return
        marker = f"marker-{next(markers)}"
        self.call_in(4, "CreateTopics", Topics=[new_topic(marker)], timeoutMs=TIMEOUT)
        wanted = [{"Name": marker, "Partitions": [{"Timestamp": -1}]}]

        def has_arrived():
            response = self.call_in(1, "ListOffsets", ReplicaId=-1, Topics=wanted)
            return response["Topics"][0]["Partitions"][0]["ErrorCode"] == 0

        self.wait(has_arrived)
        self.changed = False
