/*
 * seek.c
 *	  Putting a group's positions somewhere: seek and commit_offset.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "group/member_store.h"
#include "group/position_store.h"
#include "group/seek.h"
#include "read/offset_search.h"
#include "read/wakeup.h"
#include "util/args.h"

static Datum
parse_time(const void *string)
{
	return DirectFunctionCall3(timestamptz_in, CStringGetDatum(string),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

TimestampTz
seek_target_arg(FunctionCallInfo fcinfo, int n, const char *name)
{
	char *target = TextDatumGetCString(DirectFunctionCall1(btrim1, required_arg(fcinfo, n, name)));
	Datum time;

	if (pg_strcasecmp(target, "earliest") == 0)
		return SEEK_EARLIEST;
	if (pg_strcasecmp(target, "latest") == 0)
		return SEEK_LATEST;
	if (!parse_or_fail(parse_time, target, &time))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("invalid %s \"%s\"", name, target),
						errhint("Use 'earliest', 'latest' or a time such as '2030-01-31 12:00+00'. "
								"For an offset, use topics.commit_offset().")));
	return DatumGetTimestampTz(time);
}

static int64
target_offset(Reader *reader, int partition, TimestampTz target)
{
	if (target == SEEK_EARLIEST)
		return reader->layout->start_offsets[partition];
	if (target == SEEK_LATEST)
		return high_watermark(reader, partition);
	return offset_for_time(reader, partition, target);
}

/* The offsets for "count" partitions from "first" on. */
static int64 *
target_offsets(const Topic *topic, TimestampTz target, int first, int count)
{
	Snapshot snapshot = register_latest_snapshot();
	Reader	*reader = reader_open(topic, snapshot);
	int64	*offsets = palloc(sizeof(int64) * count);

	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		offsets[i] = target_offset(reader, first + i, target);
	}
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	return offsets;
}

/* A lane with no position is at offset 0, as are those of partitions added later. */
void
seek_new_group(const Topic *topic, const ConsumerGroup *group, TimestampTz target)
{
	int64		  *offsets = target_offsets(topic, target, 0, topic->layout.width);
	PositionStore *store = positions_open(topic, group, true);

	for (int partition = 0; partition < topic->layout.width; partition++)
	{
		CHECK_FOR_INTERRUPTS();
		if (offsets[partition] > 0)
			positions_set_offset(store, topic, partition, offsets[partition], NULL, true);
	}
	positions_close(store);
}

static Datum
seek(FunctionCallInfo fcinfo, TimestampTz target)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Topic		  *topic;
	ConsumerGroup *group;
	PositionStore *store;
	int			   first = PG_ARGISNULL(3) ? 0 : PG_GETARG_INT32(3);
	int			   count;
	int64		  *offsets;

	prevent_if_read_only("topics.seek()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	topic_check_partition(topic, first, topic->layout.width);
	group = group_open(topic, name_arg(fcinfo, 1, "group_name"), ExclusiveLock);
	member_list_refuse_external(topic, group, member_list_read(group));
	topic = topic_latest(topic);
	count = PG_ARGISNULL(3) ? topic->layout.width : 1;
	offsets = target_offsets(topic, target, first, count);

	InitMaterializedSRF(fcinfo, 0);
	store = positions_open(topic, group, true);
	for (int i = 0; i < count; i++)
	{
		int64 old_offset = positions_committed_offset(store, first + i, NULL);
		Datum values[] = {Int32GetDatum(first + i), Int64GetDatum(Max(old_offset, 0)),
						  Int64GetDatum(offsets[i])};
		bool  nulls[lengthof(values)] = {false};

		CHECK_FOR_INTERRUPTS();
		positions_set_offset(store, topic, first + i, offsets[i], NULL, true);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	positions_close(store);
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
	int64 highest = target_offsets(topic, SEEK_LATEST, partition, 1)[0];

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
	group = group_open(topic, name, ShareLock);
	check_offset(topic, partition, offset);
	store = positions_open(topic, group, true);

	/* Moving back needs the stronger lock, and two upgrades would deadlock. */
	if (positions_are_past(store, partition, offset))
	{
		positions_close(store);
		group_unlock(topic, name, ShareLock);
		group = group_open(topic, name, ExclusiveLock);
		store = positions_open(topic, group, true);
	}
	member_list_refuse_external(topic, group, member_list_read(group));
	positions_set_offset(store, topic, partition, offset, NULL, true);
	positions_close(store);
	PG_RETURN_VOID();
}
