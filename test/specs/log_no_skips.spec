# A reader never finds a new record behind it.

setup
{
	SELECT topics.create_topic('t');
	SELECT topics.create_group('t', 'g');
	SELECT topics.produce('t', 'k', 'first');
}
teardown { SELECT topics.drop_topic('t'); }

session a
step a_produce	{ BEGIN; SELECT topics.produce('t', 'k', 'a'); }
step a_append	{ BEGIN; SELECT "offset" FROM topics.append('t', 'k', 'a'); }
step a_commit	{ COMMIT; }
step a_rollback	{ ROLLBACK; }

session b
step b_send		{ SELECT topics.produce('t', 'k', 'b'); }
step b_append	{ BEGIN; SELECT "offset" FROM topics.append('t', 'k', 'b'); }
step b_rollback	{ ROLLBACK; }
step roll		{ SELECT FROM topics.roll('t'); }

session reader
step begin_rr	{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step commit		{ COMMIT; }
step consume	{ SELECT "offset", value FROM topics.consume('t', 'g'); }
step read		{ SELECT "offset", value FROM topics.read('t', 0); }
step ends		{ SELECT high_watermark, end_offset, blocked_by IS NOT NULL AS blocked FROM topics.partitions; }
step seek_end	{ SELECT new_offset FROM topics.seek('t', 'g', 'latest'); }
step by_time	{ SELECT topics.offset_for_time('t', 0, 'infinity'); }

# A late commit arrives once, and a replay shows the same offsets.
permutation a_produce b_send consume a_commit consume read

# Readers stop at an undecided record, and go on when it commits or aborts.
permutation a_append b_send consume ends a_commit consume ends
permutation a_append b_send consume a_rollback consume ends

# They stop there even if the later record is in another segment.
permutation a_append roll b_send consume ends a_commit consume

# To an older snapshot, a record that has since committed is still undecided.
permutation a_append b_send begin_rr read a_commit read commit read

# The high watermark is not the first undecided offset, which after two aborts
# can be given out again: a group placed there would miss the new record.
permutation a_append b_append a_rollback ends by_time seek_end b_rollback ends b_send consume
