/*
 * codec.h
 *	  Compression of a batch's records, in the forms that Kafka's clients use.
 */
#ifndef TOPICS_CODEC_H
#define TOPICS_CODEC_H

#include "batch/batch.h"

/*
 * Overwrites "out" with the compressed bytes.  Returns false, leaving rubbish
 * there, for CODEC_NONE and where compression would save too little.
 */
extern bool codec_compress(Codec codec, Bytes raw, StringInfo out);

/* The same for work that no producer waits for.  It takes longer, and may save more. */
extern bool codec_compress_tightly(Codec codec, Bytes raw, StringInfo out);

/*
 * Overwrites "out" with at most MAX_BATCH_RAW_BYTES.  Returns NULL on success,
 * else what is wrong.  "out" grows with what inflates, not with what is claimed.
 */
extern const char *codec_inflate(Codec codec, Bytes compressed, StringInfo out);

/* The same with a lower limit.  Past it, the result is codec_too_large. */
extern const char *codec_inflate_within(Codec codec, Bytes compressed, int limit, StringInfo out);
extern const char *const codec_too_large;

/*
 * Finds what our libraries would inflate but some consumers' would not.  It is
 * for new batches only, as those that are already stored must stay readable.
 */
extern const char *codec_check_portable(Codec codec, Bytes compressed);

#endif
