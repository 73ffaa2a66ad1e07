"""The update does not halt the subscriber of a database that publishes all of its tables."""

from logical import PUBLISH, PUBLISHER, SUBSCRIBER, Subscription
from populated import ROLES, carry_on, describe, populate


def test_replication_goes_on_through_the_update(installation, new_cluster):
    publisher, subscriber = (
        new_cluster(settings | {"pg_topics.maintenance": "off"}, bindir=installation.bindir)
        for settings in (PUBLISHER, SUBSCRIBER)
    )
    publisher.sql(ROLES)
    subscriber.sql(ROLES)
    populate(publisher)
    publisher.sql(
        f"""{PUBLISH}; GRANT USAGE ON SCHEMA topics_data TO replicator;
        GRANT SELECT ON ALL TABLES IN SCHEMA topics_data TO replicator"""
    )

    # In the release it copies the catalog and the segments, and works until one is added.
    subscription = Subscription(publisher, subscriber, superuser=True)
    before = describe(publisher)
    installation.use_checkout()

    publisher.sql("ALTER EXTENSION pg_topics UPDATE")
    subscription.check()
    assert describe(publisher) == before
    carry_on(publisher)
    subscription.check()

    subscription.run("ALTER EXTENSION pg_topics UPDATE", "postgres")
    subscription.check()
    subscription.refresh()
    assert subscription.run("TABLE items", "postgres") == [(1, "uno")]
    assert subscription.run(
        "SELECT srrelid::regclass::text FROM pg_subscription_rel ORDER BY 1", "postgres"
    ) == [("handled",), ("items",), ("pulse",), ("receipts",), ("topics_data.dump",)]
    assert subscription.run("SELECT v.* FROM topics.list, topics.verify(topic) v", "postgres") == []
