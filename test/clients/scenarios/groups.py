"""Groups, their members and their offsets."""

import struct

from kafka_scenarios import TIMEOUT, make


def commit(server, step, group, topic, offset, partition=0, note="", epoch=-1, **member):
    where = {"PartitionIndex": partition, "CommittedOffset": offset}
    offsets = [{**where, "CommittedMetadata": note, "CommittedLeaderEpoch": epoch}]
    topics = [{"Name": topic, "Partitions": offsets}]
    server.call(step, "OffsetCommit", GroupId=group, Topics=topics, **member)


def committed(server, step, group, topic):
    topics = topic and [{"Name": topic, "PartitionIndexes": [0, 1, 9]}]
    if server.version("OffsetFetch") >= 8:
        both = [{"GroupId": name, "Topics": topics} for name in (group, server.name("other"))]
        server.call(step, "OffsetFetch", Groups=both)
    elif topic or server.version("OffsetFetch") >= 2:
        server.call(step, "OffsetFetch", GroupId=group, Topics=topics)


def delete_offsets(server, step, group, topic, partition=0):
    topics = [{"Name": topic, "Partitions": [{"PartitionIndex": partition}]}]
    server.call(step, "OffsetDelete", GroupId=group, Topics=topics)


def offsets(server):
    topic, missing = make(server, "topic", 2), server.name("missing")
    group = server.name("group")
    server.call("find", "FindCoordinator", Key=group, CoordinatorKeys=[group])
    committed(server, "offsets of a missing group", group, topic)
    committed(server, "all offsets of a missing group", group, None)
    server.call("describe a missing group", "DescribeGroups", Groups=[group])
    server.call("delete a missing group", "DeleteGroups", GroupsNames=[group])
    delete_offsets(server, "delete offsets of a missing group", group, topic)
    stranger = {"GenerationIdOrMemberEpoch": 3, "MemberId": "nobody"}
    commit(server, "commit as a member of a missing group", group, topic, 1, **stranger)
    commit(server, "commit to a missing topic", group, missing, 1)
    commit(server, "commit to a missing partition", group, topic, 1, partition=9)
    commit(server, "commit a long note", group, topic, 1, note="x" * 4097)
    server.call("describe after failed commits", "DescribeGroups", Groups=[group])
    commit(server, "commit past the end", group, topic, 500, note="né")
    commit(server, "commit a null note", group, topic, 0, partition=1, note=None)
    commit(server, "commit as a stranger", group, topic, 1, **stranger)
    commit(server, "commit to a long name", group + "g" * 300, topic, 1)
    committed(server, "offsets", group, topic)
    committed(server, "offsets of a missing topic", group, missing)
    commit(server, "commit backwards", group, topic, 2)
    delete_offsets(server, "delete an offset", group, topic, 1)
    delete_offsets(server, "delete an offset of a missing topic", group, missing)
    delete_offsets(server, "delete an offset of a missing partition", group, topic, 9)
    committed(server, "all offsets", group, None)
    commit(server, None, group, topic, 2, epoch=5)
    committed(server, "offsets with an epoch", group, None)
    commit(server, "commit a note with a zero byte", group, topic, 2, note="a\0b")
    committed(server, "offsets with a zero byte", group, None)
    server.call("describe a group that never had members", "DescribeGroups", Groups=[group])
    server.call("delete the group", "DeleteGroups", GroupsNames=[group])
    committed(server, "offsets after deleting the group", group, topic)


class Member:
    def __init__(self, server, group, topic, name, static=False):
        self.server, self.name, self.client = server, name, server.connect()
        self.identity = {"GroupId": group, "MemberId": ""}
        self.instance = {"GroupInstanceId": name if static else None}
        self.subscription = struct.pack(f">hih{len(topic)}si", 0, 1, len(topic), topic.encode(), -1)
        self.generation = -1

    def start_join(self, protocol="range", **changes):
        timeouts = {"SessionTimeoutMs": 10 * TIMEOUT, "RebalanceTimeoutMs": 10 * TIMEOUT}
        protocols = [{"Name": protocol, "Metadata": self.subscription}]
        fields = {**timeouts, "ProtocolType": "consumer", "Protocols": protocols}
        self.server.ask(self.client, "JoinGroup", fields | self.identity | self.instance | changes)

    def finish_join(self, step):
        response = self.server.answer(self.client, step)
        if response["ErrorCode"] in (0, 79):
            self.identity["MemberId"] = response["MemberId"]
            self.generation = response["GenerationId"]
            self.server.aliases[response["MemberId"]] = self.name

    def enter(self, step=None):
        if self.server.version("JoinGroup") >= 4 and not self.instance["GroupInstanceId"]:
            self.join(step)
        self.start_join()

    def join(self, step, **changes):
        self.start_join(**changes)
        self.finish_join(step)

    def call(self, step, api, **changes):
        fields = self.identity | self.instance | {"GenerationId": self.generation} | changes
        self.server.ask(self.client, api, fields)
        return self.server.answer(self.client, step)

    def sync(self, step, *members, **changes):
        shares = [
            {"MemberId": each.identity["MemberId"], "Assignment": each.name.encode()}
            for each in members
        ]
        protocol = {"ProtocolType": "consumer", "ProtocolName": "range"}
        self.call(step, "SyncGroup", Assignments=shares, **protocol | changes)

    def commit(self, step, topic, behind=0):
        group, member = self.identity.values()
        who = {"MemberId": member, "GenerationIdOrMemberEpoch": self.generation - behind}
        commit(self.server, step, group, topic, 1, **who, **self.instance)

    def leave(self, step):
        members = [{"MemberId": self.identity["MemberId"], **self.instance}]
        self.server.call(step, "LeaveGroup", **self.identity, Members=members)


def membership(server):
    topic, group = make(server, "topic", 2), server.name("group")
    first, second, odd = (Member(server, group, topic, name) for name in ["first", "second", "odd"])

    def describe(step):
        server.call(f"describe {step}", "DescribeGroups", Groups=[group])
        server.call(f"list {step}", "ListGroups")

    odd.join("join with no group", GroupId="")
    odd.join("join with a short session", SessionTimeoutMs=10)
    odd.join("join with a long session", SessionTimeoutMs=10**8)
    odd.join("join a missing group with an id", MemberId="nobody")
    odd.call("heartbeat in a missing group", "Heartbeat", MemberId="nobody")
    odd.sync("sync in a missing group", MemberId="nobody")
    odd.leave("leave a missing group")
    first.enter("get an id")
    first.finish_join("join")
    describe("before the assignment")
    first.call("heartbeat before the assignment", "Heartbeat")
    first.commit("commit before the assignment", topic)
    first.sync("sync in another generation", GenerationId=9)
    first.sync("sync", first)
    describe("when stable")
    first.call("heartbeat", "Heartbeat")
    first.call("heartbeat in another generation", "Heartbeat", GenerationId=9)
    first.call("heartbeat as a stranger", "Heartbeat", MemberId="nobody")
    first.commit("commit", topic)
    first.commit("commit in an old generation", topic, behind=1)
    commit(server, "commit from outside", group, topic, 1)
    server.call("delete a group in use", "DeleteGroups", GroupsNames=[group])
    delete_offsets(server, "delete offsets in use", group, topic)
    odd.join("join with an unknown id", MemberId="nobody")
    odd.join("join with no protocols", Protocols=[])
    for what, change in [("protocol", {"protocol": "other"}), ("type", {"ProtocolType": "other"})]:
        odd.identity["MemberId"] = ""
        odd.join(None, **change)  # the listener hands out an id before it looks closer
        odd.join(f"join with another {what}", **change)
    odd.identity["MemberId"] = "nobody"
    odd.leave("leave as a stranger")

    second.enter()
    server.wait(lambda: first.call(None, "Heartbeat")["ErrorCode"] == 27)
    describe("during a rebalance")
    first.commit("commit during a rebalance", topic)
    first.sync("sync during a rebalance")
    first.start_join()
    second.finish_join("join as a follower")
    first.finish_join("join as the leader")
    first.sync("sync as the leader", first, second)
    second.sync("sync as a follower")
    second.join("join again unchanged")
    describe("with two members")
    second.leave("leave")
    first.call("heartbeat after another left", "Heartbeat")
    first.leave("leave last")
    describe("when empty")
    server.call("delete when empty", "DeleteGroups", GroupsNames=[group])

    brief = Member(server, group, topic, "brief")
    brief.enter()
    brief.finish_join(None)
    brief.leave(None)
    server.call("delete a group that never committed", "DeleteGroups", GroupsNames=[group])


def static_membership(server):
    if server.version("JoinGroup") < 5 or server.version("Heartbeat") < 3:
        return
    topic, group = make(server, "topic"), server.name("group")
    old, new = (Member(server, group, topic, "static", static=True) for _ in range(2))
    old.join("join as a static member")
    old.sync("sync as a static member", old)
    new.join("restart")
    new.sync("sync after a restart")
    old.call("heartbeat when fenced", "Heartbeat")
    old.sync("sync when fenced")
    old.commit("commit when fenced", topic)
    old.join("join when fenced")
    old.leave("leave when fenced")
    new.identity["MemberId"] = ""
    new.leave("remove by instance id")


SCENARIOS = [offsets, membership, static_membership]

KNOWN_DIFFERENCES = {
    "Empty groups": {
        "describe a group that never had members": "ProtocolType",
    },
    "Names": {"commit to a long name": "ErrorCode"},
}
