/*
 * extend.c
 *	  Finding pages for a segment's large rows, and adding them many at a time.
 *
 * An insert that finds no room adds one page, by writing zeros to the file.
 * We have the file system reserve a run of pages instead, which then wait in
 * the free space map.
 */
#include "postgres.h"

#include <fcntl.h>

#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/freespace.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "store/extend.h"

#define MIN_RUN_PAGES 9 /* for fewer, PostgreSQL writes zeros anyway */
#define MAX_RUN_PAGES 128

/* Spare pages stay below the sixteenth at which VACUUM would lock the table to truncate it. */
#define SPARE_FRACTION 32

static BufferAccessStrategy writing_ring; /* NULL unless this process has asked for one */

void
write_chunks_through_ring(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	writing_ring = GetAccessStrategy(BAS_BULKWRITE);
	MemoryContextSwitchTo(caller);
}

/* add_pages returns how many it added, and sets *first to where they begin. */
#if HAVE_BULK_EXTENSION
static bool
can_add_pages(void)
{
	return true;
}

static uint32
add_pages(Relation heap, uint32 count, BlockNumber *first)
{
	Buffer buffers[MAX_RUN_PAGES];

	*first =
		ExtendBufferedRelBy(BMR_REL(heap), MAIN_FORKNUM, writing_ring, 0, count, buffers, &count);
	for (uint32 i = 0; i < count; i++)
		ReleaseBuffer(buffers[i]);
	return count;
}
#elif CAN_RESERVE_IN_FILE
static bool file_system_refuses;

/* Until 15.7, an insert failed on a free page that a crash had cut off the file. */
static bool
can_add_pages(void)
{
	static int version;

	if (version == 0)
		version = pg_strtoint32(GetConfigOption("server_version_num", false, false));
	return version >= 150007 && !file_system_refuses;
}

static bool
reserve_in_file(Relation heap, BlockNumber first, uint32 count)
{
	char *table = relpathperm(heap->rd_node, MAIN_FORKNUM);
	char *path =
		first < RELSEG_SIZE ? pstrdup(table) : psprintf("%s.%u", table, first / RELSEG_SIZE);
	int	 file = OpenTransientFile(path, O_RDWR);
	bool reserved;

	pfree(path);
	pfree(table);
	if (file < 0)
		return false;

	/* Not posix_fallocate, which falls back on writing to each block. */
	reserved =
		fallocate(file, 0, (off_t) (first % RELSEG_SIZE) * BLCKSZ, (off_t) count * BLCKSZ) == 0;
	file_system_refuses = !reserved && errno != ENOSPC && errno != EDQUOT && errno != EINTR;
	CloseTransientFile(file);
	return reserved;
}

/*
 * If the file cannot grow, inserts add single pages, and those report a full
 * disk.  They take over a buffer that lies past the end, as long as it is empty.
 */
static uint32
add_pages(Relation heap, uint32 count, BlockNumber *first)
{
	LockRelationForExtension(heap, ExclusiveLock);
	*first = RelationGetNumberOfBlocks(heap);

	/* Only the storage manager starts the table's next file. */
	count = Min(count, (RELSEG_SIZE - *first % RELSEG_SIZE) % RELSEG_SIZE);

	/* The buffers come first, while nobody else can reach these pages. */
	for (uint32 i = 0; i < count; i++)
		UnlockReleaseBuffer(
			ReadBufferExtended(heap, MAIN_FORKNUM, *first + i, RBM_ZERO_AND_LOCK, writing_ring));
	if (count > 0 && !reserve_in_file(heap, *first, count))
		count = 0;
	UnlockRelationForExtension(heap, ExclusiveLock);
	return count;
}
#endif

void
grow_if_at_end(Relation heap, int more_bytes, BlockNumber *known_size)
{
#if HAVE_BULK_EXTENSION || CAN_RESERVE_IN_FILE
	BlockNumber in_use = RelationGetTargetBlock(heap) + 1;
	BlockNumber first;
	uint32		count;

	if (in_use < *known_size || !can_add_pages())
		return;
	*known_size = RelationGetNumberOfBlocks(heap);
	count = Min(Max(more_bytes / BLCKSZ, *known_size / SPARE_FRACTION), MAX_RUN_PAGES);
	if (in_use < *known_size || count < MIN_RUN_PAGES)
		return;

	count = add_pages(heap, count, &first);
	for (uint32 i = 0; i < count; i++)
		RecordPageWithFreeSpace(heap, first + i, BLCKSZ - SizeOfPageHeaderData);
	FreeSpaceMapVacuumRange(heap, first, first + count);
	*known_size = first + count;
#endif
}

static Buffer
pin_page(Relation heap, BlockNumber block)
{
	return ReadBufferExtended(heap, MAIN_FORKNUM, block, RBM_NORMAL, writing_ring);
}

int
room_in_target_page(Relation heap)
{
	BlockNumber block = RelationGetTargetBlock(heap);
	Buffer		buffer;
	int			room;

	if (block == InvalidBlockNumber)
		return 0;
	buffer = pin_page(heap, block);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	room = (int) MAXALIGN_DOWN(PageGetHeapFreeSpace(BufferGetPage(buffer)));
	UnlockReleaseBuffer(buffer);
	return room;
}

/*
 * A buffer that is used twice leaves the ring.  So we find the page that the
 * insert would and pin it first, and the insert's own pin then does not count.
 * If another backend fills the page meanwhile, the insert finds the next.
 */
void
insert_chunk_row(IndexedTable table, HeapTuple tuple, Datum *key, bool fits_target)
{
	BlockNumber block = RelationGetTargetBlock(table.heap);
	Buffer		buffer = InvalidBuffer;

	if (block != InvalidBlockNumber && !fits_target)
		block = RecordAndGetPageWithFreeSpace(table.heap, block, 0, MAXALIGN(tuple->t_len));
	if (block != InvalidBlockNumber)
	{
		buffer = pin_page(table.heap, block);
		RelationSetTargetBlock(table.heap, block);
	}
	indexed_insert(table, tuple, key);
	if (BufferIsValid(buffer))
		ReleaseBuffer(buffer);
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
