/*
 * unlink.c
 *	  Taking segments out of the log, and dropping them once nobody can see them.
 *
 * A snapshot from before the unlinking still reads the segment, or dumps it.
 * For later ones it is a member of the extension, which pg_dump leaves alone.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/memutils.h"

#include "catalog/tables.h"
#include "maintenance/survey.h"
#include "maintenance/unlink.h"

/* Dropping a segment holds about this many locks until the transaction ends. */
#define LOCKS_PER_SEGMENT 8

#define SNAPSHOT_RETRY_MS 5

typedef struct Unlinked
{
	int32		  topic_id;
	int64		  id;
	TransactionId xid; /* that unlinked it */
} Unlinked;

/*
 * The transactions that had a snapshot just after we saw a segment unlinked.
 * Later ones cannot see it, although a transaction that stays open anywhere in
 * the cluster makes their xmin look as if they could.
 */
static struct
{
	List				 *xids; /* of the unlinkings that this goes for */
	VirtualTransactionId *holders;
	int					  nholders;
	MemoryContext		  context;
} earlier;

static void
hide_from_dumps(int64 id)
{
	ObjectAddress table;
	ObjectAddress extension;
	Oid			  relid = segment_table_oid(id);

	if (!OidIsValid(relid))
		return;
	ObjectAddressSet(table, RelationRelationId, relid);
	ObjectAddressSet(extension, ExtensionRelationId, get_extension_oid("pg_topics", false));

	/* ALTER EXTENSION ADD would do the same, but also lock the table. */
	recordDependencyOn(&table, &extension, DEPENDENCY_EXTENSION);
	recordExtObjInitPriv(relid, RelationRelationId);
}

static void
unlink_ids(int32 topic_id, const int64 *ids, int count)
{
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		hide_from_dumps(ids[i]);
	}
	catalog_execute("UPDATE topics_data.segment SET unlinked_at = clock_timestamp()"
					" WHERE topic_id = $1 AND id = ANY ($2)",
					INT4_ARG(topic_id), INT8S_ARG(ids, count));
}

void
unlink_segments(int32 topic_id, const Segment *segments, int count)
{
	int64 *ids = palloc(sizeof(int64) * count);

	for (int i = 0; i < count; i++)
		ids[i] = segments[i].id;
	unlink_ids(topic_id, ids, count);
}

static void
drop_segment(const Unlinked *segment)
{
	Oid relid = segment_table_oid(segment->id);

	if (OidIsValid(relid))
	{
		LockRelationOid(relid, AccessExclusiveLock);
		deleteDependencyRecordsForClass(RelationRelationId, relid, ExtensionRelationId,
										DEPENDENCY_EXTENSION);
		CommandCounterIncrement();
		segment_drop_table(segment->id);
	}
	catalog_execute("DELETE FROM topics_data.segment WHERE topic_id = $1 AND id = $2",
					INT4_ARG(segment->topic_id), INT8_ARG(segment->id));
}

static void
collect_segment(HeapTuple row, TupleDesc desc, void *context)
{
	List	**segments = context;
	Unlinked *segment = palloc(sizeof(Unlinked));
	bool	  isnull;

	segment->topic_id = DatumGetInt32(heap_getattr(row, 1, desc, &isnull));
	segment->id = DatumGetInt64(heap_getattr(row, 2, desc, &isnull));
	segment->xid = DatumGetTransactionId(heap_getattr(row, 3, desc, &isnull));
	*segments = lappend(*segments, segment);
}

void
discard_segments(int32 topic_id)
{
	/* DROP OWNED may drop many topics; together they take an eighth of the lock table. */
	static TransactionId transaction;
	static int64		 allowance;
	List				*segments = NIL;
	ListCell			*cell;
	int64				*rest;
	int					 nrest = 0;

	if (transaction != GetTopTransactionId())
	{
		transaction = GetTopTransactionId();
		allowance = (int64) max_locks_per_xact * MaxBackends / LOCKS_PER_SEGMENT / 8;
	}
	catalog_query("SELECT topic_id, id, xmin FROM topics_data.segment"
				  " WHERE topic_id = $1 AND unlinked_at IS NULL",
				  SQL_ARGS(INT4_ARG(topic_id)), collect_segment, &segments);
	rest = palloc(sizeof(int64) * list_length(segments));
	foreach (cell, segments)
	{
		const Unlinked *segment = lfirst(cell);

		if (allowance-- > 0)
			drop_segment(segment);
		else
			rest[nrest++] = segment->id;
	}
	if (nrest == 0)
		return;
	unlink_ids(topic_id, rest, nrest);
	upkeep_at_commit(topic_id, InvalidOid);
}

/* The other transactions in this database that have a snapshot from before "xid" ended. */
static VirtualTransactionId *
snapshot_holders(TransactionId xid, int *count)
{
	return GetCurrentVirtualXIDs(xid, true, false, PROC_IN_VACUUM, count);
}

static void
remember_holders(List *segments)
{
	MemoryContext caller;
	ListCell	 *cell;

	if (earlier.context == NULL)
		earlier.context =
			AllocSetContextCreate(TopMemoryContext, "pg_topics snapshots", ALLOCSET_SMALL_SIZES);
	earlier.xids = NIL;
	earlier.nholders = 0;
	MemoryContextReset(earlier.context);
	caller = MemoryContextSwitchTo(earlier.context);
	earlier.holders = snapshot_holders(InvalidTransactionId, &earlier.nholders);
	foreach (cell, segments)
		earlier.xids = lappend_oid(earlier.xids, ((Unlinked *) lfirst(cell))->xid);
	MemoryContextSwitchTo(caller);
}

static bool
may_be_visible(const Unlinked *segment)
{
	int					  count;
	VirtualTransactionId *holders = snapshot_holders(segment->xid, &count);
	bool				  visible = count > 0 && !list_member_oid(earlier.xids, segment->xid);

	for (int i = 0; i < count && !visible; i++)
	{
		for (int j = 0; j < earlier.nholders; j++)
			visible |= VirtualTransactionIdEquals(holders[i], earlier.holders[j]);
	}
	pfree(holders);
	return visible;
}

/* Statements that were running at the unlinking mostly end within moments. */
static bool
await_invisible(const Unlinked *segment, List *segments, int patience)
{
	if (!may_be_visible(segment))
		return true;
	if (!list_member_oid(earlier.xids, segment->xid))
	{
		remember_holders(segments);
		patience += 4 * SNAPSHOT_RETRY_MS;
	}
	for (; patience > 0; patience -= SNAPSHOT_RETRY_MS)
	{
		pg_usleep(SNAPSHOT_RETRY_MS * 1000L);
		CHECK_FOR_INTERRUPTS();
		if (!may_be_visible(segment))
			return true;
	}
	return false;
}

static void
list_unlinked(Job *job, void *segments)
{
	MemoryContextSwitchTo(job->context);
	catalog_query("SELECT topic_id, id, xmin FROM topics_data.segment"
				  " WHERE unlinked_at IS NOT NULL ORDER BY unlinked_at",
				  NULL, 0, collect_segment, segments);
}

static void
drop_step(Job *job, void *segment)
{
	drop_segment(segment);
}

bool
drop_unlinked_segments(Job *job)
{
	List	 *segments = NIL;
	ListCell *cell;
	bool	  dropped = false;

	if (!job_run(job, list_unlinked, &segments))
		return false;
	foreach (cell, segments)
	{
		if (!await_invisible(lfirst(cell), segments, job_patience(job)))
		{
			job_postpone(job, "waiting for an old snapshot");
			break;
		}
		dropped |= job_run(job, drop_step, lfirst(cell));
	}
	return dropped;
}
