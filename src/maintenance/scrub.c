/*
 * scrub.c
 *	  Taking the bytes of a catalog table's deleted rows off the disk.
 *
 * VACUUM closes up the rows of a page, and leaves old bytes in the space that it frees.
 * A rewrite would lock the table, so we overwrite that space instead.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/rel.h"

#include "maintenance/scrub.h"
#include "maintenance/vacuum.h"
#include "meta/tables.h"
#include "util/polite_lock.h"

typedef struct ScrubStep
{
	const char	 *name;
	TransactionId erased_by;
	bool		  done;
} ScrubStep;

/* VACUUM passes over a page that someone has pinned. */
static bool
has_old_dead_row(Relation table, Buffer buffer, TransactionId horizon)
{
	Page page = BufferGetPage(buffer);

	for (OffsetNumber i = FirstOffsetNumber; i <= (OffsetNumber) PageGetMaxOffsetNumber(page); i++)
	{
		ItemId		  item = PageGetItemId(page, i);
		HeapTupleData row = {.t_tableOid = RelationGetRelid(table)};

		if (!ItemIdIsNormal(item))
			continue;
		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		row.t_len = ItemIdGetLength(item);
		ItemPointerSet(&row.t_self, BufferGetBlockNumber(buffer), i);
		if (HeapTupleSatisfiesVacuum(&row, horizon, buffer) == HEAPTUPLE_DEAD &&
			(!HeapTupleHeaderXminInvalid(row.t_data) ||
			 TransactionIdPrecedes(HeapTupleHeaderGetRawXmin(row.t_data), horizon)))
			return true;
	}
	return false;
}

/* The image in the WAL leaves that space out, and replay fills it with zeros too. */
static void
zero_free_space(Buffer buffer)
{
	PageHeader page = (PageHeader) BufferGetPage(buffer);
	char	  *space = (char *) page + page->pd_lower;
	int		   size = page->pd_upper - page->pd_lower;

	if (size <= 0 || (space[0] == 0 && memcmp(space, space + 1, size - 1) == 0))
		return;
	START_CRIT_SECTION();
	memset(space, 0, size);
	MarkBufferDirty(buffer);
	log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
}

static bool
scrub_pages(Oid relid, TransactionId horizon)
{
	Relation			 table = table_open(relid, AccessShareLock);
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_VACUUM);
	BlockNumber			 blocks = RelationGetNumberOfBlocks(table);
	Oid					 toast = table->rd_rel->reltoastrelid;
	bool				 clean = true;

	for (BlockNumber block = 0; block < blocks && clean; block++)
	{
		Buffer buffer = ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, strategy);

		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		clean = !has_old_dead_row(table, buffer, horizon);
		zero_free_space(buffer);
		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
	table_close(table, NoLock);
	return clean && (!OidIsValid(toast) || scrub_pages(toast, horizon));
}

static void
scrub_table(Task *task, void *arg)
{
	ScrubStep	 *step = arg;
	Oid			  relid = catalog_storage_relid(step->name);
	Relation	  table;
	TransactionId horizon;

	if (!lock_politely(relid, ShareUpdateExclusiveLock, task_patience(task)))
	{
		task_postpone(task, "waiting for a lock to remove erased records");
		return;
	}
	table = table_open(relid, NoLock);
	horizon = GetOldestNonRemovableTransactionId(table);
	table_close(table, NoLock);
	if (!TransactionIdPrecedes(step->erased_by, horizon))
	{
		task_postpone(task, "waiting for old snapshots to remove erased records");
		return;
	}
	vacuum_table(task, relid, 0);
	step->done = scrub_pages(relid, horizon);
}

bool
scrub_catalog_table(Task *task, const char *name, TransactionId erased_by)
{
	ScrubStep step = {name, erased_by};

	return task_run(task, scrub_table, &step) && step.done;
}
