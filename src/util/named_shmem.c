/*
 * named_shmem.c
 *	  Blocks of shared memory that are made on first use, so that no preload is needed.
 *
 * The server keeps a little shared memory spare.  We take a few bytes of it
 * for the handle of each block, which is a pinned dynamic segment.
 */
#include "postgres.h"

#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "util/named_shmem.h"

dsm_segment *
named_shmem_attach(const char *name, size_t size, void (*init)(void *address, size_t size))
{
	char		 key[SHMEM_INDEX_KEYSIZE];
	dsm_handle	*handle;
	dsm_segment *segment;
	bool		 found;

	/* Another version of the library may be running in another database. */
	snprintf(key, sizeof(key), "%s " TOPICS_VERSION, name);
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	handle = ShmemInitStruct(key, sizeof(dsm_handle), &found);
	if (!found)
		*handle = DSM_HANDLE_INVALID;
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
