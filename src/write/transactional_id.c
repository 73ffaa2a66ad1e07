/*
 * transactional_id.c
 *	  The stored state of a Kafka producer's transactional id.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "meta/versions.h"
#include "store/maintenance_request.h"
#include "write/kafka_transaction.h"
#include "write/transactional_id.h"

/* Kafka's clients expect to get no higher one. */
#define LAST_EPOCH (PG_INT16_MAX - 1)

/* Each abort keeps a lock until the commit. */
#define MAX_ABORTS_PER_STEP 50

#define CONNECTION_NUMBERS ((int) (sizeof(UsedConnections) / sizeof(int64)))

enum
{
	COLUMN_NAME,
	COLUMN_VERSION,
	COLUMN_OWNER,
	COLUMN_PRODUCER_ID,
	COLUMN_EPOCH,
	COLUMN_LAST_PRODUCER_ID,
	COLUMN_LAST_EPOCH,
	COLUMN_STATE,
	COLUMN_TIMEOUT_MS,
	COLUMN_BEGAN,
	COLUMN_WRITTEN_AT,
	COLUMN_TIMELINE,
	COLUMN_CONNECTIONS,
	COLUMN_PARTITIONS,
	COLUMN_OFFSETS,
	COLUMN_COUNT
};

static const CatalogColumn id_columns[] = {
	[COLUMN_NAME] = {"name", TEXTOID},
	[COLUMN_VERSION] = {"version", INT8OID},
	[COLUMN_OWNER] = {"owner", REGROLEOID},
	[COLUMN_PRODUCER_ID] = {"producer_id", INT8OID},
	[COLUMN_EPOCH] = {"epoch", INT2OID},
	[COLUMN_LAST_PRODUCER_ID] = {"last_producer_id", INT8OID},
	[COLUMN_LAST_EPOCH] = {"last_epoch", INT2OID},
	[COLUMN_STATE] = {"state", INT2OID},
	[COLUMN_TIMEOUT_MS] = {"timeout_ms", INT4OID},
	[COLUMN_BEGAN] = {"began", TIMESTAMPTZOID},
	[COLUMN_WRITTEN_AT] = {"written_at", TIMESTAMPTZOID},
	[COLUMN_TIMELINE] = {"timeline", INT4OID},
	[COLUMN_CONNECTIONS] = {"connections", INT8ARRAYOID},
	[COLUMN_PARTITIONS] = {"partitions", INT8ARRAYOID},
	[COLUMN_OFFSETS] = {"offsets", BYTEAOID},
};

static CatalogTable id_table = CATALOG_TABLE("transactional_id", id_columns);

/* Random ids need no commit, and a failover cannot hand one out again. */
ProducerEpoch
new_producer(bool transactional)
{
	uint64 random;

	if (!pg_strong_random(&random, sizeof(random)))
		elog(ERROR, "could not generate a producer id");
	return (ProducerEpoch){(int64) (random >> 2) |
						   (transactional ? TRANSACTIONAL_PRODUCER_BIT : 0)};
}

bool
transactional_id_lock(const char *name)
{
	/* Named producers have their topic's id here, which is never 0. */
	return object_lock(LOCK_PRODUCER, 0, name_hash(name), ExclusiveLock, false);
}

static TransactionalId *
read_summary(const Datum *values)
{
	TransactionalId *id = palloc(sizeof(TransactionalId));

	*id = (TransactionalId){
		.name = TextDatumGetCString(values[COLUMN_NAME]),
		.version = DatumGetInt64(values[COLUMN_VERSION]),
		.owner = DatumGetObjectId(values[COLUMN_OWNER]),
		.current = {DatumGetInt64(values[COLUMN_PRODUCER_ID]), DatumGetInt16(values[COLUMN_EPOCH])},
		.last = {DatumGetInt64(values[COLUMN_LAST_PRODUCER_ID]),
				 DatumGetInt16(values[COLUMN_LAST_EPOCH])},
		.state = (KafkaTransactionState) DatumGetInt16(values[COLUMN_STATE]),
		.timeout_ms = DatumGetInt32(values[COLUMN_TIMEOUT_MS]),
		.began = DatumGetTimestampTz(values[COLUMN_BEGAN]),
		.timeline = DatumGetInt32(values[COLUMN_TIMELINE]),
	};
	return id;
}

TransactionalId *
transactional_id_read(const char *name)
{
	VersionStore	*store = versions_open(&id_table, AccessShareLock);
	TransactionalId *id = NULL;
	VersionInfo		 info;

	if (versions_find(store, &(Datum){CStringGetTextDatum(name)}, 0, &info))
	{
		Datum  partitions = PointerGetDatum(PG_DETOAST_DATUM(store->values[COLUMN_PARTITIONS]));
		bytea *offsets = DatumGetByteaPCopy(store->values[COLUMN_OFFSETS]);

		id = read_summary(store->values);
		memcpy(&id->connections,
			   int64_array_values(store->values[COLUMN_CONNECTIONS], CONNECTION_NUMBERS),
			   sizeof(UsedConnections));
		id->npartitions = array_count(partitions);
		id->partitions = int64_array_values(partitions, id->npartitions);
		id->offsets = (Bytes){VARDATA(offsets), (int32) (VARSIZE(offsets) - VARHDRSZ)};
	}
	versions_close(store);
	return id;
}

TransactionalId *
transactional_id_find(const char *name)
{
	MemoryContext	 previous = MemoryContextSwitchTo(CurTransactionContext);
	TransactionalId *id = transactional_id_read(name);

	MemoryContextSwitchTo(previous);
	return id;
}

/* One descent of the index for each id, so that its older versions cost nothing. */
TransactionalId *
transactional_id_before(const char *name)
{
	VersionStore	*store = versions_open(&id_table, AccessShareLock);
	TransactionalId *id = NULL;
	int				 nkeys = name != NULL;
	ScanKeyData		 key;

	if (name != NULL)
		ScanKeyInit(&key, 1, BTLessStrategyNumber, F_TEXT_LT, CStringGetTextDatum(name));
	store->row = indexed_slot(store->table);
	store->scan =
		index_beginscan_compat(store->table.heap, store->table.index, &store->dirty, nkeys);
	index_rescan(store->scan, &key, nkeys, NULL, 0);
	while (id == NULL && index_getnext_slot(store->scan, BackwardScanDirection, store->row))
	{
		if (TransactionIdIsValid(store->dirty.xmin))
			continue;
		catalog_read_row(&id_table, store->row, store->values, store->nulls);
		id = read_summary(store->values);
	}
	versions_close(store);
	return id;
}

void
transactional_id_store(TransactionalId *id)
{
	MemoryContext previous = MemoryContextSwitchTo(CurTransactionContext);
	VersionStore *store = versions_open(&id_table, RowExclusiveLock);
	Datum		  values[COLUMN_COUNT] = {
				[COLUMN_NAME] = CStringGetTextDatum(id->name),
				[COLUMN_VERSION] = Int64GetDatum(++id->version),
				[COLUMN_OWNER] = ObjectIdGetDatum(id->owner),
				[COLUMN_PRODUCER_ID] = Int64GetDatum(id->current.producer_id),
				[COLUMN_EPOCH] = Int16GetDatum(id->current.epoch),
				[COLUMN_LAST_PRODUCER_ID] = Int64GetDatum(id->last.producer_id),
				[COLUMN_LAST_EPOCH] = Int16GetDatum(id->last.epoch),
				[COLUMN_STATE] = Int16GetDatum((int16) id->state),
				[COLUMN_TIMEOUT_MS] = Int32GetDatum(id->timeout_ms),
				[COLUMN_BEGAN] = TimestampTzGetDatum(id->began),
				[COLUMN_WRITTEN_AT] = TimestampTzGetDatum(GetCurrentTransactionStartTimestamp()),
				[COLUMN_TIMELINE] = Int32GetDatum(id->timeline),
				[COLUMN_CONNECTIONS] = int64_array((const int64 *) &id->connections, CONNECTION_NUMBERS),
				[COLUMN_PARTITIONS] = int64_array(id->partitions, id->npartitions),
				[COLUMN_OFFSETS] = PointerGetDatum(
					cstring_to_text_with_len(id->offsets.len > 0 ? id->offsets.data : "", id->offsets.len)),
	};

	versions_append(store, values, (bool[COLUMN_COUNT]){false});
	versions_close(store);
	MemoryContextSwitchTo(previous);
	maintenance_note_version();

	/* If a crash lost an acknowledged step, the producer could commit the rest without it. */
	ForceSyncCommit();
}

void
transactional_id_begin(TransactionalId *id)
{
	Assert(id->state != TRANSACTION_OPEN);
	id->state = TRANSACTION_OPEN;
	id->began = GetCurrentTransactionStartTimestamp();
}

void
transactional_id_end(TransactionalId *id, bool commit)
{
	if (id->state == TRANSACTION_OPEN)
		kafka_transaction_end(id->current.producer_id, id->began, commit);
	id->state = commit ? TRANSACTION_COMMITTED : TRANSACTION_ABORTED;
	id->npartitions = 0;
	id->offsets.len = 0;
}

void
transactional_id_next_epoch(TransactionalId *id)
{
	Assert(id->state != TRANSACTION_OPEN);
	id->last = id->current;
	if (id->current.epoch < LAST_EPOCH)
		id->current.epoch++;
	else
		id->current = new_producer(true);
}

static bool
may_have_lost_writes(const TransactionalId *id)
{
	return id->timeline != 0 && id->timeline != (int32) GetWALInsertionTimeLine();
}

void
transactional_id_survive_failover(TransactionalId *id)
{
	if (!may_have_lost_writes(id))
		return;
	transactional_id_end(id, false);

	/* The lost writes may have handed out any later epoch, so only a new id fences them all. */
	id->last = id->current;
	id->current = new_producer(true);
	id->timeline = (int32) GetWALInsertionTimeLine();
	transactional_id_store(id);
}

/* This needs no lock: a version that is appended meanwhile stays, and has the whole state. */
void
transactional_ids_forget(Oid owner, TimestampTz before, int most)
{
	catalog_execute("DELETE FROM topics_data.transactional_id WHERE name IN ("
					"SELECT name FROM (SELECT DISTINCT ON (name) name, owner, state, written_at"
					"  FROM topics_data.transactional_id ORDER BY name DESC, version DESC) newest"
					" WHERE $1 IN (0, owner::oid) AND written_at < $2 AND state <> $3"
					" ORDER BY written_at LIMIT $4)",
					OID_ARG(owner), TIME_ARG(before), INT4_ARG(TRANSACTION_OPEN), INT4_ARG(most));
}

int
transactional_ids_count(Oid owner)
{
	return linitial_int(catalog_query_ids(
		"SELECT count(DISTINCT name)::int FROM topics_data.transactional_id WHERE owner::oid = $1",
		SQL_ARGS(OID_ARG(owner))));
}

/* 0 if there is no open transaction. */
static TimestampTz
deadline_of(const TransactionalId *id)
{
	if (id == NULL || id->state != TRANSACTION_OPEN)
		return 0;
	return TimestampTzPlusMilliseconds(id->began, may_have_lost_writes(id) ? 0 : id->timeout_ms);
}

void
transactional_id_abort_if_overdue(TransactionalId *id)
{
	if (deadline_of(id) == 0 || deadline_of(id) > GetCurrentTimestamp())
		return;

	ereport(LOG, (errmsg("aborting the transaction of Kafka transactional id \"%s\"", id->name),
				  may_have_lost_writes(id)
					  ? errdetail("A failover may have lost some of its writes.")
					  : errdetail("It has been open for more than %d ms.", id->timeout_ms)));
	transactional_id_survive_failover(id);
	if (id->state == TRANSACTION_OPEN)
	{
		transactional_id_end(id, false);
		transactional_id_next_epoch(id);
		transactional_id_store(id);
	}
}

bool
timeout_sweep_step(TimeoutSweep *sweep, int most)
{
	MemoryContext context =
		AllocSetContextCreate(CurTransactionContext, "time-out sweep", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	TimestampTz	  now = GetCurrentTimestamp();
	bool		  ended = false;

	for (int aborts = 0; most > 0 && aborts < MAX_ABORTS_PER_STEP && !ended; most--)
	{
		TransactionalId *id = transactional_id_before(sweep->position[0] ? sweep->position : NULL);
		TimestampTz		 deadline = deadline_of(id);

		CHECK_FOR_INTERRUPTS();
		if (id != NULL && deadline != 0 && deadline <= now)
		{
			/* A busy id keeps its deadline, which brings the caller back soon. */
			TransactionalId *locked =
				transactional_id_lock(id->name) ? transactional_id_find(id->name) : NULL;

			if (locked != NULL)
			{
				transactional_id_abort_if_overdue(locked);
				deadline = deadline_of(locked);
			}
			aborts++;
		}
		if (deadline != 0 && (sweep->next_deadline == 0 || deadline < sweep->next_deadline))
			sweep->next_deadline = deadline;
		ended = id == NULL;
		strlcpy(sweep->position, ended ? "" : id->name, sizeof(sweep->position));
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(previous);
	return ended;
}

TimestampTz
transactional_ids_time_out(void)
{
	TimeoutSweep sweep = {0};

	return timeout_sweep_step(&sweep, PG_INT32_MAX) ? sweep.next_deadline : GetCurrentTimestamp();
}
