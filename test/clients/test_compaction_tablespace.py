"""Compaction leaves records in the tablespace that they were moved to."""

PLACES = """SELECT t.spcname, it.spcname
            FROM topics.segments s
            JOIN pg_class c ON c.oid = s.relation
            JOIN pg_index x ON x.indrelid = c.oid
            JOIN pg_class i ON i.oid = x.indexrelid
            LEFT JOIN pg_tablespace t ON t.oid = c.reltablespace
            LEFT JOIN pg_tablespace it ON it.oid = i.reltablespace
            WHERE s.state = 'compacted' ORDER BY s.start_offsets"""


def test_a_moved_segment_stays_in_its_tablespace(new_cluster):
    cluster = new_cluster({"allow_in_place_tablespaces": "on", "pg_topics.maintenance": "off"})
    with cluster.connect() as db:
        db.execute("""CREATE TABLESPACE "Cold disk" LOCATION ''""")
        db.execute("""SELECT topics.create_topic('t', config => '{"cleanup": "compact"}')""")
        for key in "abcd":
            db.execute(
                "SELECT topics.produce('t', %s, v) FROM unnest('{old,new}'::text[]) v", [key]
            )
            db.execute("SELECT topics.roll('t')")
        for segment in (1, 2):
            db.execute(f'ALTER TABLE topics_data.segment_{segment} SET TABLESPACE "Cold disk"')

        db.execute("CALL topics.maintain('t')")

        # Neighbours merge only within a tablespace.
        assert db.execute(PLACES).fetchall() == [("Cold disk", "Cold disk"), (None, None)]
        records = db.execute('SELECT key, value FROM topic.t ORDER BY "offset"').fetchall()
        assert records == [(key, "new") for key in "abcd"]
