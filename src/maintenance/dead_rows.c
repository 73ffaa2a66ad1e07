/*
 * dead_rows.c
 *	  Finding what rolled-back transactions have left in a segment.
 *
 * No search by key can reach those bytes, so an erasure must assume the worst of them.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/rel.h"

#include "maintenance/dead_rows.h"

/* A new page is all zeros, and vacuum does not clear the space that it frees. */
static bool
free_space_was_used(Page page)
{
	const PageHeaderData *header = (PageHeader) page;
	char				  seen = 0;

	for (int i = header->pd_lower; i < header->pd_upper; i++)
		seen |= ((const char *) page)[i];
	return seen != 0;
}

static bool
page_has_dead_rows(Relation heap, Buffer buffer, TransactionId horizon)
{
	Page page = BufferGetPage(buffer);

	for (OffsetNumber i = PageGetMaxOffsetNumber(page); i >= FirstOffsetNumber; i--)
	{
		ItemId		  item = PageGetItemId(page, i);
		HeapTupleData row = {.t_len = ItemIdGetLength(item), .t_tableOid = RelationGetRelid(heap)};

		if (!ItemIdIsNormal(item))
			return true;
		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		ItemPointerSet(&row.t_self, BufferGetBlockNumber(buffer), i);
		if (HeapTupleSatisfiesVacuum(&row, horizon, buffer) == HEAPTUPLE_DEAD)
			return true;
	}
	return free_space_was_used(page);
}

bool
has_dead_rows(Relation heap)
{
	BufferAccessStrategy ring = GetAccessStrategy(BAS_BULKREAD);
	TransactionId		 horizon = GetOldestNonRemovableTransactionId(heap);
	BlockNumber			 blocks = RelationGetNumberOfBlocks(heap);
	bool				 found = false;

	for (BlockNumber block = 0; block < blocks && !found; block++)
	{
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		buffer = ReadBufferExtended(heap, MAIN_FORKNUM, block, RBM_NORMAL, ring);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		found = page_has_dead_rows(heap, buffer, horizon);
		UnlockReleaseBuffer(buffer);
	}
	FreeAccessStrategy(ring);
	return found;
}
