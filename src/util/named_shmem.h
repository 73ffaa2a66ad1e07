/*
 * named_shmem.h
 *	  Blocks of shared memory that are made on first use, so that no preload is needed.
 */
#ifndef TOPICS_NAMED_SHMEM_H
#define TOPICS_NAMED_SHMEM_H

#include "storage/dsm.h"

/*
 * Maps the block of this name until the process ends; call it once.  The first
 * process to ask creates the block, zeroes it and passes it to "init".  The
 * block then lasts until the server stops.
 */
extern dsm_segment *named_shmem_attach(const char *name, size_t size,
									   void (*init)(void *address, size_t size));

#endif
