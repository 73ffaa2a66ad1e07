"""Transactions.  Kafka's markers take up offsets, so no step compares an offset after one."""

import copy

from kafka_scenarios import TIMEOUT, make
from kafka_support import batch
from transaction_support import transactional_batch

from cluster import wait_until

# Kafka finishes a transaction, and loads its coordinator, after it has answered.
NOT_YET = {14, 15, 16, 51}


def error_codes(value):
    if isinstance(value, dict):
        for name, item in value.items():
            yield from [item] if name.endswith("ErrorCode") else error_codes(item)
    elif isinstance(value, list):
        for item in value:
            yield from error_codes(item)


def call(server, step, api, version=None, **fields):
    """Only the errors are compared if the step's name begins with "try"."""

    def answered():
        if version is None:
            response = server.call(None, api, **fields)
        else:
            response = server.call_in(version, api, **fields)
        return NOT_YET.isdisjoint(error_codes(response)) and response

    response = wait_until(answered, "Kafka's coordinator")
    if step:
        errors = {"Errors": [*error_codes(response)]}
        server.answers[step] = errors if step.startswith("try") else response
    return response


class Producer:
    """It keeps to one version of the protocol, and otherwise to the age of the server."""

    def __init__(self, server, name, second):
        self.server, self.name, self.second = server, server.name(name), second
        self.id, self.epoch, self.sequences = -1, -1, {}

    def call(self, step, api, first_of_second=None, **fields):
        version = self.server.version(api)
        if first_of_second and self.second:
            version = max(version, first_of_second)
        elif first_of_second:
            version = min(version, first_of_second - 1)
        return call(self.server, step, api, version, **fields)

    def identity(self):
        return {"TransactionalId": self.name, "ProducerId": self.id, "ProducerEpoch": self.epoch}

    def take_identity(self, response):
        if response["ErrorCode"] == 0 and "ProducerId" in response:
            self.id, self.epoch = response["ProducerId"], response["ProducerEpoch"]
            self.sequences = {}

    def init(self, step, timeout=TIMEOUT):
        self.take_identity(
            self.call(step, "InitProducerId", **self.identity(), TransactionTimeoutMs=timeout)
        )
        return self

    def add(self, step, topic, *partitions, verify=False):
        topics = [{"Name": topic, "Partitions": partitions}]
        older = {f"V3AndBelow{k}": v for k, v in (self.identity() | {"Topics": topics}).items()}
        newer = [{**self.identity(), "Topics": topics, "VerifyOnly": verify}]
        response = self.call(step, "AddPartitionsToTxn", Transactions=newer, **older)
        for result in response.get("ResultsByTransaction", [response]):
            for each in result.get("TopicResults") or result["ResultsByTopicV3AndBelow"]:
                each["ResultsByPartition"].sort(key=lambda partition: partition["PartitionIndex"])

    def produce(self, step, topic, partition=0, name=True, build=transactional_batch):
        sequence = self.sequences.get(partition, 0)
        records = build(b"v", producer=self.id, epoch=self.epoch, sequence=sequence)
        each = [{"Index": partition, "Records": records}]
        data = [{"Name": topic, "TopicId": self.server.topic_id(topic), "PartitionData": each}]
        fields = {"TransactionalId": self.name if name else None, "Acks": -1, "TopicData": data}
        response = self.call(step, "Produce", 12, TimeoutMs=TIMEOUT, **fields)
        self.sequences[partition] = sequence + (not any(error_codes(response)))

    def send(self, step, topic, partition=0):
        if not self.second:
            self.add(None, topic, partition)
        self.produce(step, topic, partition)

    def offsets(self, step, topic, offset, partition=0, metadata="m", **more):
        each = {
            "PartitionIndex": partition,
            "CommittedOffset": offset,
            "CommittedMetadata": metadata,
        }
        topics = [{"Name": topic, "TopicId": self.server.topic_id(topic), "Partitions": [each]}]
        fields = {**self.identity(), "GroupId": self.name, "Topics": topics, **more}
        self.call(step, "TxnOffsetCommit", 5, **fields)

    def add_offsets(self, step):
        if not self.second:
            self.call(step, "AddOffsetsToTxn", **self.identity(), GroupId=self.name)

    def end(self, step, commit):
        self.take_identity(self.call(step, "EndTxn", 5, **self.identity(), Committed=commit))

    def describe(self, step):
        def settled():
            response = self.call(None, "DescribeTransactions", TransactionalIds=[self.name])
            state = response["TransactionStates"][0]
            return not state["TransactionState"].startswith("Prepare") and state

        state = wait_until(settled, "Kafka's markers")
        state["TransactionStartTimeMs"] = state["TransactionStartTimeMs"] > 0
        state["Topics"] = {
            each["Topic"]: str(sorted(each["Partitions"]))
            for each in state["Topics"]
            if each["Topic"] != "__consumer_offsets"
        }
        state["TopicCount"] = len(state["Topics"])
        if step:
            self.server.answers[step] = state
        return state["TransactionState"]

    def fetch_offset(self, step, topic):
        topics = [{"Name": topic, "PartitionIndexes": [0]}]
        fields = {"GroupId": self.name, "Topics": topics, "RequireStable": True}
        call(self.server, step, "OffsetFetch", 7, **fields)


def start(server, second, name="id", timeout=TIMEOUT):
    call(server, None, "FindCoordinator", 1, Key=name, KeyType=1)
    return Producer(server, name, second).init(None, timeout)


def life_of_transactions(server, second):
    topic, producer = make(server, "topic", 2), start(server, second)
    producer.describe("describe a new id")
    producer.end("commit nothing", True)
    producer.end("abort nothing", False)
    if not second:
        producer.produce("produce without adding", topic)
        producer.offsets("offsets without adding", topic, 1)
        producer.add("add a missing partition", topic, 0, 2)
        producer.add("add a missing topic", server.name("missing"), 0)
        producer.add("add", topic, 0)
        producer.add("add again", topic, 0)
        producer.add("verify", topic, 0, 1, verify=server.version("AddPartitionsToTxn") >= 4)
    producer.send("produce", topic)
    producer.produce("produce without the id", topic, name=False)
    producer.add_offsets("add offsets")
    producer.offsets("offsets", topic, 1)
    producer.offsets("offsets of a missing partition", topic, 1, partition=2)
    producer.offsets("offsets of a missing topic", server.name("missing"), 1)
    producer.offsets("offsets with long metadata", topic, 1, partition=1, metadata="m" * 4097)
    producer.fetch_offset("fetch a pending offset", topic)
    producer.describe("describe an open transaction")
    wanted = [{"Name": topic, "PartitionIndexes": [0, 1, 2]}]
    call(server, "describe producers", "DescribeProducers", Topics=wanted)

    repeat, contrary = copy.copy(producer), copy.copy(producer)
    producer.end("commit", True)
    producer.describe("describe a committed transaction")
    producer.fetch_offset("fetch a committed offset", topic)
    repeat.end("commit again", True)
    contrary.end("abort what has committed", False)
    contrary.produce("try to produce after the commit", topic)

    producer.send("try to produce in a second transaction", topic)
    producer.add_offsets(None)
    producer.offsets(None, topic, 0)
    repeat, contrary = copy.copy(producer), copy.copy(producer)
    producer.end("abort", False)
    producer.describe("describe an aborted transaction")
    producer.fetch_offset("fetch after an abort", topic)
    repeat.end("abort again", False)
    contrary.end("commit what has aborted", True)


def fencing(server, second):
    topic, zombie = make(server, "topic"), start(server, second)
    for step, timeout in {"no timeout": 0, "a long timeout": 15 * 60 * 1000 + 1}.items():
        Producer(server, "id", second).init(step, timeout)
    server.call("an empty id", "InitProducerId", TransactionalId="", TransactionTimeoutMs=1)
    repeat = copy.copy(zombie)
    zombie.init("ask for the next epoch")
    if server.version("InitProducerId") >= 3:
        repeat.init("ask for it again")
    successor = Producer(server, "id", second).init("a new instance")
    stranger, unknown = copy.copy(successor), copy.copy(successor)
    stranger.id = unknown.id = successor.id + 10**6
    unknown.name = server.name("unknown")
    successor.send(None, topic)
    for who, producer in {"a zombie": zombie, "a stranger": stranger, "nobody": unknown}.items():
        producer.add(f"{who} adds", topic, 0)
        producer.produce(f"try to produce as {who}", topic)
        producer.add_offsets(f"{who} adds offsets")
        producer.offsets(f"{who} sends offsets", topic, 0)
        producer.end(f"{who} commits", True)
    unknown.describe("describe an unknown id")

    latest = Producer(server, "id", second).init("a new instance aborts")
    successor.end("its predecessor commits", True)
    latest.describe("describe after that abort")
    if server.version("InitProducerId") >= 3:
        zombie.init("a zombie asks for the next epoch")


def stray_batches(server):
    topic, producer = make(server, "topic", 2), start(server, second=True)
    producer.send(None, topic)
    producer.produce("try a plain batch in a transaction", topic, name=False, build=batch)
    producer.sequences[1] = 1
    producer.produce("try to start at sequence 1", topic, partition=1)
    producer.end(None, False)


def first_version(server):
    life_of_transactions(server, second=False)


def second_version(server):
    life_of_transactions(server, second=True)


def fencing_in_first_version(server):
    fencing(server, second=False)


def fencing_in_second_version(server):
    fencing(server, second=True)


def time_outs(server):
    topic = make(server, "topic")
    producers = {
        "first": start(server, False, "first", 500),
        "second": start(server, True, "second", 500),
    }
    for producer in producers.values():
        producer.send(None, topic)
    for which, producer in producers.items():
        wait_until(lambda p=producer: p.describe(None) == "CompleteAbort", "the time-out")
        producer.describe(f"describe the {which}")
        producer.produce(f"try to produce as the {which}", topic)
        copy.copy(producer).end(f"the {which} commits", True)
        copy.copy(producer).end(f"the {which} aborts", False)
        producer.init(f"the {which} recovers")


def listing(server):
    topic = make(server, "topic")
    start(server, True, "idle")
    busy = start(server, True, "busy")
    busy.send(None, topic)
    for step, fields in {
        "all": {},
        "by state": {"StateFilters": ["Ongoing", "PrepareCommit", "Bored"]},
        "by an unknown state": {"StateFilters": ["Bored"]},
        "by producer": {"ProducerIdFilters": [busy.id]},
        "by age": {"DurationFilter": 10**6},
        "by pattern": {"TransactionalIdPattern": r".*-b\w+"},
        "by part of a name": {"TransactionalIdPattern": "busy"},
        "by flags and quotes": {"TransactionalIdPattern": r".*\b(?i:\QBUSY\E)"},
        "by a look-ahead": {"TransactionalIdPattern": "(?=.).*"},
        "by a bad pattern": {"TransactionalIdPattern": "(busy"},
    }.items():
        response = call(server, f"list {step}", "ListTransactions", **fields)
        ours = [
            each
            for each in response["TransactionStates"]
            if each["TransactionalId"].startswith(server.name(""))
        ]
        response["TransactionStates"] = sorted(ours, key=lambda each: each["TransactionalId"])


def transaction_privileges(server):
    topic, user = make(server, "topic"), server.add_user("ann")
    with server.acting_as(user):
        producer = Producer(server, "id", False)
        fields = {"TransactionalId": producer.name, "TransactionTimeoutMs": TIMEOUT}
        producer.take_identity(call(server, "start", "InitProducerId", **fields))
        added = producer.identity() | {"Topics": [{"Name": topic, "Partitions": [0]}]}
        if server.version("AddPartitionsToTxn") < 4:
            older = {f"V3AndBelow{name}": value for name, value in added.items()}
            call(server, "add another's topic", "AddPartitionsToTxn", **older)
        call(server, "add offsets", "AddOffsetsToTxn", **producer.identity(), GroupId="g")
        topics = [{"Name": topic, "Partitions": [{"CommittedOffset": 0}]}]
        fields = {**producer.identity(), "GroupId": "g", "Topics": topics}
        call(server, "offsets of another's topic", "TxnOffsetCommit", **fields)
        wanted = [{"Name": topic, "PartitionIndexes": [0]}]
        call(server, "producers of another's topic", "DescribeProducers", Topics=wanted)


SCENARIOS = [
    first_version,
    second_version,
    fencing_in_first_version,
    fencing_in_second_version,
    stray_batches,
    time_outs,
    listing,
    transaction_privileges,
]

KNOWN_DIFFERENCES = {"Transactions": {"describe producers": "LastTimestamp"}}
