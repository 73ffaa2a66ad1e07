/*
 * batches.h
 *	  Sample batches, and properties of any batch, for the targets that parse them.
 */
#ifndef TOPICS_FUZZ_BATCHES_H
#define TOPICS_FUZZ_BATCHES_H

#include "batch/batch.h"

#include "fuzz.h"

#define SAMPLE_BATCHES 24

extern Batch sample_batch(int number);
extern Bytes stored_form(const Batch *batch);
extern Bytes kafka_form(const Batch *batch, int64 base_offset);
extern bool	 same_record(const Record *a, const Record *b);

/* It must survive both forms; its records, if sound, a rebuild and a skip. */
extern void check_batch(const Batch *batch, int64 base_offset);

#endif
