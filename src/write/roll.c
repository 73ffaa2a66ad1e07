/*
 * roll.c
 *	  Sealing the active segment and starting the next.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "meta/tables.h"
#include "store/segment_ddl.h"
#include "store/tail.h"
#include "util/undo.h"
#include "write/deferral.h"
#include "write/roll.h"
#include "write/writer.h"

/* The ids of the topics to roll at commit, in TopTransactionContext. */
static List *pending;
static int	 npending; /* a savepoint's rollback shortens the list */
static Undo *undo;

typedef struct SegmentEnd
{
	int64 *next_offsets;
	int64  max_timestamp;
	bool   is_empty;
} SegmentEnd;

static SegmentEnd
find_segment_end(const Topic *topic, OpenSegment open, int width)
{
	Segment	  *active = layout_active_segment(&topic->layout);
	SegmentEnd end = {palloc0(sizeof(int64) * width), PG_INT64_MIN, true};

	memcpy(end.next_offsets, active->start_offsets, sizeof(int64) * topic->layout.width);
	for (int partition = 0; partition < active->partitions; partition++)
	{
		Tail *tail;

		CHECK_FOR_INTERRUPTS();
		tail = tail_lock(topic, active, open, partition);
		Assert(tail->next_offset >= active->start_offsets[partition]);
		end.is_empty &= tail->next_offset == active->start_offsets[partition];
		end.next_offsets[partition] = tail->next_offset;
		end.max_timestamp = Max(end.max_timestamp, tail->summary.max_timestamp);
		tail_unlock(tail);
	}
	return end;
}

static void
link_segment(int32 topic_id, int64 id, int64 position, int partitions, const int64 *start_offsets,
			 int width, bool keys_indexed)
{
	catalog_execute("INSERT INTO topics_data.segment"
					" (topic_id, id, position, partitions, start_offsets, created_at, keys_indexed)"
					" VALUES ($1, $2, $3, $4, $5, clock_timestamp(), $6)",
					INT4_ARG(topic_id), INT8_ARG(id), INT8_ARG(position), INT4_ARG(partitions),
					INT8S_ARG(start_offsets, width), BOOL_ARG(keys_indexed));
}

void
roll_first_segment(int32 topic_id, int partitions, const TopicConfig *config)
{
	link_segment(topic_id, segment_create_table(InvalidOid), 0, partitions, NULL, 0,
				 config->index_keys != 0);
}

/* Returns NULL if it did nothing. */
static int64 *
roll(const Topic *topic, int partitions, bool even_if_empty, const int64 *at_least)
{
	Segment	   *active = layout_active_segment(&topic->layout);
	int			width = Max(topic->layout.width, partitions);
	OpenSegment open = segment_open(topic, active, AccessShareLock);
	SegmentEnd	end;
	int64		id;

	/* This first look also fills the tail cache, so that the gate is closed for less time. */
	if (find_segment_end(topic, open, width).is_empty && !even_if_empty)
	{
		segment_close(open, AccessShareLock);
		return NULL;
	}
	id = segment_create_table(InvalidOid);

	writer_close_gate(topic);
	end = find_segment_end(topic, open, width);
	segment_close(open, AccessShareLock);
	for (int partition = 0; at_least != NULL && partition < width; partition++)
		end.next_offsets[partition] = Max(end.next_offsets[partition], at_least[partition]);
	catalog_execute("UPDATE topics_data.segment"
					" SET sealed_at = clock_timestamp(), max_timestamp = $3"
					" WHERE topic_id = $1 AND id = $2",
					INT4_ARG(topic->id), INT8_ARG(active->id), INT8_ARG(end.max_timestamp));
	link_segment(topic->id, id, active->position + 1, partitions, end.next_offsets, width,
				 topic->config.index_keys != 0);
	topic_changed(topic);
	return end.next_offsets;
}

int64 *
roll_now(const Topic *topic, int partitions)
{
	return roll(topic, partitions, true, NULL);
}

int64 *
roll_up_to(const Topic *topic, int partitions, const int64 *at_least)
{
	return roll(topic, partitions, true, at_least);
}

void
roll_at_commit(const Topic *topic)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	undo_save(&undo, &npending, sizeof(npending));
	pending = list_append_unique_int(pending, topic->id);
	npending = list_length(pending);
	MemoryContextSwitchTo(caller);

	/* Going through the list again is harmless, as an empty segment is not rolled. */
	if (!can_defer_to_commit())
		roll_pre_commit();
}

void
roll_pre_commit(void)
{
	ListCell *cell;

	/* A prepared roll would keep the gate closed until COMMIT PREPARED. */
	if (transaction_is_preparing() && pending != NIL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot PREPARE a transaction that has rolled a topic"),
						errhint("Call topics.roll() in a transaction of its own.")));

	foreach (cell, pending)
	{
		Topic *topic = topic_find_by_id(lfirst_int(cell));

		if (topic != NULL)
			roll(topic, topic->layout.partitions, false, NULL);
	}
}

void
roll_end_subtransaction(bool commit)
{
	if (undo_end_subtransaction(&undo, &npending, sizeof(npending), commit))
		pending = list_truncate(pending, npending);
}

void
roll_end_transaction(void)
{
	pending = NIL;
	npending = 0;
	undo = NULL;
}
