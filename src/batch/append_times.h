/*
 * append_times.h
 *	  Batches whose records were appended at different times.
 */
#ifndef TOPICS_APPEND_TIMES_H
#define TOPICS_APPEND_TIMES_H

#include "batch/records.h"

/*
 * Each record's own timestamp is the time of its append.  Kafka's batch can have
 * only one such time, so this attribute is ours, and no client may see it.
 */
#define BATCH_APPEND_TIMES 0x4000

/* Appends the rest of such a batch in Kafka's form.  The caller checks decoder->error. */
extern void append_times_to_kafka(BatchDecoder *decoder, int32 leader_epoch, StringInfo out);

#endif
