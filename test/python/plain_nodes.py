"""Servers without Citus that take each other for the nodes of a cluster.

They have stand-ins for the two tables in which Citus lists its nodes.  They cannot send each other
requests, so a test itself makes each change on every node.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from citus import HOST
from cluster import Cluster, Settings

STAND_INS = """
    SET allow_system_table_mods = on;
    CREATE TABLE pg_catalog.pg_dist_local_group AS SELECT {node} AS groupid;
    CREATE TABLE pg_catalog.pg_dist_node (
        groupid int, nodename text, nodeport int, shouldhaveshards boolean DEFAULT true,
        noderole text DEFAULT 'primary', isactive boolean DEFAULT true);
    GRANT SELECT ON pg_dist_local_group, pg_dist_node TO PUBLIC
"""


class PlainNodes:
    """A node's id is its index in "nodes".  Use it as a context manager, or call destroy()."""

    def __init__(self, count: int = 2, settings: Settings | None = None) -> None:
        with ThreadPoolExecutor() as pool:
            self.nodes = list(pool.map(lambda _: self._start(settings), range(count)))
        for number, node in enumerate(self.nodes):
            rows = ", ".join(f"({i}, '{HOST}', {n.port})" for i, n in enumerate(self.nodes))
            node.sql(f"{STAND_INS.format(node=number)}; INSERT INTO pg_dist_node VALUES {rows}")

    def __enter__(self) -> PlainNodes:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def _start(self, settings: Settings | None) -> Cluster:
        return Cluster(settings, preload=True, tcp=True)

    def distribute(self, topic: str, owners: list[int]) -> None:
        """Gives a topic of the first node its owners, and the other nodes their copies."""
        first, *others = self.nodes
        first.sql("SELECT topics_data.set_owners(%s, %s::bigint[])", topic, owners)
        description = first.value("SELECT topics_data.describe_topic(%s)::text", topic)
        for node in others:
            node.sql("SELECT topics_data.create_copy(%s::jsonb)", description)

    def set_owners(self, topic: str, owners: list[int]) -> None:
        """Changes the map on each node in turn, under the lock that a move's source takes."""
        for node in self.nodes:
            with node.connect() as db, db.transaction():
                db.execute("SELECT topics_data.lock_for_move(%s, 'table', 60000)", [topic])
                db.execute("SELECT topics_data.set_owners(%s, %s::bigint[])", [topic, owners])

    def destroy(self) -> None:
        for node in self.nodes:
            node.destroy()
