"""A client that asks for the versions, and then has nothing to say for a while."""

from kafka.protocol.admin import ApiVersionRequest

from cluster import wait_until


def test_it_is_kept_only_if_it_needs_no_login(new_broker):
    broker = new_broker({"authentication_timeout": "1s"})
    topic = broker.topic()
    broker.set_rules("host all guest 127.0.0.1/32 trust", "host all all 127.0.0.2/32 scram-sha-256")
    with (
        broker.wire() as anonymous,
        broker.wire() as logging_in,
        broker.wire(source="127.0.0.2") as stranger,
    ):
        for wire in (anonymous, logging_in, stranger):
            wire.call(ApiVersionRequest[0]())
        assert logging_in.handshake("SCRAM-SHA-256") == 0
        assert logging_in.is_closed()
        assert stranger.is_closed()
        roles = "SELECT role::text FROM topics.kafka_connections"
        wait_until(lambda: broker.sql(roles) == [("guest",)], "the anonymous role")
        assert anonymous.list_offset(topic, -1) == (0, -1, 0)
