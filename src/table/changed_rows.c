/*
 * changed_rows.c
 *	  The row versions of a heap that one snapshot sees and another does not.
 *
 * The table's writers wait for this, so it reads nothing but the headers of rows, and
 * no page that is marked as visible to all: "all" includes the earlier snapshot.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/visibilitymap.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "table/changed_rows.h"

static void
add_id(RowIds *rows, ItemPointerData id)
{
	if (rows->count == rows->capacity)
	{
		rows->capacity = Max(rows->capacity * 2, 16);
		rows->ids = rows->ids == NULL ? palloc(sizeof(id) * rows->capacity)
									  : repalloc_huge(rows->ids, sizeof(id) * rows->capacity);
	}
	rows->ids[rows->count++] = id;
}

static void
compare_page(ChangedRows *changed, Relation table, Buffer buffer, Snapshot earlier, Snapshot later)
{
	Page page = BufferGetPage(buffer);

	for (OffsetNumber i = FirstOffsetNumber; i <= (OffsetNumber) PageGetMaxOffsetNumber(page); i++)
	{
		ItemId		  item = PageGetItemId(page, i);
		HeapTupleData row = {.t_len = ItemIdGetLength(item), .t_tableOid = RelationGetRelid(table)};
		bool		  was_visible;

		if (!ItemIdIsNormal(item))
			continue;
		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		ItemPointerSet(&row.t_self, BufferGetBlockNumber(buffer), i);
		was_visible = HeapTupleSatisfiesVisibility(&row, earlier, buffer);
		if (was_visible != HeapTupleSatisfiesVisibility(&row, later, buffer))
			add_id(was_visible ? &changed->gone : &changed->added, row.t_self);
	}
}

ChangedRows
changed_rows_find(Relation table, Snapshot earlier, Snapshot later)
{
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_BULKREAD);
	BlockNumber			 blocks = RelationGetNumberOfBlocks(table);
	Buffer				 map = InvalidBuffer;
	ChangedRows			 changed = {0};

	for (BlockNumber block = 0; block < blocks; block++)
	{
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		if (VM_ALL_VISIBLE(table, block, &map))
			continue;
		buffer = ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		compare_page(&changed, table, buffer, earlier, later);
		UnlockReleaseBuffer(buffer);
	}
	if (BufferIsValid(map))
		ReleaseBuffer(map);
	FreeAccessStrategy(strategy);
	return changed;
}

static int
compare_ids(const void *a, const void *b)
{
	return ItemPointerCompare((ItemPointer) a, (ItemPointer) b);
}

int64
row_ids_search(const RowIds *rows, ItemPointer id)
{
	ItemPointer found =
		rows->count > 0 ? bsearch(id, rows->ids, rows->count, sizeof(*id), compare_ids) : NULL;

	return found != NULL ? found - rows->ids : -1;
}
