"""A data directory on a small file system that is really full.  The WAL is elsewhere."""

import contextlib
import errno
import shutil
import subprocess

import psycopg
import pytest
from maintenance_support import column, create

from cluster import wait_until

MEGABYTE = 2**20

# A megabyte that hardly compresses.
FILL = """SELECT count(topics.produce(%s, NULL, (
              SELECT string_agg(md5(n || '-' || i), '') FROM generate_series(1, 32) i)))
          FROM generate_series(1, 1024) n"""


@pytest.fixture
def cluster(new_cluster):
    cluster = new_cluster({"autovacuum": "off"})
    cluster.stop()
    original = cluster.data.rename(cluster.home / "original")
    (original / "pg_wal").rename(cluster.home / "wal")
    (original / "pg_wal").symlink_to(cluster.home / "wal")
    cluster.data.mkdir()

    # A new cluster's size depends on PostgreSQL's version.
    size = sum(path.lstat().st_size for path in original.rglob("*")) + 14 * MEGABYTE
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", cluster.data]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    try:
        subprocess.run(["cp", "-a", f"{original}/.", cluster.data], check=True)
        cluster.start()
        yield cluster
        assert "PANIC" not in cluster.log()
    finally:
        if cluster.pids():
            cluster.stop("immediate")
        subprocess.run(["umount", "--lazy", cluster.data], check=True)


@pytest.fixture
def db(cluster):
    with cluster.connect() as connection:
        yield connection


def free_bytes(cluster):
    return shutil.disk_usage(cluster.data).free


def reserve_bytes(cluster):
    return sum(path.stat().st_size for path in cluster.data.glob("base/*/*pg_topics_reserve"))


def try_fill(db, topic="t"):
    try:
        return db.execute(FILL, [topic])
    except psycopg.errors.DiskFull:
        return None


def take_the_rest(cluster):
    """As another program would."""
    with open(cluster.data / "other", "ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(4096))
        except OSError as error:
            assert error.errno == errno.ENOSPC


def fill_the_disk(cluster, db, roll=False):
    """No page of the catalog has room either, as it may have by luck."""
    wait_until(lambda: try_fill(db) and reserve_bytes(cluster), "the reserve", 20)
    while try_fill(db):
        if roll and free_bytes(cluster) > 3 * MEGABYTE:
            db.execute("SELECT topics.roll('t')")
    take_the_rest(cluster)
    db.execute("BEGIN")
    for table in ("topic", "segment"):
        db.execute("SAVEPOINT before")
        with contextlib.suppress(psycopg.errors.DiskFull):
            while True:
                db.execute(f"UPDATE topics_data.{table} SET id = id")
        db.execute("ROLLBACK TO before")
    db.execute("ROLLBACK")

    # Meanwhile the worker may have drawn on the reserve.
    take_the_rest(cluster)


@pytest.fixture(autouse=True)
def no_pruning(cluster):
    """This keeps dead rows in the catalog, and holds no segment."""
    cluster.sql("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'old'")


def check_recovered(cluster, db, topic="t"):
    wait_until(lambda: try_fill(db, topic), "producers to resume", 30)
    wait_until(lambda: free_bytes(cluster) > 4 * MEGABYTE, "the space to come back", 30)
    wait_until(lambda: reserve_bytes(cluster) == 4 * MEGABYTE, "the reserve to be whole", 30)
    assert db.execute("SELECT * FROM topics.verify(%s)", [topic]).fetchall() == []


@pytest.mark.parametrize("roll", [True, False], ids=["sealed", "active"])
def test_records_expire(cluster, db, roll):
    """Nothing wakes the worker but the producer's failures."""
    create(db, retention="5s", segment_age="1 hour")
    fill_the_disk(cluster, db, roll)
    wait_until(lambda: try_fill(db) and free_bytes(cluster) > 4 * MEGABYTE, "the expiry", 30)
    check_recovered(cluster, db)


@pytest.mark.parametrize("roll", [True, False], ids=["sealed", "active"])
def test_records_can_be_deleted(cluster, db, roll):
    create(db)
    fill_the_disk(cluster, db, roll)
    [end] = column(db, "SELECT topics.delete_records('t', 0, -1)")
    check_recovered(cluster, db)
    assert column(db, 'SELECT min("offset") FROM topic.t')[0] >= end > 4096


@pytest.mark.parametrize("busy", [False, True], ids=["alone", "beside a query"])
def test_a_topic_can_be_dropped(cluster, db, busy):
    create(db)
    db.execute("SELECT topics.create_topic('kept'), topics.produce('kept', 'k', 'v')")
    with cluster.connect() as other:
        fill_the_disk(cluster, db, roll=True)
        if busy:
            other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("SELECT topics.drop_topic('t')")
    check_recovered(cluster, db, "kept")
    assert column(db, "SELECT value FROM topics.read('kept', 0, max_records => 1)") == ["v"]


def test_a_failed_transaction_gives_its_space_back(cluster, db):
    cluster.sql("ROLLBACK PREPARED 'old'")
    create(db)
    wait_until(lambda: try_fill(db) and reserve_bytes(cluster), "the reserve", 20)
    with pytest.raises(psycopg.errors.DiskFull), db.transaction():
        while True:
            db.execute(FILL.replace("produce", "append"), ["t"])
    check_recovered(cluster, db)


def test_the_reserve_goes_with_the_last_topic(cluster, db):
    create(db)
    wait_until(lambda: try_fill(db) and reserve_bytes(cluster), "the reserve", 20)
    db.execute("SELECT topics.drop_topic('t')")
    wait_until(lambda: reserve_bytes(cluster) == 0, "the reserve to go", 20)


def test_a_limit_can_be_lowered(cluster, db):
    create(db)
    fill_the_disk(cluster, db, roll=True)
    db.execute("""SELECT topics.configure('t', '{"retention_bytes": "500kB"}')""")

    # The newest segment may be large, and stays until the later ones have reached the limit.
    wait_until(lambda: try_fill(db) and free_bytes(cluster) > 4 * MEGABYTE, "the expiry", 30)
    check_recovered(cluster, db)
    assert column(db, "SELECT bytes FROM topics.list")[0] >= 500 * 1024
    assert column(db, "SELECT count(*) FROM topic.t")[0] > 0


def test_the_reserve_goes_with_the_extension(cluster, db):
    create(db)
    wait_until(lambda: try_fill(db) and reserve_bytes(cluster), "the reserve", 20)
    cluster.sql("ROLLBACK PREPARED 'old'")
    db.execute("DROP EXTENSION pg_topics CASCADE")
    assert reserve_bytes(cluster) == 0
