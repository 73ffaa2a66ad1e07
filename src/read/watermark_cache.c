/*
 * watermark_cache.c
 *	  High watermarks that this backend has found before.
 *
 * One holds for any snapshot that sees all that the first one did.  An entry
 * names its active segment, so it does not outlive a restore or a mirror's new copy.
 */
#include "postgres.h"

#include "access/transam.h"

#include "read/watermark_cache.h"

#define CACHED_WATERMARKS 256

typedef struct CachedWatermark
{
	Oid			  relid;
	int			  partition;
	int64		  active_segment;
	TransactionId xmax; /* of the snapshot that found it */
	int64		  watermark;
} CachedWatermark;

static CachedWatermark cached_watermarks[CACHED_WATERMARKS];

static CachedWatermark *
watermark_slot(const Reader *reader, int partition)
{
	return &cached_watermarks[((uint32) reader->topic->id * 37 + partition) % CACHED_WATERMARKS];
}

static bool
describes(const CachedWatermark *cached, const Reader *reader, int partition)
{
	return cached->relid == reader->topic->relid && cached->partition == partition &&
		   cached->active_segment == layout_active_segment(reader->layout)->id;
}

static bool
holds_for(const CachedWatermark *cached, Snapshot snapshot)
{
	return TransactionIdPrecedesOrEquals(cached->xmax, snapshot->xmin);
}

/* An entry that cannot be used yet stays, or on a busy server none would ever get old enough. */
void
watermark_remember(const Reader *reader, int partition, int64 watermark)
{
	CachedWatermark *cached = watermark_slot(reader, partition);

	if (!describes(cached, reader, partition) || holds_for(cached, reader->snapshot))
		*cached = (CachedWatermark){reader->topic->relid, partition,
									layout_active_segment(reader->layout)->id,
									reader->snapshot->xmax, watermark};
}

int64
watermark_recalled(const Reader *reader, int partition)
{
	const CachedWatermark *cached = watermark_slot(reader, partition);

	return describes(cached, reader, partition) && holds_for(cached, reader->snapshot)
			   ? cached->watermark
			   : 0;
}
