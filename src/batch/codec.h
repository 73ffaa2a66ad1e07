/*
 * codec.h
 *	  Compression of a batch's records, in the forms that Kafka's clients use.
 */
#ifndef TOPICS_CODEC_H
#define TOPICS_CODEC_H

#include "batch/batch.h"

/*
 * Overwrites "out" with lz4 or zstd.  Returns false, leaving rubbish there,
 * for any other codec and where compression would save too little.
 */
extern bool codec_compress(Codec codec, Bytes raw, StringInfo out);

/*
 * Overwrites "out" with at most MAX_BATCH_RAW_BYTES.  Returns NULL on success,
 * else what is wrong.  "out" grows with what inflates, not with what is claimed.
 */
extern const char *codec_inflate(Codec codec, Bytes compressed, StringInfo out);

#endif
