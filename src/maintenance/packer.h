/*
 * packer.h
 *	  Joining a partition's small batches into one that fills a page.
 */
#ifndef TOPICS_PACKER_H
#define TOPICS_PACKER_H

#include "read/reader.h"

/* A batch that is stored in this much gains too little from being joined to others. */
#define SMALL_BATCH_BYTES 2048

/* A read of one record inflates its whole batch. */
#define PACKED_RAW_BYTES (64 * 1024)

typedef struct Packer
{
	BatchBuilder builder; /* the records so far, if any */
	int			 partition;
	int64		 base_offset;
	int64		 last_offset;

	/* The rest is private. */
	bool append_time;
	int	 raw_target;
	int	 raw_limit;
} Packer;

extern void packer_init(Packer *packer, bool keys_indexed);

/*
 * These are about the reader's batch, which is ready to be decoded, and of which
 * "survivors" records are to stay.  A packer that has no room must be finished first.
 */
extern bool packer_wants(const Packer *packer, const Reader *reader, int survivors);
extern bool packer_has_room(const Packer *packer, const Reader *reader, int survivors);
extern void packer_begin_batch(Packer *packer, const Reader *reader);

static inline void
packer_add(Packer *packer, const Record *record)
{
	batch_builder_add(&packer->builder, record, (int32) (record->offset - packer->base_offset));
}

/* The batch is valid until the next is begun, and while "scratch" is left alone. */
extern void packer_finish(Packer *packer, Codec codec, StringInfo scratch, Batch *batch);

#endif
