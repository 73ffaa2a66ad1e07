"""A mirror follows a source that repacks, and repacks by itself."""

from repack_support import produce_singly, repack
from test_mirror import blue, green, mirror_and_compare, refused, server, sides

__all__ = ["blue", "green", "server", "sides"]


def test_a_repacked_batch_spans_what_was_copied(blue, green):
    blue("""SELECT topics.create_topic('t', 2, config => '{"timestamp_type": "append"}')""")
    produce_singly(blue.connection, 100)

    # The mirror's next segment starts after a gap, which repacking takes into a batch.
    with blue.connect() as other, other.transaction(force_rollback=True):
        other.execute("SELECT topics.append('t', 'k', 'lost', partition => 0)")
        blue("SELECT topics.roll('t')")
    mirror_and_compare(blue, green)
    for _ in range(3):
        produce_singly(blue.connection, 2000)
        repack(blue.connection, share=0.6)
        produce_singly(blue.connection, 77)
        mirror_and_compare(blue, green)
    for _ in range(2):
        produce_singly(blue.connection, 2000)
        mirror_and_compare(blue, green)
        repack(green.connection, share=0.75)
    repack(blue.connection)
    mirror_and_compare(blue, green)

    green.admin("UPDATE topics_data.mirror SET checksums[1] = checksums[1] + 1")
    refused(green, "TP004", "lacks records that were copied")
