"""The clusters that other tests rely on crash, recover and replicate for real."""

from cluster import accepts_connections


def test_kill_forces_recovery(new_cluster):
    server = new_cluster({"cluster_name": "it's a \\ name"}, preload=True)
    server.sql("CREATE TABLE kept AS SELECT 1 AS n")
    server.kill()
    assert server.pids() == []
    server.start()
    assert "automatic recovery in progress" in server.log()
    assert server.value("SELECT n FROM kept") == 1
    assert server.value("SHOW cluster_name") == "it's a \\ name"
    assert not accepts_connections(server.port)


def test_standby_follows_and_takes_over(new_cluster):
    primary = new_cluster()
    with primary.standby(tcp=True) as standby:
        primary.sql("CREATE TABLE copied AS SELECT 1 AS n")
        standby.wait_for_replay(primary)
        assert standby.value("SELECT n FROM copied") == 1
        standby.promote()
        assert standby.value("SELECT pg_is_in_recovery()") is False
        assert accepts_connections(standby.port)
