/*
 * saved_group_fuzz.c
 *	  A change to a saved group, and the states and sets of partitions within it.
 *
 * Sources: src/kafka/protocol/wire.c src/kafka/coordinator/partition_set.c src/util/bytes.c
 */
#include "postgres.h"

#include "kafka/coordinator/partition_set.h"
#include "kafka/coordinator/saved_group.h"

#include "fuzz.h"

static Bytes
encode(WireLayout layout, const void *message, int16 version)
{
	StringInfoData out;

	initStringInfo(&out);
	wire_write(&out, layout, message, version, false);
	return contents(&out);
}

void
fuzz_prepare(void)
{
	SetPartition partitions[] = {{1, 0, 5}, {1, 1, 5}, {2, 0, 6}};
	SavedGroup	 group = {SAVED_FORMAT, .is_consumer = true, .protocol_type = "consumer"};
	SavedMember	 member = {SAVED_FORMAT,
						   1,
						   "member",
						   .pattern = "orders.*",
						   .target = set_as_bytes((PartitionSet){partitions, 3}),
						   .assigned = set_as_bytes((PartitionSet){partitions, 2}),
						   .protocols = {&(NamedBytes){"range", {"bytes", 5}}, 1},
						   .topics = {&(Word){"orders"}, 1}};
	MemberChange members[] = {{1, encode(SavedMember_layout, &member, SAVED_FORMAT)},
							  {2, {NULL, -1}}};
	GroupChanges changes = {"group", .state = encode(SavedGroup_layout, &group, SAVED_FORMAT),
							.members = {members, lengthof(members)}};

	fuzz_add_seed(encode(GroupChanges_layout, &changes, 0));
}

/* A state that can be read is saved again as the same. */
static void *
read_state(Bytes saved, WireLayout layout, Size size)
{
	void *state = palloc0(size);
	void *again = palloc0(size);
	Bytes written;

	if (saved.len <= 0 || !wire_read(&(WireReader){saved, SAVED_FORMAT}, layout, state))
		return NULL;
	written = encode(layout, state, SAVED_FORMAT);
	FUZZ_CHECK(wire_read(&(WireReader){written, SAVED_FORMAT}, layout, again));
	FUZZ_CHECK(same_bytes(written, encode(layout, again, SAVED_FORMAT)));
	return state;
}

static PartitionSet
read_set(Bytes saved)
{
	if (saved.len > 0)
		saved.data = memcpy(palloc(saved.len), saved.data, saved.len);
	return set_from_bytes(saved);
}

/* Even sets that are out of order must split into what is kept and what is given up. */
static void
check_sets(PartitionSet assigned, PartitionSet target)
{
	PartitionSet kept = set_intersection(assigned, target);

	FUZZ_CHECK(kept.count + set_difference(assigned, target).count == assigned.count);
	set_sort(&target);
	for (int i = 0; i < kept.count; i++)
	{
		FUZZ_CHECK(set_find(target, kept.items[i].topic_id, kept.items[i].index) != NULL);
		FUZZ_CHECK(set_find_topic(target, kept.items[i].topic_id) >= 0);
	}
}

void
fuzz_one(Bytes input)
{
	GroupChanges changes = {0};

	if (!wire_read(&(WireReader){input}, GroupChanges_layout, &changes))
		return;
	read_state(changes.state, SavedGroup_layout, sizeof(SavedGroup));
	wire_foreach (MemberChange, change, changes.members)
	{
		SavedMember *member = read_state(change->state, SavedMember_layout, sizeof(SavedMember));

		if (member != NULL)
			check_sets(read_set(member->assigned), read_set(member->target));
	}
}
