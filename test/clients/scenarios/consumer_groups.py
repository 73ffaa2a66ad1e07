"""Groups of the consumer protocol.

Kafka computes targets in the background, so the steps that are compared come once it has.
"""

import struct

from kafka_scenarios import TIMEOUT, make
from scenarios.groups import Member, commit


class Consumer:
    def __init__(self, server, group, name, *topics, **more):
        self.server, self.epoch, self.owned = server, 0, []
        self.identity = {"GroupId": group, "MemberId": name}
        wishes = {"SubscribedTopicNames": topics, "ServerAssignor": "range"}
        self.details = {"RebalanceTimeoutMs": TIMEOUT, **wishes, **more}

    def beat(self, step, **changes):
        state = {"MemberEpoch": self.epoch, "TopicPartitions": self.owned}
        fields = self.identity | self.details | state | changes
        response = self.server.call(step, "ConsumerGroupHeartbeat", **fields)
        if response["ErrorCode"] == 0:
            self.epoch = response["MemberEpoch"]
        for topic in (response["Assignment"] or {}).get("TopicPartitions", []):
            topic["Partitions"] = tuple(sorted(topic["Partitions"]))
        return response

    def wait_for(self, count):
        """Returns its assignment, which it does not yet own."""

        def has_come():
            self.assigned = self.beat(None)["Assignment"]["TopicPartitions"]
            return sum(len(topic["Partitions"]) for topic in self.assigned) == count

        self.server.wait(has_come)

    def take(self, count):
        self.wait_for(count)
        self.owned = self.assigned
        self.beat(None)

    def commit(self, step, topic, partition=0, behind=0):
        group, name = self.identity.values()
        who = {"MemberId": name, "GenerationIdOrMemberEpoch": self.epoch - behind}
        commit(self.server, step, group, topic, 1, partition, **who)

    def fetch(self, step, **changes):
        if self.server.version("OffsetFetch") >= 9:
            wanted = self.identity | {"MemberEpoch": self.epoch, "Topics": []} | changes
            self.server.call(step, "OffsetFetch", Groups=[wanted])


def describe(server, step, group):
    response = server.call(f"describe {step}", "ConsumerGroupDescribe", GroupIds=[group])
    for member in response["Groups"][0]["Members"]:
        for kind in ("Assignment", "TargetAssignment"):
            for topic in member[kind]["TopicPartitions"]:
                topic["Partitions"] = tuple(sorted(topic["Partitions"]))
    server.call(f"describe as classic {step}", "DescribeGroups", Groups=[group])
    server.call(f"list {step}", "ListGroups", TypesFilter=["Consumer"])


def consumer_mistakes(server):
    if server.age > 1:
        return
    topic, group = make(server, "topic"), server.name("group")
    odd = Consumer(server, group, "odd", topic)
    describe(server, "a missing group", group)
    server.call("describe no group", "ConsumerGroupDescribe", GroupIds=[""])
    odd.beat("beat in a missing group", MemberEpoch=3)
    odd.beat("join no group", GroupId="")
    odd.beat("join with no timeout", RebalanceTimeoutMs=-1)
    odd.beat("join with no subscription", SubscribedTopicNames=None)
    odd.beat("join with null partitions", TopicPartitions=None)
    odd.beat("join with an empty instance id", InstanceId="")
    odd.beat("join with an empty rack", RackId="")
    odd.beat("join with another assignor", ServerAssignor="sticky")
    odd.beat("beat with a bad epoch", MemberEpoch=-3)
    odd.beat("leave for a while without an instance id", MemberEpoch=-2)
    if server.version("ConsumerGroupHeartbeat") >= 1:
        odd.beat("join with no id", MemberId="")
        for pattern in ["*", "a**", "(a", "a)", "[z-a]", r"(a)\1", "(?=a)a", "a{1001}", r"\y"]:
            odd.beat(f"join with {pattern}", SubscribedTopicRegex=pattern)


def consumer_membership(server):
    if server.age > 2:
        return
    topic, group = make(server, "topic", 4), server.name("group")
    first, second = (Consumer(server, group, name, topic) for name in ["a", "b"])
    first.take(4)
    first.beat("beat")
    describe(server, "with one member", group)
    first.beat("beat as a stranger", MemberId="nobody")
    first.beat("beat from the future", MemberEpoch=99)
    first.beat("leave as a stranger", MemberId="nobody", MemberEpoch=-1)
    first.commit("commit", topic)
    first.commit("commit from the future", topic, behind=-1)
    commit(server, "commit from outside", group, topic, 1)
    first.fetch("fetch")
    first.fetch("fetch in another epoch", MemberEpoch=99)
    first.fetch("fetch as a stranger", MemberId="nobody")
    server.call("delete a group in use", "DeleteGroups", GroupsNames=[group])

    second.beat(None)
    first.wait_for(2)
    first.beat("beat while revoking")
    second.beat("beat while waiting")
    describe(server, "while revoking", group)
    first.commit("commit while revoking", topic, 3)
    first.take(2)
    second.take(2)
    describe(server, "with two members", group)
    first.commit("commit in the last epoch", topic, 0, behind=1)
    first.commit("commit what it lost in the last epoch", topic, 3, behind=1)
    second.commit("commit what it gained in the last epoch", topic, 3, behind=1)
    first.beat("beat in the last epoch", MemberEpoch=first.epoch - 1)

    second.beat("leave", MemberEpoch=-1)
    describe(server, "after one left", group)
    first.take(4)
    first.beat("leave last", MemberEpoch=-1)
    describe(server, "when empty", group)
    server.call("delete when empty", "DeleteGroups", GroupsNames=[group])
    describe(server, "when deleted", group)


def consumer_static_membership(server):
    if server.age > 1:
        return
    topic, group = make(server, "topic", 2), server.name("group")
    old, new = (Consumer(server, group, name, topic, InstanceId="till") for name in ["a", "b"])
    old.take(2)
    epoch = old.epoch
    new.beat("join too early")
    old.beat("beat with another instance id", InstanceId="other")
    old.beat("leave for a while", MemberEpoch=-2)
    describe(server, "while it is away", group)
    new.beat("come back")
    old.beat("beat when fenced", MemberEpoch=epoch)
    if server.version("LeaveGroup") >= 3:
        members = [{"GroupInstanceId": "till"}]
        server.call("remove by instance id", "LeaveGroup", GroupId=group, Members=members)


def consumer_migration(server):
    if server.age > 1:
        return
    topic, group = make(server, "topic", 2), server.name("group")
    classic, modern = Member(server, group, topic, "classic"), Consumer(server, group, "~", topic)
    classic.enter()
    classic.finish_join(None)
    both = struct.pack(f">hih{len(topic)}siiii", 0, 1, len(topic), topic.encode(), 2, 0, 1, -1)
    shares = [{"MemberId": classic.identity["MemberId"], "Assignment": both}]
    protocol = {"ProtocolType": "consumer", "ProtocolName": "range"}
    classic.call(None, "SyncGroup", Assignments=shares, **protocol)
    describe(server, "a classic group", group)

    modern.beat(None)
    server.wait(lambda: modern.beat(None)["MemberEpoch"] > 1)
    classic.call("heartbeat after the upgrade", "Heartbeat")
    classic.commit("commit after the upgrade", topic)
    classic.join("join after the upgrade")
    classic.sync("sync after the upgrade")
    classic.call("heartbeat when reconciled", "Heartbeat")
    modern.take(1)
    describe(server, "a mixed group", group)
    modern.beat("leave a mixed group", MemberEpoch=-1)
    classic.call("heartbeat after the downgrade", "Heartbeat")
    describe(server, "after the downgrade", group)


def consumer_privileges(server):
    if server.age > 0:
        return
    allowed, hidden = make(server, "allowed", 2), make(server, "hidden", 3)
    group, user = server.name("group"), server.add_user("ann")
    server.grant(user, "SELECT", allowed)
    with server.acting_as(user):
        Consumer(server, group, "a", allowed, hidden).beat("name a hidden topic")
        member = Consumer(server, group, "b", SubscribedTopicRegex=server.name(".*"))
        member.take(2)
        member.commit("commit to an allowed topic", allowed)
        member.commit("commit to a hidden topic", hidden)


SCENARIOS = [
    consumer_mistakes,
    consumer_membership,
    consumer_static_membership,
    consumer_migration,
    consumer_privileges,
]

KNOWN_DIFFERENCES = {"Empty groups": {"beat in a missing group": "ErrorCode"}}
