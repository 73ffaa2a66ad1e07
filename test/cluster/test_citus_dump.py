"""Dumps, publications and the extension's own commands on a cluster."""

import pytest

from citus import HOST
from cluster import Cluster

pytestmark = pytest.mark.slow

STATE = [
    "SELECT * FROM topic.t",
    "SELECT * FROM topic.t WHERE key = 'k7'",
    "SELECT * FROM topic.t WHERE ts > now() - interval '1 day' AND \"offset\" > 20",
    "SELECT topic, partition, start_offset, high_watermark FROM topics.partitions ORDER BY 1, 2",
    "SELECT group_name, partition, committed_offset, lag, lost_records FROM topics.lag"
    " ORDER BY 1, 2",
    "SELECT topic, id FROM topics.scheduled",
    "SELECT * FROM topics.verify('t')",
]


def fill(node):
    node.sql(
        "SELECT topics.produce('t', 'k' || i % 20, CASE WHEN i = 7 THEN"
        " (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 2000) n) ELSE i::text END)"
        " FROM generate_series(1, 200) i"
    )


def test_a_dump_of_the_coordinator_restores_the_whole_topic(new_citus, tmp_path):
    citus = new_citus()
    coordinator = citus.coordinator
    coordinator.sql("""SELECT topics.create_topic('t', 5, config => '{"index_keys": true}')""")
    for partition in (0, 4):
        coordinator.sql("SELECT topics.produce('t', 'first', 'v', partition => %s)", partition)
    coordinator.sql("SELECT topics.create_topic('empty', 2), topics.create_topic('local')")
    coordinator.sql("SELECT topics.distribute_topic('t'), topics.distribute_topic('empty')")
    coordinator.sql("SELECT topics.create_group('t', 'declared')")
    for _ in range(3):
        fill(coordinator)
        coordinator.sql("SELECT topics.roll('t')")
    fill(coordinator)
    for node in citus.nodes:
        node.sql("SELECT count(*) FROM topics.consume('t', 'declared', 50)")
    citus.workers[0].sql("SELECT count(*) FROM topics.consume('t', 'by first use', 30)")
    for target in [citus.owner("t", 2), citus.owner("t", 1)]:  # there and back
        coordinator.sql("CALL topics.move_partition('t', 1, %s, %s)", HOST, target.port)
        fill(coordinator)
    coordinator.sql("CALL topics.move_partition('t', 0, %s, %s)", HOST, citus.workers[0].port)
    held = coordinator.value("SELECT count(*) FROM topic.t WHERE key = 'k3'")
    assert coordinator.value("SELECT topics.erase('t', 'k3')") == held
    coordinator.sql("SELECT topics.delete_records('t', 2, 5)")
    coordinator.sql("SELECT topics.schedule('t', 'k', 'v', now() + interval '1 day', id => 'x')")
    coordinator.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    coordinator.sql("CREATE ROLE backup LOGIN IN ROLE pg_read_all_data")
    fill(citus.workers[0])
    before = [coordinator.sql(query) for query in STATE]
    assert len(before[0]) > 900

    dump = tmp_path / "dump.sql"
    coordinator.client("pg_dump", "-U", "backup", "-f", str(dump))
    coordinator.client("pg_dump", "--schema-only", "-f", str(tmp_path / "schema.sql"))
    restored = new_citus(workers=1).coordinator
    restored.client("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", str(dump))
    assert [restored.sql(query) for query in STATE] == before

    fill(restored)
    restored.sql("CALL topics.maintain()")
    restored.sql("SELECT topics.distribute_topic('t')")
    fill(restored)
    assert restored.value("SELECT count(*) FROM topic.t") == len(before[0]) + 400
    assert restored.sql("SELECT * FROM topics.verify('t')") == []

    # A server without Citus takes it too.
    with Cluster({"wal_level": "logical"}) as plain:
        dump.write_text(dump.read_text().replace("EXTENSION IF NOT EXISTS citus", "-- "))
        plain.client("psql", "-X", "-f", str(dump))
        assert [plain.sql(query) for query in STATE] == before


def test_the_extension_can_be_dropped_and_made_again(new_citus):
    citus = new_citus()
    for _ in range(2):
        citus.coordinator.sql("SELECT topics.create_topic('t', 2), topics.distribute_topic('t')")
        fill(citus.workers[0])
        assert citus.coordinator.value("SELECT count(*) FROM topic.t") == 200
        citus.coordinator.sql("DROP EXTENSION pg_topics CASCADE")
        assert [node.value("SELECT to_regnamespace('topic')") for node in citus.nodes] == [None] * 3
        citus.coordinator.sql("CREATE EXTENSION pg_topics")
