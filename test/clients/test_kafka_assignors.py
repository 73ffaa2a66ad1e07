"""Properties of the assignors and of reconciliation, under random comings and goings."""

import random

import pytest
from consumer_support import Consumer, converge, describe

SIZES = [1, 3, 8, 8, 13]


@pytest.fixture(scope="module")
def sizes(broker):
    return {broker.topic(size): size for size in SIZES}


def targets(wire, group):
    return {name: each.target for name, each in describe(wire, group).members.items()}


def check_complete(sizes, members, target):
    wanted = {topic for member in members for topic in member.topics}
    given = sorted(each for partitions in target.values() for each in partitions)
    assert given == sorted((topic, number) for topic in wanted for number in range(sizes[topic]))
    assert all(topic in member.topics for member in members for topic, _ in target[member.id])


def check_balanced(members, target):
    for owner in members:
        topics = {topic for topic, _ in target[owner.id]}
        for other in members:
            if topics & set(other.topics):
                assert len(target[other.id]) + 1 >= len(target[owner.id])


def check_fewest_moves(before, target):
    """The members that had the most should be those that get one more than the others."""
    share, extra = divmod(sum(map(len, target.values())), len(target))
    had = sorted((len(before.get(name, ())) for name in target), reverse=True)
    most_kept = sum(min(count, share + (rank < extra)) for rank, count in enumerate(had))
    assert sum(len(before.get(name, set()) & target[name]) for name in target) == most_kept


def check_ranges(sizes, members, target):
    for topic, size in sizes.items():
        takers = sorted(member.id for member in members if topic in member.topics)
        runs = [sorted(number for name, number in target[each] if name == topic) for each in takers]
        if takers:
            assert [number for run in runs for number in run] == list(range(size))
            assert len(runs[0]) - len(runs[-1]) <= 1


def run_model(wire, sizes, seed, assignor, alike, changes):
    chance, group, members = random.Random(seed), f"model-{seed}-{assignor}-{alike}", []

    def some_topics():
        return tuple(sizes) if alike else tuple(chance.sample(list(sizes), chance.randint(1, 4)))

    def beat(member):
        """It is slow to give partitions up, and at times misses an answer."""
        epoch, assigned = member.epoch, member.assigned
        assert member.beat() == 0
        if epoch > 0 and chance.random() < 0.1:
            member.epoch, member.assigned = epoch, assigned
            member.owned &= assigned
            assert member.beat() == 0
        member.owned = member.assigned | (member.owned if chance.random() < 0.5 else set())
        owned = [each for one in members for each in one.owned]
        assert len(owned) == len(set(owned))

    for _ in range(changes):
        before, action = targets(wire, group), chance.random()
        if action < 0.55 or len(members) < 2:
            members.append(Consumer(wire, group, *some_topics(), assignor=assignor))
        elif action < 0.85:
            members.pop(chance.randrange(len(members))).leave()
        else:
            members[-1].topics = some_topics()
        beat(members[-1])
        target = targets(wire, group)
        check_complete(sizes, members, target)
        if assignor == "range":
            check_ranges(sizes, members, target)
        else:
            check_balanced(members, target)
        if assignor == "uniform" and alike:
            check_fewest_moves(before, target)
        for member in chance.choices(members, k=chance.randint(0, 6)):
            beat(member)

    converge(*members)
    assert all(each.assigned == each.target for each in describe(wire, group).members.values())


KINDS = [("uniform", True), ("uniform", False), ("range", False)]


@pytest.mark.parametrize(("assignor", "alike"), KINDS)
def test_random_changes(wire, sizes, assignor, alike):
    run_model(wire, sizes, 0, assignor, alike, changes=30)


@pytest.mark.slow
@pytest.mark.parametrize(("assignor", "alike"), KINDS)
def test_many_random_changes(wire, sizes, assignor, alike):
    for seed in range(1, 9):
        run_model(wire, sizes, seed, assignor, alike, changes=100)


@pytest.mark.slow
def test_a_large_group_is_balanced(broker, wire):
    group = topic = broker.topic(2000)
    members = [Consumer(wire, group, topic).step() for _ in range(60)]
    converge(*members)
    assert {len(member.owned) for member in members} == {33, 34}


@pytest.mark.slow
def test_unlike_subscriptions_to_large_topics_are_balanced(broker, wire):
    first, second = broker.topic(6000), broker.topic(6000)
    wishes = [(first, second), (), (first,), (second,)]
    members = [Consumer(wire, first, *topics).step() for topics in wishes]
    converge(*members)
    check_balanced(members, targets(wire, first))
    assert sum(len(member.owned) for member in members) == 12000
