/*
 * holders.c
 *	  The snapshots that may still see a detached segment.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "maintenance/holders.h"
#include "meta/tables.h"
#include "meta/snapshot_pins.h"
#include "util/named_shmem.h"

/* A running statement has this long to pin a snapshot that it has taken. */
#define PINNING_GRACE USECS_PER_SEC

#define REMEMBERED_PER_BACKEND 8

/* A database that waits for a holder looks again much sooner than this. */
#define FORGET_AFTER (10 * USECS_PER_MINUTE)

#define ANY_SEGMENT PG_INT64_MAX

typedef enum HolderKind
{
	HOLDER_TRANSACTION, /* a backend's oldest snapshot */
	HOLDER_STATEMENT,	/* that of the statement which it is running */
	HOLDER_GRACE,		/* any that this statement has just taken */
	HOLDER_STANDBY,		/* the oldest that hot_standby_feedback has reported */
	HOLDER_PIN			/* and the values after it, one for each pin */
} HolderKind;

/* Two looks that find the same key have found the same snapshot.  It has no padding. */
typedef struct HolderKey
{
	int32			   kind;
	int32			   pid;
	LocalTransactionId transaction;
	TransactionId	   xmin;
	int64			   serial; /* a pin's, or a statement's start */
} HolderKey;

typedef struct Holder
{
	HolderKey	key;
	int64		newest_segment; /* it sees no higher id */
	TimestampTz began;			/* it was taken no earlier, unless it was imported */
	TimestampTz sees_since;		/* the same, but allowing for an import */
	Oid			database;
	TimestampTz seen_at;
} Holder;

/* What the last look of each database found.  Forgetting a holder costs disk space. */
typedef struct Remembered
{
	LWLock lock;
	int	   count;
	Holder holders[FLEXIBLE_ARRAY_MEMBER];
} Remembered;

typedef struct Activity
{
	int32		pid;
	TimestampTz transaction_start; /* 0 if that is not tracked */
	TimestampTz statement_start;   /* 0 if it is idle */
	bool		is_vacuum;
} Activity;

static void
init_remembered(void *address, size_t size)
{
	LWLockInitialize(&((Remembered *) address)->lock, LWLockNewTrancheId());
}

static Remembered *
attach_remembered(void)
{
	static Remembered *remembered;
	size_t size = sizeof(Remembered) + sizeof(Holder) * MaxBackends * REMEMBERED_PER_BACKEND;

	if (remembered == NULL)
	{
		remembered =
			dsm_segment_address(named_shmem_attach("pg_topics holders", size, init_remembered));
		LWLockRegisterTranche(remembered->lock.tranche, "TopicHolders");
	}
	return remembered;
}

static Datum
column_or_zero(HeapTuple row, TupleDesc desc, int column)
{
	bool  isnull;
	Datum value = heap_getattr(row, column, desc, &isnull);

	return isnull ? 0 : value;
}

static void
collect_activity(HeapTuple row, TupleDesc desc, void *activities)
{
	Activity activity = {DatumGetInt32(column_or_zero(row, desc, 1)),
						 DatumGetTimestampTz(column_or_zero(row, desc, 2)),
						 DatumGetTimestampTz(column_or_zero(row, desc, 3)),
						 DatumGetBool(column_or_zero(row, desc, 4))};

	*(Activity *) hash_search(activities, &activity.pid, HASH_ENTER, NULL) = activity;
}

static HTAB *
read_activities(void)
{
	HASHCTL control = {
		.keysize = sizeof(int32), .entrysize = sizeof(Activity), .hcxt = CurrentMemoryContext};
	HTAB *activities =
		hash_create("pg_topics activities", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	catalog_query("SELECT pid, coalesce(xact_start, state_change),"
				  " CASE WHEN state NOT LIKE 'idle%' THEN query_start END,"
				  " backend_type = 'autovacuum worker'"
				  "  OR pid IN (SELECT pid FROM pg_stat_progress_vacuum)"
				  " FROM pg_stat_activity WHERE datname = current_database()",
				  NULL, 0, collect_activity, activities);
	return activities;
}

static Holder *
add_holder(List **holders, HolderKey key, int kind, int64 serial, TimestampTz began)
{
	Holder *holder = palloc0(sizeof(Holder));

	holder->key = key;
	holder->key.kind = kind;
	holder->key.serial = serial;
	holder->began = holder->sees_since = began;
	*holders = lappend(*holders, holder);
	return holder;
}

static void
add_backend(List **holders, HolderKey key, int backend, const Activity *activity, TimestampTz now)
{
	TimestampTz	  began = activity != NULL ? activity->transaction_start : 0;
	SnapshotPin	  pins[PINS_PER_BACKEND];
	TransactionId oldest = key.xmin;

	/* With track_activities off, any backend may be running a statement. */
	bool is_running = began == 0 || activity->statement_start != 0;

	if (activity != NULL && activity->is_vacuum)
		return;
	add_holder(holders, key, HOLDER_TRANSACTION, 0, began);

	if (is_running)
		add_holder(holders, key, HOLDER_GRACE, 0, Max(began, now - PINNING_GRACE))->newest_segment =
			ANY_SEGMENT;
	if (began != 0 && activity->statement_start > began)
		add_holder(holders, key, HOLDER_STATEMENT, activity->statement_start,
				   activity->statement_start);

	snapshot_pins_read(backend, pins);
	for (int i = 0; i < PINS_PER_BACKEND; i++)
	{
		key.xmin = pins[i].xmin;
		if (TransactionIdIsValid(key.xmin) &&
			(pins[i].in_use || (is_running && TransactionIdFollowsOrEquals(key.xmin, oldest))))
			add_holder(holders, key, HOLDER_PIN + i, pins[i].serial,
					   Max(began, pins[i].pinned_at - PINNING_GRACE));
	}
}

static List *
list_holders(TimestampTz now)
{
	HTAB	  *activities = read_activities();
	HolderKey *keys = palloc0(sizeof(HolderKey) * MaxBackends);
	HolderKey  slots = {0};
	List	  *holders = NIL;

	/* An import takes this lock, so we cannot miss both the exporter and the importer. */
	LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
	for (int i = 0; i < MaxBackends; i++)
	{
		PGPROC				*process = &ProcGlobal->allProcs[i];
		bool				 is_standby = process->statusFlags & PROC_AFFECTS_ALL_HORIZONS;
		VirtualTransactionId transaction;

		GET_VXID_FROM_PGPROC(transaction, *process);
		if (process != MyProc && process->pid != 0 &&
			(is_standby || process->databaseId == MyDatabaseId))
			keys[i] = (HolderKey){is_standby ? HOLDER_STANDBY : HOLDER_TRANSACTION, process->pid,
								  transaction.localTransactionId, process->xmin};
	}
	LWLockRelease(ProcArrayLock);

	for (int i = 0; i < MaxBackends; i++)
	{
		if (!TransactionIdIsValid(keys[i].xmin))
			continue;
		if (keys[i].kind == HOLDER_STANDBY)
			add_holder(&holders, keys[i], HOLDER_STANDBY, 0, 0);
		else
			add_backend(&holders, keys[i], i,
						hash_search(activities, &keys[i].pid, HASH_FIND, NULL), now);
	}
	ProcArrayGetReplicationSlotXmin(&slots.xmin, NULL);
	if (TransactionIdIsValid(slots.xmin))
		add_holder(&holders, slots, HOLDER_STANDBY, 0, 0);
	return holders;
}

static void
take_newest_segment(HeapTuple row, TupleDesc desc, void *newest)
{
	*(int64 *) newest = DatumGetInt64(column_or_zero(row, desc, 1));
}

static int
compare_holders(const void *a, const void *b)
{
	return memcmp(&(*(Holder *const *) a)->key, &(*(Holder *const *) b)->key, sizeof(HolderKey));
}

/* Whoever has the xmin of a transaction that has ended may have imported its snapshot. */
static void
bequeath(const Holder *ended, Holder **holders, int count)
{
	for (int i = 0; i < count && ended->key.kind == HOLDER_TRANSACTION; i++)
	{
		if (holders[i]->key.kind == HOLDER_TRANSACTION && holders[i]->key.xmin == ended->key.xmin)
			holders[i]->sees_since = Min(holders[i]->sees_since, ended->began);
	}
}

/* Gives the holders what is known of them from earlier looks, and remembers them for the next. */
static void
recall_and_remember(const List *found, TimestampTz now)
{
	Remembered *remembered = attach_remembered();
	Holder	  **holders = palloc(sizeof(Holder *) * list_length(found));
	int			count = 0;
	int			kept = 0;
	ListCell   *cell;

	foreach (cell, found)
	{
		if (((Holder *) lfirst(cell))->key.kind != HOLDER_GRACE)
			holders[count++] = lfirst(cell);
	}
	qsort(holders, count, sizeof(Holder *), compare_holders);

	LWLockAcquire(&remembered->lock, LW_EXCLUSIVE);
	for (int i = 0; i < remembered->count; i++)
	{
		Holder	*earlier = &remembered->holders[i];
		Holder **same;

		if (earlier->database != MyDatabaseId)
		{
			if (earlier->seen_at > now - FORGET_AFTER)
				remembered->holders[kept++] = *earlier;
			continue;
		}
		same = bsearch(&earlier, holders, count, sizeof(Holder *), compare_holders);
		if (same == NULL)
			bequeath(earlier, holders, count);
		else
		{
			/* It may have inherited earlier in this loop. */
			TimestampTz inherited = (*same)->sees_since;

			(*same)->newest_segment = earlier->newest_segment;
			(*same)->sees_since = Min(inherited, earlier->sees_since);
		}
	}
	for (int i = 0; i < count && kept < MaxBackends * REMEMBERED_PER_BACKEND; i++)
	{
		holders[i]->database = MyDatabaseId;
		holders[i]->seen_at = now;
		remembered->holders[kept++] = *holders[i];
	}
	remembered->count = kept;
	LWLockRelease(&remembered->lock);
}

List *
holders_find(void)
{
	TimestampTz	  now = GetCurrentTimestamp();
	TransactionId oldest_running = GetActiveSnapshot()->xmin;
	List		 *holders = list_holders(now);
	int64		  newest_segment = 0;
	ListCell	 *cell;

	/* Whatever those snapshots see, this later one does. */
	if (holders != NIL)
		catalog_query("SELECT max(id) FROM topics_data.segment", NULL, 0, take_newest_segment,
					  &newest_segment);
	foreach (cell, holders)
	{
		Holder *holder = lfirst(cell);

		if (holder->key.kind != HOLDER_GRACE)
			holder->newest_segment = newest_segment;

		/* New snapshots no longer get this xmin, so it is bound enough, also for an import. */
		if (holder->key.kind == HOLDER_TRANSACTION &&
			TransactionIdPrecedes(holder->key.xmin, oldest_running))
			holder->sees_since = 0;
	}
	recall_and_remember(holders, now);
	return holders;
}

bool
holders_may_see(const List *holders, const DetachedSegment *segment)
{
	ListCell *cell;

	foreach (cell, holders)
	{
		const Holder *holder = lfirst(cell);

		if (segment->id <= holder->newest_segment &&
			TransactionIdPrecedesOrEquals(holder->key.xmin, segment->detached_by) &&
			(segment->invisible_since == 0 || holder->sees_since <= segment->invisible_since))
			return true;
	}
	return false;
}
