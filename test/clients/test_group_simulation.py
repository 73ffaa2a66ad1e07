"""A group under seeded, random misuse, checked against a model after every step.

Members stall, die, restart under the same name and settle late or out of order, while
the number of lanes changes and other transactions hold lanes.  With an even seed the values
are so large, for the least work_mem, that lanes must keep making way for each other.
"""

import random
from collections import Counter, defaultdict, namedtuple
from itertools import groupby

import pytest
from group_support import NEVER, Client

PARTITIONS = 3
NAMES = ["a", "b", "c", "d", "e"]
KEYS = [None, *(f"k{n}" for n in range(25))]

# A member that leaves or times out and comes back is another Member.
Member = namedtuple("Member", "name number")
Held = namedtuple("Held", "delivery member lane lease doubts")


class Simulation:
    def __init__(self, seed, main, other):
        self.random = random.Random(seed)
        self.main = main
        self.other = other
        self.paddings = [0] if seed % 2 else [0, 3000, 7000, 20_000]
        main.create(PARTITIONS)
        self.hashes = dict(main.sql("SELECT k, topics.murmur2(k) FROM unnest(%s::text[]) k", KEYS))
        self.log = [[] for _ in range(PARTITIONS)]
        self.pending = [set() for _ in range(PARTITIONS)]
        self.committed = [0] * PARTITIONS
        self.lanes = self.wanted_lanes = 1
        self.members = {}
        self.owners = {}
        self.holders = {}  # who last got records from each lane
        self.leases = Counter()
        self.doubts = Counter()  # a member's polls while a change of lanes was waiting
        self.busy = set()  # lanes that the other transaction has
        self.in_hand = []
        self.seen = Counter()

    def lane_of(self, partition, offset):
        key = self.log[partition][offset]
        if key is None:
            return partition, offset % self.lanes
        return partition, (self.hashes[key] * 0x9E3779B9 % 2**32 * self.lanes) >> 32

    def value_at(self, partition, offset):
        return f"{partition}/{offset}" + "." * self.paddings[offset % len(self.paddings)]

    def backlog(self):
        lanes = defaultdict(list)
        for partition, offsets in enumerate(self.pending):
            for offset in sorted(offsets):
                lanes[self.lane_of(partition, offset)].append(offset)
        return lanes

    def observe(self, may_yield=()):
        """Reads the assignment, in which only the given members may have lost lanes."""
        rows = self.main.sql("SELECT partition, lane, member FROM topics.lanes")
        owners = {(p, lane): self.members[name] for p, lane, name in rows if name is not None}
        assert len(owners) == (len(rows) if self.members else 0)
        if len(rows) != PARTITIONS * self.lanes:
            assert len(rows) == PARTITIONS * self.wanted_lanes
            self.lanes = self.wanted_lanes
            self.holders.clear()
            self.leases.update(self.leases.keys())
            self.seen["change of lanes"] += 1
        else:
            for lane, owner in self.owners.items():
                if owners.get(lane) != owner:
                    assert owner.name in may_yield or owner not in self.members.values()
        self.owners = owners

    def check_offsets(self):
        for p, committed, lag in self.main.sql(
            "SELECT partition, committed_offset, lag FROM topics.lag"
        ):
            assert self.committed[p] <= committed <= min(self.pending[p], default=len(self.log[p]))
            assert lag == len(self.pending[p])
            self.committed[p] = committed

    def check_records(self, records, allowed, max_records):
        """Each lane gives its unfinished records in order; all of them, if there is room."""
        backlog = self.backlog()
        got = defaultdict(list)
        for record in records:
            assert record.value == self.value_at(record.partition, record.offset)
            got[self.lane_of(record.partition, record.offset)].append(record.offset)
        allowed = set(allowed) - self.busy
        assert set(got) <= allowed and len(records) <= max_records
        visits = groupby(self.lane_of(record.partition, record.offset) for record in records)
        self.seen["lane came again"] += len(list(visits)) - len(got)
        for lane, offsets in got.items():
            assert offsets == backlog[lane][: len(offsets)]
        if len(records) < max_records and self.lanes == self.wanted_lanes:
            assert len(records) == sum(len(backlog[lane]) for lane in allowed)
        return set(got)

    def hand_to(self, lanes, holder):
        for lane in lanes:
            self.leases[lane] += self.holders.get(lane) != holder
            self.holders[lane] = holder

    def finish(self, records):
        for record in records:
            self.pending[record.partition].discard(record.offset)

    def produce(self):
        most = 40 if len(self.paddings) > 1 else 12
        keys = self.random.choices(KEYS, k=self.random.randint(1, most))
        partition = self.random.randrange(PARTITIONS)
        offsets = range(len(self.log[partition]), len(self.log[partition]) + len(keys))
        self.main.sql(
            """SELECT topics.produce('t', k, v, partition => %s)
               FROM unnest(%s::text[], %s::text[]) u (k, v)""",
            partition,
            keys,
            [self.value_at(partition, offset) for offset in offsets],
        )
        self.log[partition] += keys
        self.pending[partition].update(offsets)

    def poll(self, name=None, max_records=None):
        """A member that restarts under its name does no more than this."""
        name = name or self.random.choice(NAMES)
        max_records = max_records or self.random.choice([1, 3, 10, 500])
        if name not in self.members:
            self.seen["join"] += 1
            self.members[name] = Member(name, self.seen["join"])
        member = self.members[name]
        self.doubts[member] += self.lanes != self.wanted_lanes
        deliveries = self.main.poll(name, max_records)
        self.observe(may_yield=[name])
        owned = [lane for lane, owner in self.owners.items() if owner == member]
        self.hand_to(self.check_records(deliveries, owned, max_records), member)
        for delivery in deliveries:
            lane = self.lane_of(delivery.partition, delivery.offset)
            self.in_hand.append(
                Held(delivery, member, lane, self.leases[lane], self.doubts[member])
            )
        del self.in_hand[:-150]
        return deliveries

    def is_current(self, held):
        return self.owners.get(held.lane) == held.member and self.leases[held.lane] == held.lease

    def check_fencing(self, receipts, accepted):
        if not all(map(self.is_current, receipts)):
            assert not accepted
            self.seen["fenced"] += 1
        elif all(held.doubts == self.doubts[held.member] for held in receipts):
            assert accepted
            self.seen["accepted"] += 1

    def pick_receipts(self):
        recent = self.in_hand[-self.random.choice([3, 20, 150]) :]
        return self.random.sample(recent, min(len(recent), self.random.choice([1, 1, 2, 8])))

    def ack(self):
        if receipts := self.pick_receipts():
            deliveries = [held.delivery for held in receipts]
            accepted = self.main.ack(deliveries)
            self.check_fencing(receipts, accepted)
            self.finish(deliveries if accepted else [])

    def nack(self):
        for held in self.pick_receipts()[:1]:
            self.check_fencing([held], self.main.nack(held.delivery))

    def work(self):
        deliveries = self.poll()
        assert self.main.ack(deliveries)
        self.finish(deliveries)

    def leave(self):
        name = self.random.choice(NAMES)
        self.main.leave(name)
        self.members.pop(name, None)
        self.observe()

    def time_out(self):
        """Time passes.  Survivors are in the middle of a heartbeat, so they cannot be removed."""
        if self.lanes != self.wanted_lanes:
            return
        survivors = [name for name in self.members if self.random.random() < 0.6]
        self.main.configure(session_timeout="10ms")
        with self.other.connection.transaction():
            for name in survivors:
                self.other.heartbeat(name)
            self.main.sql("SELECT pg_sleep(0.012)")
            poller = self.random.choice([name for name in NAMES if name not in survivors] or [None])
            if poller:
                self.seen["time-out"] += len(set(self.members) - {poller, *survivors})
                self.members = {n: m for n, m in self.members.items() if n in (poller, *survivors)}
                self.poll(poller)
        self.main.configure(session_timeout=NEVER)

    def change_lanes(self):
        self.wanted_lanes = self.random.choice([1, 2, 3, 4, 7])
        self.main.configure(lanes=self.wanted_lanes)
        self.observe()

    def consume(self, client):
        max_records = self.random.choice([1, 4, 30])
        peeked = client.sql("SELECT * FROM topics.peek('t', 'g', %s)", max_records)
        records = client.consume(max_records)
        assert records == peeked or self.lanes != self.wanted_lanes
        free = [] if self.members else self.backlog()
        return records, self.check_records(records, free, max_records)

    def hold_lanes(self):
        """Another transaction settles records, and stays open while the others carry on."""
        if self.lanes != self.wanted_lanes:
            return
        commits = self.random.random() < 0.5
        with self.other.connection.transaction(force_rollback=not commits):
            if self.members:
                held = [
                    each
                    for each in self.pick_receipts()
                    if self.is_current(each) and each.doubts == self.doubts[each.member]
                ]
                records, lanes = [each.delivery for each in held], {each.lane for each in held}
                assert self.other.ack(records)
            else:
                records, lanes = self.consume(self.other)
            locked = self.main.sql(
                "SELECT partition, lane FROM topics.lanes WHERE state = 'locked'"
            )
            self.busy = set(map(tuple, locked))
            assert lanes <= self.busy
            self.seen["held lane"] += len(lanes)
            if self.members:
                self.poll(held[0].member.name if held else None)
            else:
                self.finish(self.consume(self.main)[0])
        self.busy = set()
        self.finish(records if commits else [])

    def hand_over_to_consume(self):
        for name in list(self.members):
            self.main.leave(name)
            del self.members[name]
        self.main.configure(lanes=self.wanted_lanes)
        self.observe()
        self.produce()
        self.hold_lanes()

    def run(self, steps):
        weights = {
            self.produce: 18,
            self.poll: 25,
            self.ack: 25,
            self.nack: 6,
            self.work: 8,
            self.leave: 3,
            self.time_out: 3,
            self.change_lanes: 2,
            self.hold_lanes: 6,
            self.hand_over_to_consume: 1,
        }
        for step in self.random.choices(list(weights), list(weights.values()), k=steps):
            step()
            self.check_offsets()

        for name in NAMES * 4:
            deliveries = self.poll(name, 100_000)
            assert self.main.ack(deliveries)
            self.finish(deliveries)
        self.check_offsets()
        assert self.committed == [len(keys) for keys in self.log]
        shares = Counter(dict.fromkeys(self.members.values(), 0))
        shares.update(self.owners.values())
        assert max(shares.values()) - min(shares.values()) <= 1


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 13))]
)
def test_a_group_matches_its_model(db, database, dsn, seed):
    # No step should wait for a lock.
    db.execute(f"ALTER DATABASE {database} SET lock_timeout = '20s'")
    db.execute(f"ALTER DATABASE {database} SET work_mem = '64kB'")
    with Client(dsn) as main, Client(dsn) as other:
        simulation = Simulation(seed, main, other)
        simulation.run(600)
    for event in ("fenced", "accepted", "time-out", "change of lanes", "held lane"):
        assert simulation.seen[event] >= 3, event
    assert seed % 2 or simulation.seen["lane came again"] >= 3
