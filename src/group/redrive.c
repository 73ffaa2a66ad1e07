/*
 * redrive.c
 *	  Giving a group's dead letters back to it.
 *
 * They are copied to a table that only the group's lanes read, so they need
 * neither the source's records nor a place in its log.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "group/dead_letter.h"
#include "group/lane_scan.h"
#include "group/redrive.h"
#include "group/redriven_store.h"
#include "util/args.h"
#include "write/validate.h"

typedef struct Redrive
{
	const Topic	  *topic;
	ConsumerGroup *group;
	Reader		  *letters;
	int64		  *next_offsets; /* in the dead-letter topic */
	bool		  *has_new;		 /* by partition of the group's topic */
	int			   count;
	int			   limit;
	int64		   unfit;
	MemoryContext  scratch;
} Redrive;

void
redrive_restart_lanes(PositionStore *store, int partition)
{
	Record first;

	if (!redriven_find(store->group, partition, ANY_LANE, 0, &first))
		return;
	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		LanePosition position;

		position_lock(store, redriven_partition(partition), lane, true, &position);
		position_reset(store, &position, &(LanePosition){.next_offset = first.offset});
		position_write(store, &position);
	}
}

void
redrive_forget_topic(int32 topic_id)
{
	catalog_execute("DELETE FROM topics_data.redrive_position"
					" WHERE dead_letter_topic = (SELECT name FROM topics_data.topic WHERE id = $1)",
					INT4_ARG(topic_id));
}

static void
take_offset(HeapTuple row, TupleDesc desc, void *context)
{
	Datum values[2];
	bool  nulls[2];

	heap_deform_tuple(row, desc, values, nulls);
	((int64 *) context)[DatumGetInt64(values[1]) - 1] = DatumGetInt64(values[0]);
}

static int64 *
load_position(const ConsumerGroup *group)
{
	int64 *offsets = palloc0(sizeof(int64) * MAX_PARTITIONS);

	catalog_query("SELECT o.* FROM topics_data.redrive_position,"
				  " unnest(next_offsets[:$3]) WITH ORDINALITY o"
				  " WHERE group_id = $1 AND dead_letter_topic = $2",
				  SQL_ARGS(INT4_ARG(group->id), TEXT_ARG(group->config.dead_letter_topic),
						   INT4_ARG(MAX_PARTITIONS)),
				  take_offset, offsets);
	return offsets;
}

static void
save_position(const Redrive *redrive, int width)
{
	const ConsumerGroup *group = redrive->group;

	catalog_execute(
		"DELETE FROM topics_data.redrive_position WHERE group_id = $1 AND dead_letter_topic = $2",
		INT4_ARG(group->id), TEXT_ARG(group->config.dead_letter_topic));
	catalog_execute("INSERT INTO topics_data.redrive_position VALUES ($1, $2, $3)",
					INT4_ARG(group->id), TEXT_ARG(group->config.dead_letter_topic),
					INT8S_ARG(redrive->next_offsets, width));
}

/* The topic's types may have become stricter since, and anyone who can produce can write a letter. */
static void
take_letter(Redrive *redrive, const Record *letter)
{
	const Topic *topic = redrive->topic;
	Record		 record;
	int			 partition;

	if (!dead_letter_unpack(topic, redrive->group, letter, &partition, &record))
		return;
	if (check_type(record.key, topic->key_type) != NULL ||
		check_type(record.value, topic->value_type) != NULL)
		redrive->unfit++;
	else if (redriven_add(redrive->group, partition, &record))
	{
		redrive->has_new[partition] = true;
		redrive->count++;
	}
}

static void
read_letters(Redrive *redrive, int partition, int64 end)
{
	Record letter;

	if (redrive->next_offsets[partition] >= end || redrive->count == redrive->limit)
		return;
	reader_resume(redrive->letters, partition, redrive->next_offsets[partition], end);
	while (redrive->count < redrive->limit && reader_next(redrive->letters, &letter))
	{
		MemoryContext caller = MemoryContextSwitchTo(redrive->scratch);

		CHECK_FOR_INTERRUPTS();
		take_letter(redrive, &letter);
		redrive->next_offsets[partition] = letter.offset + 1;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(redrive->scratch);
	}
}

/* It goes by epochs, so that a call with a limit takes each key's oldest letters. */
static void
copy_letters(Redrive *redrive, const Topic *dead_letters)
{
	Snapshot	  snapshot = register_latest_snapshot();
	int64		 *before = load_position(redrive->group);
	const Layout *layout;

	redrive->letters = reader_open(dead_letters, snapshot);
	layout = redrive->letters->layout;
	redrive->next_offsets =
		memcpy(palloc(sizeof(int64) * layout->width), before, sizeof(int64) * layout->width);
	for (int epoch = 0; epoch <= layout->nresizes; epoch++)
	{
		for (int p = 0; p < layout->width; p++)
			read_letters(redrive, p,
						 epoch < layout->nresizes ? layout->resizes[epoch].end_offsets[p]
												  : END_OF_LOG);
	}
	if (memcmp(before, redrive->next_offsets, sizeof(int64) * layout->width) != 0)
		save_position(redrive, layout->width);
	reader_close(redrive->letters);
	UnregisterSnapshot(snapshot);
}

static void
wake_lanes(const Redrive *redrive)
{
	PositionStore *store;

	redrive->group->generation++;
	group_update(redrive->group);
	store = positions_open(redrive->topic, redrive->group, true);
	for (int partition = 0; partition < redrive->topic->layout.width; partition++)
	{
		if (redrive->has_new[partition])
			redrive_restart_lanes(store, partition);
	}
	positions_close(store);
	wakeup_at_end(redrive->topic->id);
}

PG_FUNCTION_INFO_V1(topics_redrive);
Datum
topics_redrive(PG_FUNCTION_ARGS)
{
	char   *name = name_arg(fcinfo, 1, "group_name");
	Redrive redrive = {.limit = PG_ARGISNULL(2) ? PG_INT32_MAX : max_records_arg(fcinfo, 2)};
	Topic  *topic;

	prevent_if_read_only("topics.redrive()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);

	/* An erasure would not see our copies, so we take turns with it. */
	object_lock(LOCK_REDRIVE, topic->id, 0, ShareLock, true);
	redrive.group = group_open(topic, name, ExclusiveLock);
	redrive.topic = topic = topic_latest(topic);
	member_list_refuse_external(topic, redrive.group, member_list_read(redrive.group));
	if (redrive.group->config.dead_letter_topic == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("group \"%s\" of topic \"%s\" has no dead-letter topic", name, topic->name),
				 errhint("Set its dead_letter_topic with topics.configure_group().")));

	redrive.has_new = palloc0(sizeof(bool) * topic->layout.width);
	redrive.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics letter", ALLOCSET_DEFAULT_SIZES);
	copy_letters(&redrive, topic_open(redrive.group->config.dead_letter_topic, TOPIC_READ));
	MemoryContextDelete(redrive.scratch);
	if (redrive.count > 0)
		wake_lanes(&redrive);
	if (redrive.unfit > 0)
		ereport(WARNING,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("passed over dead letters that are not of the types of topic \"%s\"",
						topic->name),
				 errdetail("Their number is " INT64_FORMAT ". They stay in topic \"%s\".",
						   redrive.unfit, redrive.group->config.dead_letter_topic),
				 errhint("Read them there, and produce them in a form that fits.")));
	PG_RETURN_INT32(redrive.count);
}
