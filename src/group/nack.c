/*
 * nack.c
 *	  Records that fail: nack and skip.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "group/dead_letter.h"
#include "group/forget_erased.h"
#include "group/fence.h"
#include "group/lane_scan.h"
#include "group/redriven_store.h"
#include "meta/placement.h"
#include "util/args.h"

#define MAX_REASON_BYTES 4096

typedef struct FoundRecord
{
	Snapshot snapshot;
	Reader	*reader;
	Record	 record;
} FoundRecord;

static bool
find_record(FoundRecord *found, const Topic *topic, const ConsumerGroup *group, int partition,
			int64 offset)
{
	*found = (FoundRecord){0};
	if (partition != real_partition(partition))
		return redriven_find(group, real_partition(partition), ANY_LANE, offset, &found->record) &&
			   found->record.offset == offset;
	found->snapshot = register_latest_snapshot();
	found->reader = reader_open(topic, found->snapshot);
	if (offset < 0 || offset == END_OF_LOG)
		return false;
	reader_seek(found->reader, partition, offset, offset + 1);
	return reader_next(found->reader, &found->record);
}

static void
release_record(FoundRecord *found)
{
	if (found->reader == NULL)
		return;
	reader_close(found->reader);
	UnregisterSnapshot(found->snapshot);
}

static char *
reason_arg(FunctionCallInfo fcinfo, int n)
{
	text *reason;

	if (PG_ARGISNULL(n))
		return NULL;
	reason = PG_GETARG_TEXT_PP(n);
	return pnstrdup(
		VARDATA_ANY(reason),
		pg_mbcliplen(VARDATA_ANY(reason), (int) VARSIZE_ANY_EXHDR(reason), MAX_REASON_BYTES));
}

/* Retention or compaction may have removed the record since it was delivered. */
static void
give_up(PositionStore *store, LanePosition *position, const ReceiptRange *range, int attempts,
		const char *reason)
{
	FoundRecord found;

	if (find_record(&found, range->source->topic, store->group, position->partition,
					range->receipt.offset))
		dead_letter_send(range->source->topic, store->group, position, &found.record, attempts,
						 reason);
	release_record(&found);
	position_mark_done(store, position, range->from, range->receipt.offset + 1);
}

/* Its lane must not wait for such a record, nor keep a reason that may quote it. */
static bool
was_erased(const PositionStore *store, const LanePosition *position, const ReceiptRange *range)
{
	FoundRecord found;
	bool		exists;

	if (topic_latest(range->source->topic)->layout.erasures == 0)
		return false;
	exists = find_record(&found, range->source->topic, store->group, position->partition,
						 range->receipt.offset);
	release_record(&found);
	return !exists;
}

/*
 * The first of the lane's nacked records becomes its suspect, and the lane waits
 * for that one.  The others keep their own delays.
 */
static void
schedule_retry(LanePosition *position, int64 offset, int attempts, int64 delay, char *reason)
{
	TimestampTz now = GetCurrentTimestamp();

	delays_remove(&position->delays, offset);
	if (position->retry_at != 0 && offset > position->suspect_offset)
	{
		if (delay > 0)
			delays_add(&position->delays, offset, now + delay, reason);
		return;
	}
	if (position->retry_at > now && offset < position->suspect_offset)
		delays_add(&position->delays, position->suspect_offset, position->retry_at,
				   position->last_error);
	position->suspect_offset = offset;
	position->attempts = attempts;
	position->last_error = reason;
	position->retry_at = now + delay;
	position->last_attempt_at = 0;
}

PG_FUNCTION_INFO_V1(topics_nack);
Datum
topics_nack(PG_FUNCTION_ARGS)
{
	int64 delay = interval_to_usecs(DatumGetIntervalP(required_arg(fcinfo, 1, "retry_after")));
	char *reason = reason_arg(fcinfo, 2);
	List *sources = NIL;
	ReceiptRange   range;
	int64		   offset;
	int			   attempts;
	LanePosition   position;
	PositionStore *store;

	prevent_if_read_only("topics.nack()");
	if (delay < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("retry_after must not be negative"),
						errhint("Give a delay such as '30s', or leave it out to retry at once.")));
	range = receipt_open(required_arg(fcinfo, 0, "receipt"), &sources);
	offset = range.receipt.offset;
	store = receipt_lock_lane(&range, &position);
	receipt_check_lease(&range, &position);

	/* The record may be done already, as when a call is repeated after its reply was lost. */
	if (position_is_done(store, &position, offset) ||
		done_store_covers(&position.done_rows, offset))
	{
		position_unlock(store, &position);
		positions_close(store);
		PG_RETURN_VOID();
	}

	attempts =
		Max(range.receipt.attempt, position.suspect_offset == offset ? position.attempts : 0);
	if (reason != NULL && !erasure_try_keep_out(range.source->topic))
		reason = REASON_WITHHELD;
	if (was_erased(store, &position, &range))
		position_mark_done(store, &position, range.from, offset + 1);
	else if (store->group->config.dead_letter_topic != NULL &&
			 attempts >= store->group->config.max_attempts &&
			 dead_letter_is_possible(store->group, &position, &reason))
		give_up(store, &position, &range, attempts, reason);
	else
		schedule_retry(&position, offset, attempts, delay, reason);

	/* A worker may stop at a failure, so the records behind it have not had their attempt. */
	if (position.untried_from == 0 || position.untried_from > offset + 1)
		position.untried_from = offset + 1;
	position_write_served(store, &position);
	positions_close(store);
	wakeup_at_end(range.source->topic->id);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_skip);
Datum
topics_skip(PG_FUNCTION_ARGS)
{
	char		  *name = name_arg(fcinfo, 1, "group_name");
	int			   partition = DatumGetInt32(required_arg(fcinfo, 2, "partition"));
	int64		   offset = DatumGetInt64(required_arg(fcinfo, 3, "offset"));
	Topic		  *topic;
	ConsumerGroup *group;
	PositionStore *store;
	FoundRecord	   found;
	LanePosition   position;

	prevent_if_read_only("topics.skip()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	topic_check_partition(topic, partition, topic->layout.width);

	/* A node that took the call from us could not send the dead letter on to a third. */
	topic_check_owner(topic, partition);
	group = group_open(topic, name, ShareLock);
	topic_check_owner(topic_latest(topic), partition);
	member_list_refuse_external(topic, group, member_list_read(group));
	if (find_record(&found, topic, group, redriven_partition(partition), offset))
		partition = redriven_partition(partition);
	else if (!find_record(&found, topic, group, partition, offset))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("topic \"%s\" has no record at offset " INT64_FORMAT " in partition %d",
						topic->name, offset, partition),
				 errhint("topics.lanes shows the record that each lane is at.")));

	store = positions_open(topic, group, true);
	position_lock(store, partition, record_lane(&found.record, group->lanes), true, &position);
	if (!lane_wants(&position, group->lanes, &found.record))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("group \"%s\" is already done with offset " INT64_FORMAT " in partition %d",
						group->name, offset, real_partition(partition)),
				 errhint("topics.lanes shows the record that each lane is at.")));
	if (group->config.dead_letter_topic != NULL)
		dead_letter_send(topic, group, &position, &found.record,
						 position.suspect_offset == offset ? position.attempts : 0, "skipped");
	release_record(&found);
	position_mark_done(store, &position, offset, offset + 1);
	position_write_served(store, &position);
	positions_close(store);
	wakeup_at_end(topic->id);
	PG_RETURN_VOID();
}
