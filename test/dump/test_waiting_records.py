"""Scheduled and redriven records in dumps and mirrors."""

# The fixtures are imported, and each use of one looks like a redefinition.
# ruff: noqa: F811

import pytest
from psycopg import errors
from test_mirror import blue, green, server, sides  # noqa: F401

from cluster import wait_until

MIRROR = "CALL topics.mirror('t', 'blue')"
DELIVER = "CALL topics.run_subscriptions()"
SCHEDULED = "SELECT id, key, deliver_at::text FROM topics.scheduled ORDER BY id"
VALUES = "SELECT value FROM topic.t ORDER BY 1"


def fill(side):
    """Leaves one dead letter redriven and handled, one redriven, and one not yet."""
    side(
        "SELECT topics.create_topic('t'), topics.create_topic('dead')",
        """SELECT topics.create_group('t', 'g', config => '{"dead_letter_topic": "dead"}')""",
        """SELECT topics.produce('t', 'k', n::text, '{"h": "v"}') FROM generate_series(0, 2) n""",
        "SELECT topics.skip('t', 'g', 0, n) FROM generate_series(0, 2) n",
        "SELECT topics.redrive('t', 'g', 2)",
        "SELECT count(*) FROM topics.consume('t', 'g', 1)",
        "SELECT topics.schedule('t', 'k' || n, 'v', now() + '1 hour', id => n::text)"
        " FROM generate_series(1, 2000) n",
        "SELECT topics.schedule('t', NULL, NULL, 'infinity', id => 'never')",
    )


def check_copy(copy, original):
    assert copy(SCHEDULED) == original(SCHEDULED)
    consume = "SELECT value, headers FROM topics.consume('t', 'g')"
    assert copy(consume) == [("1", {"h": "v"})]
    assert copy("SELECT topics.redrive('t', 'g')") == [(1,)]
    assert copy(consume) == [("2", {"h": "v"})]
    assert copy("SELECT topics.unschedule('t', '7')") == [(True,)]


def test_a_dump_has_them(server, blue, green):
    fill(blue)
    server.sql("DROP EXTENSION postgres_fdw CASCADE", dbname=green.dbname)
    dump = server.client("pg_dump", blue.dbname).stdout
    server.client("psql", "-X", "-v", "ON_ERROR_STOP=1", green.dbname, input=dump)
    check_copy(green, blue)


@pytest.mark.slow
def test_a_restored_record_is_delivered(server, blue, green):
    blue("SELECT topics.create_topic('t'), topics.schedule('t', 'k', 'v', now() + '1 s')")
    dump = server.client("pg_dump", blue.dbname).stdout
    server.client("psql", "-X", "-v", "ON_ERROR_STOP=1", green.dbname, input=dump)
    wait_until(lambda: not green(SCHEDULED), "delivery", 30)
    assert green(VALUES) == [("v",)]


def test_a_mirror_follows_them(blue, green):
    fill(blue)
    green("CALL topics.mirror('dead', 'blue')", MIRROR)
    places = "SELECT id, ctid FROM topics_data.scheduled"
    before = set(green.admin(places))
    blue(
        "SELECT topics.unschedule('t', '1')",
        "SELECT topics.schedule('t', 'other', 'v', 'infinity', id => '2')",
        "SELECT topics.schedule('t', 'k', 'v', 'infinity', id => 'new')",
    )
    green(MIRROR)
    assert len(set(green.admin(places)) - before) < 10
    check_copy(green, blue)


@pytest.fixture
def overdue(blue, green):
    """Green has copied a record, which blue has delivered since."""
    blue("SELECT topics.create_topic('t')")
    green(MIRROR)
    for delay in (0.3, 3, 30):
        blue(f"SELECT topics.schedule('t', 'k', 'due', now() + '{delay} s', id => 'a')")
        green(MIRROR)
        if green(SCHEDULED):
            break
    wait_until(lambda: not blue(SCHEDULED), "delivery")
    count = len(green(VALUES))
    green(DELIVER)
    assert len(green(VALUES)) == count
    return count


def test_only_the_source_delivers(blue, green, overdue):
    green(MIRROR, DELIVER)
    assert green(VALUES) == blue(VALUES)
    assert green(SCHEDULED) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "switch",
    [
        "SELECT topics.produce('t', 'k', 'own')",
        "SELECT topics.unschedule('t', 'none')",
        "DROP SERVER blue CASCADE",
    ],
)
def test_the_mirror_delivers_after_the_switch(green, overdue, switch):
    green.admin(switch)
    wait_until(lambda: not green(SCHEDULED), "delivery", 30)
    assert green(VALUES).count(("due",)) == overdue + 1


def test_a_mirror_does_not_overwrite_what_was_scheduled_here(blue, green):
    blue("SELECT topics.create_topic('t')")
    green(MIRROR, "SELECT topics.schedule('t', 'k', 'v', 'infinity')")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="scheduled"):
        green(MIRROR)
