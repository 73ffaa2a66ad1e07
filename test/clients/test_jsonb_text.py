"""A jsonb value is stored as the text that PostgreSQL gives it."""

import json
import random

CHARACTERS = [*map(chr, range(1, 128)), "é", "¢", "\u071c", "€", "😀"]


def document(rng, depth):
    def string():
        odd = rng.choices(CHARACTERS, k=rng.randrange(3))
        return "".join("x" * rng.randrange(12) + each for each in ["", *odd, ""])

    items = range(rng.randrange(4))
    kinds = [
        string,
        string,
        lambda: rng.choice([None, True, False, 0, -1, 10**30, 1e-20, 12.5]),
        lambda: [document(rng, depth - 1) for _ in items],
        lambda: {string(): document(rng, depth - 1) for _ in items},
    ]
    return rng.choice(kinds if depth else kinds[:3])()


def test_jsonb_is_stored_as_its_text(db):
    rng = random.Random(1)
    values = [json.dumps(document(rng, 4)) for _ in range(3000)]
    db.execute("SELECT topics.create_topic('t')")
    expected = db.execute(
        "SELECT v::text, topics.produce('t', NULL, v) FROM unnest(%s::text[]::jsonb[]) v", [values]
    ).fetchall()
    stored = db.execute("SELECT value, partition FROM topics.read('t', 0, 0, 3000)").fetchall()
    assert stored == expected
