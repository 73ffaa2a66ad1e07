/*
 * watermark_cache.h
 *	  High watermarks that this backend has found before.
 *
 * Finding one reads up to 64 rows, which is more than a look-up by key does.
 */
#ifndef TOPICS_WATERMARK_CACHE_H
#define TOPICS_WATERMARK_CACHE_H

#include "read/reader_state.h"

/* It is the partition's high watermark in the reader's snapshot. */
extern void watermark_remember(const Reader *reader, int partition, int64 watermark);

/* An offset that is not above the reader's high watermark; 0 if none is known. */
extern int64 watermark_recalled(const Reader *reader, int partition);

#endif
