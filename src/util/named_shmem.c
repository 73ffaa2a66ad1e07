/*
 * named_shmem.c
 *	  Blocks of shared memory that are made on first use, so that no preload is needed.
 *
 * The server keeps a little shared memory spare.  We take a little of it, once, for
 * the handles of all blocks, which are pinned dynamic segments.  Later there may be none
 * left, as the lock table takes what it needs and never gives it back.
 */
#include "postgres.h"

#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "util/named_shmem.h"

#define MAX_NAMED_BLOCKS 32

typedef struct NamedBlock
{
	char	   name[32]; /* empty if the entry is free */
	dsm_handle handle;
} NamedBlock;

/* The caller holds AddinShmemInitLock. */
static dsm_handle *
find_handle(const char *name)
{
	bool found;

	/* Another version of the library may be running in another database. */
	NamedBlock *blocks =
		ShmemInitStruct("pg_topics " TOPICS_VERSION, sizeof(NamedBlock) * MAX_NAMED_BLOCKS, &found);

	Assert(strlen(name) < sizeof(blocks->name));
	if (!found)
		memset(blocks, 0, sizeof(NamedBlock) * MAX_NAMED_BLOCKS);
	for (NamedBlock *block = blocks; block < blocks + MAX_NAMED_BLOCKS; block++)
	{
		if (block->name[0] == '\0')
		{
			strlcpy(block->name, name, sizeof(block->name));
			block->handle = DSM_HANDLE_INVALID;
		}
		if (strcmp(block->name, name) == 0)
			return &block->handle;
	}
	elog(ERROR, "too many blocks of shared memory");
}

dsm_segment *
named_shmem_attach(const char *name, size_t size, void (*init)(void *address, size_t size))
{
	dsm_handle	*handle;
	dsm_segment *segment;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	handle = find_handle(name);
	if (*handle != DSM_HANDLE_INVALID)
		segment = dsm_attach(*handle);
	else
	{
		/* If this fails, the next process to come tries again. */
		segment = dsm_create(size, 0);
		memset(dsm_segment_address(segment), 0, size);
		init(dsm_segment_address(segment), size);
		dsm_pin_segment(segment);
		*handle = dsm_segment_handle(segment);
	}
	LWLockRelease(AddinShmemInitLock);

	if (segment == NULL)
		elog(ERROR, "could not attach to shared memory \"%s\"", name);
	dsm_pin_mapping(segment);
	return segment;
}
