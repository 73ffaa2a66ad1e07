"""Subscriptions by regular expression, in RE2's syntax."""

import itertools
import random
import re

import pytest
from consumer_support import Consumer, assigned_topics
from kafka_support import Broker

INVALID_REGULAR_EXPRESSION = 128
NAMES = ["eu.orders", "eu-orders", "EU.Orders", "eu.orders.dlq", "us.orders_2", "aaa"]
MATCHES = {
    "orders": [],
    r"eu\.orders": ["eu.orders"],
    "eu.orders": ["eu.orders", "eu-orders"],
    r"(^eu\..*)|(^us.*$)": ["eu.orders", "eu.orders.dlq", "us.orders_2"],
    "aaa|eu": ["aaa"],
    r"(?i)eu\.orders": ["eu.orders", "EU.Orders"],
    r"(?i:eu)\.O.*": ["EU.Orders"],
    r"(?i)[^e](?-i)[a-z]\..*": ["us.orders_2"],
    r"\Qeu.orders\E.+?": ["eu.orders.dlq"],
    r"(?P<region>eu|us)[.-]\w+_\d": ["us.orders_2"],
    r".*\borders\b.+": ["eu.orders.dlq"],
    r"\A[[:upper:]]{2}\W\p{Lu}\pL*\z": ["EU.Orders"],
    r"a{2,1000}": ["aaa"],
    r"a{300}|a{,3}|é": [],
    r"\x61\141\x{61}": ["aaa"],
    r"[\w\-]{9}|[]a]+": ["eu-orders", "aaa"],
    r"[^\d\s.]+": ["eu-orders", "aaa"],
}
MISTAKES = ["*", "a**", "(a", "a)", "[a", "[z-a]", r"(a)\1", "(?=a)a", "(?<!a)b", "a\\", "a{1001}"]
MISTAKES += [r"\y", "[[:nope:]]", "a{3,2}", "(?x)a", "***=a"]
groups = (f"pattern-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def own_broker():
    with Broker() as started:
        for name in NAMES:
            started.as_guest("SELECT topics.create_topic(%s)", name)
        yield started


@pytest.fixture
def wire(own_broker):
    with own_broker.wire() as connection:
        yield connection


def test_what_patterns_match(wire):
    found = {}
    for pattern in MATCHES:
        member = Consumer(wire, next(groups), pattern=pattern).step()
        found[pattern] = assigned_topics(wire, member.group)
    assert found == {pattern: set(names) for pattern, names in MATCHES.items()}


def test_mistakes_are_refused(wire):
    errors = {each: Consumer(wire, "mistaken", pattern=each).beat() for each in MISTAKES}
    assert errors == dict.fromkeys(MISTAKES, INVALID_REGULAR_EXPRESSION)


@pytest.mark.slow
def test_random_patterns_match_as_in_python(wire):
    """The pieces mean the same there.  Random text must be either served or refused."""
    chance = random.Random(1)
    atoms = [*"aeuU.-", r"\.", r"\w", r"\W", r"\D", "[a-f]", "[^.]", "orders", "(?i:eu)", ".*"]

    def piece(depth):
        if depth and chance.random() < 0.3:
            atom = f"({sequence(depth - 1)}|{sequence(depth - 1)})"
            return atom + chance.choice(["", "?"])
        atom = chance.choice(atoms)
        return atom + chance.choice(["", "", "*", "+?", "{0,2}"]) * (atom != ".*")

    def sequence(depth):
        return chance.choice(["", "", r"\b"]).join(
            piece(depth) for _ in range(chance.randint(1, 3))
        )

    member = Consumer(wire, next(groups))
    for _ in range(300):
        member.pattern = sequence(2)
        expected = {name for name in NAMES if re.fullmatch(member.pattern, name)}
        assert assigned_topics(wire, member.step().step().group) == expected, member.pattern
    for _ in range(2000):
        member.pattern = "".join(chance.choices(r"\\[]()?:^${},-*|PQExip<>01é", k=8))
        assert member.beat() in (0, INVALID_REGULAR_EXPRESSION)


def test_a_long_list_of_names_is_a_fair_pattern(wire):
    pattern = "|".join([*(f"shop\\.region-{number}\\.orders" for number in range(300)), "aaa"])
    assert len(Consumer(wire, next(groups), pattern=pattern).step().owned) == 1


def processor_seconds(pid):
    with open(f"/proc/{pid}/schedstat") as counts:
        return int(counts.read().split()[0]) / 1e9


@pytest.mark.parametrize("pattern", ["((.?){255}){255}", r"(\b|\B|^|$|.){250}", "(" * 30000])
def test_a_costly_pattern_is_cut_short(own_broker, wire, pattern):
    listener = own_broker.pid_of("listener")
    before = processor_seconds(listener)
    assert Consumer(wire, "costly", pattern=pattern).beat() == INVALID_REGULAR_EXPRESSION
    assert processor_seconds(listener) - before < 0.3
    assert len(Consumer(wire, next(groups), pattern="a+").step().owned) == 1


def test_a_pattern_follows_new_topics_and_privileges(own_broker, wire):
    first, second = (Consumer(wire, "follower", "aaa", pattern="new.*").step() for _ in range(2))
    first.topics = second.topics = ()
    first.wait_for(0)
    second.wait_for(0)
    own_broker.sql("SELECT topics.create_topic('new_secret', 4)")
    own_broker.sql("GRANT INSERT ON topic.new_secret TO guest")
    own_broker.as_guest("SELECT topics.create_topic('new_open', 2)")
    first.wait_for(1)
    second.wait_for(1)
    assert assigned_topics(wire, "follower") == {"new_open"}

    own_broker.sql("GRANT SELECT ON topic.new_secret TO guest")
    first.wait_for(3)
    own_broker.sql("REVOKE SELECT ON topic.new_secret FROM guest")
    first.wait_for(1)
    first.pattern = ""
    first.wait_for(0)
