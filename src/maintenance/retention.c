/*
 * retention.c
 *	  Removing a topic's oldest records.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "batch/records.h"
#include "cluster/call.h"
#include "group/partition_positions.h"
#include "maintenance/detach.h"
#include "maintenance/limits.h"
#include "maintenance/retention.h"
#include "meta/tables.h"
#include "read/offset_search.h"
#include "store/maintenance_request.h"
#include "store/reserve.h"
#include "store/stored_batch.h"
#include "util/args.h"
#include "util/errcodes.h"

/* The first record of each partition that some group has yet to read. */
typedef struct Unread
{
	int64 *offsets;
	char **groups;
} Unread;

/*
 * One past the current row's last record below "end", or 0 if it has none.
 * Damage must not stop retention, so a bad batch counts as full.
 */
static int64
end_of_records_in_row(SegmentScan *scan, int64 end)
{
	int64		   last_offset = scan->row.last_offset;
	int64		   found = 0;
	StringInfoData scratch;
	BatchDecoder   decoder;
	Batch		   batch;
	Record		   record;

	if (segment_scan_header(scan, &batch) != NULL)
		return Min(last_offset + 1, end);
	if (last_offset - batch.last_offset_delta >= end)
		return 0;
	if (batch.count == batch.last_offset_delta + 1 ||
		segment_scan_records(scan, &batch, NULL) != NULL)
		return Min(last_offset + 1, end);

	initStringInfo(&scratch);
	batch_decoder_open(&decoder, &batch, last_offset - batch.last_offset_delta, &scratch);
	while (batch_decoder_next(&decoder, &record) && record.offset < end)
		found = record.offset + 1;
	return decoder.error != NULL ? Min(last_offset + 1, end) : found;
}

/* One past the last record in [from, end), or 0 if that range is all gaps. */
static int64
end_of_records(Reader *reader, int partition, int64 from, int64 end)
{
	const Layout *layout = reader->layout;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics batch", ALLOCSET_DEFAULT_SIZES);
	int64 found = 0;

	for (int i = layout_find_segment(layout, partition, end - 1);
		 found == 0 && i >= 0 && layout_segment_end(layout, i, partition) > from; i--)
	{
		SegmentScan *scan;
		int64		 last_offset = end - 1;

		if (layout->segments[i].start_offsets[partition] ==
			layout_segment_end(layout, i, partition))
			continue;

		/* The batch that holds "end" may begin below it. */
		scan = reader_use_segment(reader, i);
		segment_scan_seek(scan, partition, last_offset, ForwardScanDirection);
		if (segment_scan_next(scan))
			last_offset = scan->row.last_offset;

		segment_scan_seek(scan, partition, last_offset, BackwardScanDirection);
		while (found == 0 && segment_scan_next(scan) && scan->row.last_offset >= from)
		{
			MemoryContext caller = MemoryContextSwitchTo(scratch);

			if (scan->state == ROW_COMMITTED)
				found = end_of_records_in_row(scan, end);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(scratch);
		}
	}
	MemoryContextDelete(scratch);
	return found > from ? found : 0;
}

/* Also notes where the last removed record was.  No offset moves back. */
static void
move_start_offsets(Reader *reader, const int64 *targets)
{
	const Layout *layout = reader->layout;
	int64		 *start_offsets = palloc(sizeof(int64) * layout->width);
	int64		 *lost_below = palloc(sizeof(int64) * layout->width);

	for (int p = 0; p < layout->width; p++)
	{
		int64 from = layout->start_offsets[p];
		int64 lost = targets[p] > from ? end_of_records(reader, p, from, targets[p]) : 0;

		CHECK_FOR_INTERRUPTS();
		start_offsets[p] = Max(from, targets[p]);
		lost_below[p] = Max(layout->lost_below[p], lost);
	}
	catalog_execute(
		"UPDATE topics_data.topic SET start_offsets = $2, lost_below = $3 WHERE id = $1",
		INT4_ARG(reader->topic->id), INT8S_ARG(start_offsets, layout->width),
		INT8S_ARG(lost_below, layout->width));
}

int64
delete_records(const Topic *topic, int partition, int64 before_offset)
{
	Snapshot snapshot = register_latest_snapshot();
	Reader	*reader = reader_open(topic, snapshot);
	int64	 start;
	int64	 end;

	topic_check_partition(topic, partition, reader->layout->width);
	start = reader->layout->start_offsets[partition];
	end = high_watermark(reader, partition);
	if (before_offset == UP_TO_HIGH_WATERMARK)
		before_offset = end;
	if (before_offset < 0 || before_offset > end)
		ereport(ERROR,
				(errcode(before_offset < 0 ? ERRCODE_INVALID_PARAMETER_VALUE
										   : ERRCODE_TOPICS_OUT_OF_RANGE),
				 errmsg("cannot delete records before offset %lld in partition %d of topic \"%s\"",
						(long long) before_offset, partition, topic->name),
				 errdetail("The partition's high watermark is %lld.", (long long) end),
				 errhint("Give an offset from 0 to the high watermark, or -1 for all records.")));

	if (before_offset > start)
	{
		int64 *targets = palloc0(sizeof(int64) * reader->layout->width);

		start = targets[partition] = before_offset;
		reserve_make_room(ROOM_TO_FREE);
		move_start_offsets(reader, targets);
		topic_changed(topic);
		maintenance_at_commit(topic->id, topic->relid);
	}
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	return start;
}

PG_FUNCTION_INFO_V1(topics_delete_records);

Datum
topics_delete_records(PG_FUNCTION_ARGS)
{
	int	   partition = DatumGetInt32(required_arg(fcinfo, 1, "partition"));
	int64  before_offset = DatumGetInt64(required_arg(fcinfo, 2, "before_offset"));
	Topic *topic;

	prevent_if_read_only("topics.delete_records()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_ADMIN);
	topic_check_partition(topic, partition, topic->layout.width);
	if (!layout_owns(&topic->layout, partition))
		return call_owner(topic, fcinfo, CALL_WRITES, partition);
	PG_RETURN_INT64(delete_records(topic, partition, before_offset));
}

typedef struct GroupSearch
{
	const Topic *topic;
	int			 node;
	char		*found;
} GroupSearch;

static void
take_group_name(HeapTuple row, TupleDesc desc, void *search)
{
	((GroupSearch *) search)->found = SPI_getvalue(row, desc, 1);
}

static bool
ask_for_missing_group(void *argument)
{
	GroupSearch *search = argument;

	catalog_query("SELECT topics_data.missing_groups($1, $2) LIMIT 1",
				  SQL_ARGS(TEXT_ARG(search->topic->name), INT4_ARG(search->node)), take_group_name,
				  search);
	return true;
}

/* A group that its first use has made on another node has read nothing here. */
static bool
is_held_from_elsewhere(Task *task, const Topic *topic)
{
	GroupSearch search = {topic};
	ListCell   *cell;

	foreach (cell, catalog_query_ids("SELECT n FROM topics_data.nodes_of($1) n WHERE n <> $2",
									 SQL_ARGS(INT8S_ARG(topic->layout.owners, topic->layout.width),
											  INT4_ARG(topic->layout.local_node))))
	{
		search.node = lfirst_int(cell);
		if (!try_node(search.node, ask_for_missing_group, &search))
			task_postpone(task, "waiting for another node to say which groups it has");
		else if (search.found != NULL)
			task_postpone(task, "waiting for group \"%s\" to read on this node", search.found);
		else
			continue;
		return true;
	}
	return false;
}

static void
find_unread(const SegmentStates *states, Unread *unread)
{
	int		  width = states->layout->width;
	ListCell *cell;

	unread->offsets = palloc(sizeof(int64) * width);
	unread->groups = palloc(sizeof(char *) * width);
	for (int p = 0; p < width; p++)
		unread->offsets[p] = END_OF_LOG;

	foreach (cell, group_list(states->topic))
	{
		const ConsumerGroup *group = lfirst(cell);
		PositionStore		*positions = positions_open(states->topic, group, false);

		for (int p = 0; p < width; p++)
		{
			int64 offset = positions_next_offset(positions, p);

			CHECK_FOR_INTERRUPTS();
			if (offset < unread->offsets[p] && layout_owns(states->layout, p))
			{
				unread->offsets[p] = Max(offset, 0);
				unread->groups[p] = group->name;
			}
		}
		positions_close(positions);
	}
}

/* Whether retain_unread forbids moving to these offsets.  Gaps hold nothing back. */
static bool
is_held(Task *task, const SegmentStates *states, Unread *unread, const int64 *targets)
{
	if (!states->topic->config.retain_unread)
		return false;
	if (unread->offsets == NULL && topic_is_distributed(states->topic) &&
		is_held_from_elsewhere(task, states->topic))
		return true;
	if (unread->offsets == NULL)
		find_unread(states, unread);

	for (int p = 0; p < states->layout->width; p++)
	{
		int64 from = Max(unread->offsets[p], states->layout->start_offsets[p]);

		if (from < targets[p] && end_of_records(states->reader, p, from, targets[p]) != 0)
		{
			task_postpone(task, "waiting for group \"%s\" to read partition %d", unread->groups[p],
						  p);
			return true;
		}
	}
	return false;
}

static bool
is_past_start(const Layout *layout, const int64 *offsets)
{
	for (int p = 0; p < layout->width; p++)
	{
		if (offsets[p] > layout->start_offsets[p])
			return true;
	}
	return false;
}

/* As in Kafka, the newest retention_bytes of a topic are always kept. */
Expiry
expiry_plan(Task *task, const SegmentStates *states)
{
	const Layout	   *layout = states->layout;
	int64				retention = topic_retention(states->topic);
	int64				limit = topic_retention_bytes(states->topic);
	int64				bytes = states->bytes;
	Expiry				expiry = {.due_at = NEVER, .due_after_bytes = NEVER};
	Unread				unread = {0};
	const SegmentState *oldest = states->states;

	for (; oldest->settled; oldest++)
	{
		const int64 *end = layout->segments[expiry.segments + 1].start_offsets;
		TimestampTz	 due_at = time_after(layout->segments[expiry.segments].sealed_at, retention);
		int64		 room = limit == OPTION_UNSET ? NEVER : limit - (bytes - oldest->bytes);

		if (is_past_start(layout, end))
		{
			if (due_at > states->now && room > 0)
			{
				expiry.due_at = due_at;
				expiry.due_after_bytes = room;
				break;
			}
			if (is_held(task, states, &unread, end))
				break;
		}
		bytes -= oldest->bytes;
		expiry.segments++;
		expiry.start_offsets = end;
	}

	if (oldest->marked_at != 0 && is_past_start(layout, oldest->marked_offsets))
	{
		TimestampTz due_at = time_after(oldest->marked_at, retention);

		if (due_at > states->now)
			expiry.due_at = Min(expiry.due_at, due_at);
		else if (!is_held(task, states, &unread, oldest->marked_offsets))
			expiry.start_offsets = oldest->marked_offsets;
	}
	return expiry;
}

void
expiry_apply(const SegmentStates *states, const Expiry *expiry)
{
	const Layout *layout = states->layout;
	const int64	 *first_kept = layout->segments[expiry->segments].start_offsets;
	int64		 *targets = palloc(sizeof(int64) * layout->width);

	Assert(expiry->segments <= states->active);

	/* If a partition ends in a gap before a segment, that segment's mark can lie below its start. */
	for (int p = 0; p < layout->width; p++)
		targets[p] = Max(expiry->start_offsets[p], first_kept[p]);
	move_start_offsets(states->reader, targets);
	detach_segments(states->topic->id, layout->segments, expiry->segments);
	topic_changed(states->topic);
}

bool
active_is_mostly_deleted(const SegmentStates *states)
{
	const Layout *layout = states->layout;
	const int64	 *first = layout->segments[states->active].start_offsets;
	int64		  deleted = 0;
	int64		  kept = 0;

	for (int p = 0; p < layout->width; p++)
		deleted += Max(layout->start_offsets[p] - first[p], 0);
	if (deleted == 0 || states->states[states->active].bytes < SMALLEST_SEGMENT)
		return false;
	for (int p = 0; p < layout->width && kept <= deleted; p++)
		kept += end_offset(states->reader, p) - Max(layout->start_offsets[p], first[p]);
	return kept <= deleted;
}

int64 *
mark_plan(const SegmentStates *states)
{
	const Layout *layout = states->layout;
	const int64	 *marked = states->states[states->active].marked_offsets;
	int64		 *offsets = palloc(sizeof(int64) * layout->width);
	bool		  moved = false;

	if (marked == NULL)
		marked = layout->segments[states->active].start_offsets;
	for (int p = 0; p < layout->width; p++)
	{
		offsets[p] = high_watermark(states->reader, p);
		moved |= offsets[p] > marked[p];
	}
	return moved ? offsets : NULL;
}

void
mark_store(const SegmentStates *states, const int64 *offsets, TimestampTz written_at)
{
	catalog_execute("UPDATE topics_data.segment SET marked_at = $3, marked_offsets = $4"
					" WHERE topic_id = $1 AND id = $2",
					INT4_ARG(states->topic->id),
					INT8_ARG(states->layout->segments[states->active].id), TIME_ARG(written_at),
					INT8S_ARG(offsets, states->layout->width));
}
