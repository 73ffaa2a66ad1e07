"""Groups over time: restarts, large backlogs and old snapshots.  Cost is counted in pages."""

from group_support import Client

POLL_AND_ACK = "SELECT topics.ack_all(array_agg(receipt)) FROM topics.poll('t', 'g', 'a', {})"


def pages_touched(client, query):
    [explained] = client.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")
    return explained["Plan"]["Shared Hit Blocks"] + explained["Plan"]["Shared Read Blocks"]


def test_members_receipts_and_delays_survive_a_crash(new_cluster):
    server = new_cluster()
    with Client(server.dsn()) as client:
        client.create(2)
        for value, partition in [("done", 0), ("in hand", 0), ("failed", 1)]:
            client.produce(None, value, partition)
        done, in_hand, failed = client.poll("a")
        assert client.ack([done]) and client.nack(failed, "1 hour")
    server.restart(mode="immediate")
    with Client(server.dsn()) as client:
        assert client.shares() == {"a": [0, 1]}
        assert [(each.value, each.attempt) for each in client.poll("a")] == [("in hand", 2)]
        assert client.ack([in_hand]) and client.lag() == 1


def test_a_poll_reads_little_of_a_large_backlog(cluster, database):
    with Client(cluster.dsn(database)) as client:
        client.create(1, lanes=4)
        client.sql(
            """SELECT count(topics.produce('t', n::text, md5(n::text)))
               FROM generate_series(1, 1000000) n"""
        )
        assert client.ack(client.poll("a", 100))
        assert max(pages_touched(client, POLL_AND_ACK.format(100)) for _ in range(20)) < 100
        assert client.lag() == 1_000_000 - 2100


def test_an_old_snapshot_does_not_slow_a_member(cluster, database):
    with Client(cluster.dsn(database)) as client, Client(cluster.dsn(database)) as old:
        client.create(1)
        client.sql("SELECT count(topics.produce('t', NULL, 'v')) FROM generate_series(1, 30000)")
        old.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
        old.sql("SELECT 1")
        one = POLL_AND_ACK.format(1)
        at_first = min(pages_touched(client, one) for _ in range(5))
        client.sql(
            f"""DO $$ BEGIN
                    FOR n IN 1 .. 25000 LOOP PERFORM FROM ({one}) acknowledged; COMMIT; END LOOP;
                END $$"""
        )
        assert client.lag() == 30000 - 25005
        assert min(pages_touched(client, one) for _ in range(5)) <= 2 * at_first

        old.sql("COMMIT")
        client.sql("CALL topics.maintain()")
        assert client.value("SELECT count(*) FROM topics_data.cursor") < 100
