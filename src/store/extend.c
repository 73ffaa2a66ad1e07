/*
 * extend.c
 *	  Adding pages to a segment many at a time.
 *
 * An insert that finds no room adds one page, by writing zeros to the file.
 * That costs as much as all the rest of storing it.  We have the file system
 * reserve a run of pages instead, and leave them in the free space map.
 */
#include "postgres.h"

#include <fcntl.h>

#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/freespace.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/rel.h"

#include "store/extend.h"

#define MIN_RUN_PAGES 9 /* for fewer, PostgreSQL too finds zeros cheaper */
#define MAX_RUN_PAGES 128

/* VACUUM locks a table to truncate it once a sixteenth is empty. */
#define SPARE_FRACTION 32

#if HAVE_BULK_EXTENSION
static uint32
add_pages(Relation heap, uint32 count, BlockNumber *first)
{
	Buffer buffers[MAX_RUN_PAGES];

	*first = ExtendBufferedRelBy(BMR_REL(heap), MAIN_FORKNUM, NULL, 0, count, buffers, &count);
	for (uint32 i = 0; i < count; i++)
		ReleaseBuffer(buffers[i]);
	return count;
}
#elif defined(__linux__)
static bool
reserve_in_file(Relation heap, BlockNumber first, uint32 count)
{
	char *path = relpathperm(heap->rd_node, MAIN_FORKNUM);
	int	  file = OpenTransientFile(
		  first < RELSEG_SIZE ? path : psprintf("%s.%u", path, first / RELSEG_SIZE), O_RDWR);
	bool reserved;

	pfree(path);
	if (file < 0)
		return false;

	/* Not posix_fallocate: where it falls back on writing, it could overwrite a page in use. */
	reserved =
		fallocate(file, 0, (off_t) (first % RELSEG_SIZE) * BLCKSZ, (off_t) count * BLCKSZ) == 0;
	CloseTransientFile(file);
	return reserved;
}

/* After a failure this backend adds single pages, and those report a full disk. */
static uint32
add_pages(Relation heap, uint32 count, BlockNumber *first)
{
	static bool failed;

	if (failed)
		return 0;
	LockRelationForExtension(heap, ExclusiveLock);
	*first = RelationGetNumberOfBlocks(heap);

	/* Only the storage manager starts the table's next file. */
	count = Min(count, (RELSEG_SIZE - *first % RELSEG_SIZE) % RELSEG_SIZE);

	/* The buffers come first, while nobody else can reach these pages. */
	for (uint32 i = 0; i < count; i++)
		UnlockReleaseBuffer(
			ReadBufferExtended(heap, MAIN_FORKNUM, *first + i, RBM_ZERO_AND_LOCK, NULL));
	failed = count > 0 && !reserve_in_file(heap, *first, count);
	UnlockRelationForExtension(heap, ExclusiveLock);
	return failed ? 0 : count;
}
#else
static uint32
add_pages(Relation heap, uint32 count, BlockNumber *first)
{
	return 0;
}
#endif

void
grow_if_at_end(Relation heap, int more_bytes, BlockNumber *known_size)
{
	BlockNumber in_use = RelationGetTargetBlock(heap) + 1;
	BlockNumber first;
	uint32		count;

	if (!FREE_SPACE_MAP_CHECKS_SIZE || in_use < *known_size)
		return;
	*known_size = RelationGetNumberOfBlocks(heap);
	count = Min(Max(more_bytes / BLCKSZ, *known_size / SPARE_FRACTION), MAX_RUN_PAGES);
	if (in_use < *known_size || count < MIN_RUN_PAGES)
		return;

	count = add_pages(heap, count, &first);
	if (count == 0)
		return;
	for (uint32 i = 0; i < count; i++)
		RecordPageWithFreeSpace(heap, first + i, BLCKSZ - SizeOfPageHeaderData);
	FreeSpaceMapVacuumRange(heap, first, first + count);
	*known_size = first + count;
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

	/* Truncating or rewriting the table unsets the target, so any page before it exists. */
	if (short_rows_table == RelationGetRelid(table.heap) && target != InvalidBlockNumber &&
		short_rows_page < target)
		RelationSetTargetBlock(table.heap, short_rows_page);
	indexed_insert(table, tuple, key);
	short_rows_table = RelationGetRelid(table.heap);
	short_rows_page = ItemPointerGetBlockNumber(&tuple->t_self);
}
