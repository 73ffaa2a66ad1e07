/*
 * fetch_batch.h
 *	  Batches in the form that a Fetch's client can read.
 */
#ifndef TOPICS_KAFKA_FETCH_BATCH_H
#define TOPICS_KAFKA_FETCH_BATCH_H

#include "kafka/process/request.h"
#include "read/reader.h"

/* Appends the reader's current batch, or nothing if the request's version lacks its codec. */
extern void append_batch(Patchwork *records, const Request *request, Reader *reader);

/* Appends what takes the client over offsets that have no record, if anything safely does. */
extern void append_gap(StringInfo out, const Request *request, int64 from, int64 end, int32 epoch);

/* Whether the client is sure to move past a gap.  If not, it will ask for the same again. */
extern bool client_passes_gaps(const Request *request);

#endif
