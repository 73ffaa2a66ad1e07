/*
 * delivery.c
 *	  Moving the scheduled records that are due into their topics.
 *
 * One transaction deletes the rows and produces the records.  The cursor moves only over
 * rows that are dead already, so it stays right if that transaction fails; the next
 * batch takes it over this one's rows.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "batch/headers.h"
#include "meta/placement.h"
#include "pipeline/delivery.h"
#include "pipeline/scheduled_hold.h"
#include "pipeline/scheduled_store.h"
#include "store/maintenance_request.h"
#include "util/millis.h"
#include "util/transact.h"
#include "write/produce.h"
#include "write/record_check.h"

#define BATCH_RECORDS 2000
#define BATCH_BYTES	  (2 * 1024 * 1024)

/* Dead rows that are not due yet would be read again whenever an earlier record is scheduled. */
#define DEAD_ROWS_AHEAD 32

#define RETRY_AFTER_LOCK	(20 * USECS_PER_MSEC)
#define RETRY_AFTER_HOLD	USECS_PER_SEC
#define RETRY_AFTER_FAILURE (2 * USECS_PER_SEC)
#define RETRY_AFTER_DAMAGE	USECS_PER_MINUTE

/* One transaction's work on one topic. */
typedef struct Delivery
{
	int32		topic_id;
	bool		in_procedure;
	TimestampTz now;
	TimestampTz again_at;
	int			only_node; /* or NO_NODE */
	int			records;
	int64		bytes;

	Topic		  topic; /* with the limits lifted that have been checked before */
	Snapshot	  snapshot;
	DueCursor	  cursor;
	bool		  cursor_stays; /* a row behind us must be read again by the next batch */
	ScheduledScan scan;

	Bitmapset *nodes; /* that own partitions of a distributed topic; it outlasts the transaction */

	/* If the transaction fails while this is set, the row is to blame. */
	bool   reading;
	DueKey key;
} Delivery;

static void
call_again_at(Delivery *delivery, TimestampTz time)
{
	delivery->again_at = Min(delivery->again_at, time);
}

static bool
is_undecided(const Delivery *delivery, TransactionId xid)
{
	return XidInMVCCSnapshot(xid, delivery->snapshot) || TransactionIdIsCurrentTransactionId(xid);
}

/* Sends the cursor back to the rows that it has passed, if their wait is over. */
static void
return_to_passed_rows(Delivery *delivery)
{
	DueCursor *cursor = &delivery->cursor;
	int		   kept = 0;

	for (PassedRow *row = cursor->passed; row < cursor->passed + cursor->npassed; row++)
	{
		if (TransactionIdIsValid(row->xid) ? is_undecided(delivery, row->xid)
										   : row->retry_at > delivery->now)
			cursor->passed[kept++] = *row;
		else if (due_key_compare(&row->key, &cursor->next) < 0)
			cursor->next = row->key;
	}
	cursor->npassed = kept;
}

/* An open transaction has inserted or deleted the current row, which must hold up no other. */
static void
pass_undecided_row(Delivery *delivery, TransactionId xid)
{
	DueCursor *cursor = &delivery->cursor;

	for (PassedRow *row = cursor->passed; row < cursor->passed + cursor->npassed; row++)
	{
		if (row->xid != xid)
			continue;
		if (due_key_compare(&delivery->key, &row->key) < 0)
			row->key = delivery->key;
		return;
	}
	if (cursor->npassed < MAX_PASSED_ROWS)
		cursor->passed[cursor->npassed++] = (PassedRow){delivery->key, xid};
	else
		delivery->cursor_stays = true;
}

static bool
is_known_damaged(const Delivery *delivery)
{
	const DueCursor *cursor = &delivery->cursor;

	for (const PassedRow *row = cursor->passed; row < cursor->passed + cursor->npassed; row++)
	{
		if (row->retry_at != 0 && due_key_compare(&row->key, &delivery->key) == 0)
			return true;
	}
	return false;
}

/*
 * One snapshot judges all rows.  Otherwise a transaction that committed during the
 * scan could have its later records delivered before its earlier ones.
 */
static bool
row_is_visible(const Delivery *delivery, TransactionId *changed_by)
{
	const RecordRows		 *rows = &delivery->scan.rows;
	BufferHeapTupleTableSlot *row = (BufferHeapTupleTableSlot *) rows->row;
	HeapTupleHeader			  header = row->base.tuple->t_data;
	bool					  visible;

	LockBuffer(row->buffer, BUFFER_LOCK_SHARE);
	visible = table_tuple_satisfies_snapshot(rows->table.heap, rows->row, delivery->snapshot);
	*changed_by = visible ? HeapTupleHeaderGetRawXmax(header) : HeapTupleHeaderGetXmin(header);
	LockBuffer(row->buffer, BUFFER_LOCK_UNLOCK);
	return visible;
}

/* set_types keeps records of other types out, so only a row that was changed by hand has one. */
static bool
read_record(Delivery *delivery, Record *record)
{
	const RecordRows *rows = &delivery->scan.rows;
	const char		 *reason;

	delivery->reading = true;
	rows_record(rows, record, false);
	delivery->reading = false;
	if (record_check(&delivery->topic, record, BYTEAOID, BYTEAOID, &reason) == RECORD_OK &&
		(reason = headers_check(record->headers)) == NULL)
		return true;
	ereport(topic_allows(&delivery->topic, GetUserId(), TOPIC_READ) ? WARNING : LOG_SERVER_ONLY,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("cannot deliver scheduled record \"%s\" of topic \"%s\"", scheduled_id(rows),
					delivery->topic.name),
			 errdetail("The reason is that %s.", reason != NULL ? reason : "it is too large"),
			 errhint("It stays in topics.scheduled until you replace or unschedule it.")));
	return false;
}

static void
deliver_row(Delivery *delivery)
{
	const Topic	 *topic = &delivery->topic;
	TransactionId deleter;
	Record		  record;

	if (is_known_damaged(delivery) || !read_record(delivery, &record))
		return;
	if (delivery->only_node != NO_NODE &&
		(bytes_is_null(record.key) ||
		 topic->layout.owners[record_key_partition(topic, &record)] != delivery->only_node))
	{
		delivery->cursor_stays = true;
		return;
	}
	if (!rows_delete(&delivery->scan.rows, false))
	{
		row_is_visible(delivery, &deleter);
		pass_undecided_row(delivery, deleter);
		return;
	}

	/* A timestamp has only milliseconds, and must not look early for that. */
	record.timestamp =
		timestamp_to_millis(Max(delivery->now, delivery->key.due_at + USECS_PER_MSEC - 1));
	produce_record(topic, &record, topic->key_type, topic->value_type, ANY_PARTITION);
	maintenance_note_version();
	delivery->records++;
	delivery->bytes += record_content_bytes(&record);
	delivery->cursor_stays = true;
}

static void
deliver_rows(Delivery *delivery)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics delivery", ALLOCSET_DEFAULT_SIZES);
	RecordRows *rows = &delivery->scan.rows;
	int			dead_ahead = 0;

	while (rows_next(rows, ForwardScanDirection))
	{
		TransactionId xid;
		bool		  visible = row_is_visible(delivery, &xid);
		bool		  dead = !visible && !is_undecided(delivery, xid);

		delivery->key = scheduled_key(rows);
		if (!delivery->cursor_stays)
			delivery->cursor.next = delivery->key;
		if (delivery->records == BATCH_RECORDS || delivery->bytes >= BATCH_BYTES ||
			(delivery->key.due_at > delivery->now && (!dead || ++dead_ahead > DEAD_ROWS_AHEAD)))
		{
			call_again_at(delivery, delivery->key.due_at);
			break;
		}

		if (visible)
		{
			MemoryContext caller = MemoryContextSwitchTo(scratch);

			deliver_row(delivery);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(scratch);
		}
		else if (!dead)
			pass_undecided_row(delivery, xid);
		if (!delivery->cursor_stays)
			delivery->cursor.next.sequence++;
	}
}

/* Nobody tells us of a rollback, or of the commit of a prepared transaction. */
static void
plan_return(Delivery *delivery)
{
	const DueCursor *cursor = &delivery->cursor;

	for (const PassedRow *row = cursor->passed; row < cursor->passed + cursor->npassed; row++)
	{
		int64 waited = delivery->now - row->key.due_at;

		call_again_at(delivery,
					  row->retry_at != 0
						  ? row->retry_at
						  : delivery->now + Min(RETRY_AFTER_LOCK + waited / 8, USECS_PER_SEC));
	}
}

static bool
lock_topic(Delivery *delivery)
{
	Topic *topic = topic_find_by_id(delivery->topic_id);

	if (topic == NULL)
		return false;
	topic = topic_lock(topic, RowExclusiveLock, false);
	if (topic == NULL ||
		!object_lock(LOCK_DELIVERY, topic->id, 0, ExclusiveLock, delivery->in_procedure))
	{
		call_again_at(delivery, delivery->now + RETRY_AFTER_LOCK);
		return false;
	}

	if (topic_is_distributed(topic))
	{
		topic = placement_lock(topic, ShareLock);
		for (int p = 0; p < topic->layout.partitions; p++)
			delivery->nodes = bms_add_member(delivery->nodes, (int) topic->layout.owners[p]);
	}

	/* The topic accepted each record when it was scheduled, as it did those that are in its log. */
	delivery->topic = *topic;
	delivery->topic.config.max_record_bytes = MAX_RECORD_BYTES;
	delivery->topic.config.cleanup &= ~CLEANUP_COMPACT;
	return true;
}

static bool
deliver_batch(void *argument)
{
	Delivery	 *delivery = argument;
	bool		  locked = lock_topic(delivery);
	MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);

	if (locked)
	{
		PushActiveSnapshot(GetLatestSnapshot());
		delivery->snapshot = GetActiveSnapshot();
		if (hold_is_in_force(&delivery->topic, delivery->snapshot))
			call_again_at(delivery, delivery->now + RETRY_AFTER_HOLD);
		else
		{
			delivery->cursor = due_cursor_read(&delivery->topic);
			return_to_passed_rows(delivery);
			scheduled_scan_begin(&delivery->scan, &delivery->topic, RowExclusiveLock, SnapshotAny,
								 &delivery->cursor.next);
			deliver_rows(delivery);
			rows_close(&delivery->scan.rows);
			plan_return(delivery);
			due_cursor_save(&delivery->topic, &delivery->cursor);
		}
		PopActiveSnapshot();
	}
	MemoryContextSwitchTo(caller);
	return true;
}

/* Returns whether the transaction committed. */
static bool
run_transaction(TransactionBody body, void *argument, bool in_procedure)
{
	ErrorData *error =
		in_procedure ? try_spi_transaction(body, argument) : try_transaction(body, argument);

	if (error == NULL)
		return true;
	if (in_procedure && error_class(error) == ERROR_CLASS_CANCEL)
		ReThrowError(error);
	if (!error_is_retryable(error))
		ereport(WARNING, (errcode(error->sqlerrcode),
						  errmsg("could not deliver scheduled records: %s", error->message),
						  errhint("They stay in topics.scheduled, and are tried again.")));
	return false;
}

/* A node that is down must hold up only its own partitions, so each is tried alone. */
static void
deliver_node_by_node(const Delivery *failed)
{
	for (int node = -1; (node = bms_next_member(failed->nodes, node)) >= 0;)
	{
		Delivery delivery;

		do
			delivery =
				(Delivery){failed->topic_id, failed->in_procedure, failed->now, DT_NOEND, node};
		while (run_transaction(deliver_batch, &delivery, failed->in_procedure) &&
			   delivery.records > 0);
	}
}

static TimestampTz
deliver_topic(int32 topic_id, bool in_procedure)
{
	TimestampTz now = GetCurrentTimestamp();

	for (;;)
	{
		Delivery   delivery = {topic_id, in_procedure, now, DT_NOEND, NO_NODE};
		DueCursor *cursor = &delivery.cursor;

		if (!run_transaction(deliver_batch, &delivery, in_procedure))
		{
			if (!delivery.reading)
				deliver_node_by_node(&delivery);
			if (!delivery.reading || cursor->npassed == MAX_PASSED_ROWS)
				return now + RETRY_AFTER_FAILURE;
			cursor->passed[cursor->npassed++] =
				(PassedRow){delivery.key, InvalidTransactionId, now + RETRY_AFTER_DAMAGE};
			due_cursor_save(&delivery.topic, cursor);
			delivery.again_at = now;
		}
		if (!in_procedure || delivery.again_at > now)
			return delivery.again_at;
	}
}

static bool
list_topics(void *ids)
{
	*(List **) ids = scheduled_topic_ids();
	return true;
}

TimestampTz
deliver_due_records(int32 only_topic_id, bool in_procedure)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics due", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	TimestampTz	  again_at = DT_NOEND;
	List		 *ids = NIL;
	ListCell	 *cell;

	if (!run_transaction(list_topics, &ids, in_procedure))
		again_at = GetCurrentTimestamp() + RETRY_AFTER_FAILURE;
	foreach (cell, ids)
	{
		TimestampTz time;

		if (only_topic_id != 0 && lfirst_int(cell) != only_topic_id)
			continue;
		time = deliver_topic(lfirst_int(cell), in_procedure);
		again_at = Min(again_at, time);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return again_at;
}
