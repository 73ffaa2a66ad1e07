/*
 * extend.c
 *	  Adding pages to a segment many at a time.
 *
 * An insert that finds no room adds one page, by writing zeros to the file.
 * From PostgreSQL 16 on, we can have the file system reserve a run of pages
 * instead, which then wait in the free space map.
 */
#include "postgres.h"

#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "storage/smgr.h"
#include "utils/rel.h"

#include "store/extend.h"

#define MIN_RUN_PAGES 9 /* for fewer, PostgreSQL writes zeros anyway */
#define MAX_RUN_PAGES 128

/* Spare pages stay below the sixteenth at which VACUUM would lock the table to truncate it. */
#define SPARE_FRACTION 32

void
grow_if_at_end(Relation heap, int more_bytes, BlockNumber *known_size)
{
#if HAVE_BULK_EXTENSION
	BlockNumber in_use = RelationGetTargetBlock(heap) + 1;
	Buffer		buffers[MAX_RUN_PAGES];
	BlockNumber first;
	uint32		count;

	if (in_use < *known_size)
		return;
	*known_size = RelationGetNumberOfBlocks(heap);
	count = Min(Max(more_bytes / BLCKSZ, *known_size / SPARE_FRACTION), MAX_RUN_PAGES);
	if (in_use < *known_size || count < MIN_RUN_PAGES)
		return;

	first = ExtendBufferedRelBy(BMR_REL(heap), MAIN_FORKNUM, NULL, 0, count, buffers, &count);
	for (uint32 i = 0; i < count; i++)
		ReleaseBuffer(buffers[i]);
	for (uint32 i = 0; i < count; i++)
		RecordPageWithFreeSpace(heap, first + i, BLCKSZ - SizeOfPageHeaderData);
	FreeSpaceMapVacuumRange(heap, first, first + count);
	*known_size = first + count;
#endif
}

void
grow_by_row(IndexedTable table, HeapTuple tuple, Datum *key)
{
	static Oid		   short_rows_table;
	static BlockNumber short_rows_page;
	BlockNumber		   target = RelationGetTargetBlock(table.heap);

	if (tuple->t_len > BLCKSZ / 2)
	{
		indexed_insert(table, tuple, key);
		grow_if_at_end(table.heap, 0, &(BlockNumber){0});
		return;
	}

	/*
	 * Go back to the page of the last short row.  Truncating or rewriting the
	 * table unsets the target block, so a page before the target still exists.
	 */
	if (short_rows_table == RelationGetRelid(table.heap) && target != InvalidBlockNumber &&
		short_rows_page < target)
		RelationSetTargetBlock(table.heap, short_rows_page);
	indexed_insert(table, tuple, key);
	short_rows_table = RelationGetRelid(table.heap);
	short_rows_page = ItemPointerGetBlockNumber(&tuple->t_self);
}
