/*
 * seek.c
 *	  Putting a group's positions somewhere: seek and commit_offset.
 *
 * 'latest' and times are looked up in the snapshot of the calling statement.
 * So what that snapshot shows of other tables, and the records that the group
 * gets afterwards, leave nothing out between them.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "cluster/call.h"
#include "group/member_store.h"
#include "group/partition_positions.h"
#include "group/seek.h"
#include "read/offset_search.h"
#include "read/wakeup.h"
#include "util/args.h"

/*
 * Records that the snapshot sees may lie beyond one that it does not, and so
 * beyond the high watermark.  They are marked as done, or the group would get
 * what the snapshot has already shown.
 */
static LanePosition
end_of_snapshot(Reader *reader, int partition)
{
	LanePosition end = {.next_offset = high_watermark(reader, partition)};

	while (TransactionIdIsValid(reader->blocker))
	{
		int64 from = reader->scan.row.last_offset + 1;

		reader_resume(reader, partition, from, END_OF_LOG);
		while (reader_next_batch(reader, true))
			CHECK_FOR_INTERRUPTS();
		if (reader->position > from)
			ranges_add(&end.done, (DoneRange){1, 0, from, reader->position});
	}
	return end;
}

/* "topic" is the latest, since 'earliest' means what is still there. */
static LanePosition
find_target(const Topic *topic, Reader *reader, int partition, TimestampTz target)
{
	CHECK_FOR_INTERRUPTS();
	if (target == SEEK_EARLIEST)
		return (LanePosition){.next_offset = topic->layout.start_offsets[partition]};
	if (target == SEEK_LATEST)
		return end_of_snapshot(reader, partition);
	return (LanePosition){.next_offset = offset_for_time(reader, partition, target)};
}

/* A lane with no position is at offset 0, as are those of partitions added later. */
void
seek_new_group(const Topic *topic, const ConsumerGroup *group, TimestampTz target)
{
	Reader		  *reader;
	PositionStore *store;

	topic = topic_latest(topic);
	reader = reader_open(topic, GetActiveSnapshot());
	store = positions_open(topic, group, true);
	for (int partition = 0; partition < topic->layout.width; partition++)
	{
		LanePosition start;

		if (!layout_owns(&topic->layout, partition))
			continue;
		start = find_target(topic, reader, partition, target);
		if (start.next_offset > 0 || start.done.count > 0)
			positions_move(store, topic, partition, &start, true);
	}
	positions_close(store);
	reader_close(reader);
}

/*
 * Consumers that we waited for may have gone past the end of our snapshot.
 * Skipping to 'latest' must not hand their records out again.
 */
static void
keep_newer_progress(PositionStore *store, int partition, Snapshot snapshot, LanePosition *target)
{
	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		LanePosition position;

		position_read(store, partition, lane, &position);
		if (!position_is_visible(&position, snapshot))
			position_add_progress(store, &position, &target->done);
	}
}

static void
seek_partition(ReturnSetInfo *result, const Topic *topic, PositionStore *store, Reader *reader,
			   int partition, TimestampTz target)
{
	int64		 old_offset = positions_committed_offset(store, partition, NULL);
	LanePosition position = find_target(topic, reader, partition, target);
	Datum		 values[] = {Int32GetDatum(partition), Int64GetDatum(Max(old_offset, 0)), 0};
	bool		 nulls[lengthof(values)] = {false};

	if (target == SEEK_LATEST)
		keep_newer_progress(store, partition, reader->snapshot, &position);
	positions_move(store, topic, partition, &position, true);
	values[2] = Int64GetDatum(positions_next_offset(store, partition));
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static Datum
seek(FunctionCallInfo fcinfo, TimestampTz target)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Topic		  *topic;
	ConsumerGroup *group;
	PositionStore *store;
	int			   first = PG_ARGISNULL(3) ? 0 : PG_GETARG_INT32(3);
	int			   end;
	Reader		  *reader;

	prevent_if_read_only("topics.seek()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	topic_check_partition(topic, first, topic->layout.width);
	if (PG_ARGISNULL(3) && call_spans_nodes(topic))
		return call_all_nodes(topic, fcinfo, CALL_WRITES, "TABLE parts ORDER BY partition");
	if (!PG_ARGISNULL(3) && !layout_owns(&topic->layout, first))
		return call_owner(topic, fcinfo, CALL_WRITES, first);
	group = group_open(topic, name_arg(fcinfo, 1, "group_name"), ExclusiveLock);
	member_list_refuse_external(topic, group, member_list_read(group));
	topic = topic_latest(topic);
	end = PG_ARGISNULL(3) ? topic->layout.width : first + 1;

	InitMaterializedSRF(fcinfo, 0);
	reader = reader_open(topic, GetActiveSnapshot());
	store = positions_open(topic, group, true);
	for (int partition = first; partition < end; partition++)
	{
		if (!PG_ARGISNULL(3))
			topic_check_owner(topic, partition);
		if (layout_owns(&topic->layout, partition))
			seek_partition(result, topic, store, reader, partition, target);
	}
	positions_close(store);
	reader_close(reader);
	wakeup_at_end(topic->id);
	return 0;
}

PG_FUNCTION_INFO_V1(topics_seek_text);
Datum
topics_seek_text(PG_FUNCTION_ARGS)
{
	return seek(fcinfo, seek_target_arg(fcinfo, 2, "target"));
}

PG_FUNCTION_INFO_V1(topics_seek_time);
Datum
topics_seek_time(PG_FUNCTION_ARGS)
{
	return seek(fcinfo, DatumGetTimestampTz(required_arg(fcinfo, 2, "target")));
}

/* Beyond the high watermark, a position would skip records that are yet to come. */
static void
check_offset(const Topic *topic, int partition, int64 offset)
{
	int64 highest = latest_high_watermark(topic, partition);

	if (offset < 0 || offset > highest)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("offset " INT64_FORMAT " is outside partition %d of topic \"%s\"",
							   offset, partition, topic->name),
						errdetail("The high watermark is " INT64_FORMAT ".", highest),
						errhint("Commit the offset of the last record read, plus one.")));
}

PG_FUNCTION_INFO_V1(topics_commit_offset);
Datum
topics_commit_offset(PG_FUNCTION_ARGS)
{
	char		  *name = name_arg(fcinfo, 1, "group_name");
	int			   partition = DatumGetInt32(required_arg(fcinfo, 2, "partition"));
	int64		   offset = DatumGetInt64(required_arg(fcinfo, 3, "next_offset"));
	Topic		  *topic;
	ConsumerGroup *group;
	PositionStore *store;

	prevent_if_read_only("topics.commit_offset()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	topic_check_partition(topic, partition, topic->layout.width);
	if (!layout_owns(&topic->layout, partition))
		return call_owner(topic, fcinfo, CALL_WRITES, partition);
	group = group_open(topic, name, ShareLock);
	check_offset(topic, partition, offset);
	store = positions_open(topic, group, true);

	/*
	 * Moving back needs ExclusiveLock.  Give up ShareLock first, or two callers
	 * would each wait for the other's.
	 */
	if (positions_are_past(store, partition, offset))
	{
		positions_close(store);
		group_unlock(topic, name, ShareLock);
		group = group_open(topic, name, ExclusiveLock);
		store = positions_open(topic, group, true);
	}
	topic_check_owner(topic_latest(topic), partition);
	member_list_refuse_external(topic, group, member_list_read(group));
	positions_move(store, topic, partition,
				   &(LanePosition){.next_offset = offset, .served_at = GetCurrentTimestamp()},
				   true);
	positions_close(store);
	wakeup_at_end(topic->id);
	PG_RETURN_VOID();
}
