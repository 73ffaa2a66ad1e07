/*
 * ack.c
 *	  Settling single records: ack, ack_all, nack and skip.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/args.h"
#include "catalog/errcodes.h"
#include "group/dead_letter.h"
#include "group/lanes.h"
#include "group/receipt.h"

#define MAX_REASON_BYTES 4096

/* The group that a receipt names, open and locked. */
typedef struct Issuer
{
	Topic		  *topic;
	ConsumerGroup *group;
	const Roster  *roster;
} Issuer;

/* Receipts of one lane and lease that adjoin. */
typedef struct Run
{
	Issuer *issuer;
	Receipt receipt; /* the last of them */
	int64	from;
} Run;

static void invalid_receipt(void) __attribute__((noreturn));

static void
invalid_receipt(void)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid receipt"),
					errdetail("No group of this database gave it out, or that group is gone."),
					errhint("Pass the receipt column of topics.poll() unchanged.")));
}

static Issuer *
open_issuer(int32 group_id)
{
	ConsumerGroup *group = group_find_by_id(group_id);
	Topic		  *topic = group != NULL ? topic_find_by_id(group->topic_id) : NULL;
	Issuer		  *issuer = palloc(sizeof(Issuer));

	if (topic == NULL)
		invalid_receipt();
	issuer->topic = topic_open(topic->name, TOPIC_READ);
	issuer->group = group_try_open(issuer->topic, group->name, ShareLock);
	if (issuer->group == NULL || issuer->group->id != group_id)
		invalid_receipt();
	issuer->roster = roster_read(issuer->group);
	return issuer;
}

/* "issuers" collects the groups met so far. */
static Run
read_receipt(Datum value, List **issuers)
{
	text	 *string = DatumGetTextPP(value);
	Run		  run = {0};
	ListCell *cell;

	if (!receipt_parse(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string), &run.receipt))
		invalid_receipt();
	foreach (cell, *issuers)
	{
		if (((Issuer *) lfirst(cell))->group->id == run.receipt.group_id)
			run.issuer = lfirst(cell);
	}
	if (run.issuer == NULL)
	{
		run.issuer = open_issuer(run.receipt.group_id);
		*issuers = lappend(*issuers, run.issuer);
	}
	if (!receipt_is_genuine(&run.receipt, run.issuer->group->secret))
		invalid_receipt();
	run.from = run.receipt.offset - run.receipt.gap;
	return run;
}

static void
fenced(const Run *run)
{
	ereport(ERROR,
			(errcode(ERRCODE_TOPICS_FENCED),
			 errmsg("the receipt for offset " INT64_FORMAT
					" in partition %d of topic \"%s\" is no longer valid",
					run->receipt.offset, run->receipt.partition, run->issuer->topic->name),
			 errdetail("Its lane has passed to another member of group \"%s\", or has been moved.",
					   run->issuer->group->name),
			 errhint("Drop the records in hand and poll again.")));
}

static CursorStore *
lock_lane(const Run *run, Cursor *cursor)
{
	const Receipt *receipt = &run->receipt;
	const Issuer  *issuer = run->issuer;
	CursorStore	  *store = cursors_open(issuer->topic, issuer->group, true);

	if (receipt->lane >= issuer->group->lanes ||
		roster_owner(issuer->roster, receipt->partition * issuer->group->lanes + receipt->lane) !=
			receipt->member_id)
		fenced(run);
	cursor_lock(store, receipt->partition, receipt->lane, true, cursor);
	return store;
}

static void
check_lease(const Run *run, const Cursor *cursor)
{
	if (cursor->lease != run->receipt.lease || cursor->member_id != run->receipt.member_id)
		fenced(run);
}

static void
write_served(CursorStore *store, Cursor *cursor)
{
	cursor->served_at = Max(GetCurrentTimestamp(), cursor->served_at);
	cursor_write(store, cursor);
	cursors_close(store);
}

static int
compare_lanes(const void *a, const void *b)
{
	const Receipt *left = &((const Run *) a)->receipt;
	const Receipt *right = &((const Run *) b)->receipt;

	if (left->group_id != right->group_id)
		return left->group_id < right->group_id ? -1 : 1;
	if (left->partition != right->partition)
		return left->partition - right->partition;
	return left->lane - right->lane;
}

/* Lanes are taken in order, so that two calls cannot deadlock. */
static void
acknowledge(Run *runs, int count)
{
	qsort(runs, count, sizeof(Run), compare_lanes);
	for (int i = 0; i < count;)
	{
		Run			*first = &runs[i];
		Cursor		 cursor;
		CursorStore *store = lock_lane(first, &cursor);

		for (; i < count && compare_lanes(first, &runs[i]) == 0; i++)
		{
			check_lease(&runs[i], &cursor);
			ranges_add(&cursor.done, (DoneRange){store->group->lanes, cursor.lane, runs[i].from,
												 runs[i].receipt.offset + 1});
		}
		cursor_advance(store, &cursor, cursor.next_offset);
		write_served(store, &cursor);
	}
}

PG_FUNCTION_INFO_V1(topics_ack);
Datum
topics_ack(PG_FUNCTION_ARGS)
{
	List *issuers = NIL;
	Run	  run;

	prevent_if_read_only("topics.ack()");
	run = read_receipt(required_arg(fcinfo, 0, "receipt"), &issuers);
	acknowledge(&run, 1);
	PG_RETURN_VOID();
}

static bool
continues(const Run *last, const Run *next)
{
	return compare_lanes(last, next) == 0 && last->receipt.lease == next->receipt.lease &&
		   last->receipt.member_id == next->receipt.member_id &&
		   last->receipt.offset + 1 == next->from;
}

/* A null array is what array_agg makes of an empty poll. */
PG_FUNCTION_INFO_V1(topics_ack_all);
Datum
topics_ack_all(PG_FUNCTION_ARGS)
{
	List		 *issuers = NIL;
	int			  count = 0;
	int			  capacity = 16;
	Run			 *runs = palloc(sizeof(Run) * capacity);
	ArrayIterator receipts;
	Datum		  value;
	bool		  isnull;

	prevent_if_read_only("topics.ack_all()");
	if (PG_ARGISNULL(0))
		PG_RETURN_VOID();

	receipts = array_create_iterator(PG_GETARG_ARRAYTYPE_P(0), 0, NULL);
	while (array_iterate(receipts, &value, &isnull))
	{
		Run run;

		CHECK_FOR_INTERRUPTS();
		if (isnull)
			invalid_receipt();
		run = read_receipt(value, &issuers);
		if (count > 0 && continues(&runs[count - 1], &run))
		{
			runs[count - 1].receipt = run.receipt;
			continue;
		}
		if (count == capacity)
		{
			capacity *= 2;
			runs = repalloc(runs, sizeof(Run) * capacity);
		}
		runs[count++] = run;
	}
	acknowledge(runs, count);
	PG_RETURN_VOID();
}

typedef struct FoundRecord
{
	Snapshot snapshot;
	Reader	*reader;
	Record	 record;
} FoundRecord;

static bool
find_record(FoundRecord *found, const Topic *topic, int partition, int64 offset)
{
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
give_up(CursorStore *store, Cursor *cursor, const Run *run, int attempts, const char *reason)
{
	FoundRecord found;

	if (find_record(&found, run->issuer->topic, cursor->partition, run->receipt.offset))
		dead_letter_send(run->issuer->topic, store->group, cursor->partition, &found.record,
						 attempts, reason);
	release_record(&found);
	cursor_mark_done(store, cursor, run->from, run->receipt.offset + 1);
}

PG_FUNCTION_INFO_V1(topics_nack);
Datum
topics_nack(PG_FUNCTION_ARGS)
{
	int64  delay = interval_to_usecs(DatumGetIntervalP(required_arg(fcinfo, 1, "retry_after")));
	char  *reason = reason_arg(fcinfo, 2);
	List  *issuers = NIL;
	Run	   run;
	int64  offset;
	int	   attempts;
	Cursor cursor;
	CursorStore *store;

	prevent_if_read_only("topics.nack()");
	if (delay < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("retry_after must not be negative"),
						errhint("Give a delay such as '30s', or leave it out to retry at once.")));
	run = read_receipt(required_arg(fcinfo, 0, "receipt"), &issuers);
	offset = run.receipt.offset;
	store = lock_lane(&run, &cursor);
	check_lease(&run, &cursor);

	/* As when the call is repeated after its reply was lost. */
	if (cursor_is_done(store, &cursor, offset))
	{
		cursor_unlock(store, &cursor);
		cursors_close(store);
		PG_RETURN_VOID();
	}

	attempts = Max(run.receipt.attempt, cursor.suspect_offset == offset ? cursor.attempts : 0);
	if (store->group->config.dead_letter_topic != NULL &&
		attempts >= store->group->config.max_attempts)
		give_up(store, &cursor, &run, attempts, reason);
	else if (cursor.retry_at == 0 || offset <= cursor.suspect_offset)
	{
		cursor.suspect_offset = offset;
		cursor.attempts = attempts;
		cursor.last_error = reason;
		cursor.retry_at = GetCurrentTimestamp() + delay;
	}

	/* A worker stops at a failure, so what came after has not been tried. */
	cursor.delivered_to = Min(cursor.delivered_to, offset + 1);
	write_served(store, &cursor);
	wakeup_at_end(run.issuer->topic->id);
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
	CursorStore	  *store;
	FoundRecord	   found;
	Cursor		   cursor;

	prevent_if_read_only("topics.skip()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	topic_check_partition(topic, partition, topic->layout.width);
	group = group_open(topic, name, ShareLock);
	roster_check_no_kafka(topic, group, roster_read(group));
	if (!find_record(&found, topic, partition, offset))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("topic \"%s\" has no record at offset " INT64_FORMAT " in partition %d",
						topic->name, offset, partition),
				 errhint("topics.lanes shows the record that each lane is at.")));

	store = cursors_open(topic, group, true);
	cursor_lock(store, partition, record_lane(&found.record, group->lanes), true, &cursor);
	if (!lane_wants(&cursor, group->lanes, &found.record))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("group \"%s\" is already done with offset " INT64_FORMAT " in partition %d",
						group->name, offset, partition),
				 errhint("topics.lanes shows the record that each lane is at.")));
	if (group->config.dead_letter_topic != NULL)
		dead_letter_send(topic, group, partition, &found.record,
						 cursor.suspect_offset == offset ? cursor.attempts : 0, "skipped");
	release_record(&found);
	cursor_mark_done(store, &cursor, offset, offset + 1);
	write_served(store, &cursor);
	wakeup_at_end(topic->id);
	PG_RETURN_VOID();
}
