"""What the tests of repacking share."""

VALUE = """format('{"order": %s, "status": "shipped", "carrier": "parcel post", "items": %s}',
                  n, n % 7)"""


def produce_singly(db, count, topic="t", value=VALUE, more="", first=1):
    """One record a transaction, in which "n" counts."""
    db.execute("SET synchronous_commit = off")
    db.execute(f"""DO $$ BEGIN FOR n IN {first}..{first + count - 1} LOOP
        PERFORM topics.produce('{topic}', 'k' || n % 50, {value} {more});
        COMMIT;
    END LOOP; END $$""")


def records(db, topic="t"):
    return db.execute(f'SELECT * FROM topic.{topic} ORDER BY partition, "offset"').fetchall()


def segments(db, topic="t"):
    """The ids of those in the log."""
    query = "SELECT segment FROM topics.segments WHERE topic = %s AND state <> 'unlinked'"
    return [segment for (segment,) in db.execute(query, [topic])]


def size(db, topic="t"):
    query = "SELECT sum(bytes) FROM topics.segments WHERE topic = %s AND state <> 'unlinked'"
    return int(db.execute(query, [topic]).fetchone()[0])


def repack(db, topic="t", share=0.5):
    """Maintains the topic, and checks that it shrinks and keeps its records."""
    before = records(db, topic), size(db, topic)
    db.execute("CALL topics.maintain(%s)", [topic])
    assert size(db, topic) < before[1] * share
    assert records(db, topic) == before[0]
    assert db.execute("SELECT * FROM topics.verify(%s)", [topic]).fetchall() == []
