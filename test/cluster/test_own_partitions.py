"""A node keeps to its own partitions, whatever else it has.  This needs no Citus."""

import psycopg
import pytest

from plain_nodes import PlainNodes


@pytest.fixture(scope="module")
def node():
    """It has records of four partitions, and owns 0 and 2."""
    with PlainNodes(1) as cluster:
        (only,) = cluster.nodes
        only.sql("SELECT topics.create_topic('t', 4)")
        only.sql(
            "SELECT topics.produce('t', 'k', 'v', partition => p) FROM generate_series(0, 3) p"
        )
        only.sql("SELECT topics.create_group('t', 'g')")
        (receipt,) = only.sql("SELECT receipt FROM topics.poll('t', 'early', 'a')")[1]
        cluster.set_owners("t", [0, 1, 0, 1])
        only.receipt = receipt
        yield only


def test_consumers_and_views_pass_over_the_other_partitions(node):
    for query in (
        "SELECT partition FROM topics.peek('t', 'g')",
        "SELECT partition FROM topics.consume('t', 'g')",
        "SELECT partition FROM topics_report.node_partitions",
        "SELECT partition FROM topics_report.node_lag WHERE group_name = 'g'",
    ):
        assert node.sql(query) == [(0,), (2,)]


def test_a_partition_that_has_left_takes_its_lanes_and_receipts(node):
    with pytest.raises(psycopg.Error) as caught:
        node.sql("SELECT topics.ack(%s)", node.receipt)
    assert caught.value.sqlstate == "TP001"
    for member in ("a", "b", "a", "b"):
        node.sql("SELECT * FROM topics.poll('t', 'early', %s)", member)
    members = node.sql("SELECT partitions FROM topics_report.node_members ORDER BY 1")
    assert members == [([0],), ([2],)]
