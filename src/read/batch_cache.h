/*
 * batch_cache.h
 *	  The rest of a batch that a call stopped in, kept for the next call.
 *
 * Without it, a consumer that takes 10 records at a time would check and
 * inflate each batch dozens of times.
 */
#ifndef TOPICS_BATCH_CACHE_H
#define TOPICS_BATCH_CACHE_H

#include "read/reader_state.h"

/* Keeps what is left of the batch that the reader is decoding. */
extern void batch_cache_save(const Reader *reader);

/*
 * The reader is on a committed row.  If we have its records from the reader's
 * position on, makes the decoder ready.  reader->batch then has no records.
 */
extern bool batch_cache_restore(Reader *reader);

#endif
