"""What administrators ask about the cluster."""

from kafka_scenarios import make

TOPIC, BROKER, LOGGER, METRICS, GROUP = 2, 4, 8, 16, 32
ANY = 1


def blur(value, *fields):
    """Keeps only whether these fields, which are peculiar to a server, have a value."""
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        if name in fields:
            value[name] = "none" if item in ("", 0, -1) else "some"
        elif isinstance(item, dict | list):
            blur(item, *fields)


def cluster(server):
    for endpoint in (1, 2, 3):
        server.call(f"describe endpoint {endpoint}", "DescribeCluster", EndpointType=endpoint)
    for name, partition in [("__cluster_metadata", 0), ("__cluster_metadata", 1), ("other", 0)]:
        wanted = [{"TopicName": name, "Partitions": [{"PartitionIndex": partition}]}]
        quorum = server.call(f"quorum of {name} {partition}", "DescribeQuorum", Topics=wanted)
        times = ["LastFetchTimestamp", "LastCaughtUpTimestamp"]
        blur(quorum, "LeaderEpoch", "HighWatermark", "LogEndOffset", "Name", *times)
    server.call("reassignments", "ListPartitionReassignments", Topics=None)
    server.call("tokens", "DescribeDelegationToken", Owners=None)
    for filters in [
        [],
        [("user", 0, "x"), ("client-id", 1, None)],
        [("user", 0, None)],
        [("user", 1, "x")],
        [("user", 5, None)],
        [("other", 2, None)],
        [("", 2, None)],
        [("user", 2, None)] * 2,
        [("user", 2, None), ("ip", 2, None)],
    ]:
        listed = [{"EntityType": a, "MatchType": b, "Match": c} for a, b, c in filters]
        server.call(f"quotas of {filters}", "DescribeClientQuotas", Components=listed)

    for kinds in [[BROKER, LOGGER], [METRICS], [3]]:
        server.call(f"resources {kinds}", "ListConfigResources", ResourceTypes=kinds)
    for kind, name, key in [
        (BROKER, "", "num.partitions"),
        (BROKER, "2", "num.partitions"),
        (LOGGER, "", "root"),
        (METRICS, "any", "interval.ms"),
        (METRICS, "", "interval.ms"),
        (GROUP, "", "consumer.session.timeout.ms"),
        (64, "other", "any"),
    ]:
        wanted = {"ResourceType": kind, "ResourceName": name, "ConfigurationKeys": [key]}
        server.call(f"settings of {kind} {name}", "DescribeConfigs", Resources=[wanted])

    user = server.add_user("user")
    server.settle()
    with server.acting_as(user):
        server.call("tokens of a user", "DescribeDelegationToken", Owners=None)
        for step, names in [("own", [user]), ("twice", [user, user]), ("another's", ["nobody"])]:
            users = [{"Name": name} for name in names]
            server.call(f"credentials, {step}", "DescribeUserScramCredentials", Users=users)


def pages(server):
    a, b, missing = make(server, "a", 3), make(server, "b", 3), server.name("aa")
    for step, names, limit, cursor in [
        ("all", [b, a, a], 6, None),
        ("one topic", [b, a], 3, None),
        ("one and a bit", [b, a], 4, None),
        ("no room", [a], 0, None),
        ("errors", [b, missing, a + " ", a], 9, None),
        ("from the middle", [a, b], 9, (a, 2)),
        ("from past the end", [a, b], 9, (a, 7)),
        ("from the last topic", [a, b], 9, (b, 1)),
        ("from another topic", [b], 9, (a, 0)),
        ("from below zero", [a], 9, (a, -1)),
        ("of any topic", [], 2, (b, 0)),
    ]:
        server.call(
            f"page: {step}",
            "DescribeTopicPartitions",
            Topics=[{"Name": name} for name in names],
            ResponsePartitionLimit=limit,
            Cursor=cursor and {"TopicName": cursor[0], "PartitionIndex": cursor[1]},
        )
    for step, wanted in [("nothing", []), ("some", [(a, [1, 5]), (missing, [0]), (a, [2])])]:
        listed = [{"Topic": name, "Partitions": partitions} for name, partitions in wanted]
        blur(server.call(f"sizes of {step}", "DescribeLogDirs", Topics=listed), "LogDir")


def acls(server):
    topic, user = make(server, "topic"), server.add_user("user")
    server.grant(user, "SELECT", topic)
    server.settle()
    reads = {
        "ResourceTypeFilter": TOPIC,
        "ResourceNameFilter": topic,
        "PatternTypeFilter": 3,
        "PrincipalFilter": f"User:{user}",
        "HostFilter": None,
        "Operation": 3,
        "PermissionType": ANY,
    }
    for changes in [
        {},
        {"ResourceTypeFilter": ANY, "PatternTypeFilter": 2, "HostFilter": "*"},
        {"ResourceNameFilter": None, "PatternTypeFilter": ANY},
        {"PatternTypeFilter": 4},
        {"Operation": 4},
        {"Operation": 10},
        {"PermissionType": 2},
        {"HostFilter": "10.0.0.1"},
        {"PrincipalFilter": "User:nobody"},
    ]:
        server.call(f"acls with {changes}", "DescribeAcls", **reads | changes)


SCENARIOS = [cluster, pages, acls]

KNOWN_DIFFERENCES = {
    "Settings": {"settings of 16 any": "ReadOnly"},
    "Administration": {
        "credentials, another's": "ErrorCode",
        "sizes of nothing": "TotalBytes UsableBytes",
        "sizes of some": "TotalBytes UsableBytes",
    },
}
