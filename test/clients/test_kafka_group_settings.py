"""What the settings of groups and topics mean for Kafka clients."""

import psycopg
import pytest
from kafka.protocol.group import LeaveGroupRequest
from kafka_support import join_request
from test_kafka_groups import settle

from cluster import wait_until

INCONSISTENT_GROUP_PROTOCOL = 23
GROUP_AUTHORIZATION_FAILED = 30
FILTER = '{"filter": "$.value == 1"}'


def test_a_filter_and_kafka_clients_exclude_each_other(broker, wire):
    topic = broker.topic()
    broker.as_guest("SELECT topics.create_group(%s, %s, config => %s)", topic, topic, FILTER)
    assert wire.call(join_request(topic, topic)).error_code == INCONSISTENT_GROUP_PROTOCOL
    assert wire.commit(topic, topic, 0) == INCONSISTENT_GROUP_PROTOCOL

    configure = "SELECT topics.configure_group(%s, %s, %s)"
    broker.as_guest(configure, topic, topic, '{"filter": null}')
    settle(wire, topic)
    with pytest.raises(psycopg.Error, match="Kafka"):
        broker.as_guest(configure, topic, topic, FILTER)


def test_without_auto_create_groups_clients_need_a_group(broker, wire):
    topic = broker.topic(config='{"auto_create_groups": false}')
    assert wire.call(join_request(topic, topic)).error_code == GROUP_AUTHORIZATION_FAILED
    assert wire.commit(topic, topic, 0) == GROUP_AUTHORIZATION_FAILED

    # The group outlasts members that commit nothing.
    broker.as_guest("SELECT topics.create_group(%s, %s)", topic, topic)
    member = settle(wire, topic)
    assert wire.call(LeaveGroupRequest[0](topic, member)).error_code == 0
    members = "SELECT members FROM topics.groups WHERE topic = %s"
    wait_until(lambda: broker.sql(members, topic) != [(1,)], "the member to leave")
    assert broker.sql(members, topic) == [(0,)]
