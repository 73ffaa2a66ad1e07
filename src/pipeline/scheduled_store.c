/*
 * scheduled_store.c
 *	  The table of records that wait for their time.
 *
 * An id belongs to the transaction that has inserted or deleted its newest row.  The
 * id's lock covers only the step from finding that row to changing it, so one
 * transaction can hold any number of ids.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "common/pg_prng.h"
#include "mb/pg_wchar.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "pipeline/scheduled_store.h"
#include "store/dispatcher_request.h"
#include "store/maintenance_request.h"
#include "write/validate.h"

enum
{
	SCHEDULED_TOPIC_ID,
	SCHEDULED_DUE_AT,
	SCHEDULED_DELIVER_AT,
	SCHEDULED_SEQUENCE,
	SCHEDULED_ID_HASH,
	SCHEDULED_ID
};

static const CatalogColumn scheduled_columns[] = {
	{"topic_id", INT4OID}, {"due_at", TIMESTAMPTZOID}, {"deliver_at", TIMESTAMPTZOID},
	{"sequence", INT8OID}, {"id_hash", INT4OID},	   {"id", TEXTOID},
	{"key", BYTEAOID},	   {"value", BYTEAOID},		   {"headers", BYTEAOID},
};

static CatalogTable scheduled_table = CATALOG_TABLE("scheduled", scheduled_columns);

DueKey
scheduled_key(const RecordRows *rows)
{
	return (DueKey){DatumGetTimestampTz(rows->values[SCHEDULED_DUE_AT]),
					DatumGetTimestampTz(rows->values[SCHEDULED_DELIVER_AT]),
					DatumGetInt64(rows->values[SCHEDULED_SEQUENCE])};
}

char *
scheduled_id(const RecordRows *rows)
{
	return TextDatumGetCString(rows->values[SCHEDULED_ID]);
}

/* It is stored, so it must be the same on any machine and in any encoding. */
static int32
hash_id(const char *id)
{
	Bytes bytes = GetDatabaseEncoding() == PG_SQL_ASCII ? (Bytes){id, (int32) strlen(id)}
														: bytes_from_string(id, (int) strlen(id));

	return murmur2(bytes.data, bytes.len);
}

typedef enum IdState
{
	ID_FREE,
	ID_WAITING, /* its row is the current one */
	ID_BUSY
} IdState;

/*
 * An id's newest row that was not rolled back decides, as all older ones are deleted.
 * So an id that is replaced again and again does not slow down beside an old snapshot.
 */
static IdState
find_id(RecordRows *rows, const char *id, TransactionId *busy, int64 *newest)
{
	while (rows_next(rows, BackwardScanDirection))
	{
		BufferHeapTupleTableSlot *row = (BufferHeapTupleTableSlot *) rows->row;
		SnapshotData			  dirty;
		bool					  exists;
		bool					  rolled_back;

		*newest = Max(*newest, scheduled_key(rows).sequence);
		if (strcmp(scheduled_id(rows), id) != 0)
			continue;
		InitDirtySnapshot(dirty);
		LockBuffer(row->buffer, BUFFER_LOCK_SHARE);
		exists = table_tuple_satisfies_snapshot(rows->table.heap, rows->row, &dirty);
		rolled_back = HeapTupleHeaderXminInvalid(row->base.tuple->t_data);
		LockBuffer(row->buffer, BUFFER_LOCK_UNLOCK);
		if (rolled_back)
			continue;
		if (!exists)
			return ID_FREE;
		*busy = TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
		return TransactionIdIsValid(*busy) ? ID_BUSY : ID_WAITING;
	}
	return ID_FREE;
}

/* Opens the table, locks the id and deletes its row.  Returns whether it had one. */
static bool
take_id(RecordRows *rows, const Topic *topic, const char *id, int32 hash, int64 *newest)
{
	for (;;)
	{
		TransactionId busy = InvalidTransactionId;
		ScanKeyData	  keys[2];
		Relation	  index;
		IdState		  state;

		rows_open(rows, &scheduled_table, RowExclusiveLock);
		index = index_open(catalog_storage_relid("scheduled_id"), RowExclusiveLock);
		indexed_scan_key(&keys[0], 1, INT4OID, BTEqualStrategyNumber, Int32GetDatum(topic->id));
		indexed_scan_key(&keys[1], 2, INT4OID, BTEqualStrategyNumber, Int32GetDatum(hash));
		object_lock(LOCK_SCHEDULED_ID, topic->id, hash, ExclusiveLock, true);
		rows_scan(rows, index, SnapshotAny, keys, lengthof(keys));
		state = find_id(rows, id, &busy, newest);

		/* Delivery takes no lock on the id, and may have got there first. */
		if (state == ID_WAITING && !rows_delete(rows, false))
			state = ID_BUSY;
		rows_end_scan(rows);
		index_close(index, NoLock);
		if (state == ID_WAITING)
			maintenance_note_version();
		if (state != ID_BUSY)
			return state == ID_WAITING;

		object_unlock(LOCK_SCHEDULED_ID, topic->id, hash, ExclusiveLock);
		rows_close(rows);
		if (TransactionIdIsValid(busy))
			XactLockTableWait(busy, NULL, NULL, XLTW_None);
	}
}

const char *
scheduled_add(const Topic *topic, const char *id, TimestampTz deliver_at, const Record *record)
{
	/* A row in the past would send the cursor back over all that has been delivered since. */
	TimestampTz called_at =
		Max(GetCurrentStatementStartTimestamp(), GetCurrentTransactionStartTimestamp());
	DueKey	   key = {Max(deliver_at, called_at), deliver_at};
	bool	   is_named = id != NULL;
	int32	   hash;
	RecordRows rows;

	if (is_named)
	{
		hash = hash_id(id);
		take_id(&rows, topic, id, hash, &key.sequence);
		key.sequence = due_next_sequence(key.sequence);
	}
	else
	{
		key.sequence = due_next_sequence(0);
		id = psprintf("%014llx-%016llx", (unsigned long long) key.sequence,
					  (unsigned long long) pg_prng_uint64(&pg_global_prng_state));
		hash = hash_id(id);
		rows_open(&rows, &scheduled_table, RowExclusiveLock);
	}

	rows.values[SCHEDULED_TOPIC_ID] = Int32GetDatum(topic->id);
	rows.values[SCHEDULED_DUE_AT] = TimestampTzGetDatum(key.due_at);
	rows.values[SCHEDULED_DELIVER_AT] = TimestampTzGetDatum(key.deliver_at);
	rows.values[SCHEDULED_SEQUENCE] = Int64GetDatum(key.sequence);
	rows.values[SCHEDULED_ID_HASH] = Int32GetDatum(hash);
	rows.values[SCHEDULED_ID] = CStringGetTextDatum(id);
	rows_insert(&rows, record);
	rows_close(&rows);
	if (is_named)
		object_unlock(LOCK_SCHEDULED_ID, topic->id, hash, ExclusiveLock);

	due_cursor_lower(topic, &key);
	dispatcher_request_at_commit(key.due_at);
	return id;
}

bool
scheduled_remove(const Topic *topic, const char *id)
{
	int32	   hash = hash_id(id);
	int64	   newest = 0;
	RecordRows rows;
	bool	   found = take_id(&rows, topic, id, hash, &newest);

	rows_close(&rows);
	object_unlock(LOCK_SCHEDULED_ID, topic->id, hash, ExclusiveLock);
	return found;
}

void
scheduled_erase(const Topic *topic, Bytes key)
{
	object_lock(LOCK_DELIVERY, topic->id, 0, ExclusiveLock, true);
	rows_delete_key(&scheduled_table, topic->id, key);
}

void
scheduled_scan_begin(ScheduledScan *scan, const Topic *topic, LOCKMODE mode, Snapshot snapshot,
					 const DueKey *from)
{
	int64		bounds[] = {from->due_at, from->deliver_at, from->sequence};
	ScanKeyData keys[2] = {0};

	/* This is the row comparison (due_at, deliver_at, sequence) >= from, as access/skey.h has it. */
	for (int i = 0; i < 3; i++)
		ScanKeyEntryInitialize(&scan->bound[i], SK_ROW_MEMBER | (i == 2 ? SK_ROW_END : 0),
							   (AttrNumber) (i + 2), BTGreaterEqualStrategyNumber, InvalidOid,
							   InvalidOid, i == 2 ? F_BTINT8CMP : F_TIMESTAMPTZ_CMP,
							   Int64GetDatum(bounds[i]));
	indexed_scan_key(&keys[0], 1, INT4OID, BTEqualStrategyNumber, Int32GetDatum(topic->id));
	keys[1].sk_flags = SK_ROW_HEADER;
	keys[1].sk_attno = 2;
	keys[1].sk_strategy = BTGreaterEqualStrategyNumber;
	keys[1].sk_argument = PointerGetDatum(scan->bound);

	rows_open(&scan->rows, &scheduled_table, mode);
	rows_scan(&scan->rows, scan->rows.table.index, snapshot, keys, lengthof(keys));
}

void
scheduled_check_types(const Topic *topic, Oid key_type, Oid value_type)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics types", ALLOCSET_DEFAULT_SIZES);
	ScheduledScan scan;

	scheduled_scan_begin(&scan, topic, AccessShareLock, SnapshotSelf, &FIRST_DUE_KEY);
	while (rows_next(&scan.rows, ForwardScanDirection))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		Record		  record;
		const char	 *bad_key;
		const char	 *bad_value;

		rows_record(&scan.rows, &record, false);
		bad_key = check_type(record.key, key_type);
		bad_value = check_type(record.value, value_type);
		if (bad_key != NULL || bad_value != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("the %s of scheduled record \"%s\" of topic \"%s\" is not of type %s",
							bad_key != NULL ? "key" : "value", scheduled_id(&scan.rows),
							topic->name, format_type_be(bad_key != NULL ? key_type : value_type)),
					 errdetail("The reason is that %s.", bad_key != NULL ? bad_key : bad_value),
					 errhint("Replace it with topics.schedule(), or withdraw it with "
							 "topics.unschedule().")));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	rows_close(&scan.rows);
	MemoryContextDelete(scratch);
}

void
scheduled_were_loaded(const Topic *topic)
{
	if (catalog_execute("SELECT FROM topics_data.scheduled WHERE topic_id = $1 LIMIT 1",
						INT4_ARG(topic->id)) == 0)
		return;
	due_cursor_lower(topic, &FIRST_DUE_KEY);
	dispatcher_request_at_commit(GetCurrentTimestamp());
}

/* One row of each topic is read.  It is the last, as the dead ones are mostly the first. */
List *
scheduled_topic_ids(void)
{
	List	  *ids = NIL;
	RecordRows rows;

	rows_open(&rows, &scheduled_table, AccessShareLock);
	for (int32 below = PG_INT32_MAX;;)
	{
		ScanKeyData key;

		ScanKeyInit(&key, 1, BTLessStrategyNumber, F_INT4LT, Int32GetDatum(below));
		rows_scan(&rows, rows.table.index, SnapshotAny, &key, 1);
		if (!rows_next(&rows, BackwardScanDirection))
			break;
		below = DatumGetInt32(rows.values[SCHEDULED_TOPIC_ID]);
		ids = lappend_int(ids, below);
	}
	rows_close(&rows);
	return ids;
}
